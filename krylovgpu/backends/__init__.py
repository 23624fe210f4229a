"""Arrays, storage and kernels, for the CPU and for CUDA, and the choice between the two."""

from krylovgpu.backends.devices import (
    assignment,
    choose,
    deliver,
    describe_devices,
    first_true,
    get,
    home_of,
    limit_cpu_threads,
)

__all__ = [
    "assignment",
    "choose",
    "deliver",
    "describe_devices",
    "first_true",
    "get",
    "home_of",
    "limit_cpu_threads",
]
