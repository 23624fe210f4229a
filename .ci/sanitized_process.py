"""What `sanitize.py` starts under a sanitizer: a part of the workload, or planted faults."""

import inspect
import sys
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import cupy
from kernel_workload import PARTS

import krylovgpu as kg
from krylovgpu.backends.cuda import graph
from krylovgpu.backends.cuda.launch import Kernels
from krylovgpu.backends.cuda.loop import DeviceLoop

_RACE_AND_OVERRUN = """
extern "C" __global__ void NAME(int* out) {
    __shared__ volatile int contested;
    contested = threadIdx.x;
    out[threadIdx.x + 1] = contested;
}
"""


def plant_faults(name: str) -> None:
    cupy.RawKernel(_RACE_AND_OVERRUN.replace("NAME", name), name)(
        (1,), (64,), (cupy.empty(64, "i4"),)
    )


@cache
def announce(family: str, name: str, is_block: bool) -> None:
    print(f"launched {family}.{name} {'block' if is_block else 'vector'}", flush=True)


def announce_launches() -> None:
    construct, look_up = Kernels.__init__, Kernels.__getattr__

    def remember_file(self: Any, *arguments: Any, **keywords: Any) -> None:
        given = inspect.signature(construct).bind(self, *arguments, **keywords).arguments
        self._announced = given["family"], given.get("width", 1) > 1
        construct(self, *arguments, **keywords)

    def announcing(self: Any, name: str) -> Callable[..., Any]:
        launch, (family, is_block) = look_up(self, name), self._announced

        def announce_and_launch(*arguments: Any, **keywords: Any) -> Any:
            announce(family, name, is_block)
            return launch(*arguments, **keywords)

        setattr(self, name, announce_and_launch)
        return announce_and_launch

    Kernels.__init__, Kernels.__getattr__ = remember_file, announcing


def leave_steps_unrecorded() -> None:
    """The sanitizer can crash in a while node, so the node's last kernel is launched by itself."""
    construct = DeviceLoop.__init__

    def construct_and_run(self: DeviceLoop, *arguments: Any) -> None:
        construct(self, *arguments)
        monitor, width, words, square, coefficients = self._watched
        # It must not end the burst, as there is no graph whose condition it could clear.
        for column in monitor:
            self._rule.open_burst(column, 0, 9, 10**12, -1.0, float("inf"), 9)
        watched = (monitor, width, words, cupy.ones_like(square), coefficients)
        self._rule.close_step_in_graph(*watched, 0)

    def refuse(body: Callable[[int], None]) -> NoReturn:
        raise graph.Refused("the sanitizer is watching")

    DeviceLoop.__init__, graph.record = construct_and_run, refuse


def main(part: str, kernel_name: str) -> None:
    # A pool would hide an overrun in the rest of its block.
    cupy.cuda.set_allocator(None)
    cupy.cuda.set_pinned_memory_allocator(None)
    if part == "planted_faults":
        plant_faults(kernel_name)
    else:
        if part == "graphs":
            leave_steps_unrecorded()
        else:
            graph.has_while_nodes = lambda: False
        announce_launches()
        warnings.simplefilter("ignore", kg.ConvergenceWarning)
        PARTS[part]("cuda")
    cupy.cuda.Device().synchronize()


if __name__ == "__main__":
    main(*sys.argv[1:])
