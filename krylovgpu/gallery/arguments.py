"""Checks on the arguments of the model problems."""

import math
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import MAX_ENTRIES
from krylovgpu.errors import InputError
from krylovgpu.inputs import options


def checked_grid(shape: Any, full: bool = False, block_size: int = 1) -> tuple[int, ...]:
    sizes = tuple(shape) if np.iterable(shape) else (shape,)
    if not sizes:
        raise InputError("shape must have at least one axis")
    for size in sizes:
        if not np.issubdtype(type(size), np.integer) or size < 1:
            raise InputError(f"each size in shape must be an integer of at least 1, not {size!r}")
    grid = tuple(map(int, sizes))
    n = math.prod(grid)
    if full:
        blocks = math.prod(3 * size - 2 for size in grid)
    else:
        blocks = n + sum(2 * (n - n // size) for size in grid)
    check_entries(blocks * block_size**2)
    return grid


def check_entries(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise InputError(f"up to {entries:,} entries are more than the limit of 2**31 - 1")


def generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(options.count("seed", seed, least=0))


def positive(name: str, value: Any) -> float:
    if options.non_negative(name, value) == 0:
        raise InputError(f"{name} must be above zero")
    return float(value)
