"""Our own triangular solves: the analysis and the launches for `substitution.cu`."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, Csr, narrowed, rows_of_blocks
from krylovgpu.backends.cuda import level_schedule
from krylovgpu.backends.cuda.counting import prefix_sum
from krylovgpu.backends.cuda.launch import NO_VALUES, Kernels, as_struct
from krylovgpu.backends.protocol import Apply, TriangleLayout, TriangularSolver

_MOST_LAUNCHES = 64
_LONGEST_ROW = 128  # in strips, as a byte; a thread walks a whole row, which SpSV shares out
# Rows load their entries while they wait, but too many of them slow the cache with their polling.
_LEVELS_IN_FLIGHT, _LEVELS_IN_FLIGHT_A_COLUMN = 8, 4
_MOST_INPUTS_AT_ONCE = 16
_GROUPS_IN_FLIGHT = 8
# With fewer groups than this, or with more rows in each, launches cost less than marking x.
_FEWEST_STREAMED_GROUPS, _WIDEST_STREAMED = 4, 1_000_000
# Up to here, a launch to mark the unknowns costs more than two buffers that mark each other.
_MOST_ALTERNATING_ROWS = 400_000


class _Strips(NamedTuple):
    """How many each row has, and how many the rows before it have."""

    lengths: Array
    before: Array
    total: int
    longest: int


def analyse(csr: Csr, layout: TriangleLayout) -> "Substitution | None":
    """`None` if the choice is open, and SpSV should be the faster."""
    strips = _count_strips(csr, layout)
    if layout.method == "native" or _suits(csr, layout, strips.longest):
        return Substitution(csr, layout, strips)
    return None


def _suits(csr: Csr, layout: TriangleLayout, longest: int) -> bool:
    """Waiting rows beat SpSV if most need one round of loads."""
    if csr.n == 0:
        return False
    if not _waits(layout):
        return longest <= _LONGEST_ROW
    usually_short = csr.nnz <= _MOST_INPUTS_AT_ONCE * layout.block * csr.n
    return usually_short and longest <= 2 * _MOST_INPUTS_AT_ONCE


def _waits(layout: TriangleLayout) -> bool:
    return layout.groups is None or len(layout.groups) > _MOST_LAUNCHES


def _count_strips(csr: Csr, layout: TriangleLayout, order: Array = None) -> _Strips:
    lengths = cupy.empty(csr.n, np.int32)
    Kernels("strips", csr.n, NO_VALUES).count_strips(
        csr.indptr, order, int(layout.unit), layout.block, lengths
    )
    before, total, _, longest = prefix_sum(lengths)
    return _Strips(lengths, before, total, longest)


class Substitution:
    """One launch in which rows wait for their inputs, or one for each group of independent rows."""

    reads_in_place = True

    def __init__(self, csr: Csr, layout: TriangleLayout, strips: _Strips) -> None:
        block, self._waits = layout.block, _waits(layout)
        order = positions = None
        if self._waits:
            order, bounds = _level_order(csr, layout)
            positions, strips = cupy.empty_like(order), _count_strips(csr, layout, order)
            positions[order] = cupy.arange(csr.n, dtype=np.int32)
        else:
            bounds = np.array(layout.groups)
        first_slices = np.append(0, np.cumsum(-(-np.diff(bounds) // 32)))
        self._slices, self._dtype = int(first_slices[-1]), csr.dtype

        weight_type = narrowed(csr.dtype) if layout.single else csr.dtype
        self._arrays = (
            *_cut_slices(bounds, first_slices, strips),
            strips.lengths if self._waits else cupy.empty(32 * self._slices, np.uint8),
            order,
            cupy.empty(strips.total, np.int32),
            cupy.empty((block, strips.total), weight_type),
            None if layout.unit and block == 1 else cupy.empty((block, csr.n), csr.dtype),
        )
        self._rows = as_struct(csr.n, strips.total, *self._arrays)
        self._source = (positions, int(layout.lower), int(layout.unit), csr.indptr)
        # A waiting row is quickest if it has loaded everything when its last input arrives.
        longest = strips.longest if self._waits else 0
        at_once = 4 if longest <= 4 else 8 if longest <= 8 else _MOST_INPUTS_AT_ONCE
        self._kernels = partial(
            Kernels,
            "substitution",
            dtype=csr.dtype,
            BLOCK=block,
            GROUPED=int(not self._waits),
            STRIPS_AT_ONCE=max(1, min(at_once, _MOST_INPUTS_AT_ONCE // block)),
            WEIGHT_REAL="float" if np.finfo(weight_type).bits == 32 else "double",
        )
        self._whole = self._kernels(32 * self._slices)
        self._whole.fill(self._rows, *self._source, csr.indices, csr.values, None)

        widths = np.diff(first_slices).astype(float)
        self._level_threads = 32 * int(widths @ widths / max(self._slices, 1))  # a row's mean
        self._spans = [] if self._waits else list(pairwise(first_slices.tolist()))
        self._n, self._lower, groups = csr.n, layout.lower, len(self._spans)
        streams = groups >= _FEWEST_STREAMED_GROUPS and csr.n <= _WIDEST_STREAMED * groups
        self._in_place = self._by_waiting_in_place() if streams else None
        self.in_place_by_rows = self._in_place if block == 1 else None
        self._for_vectors = self.bind(1)

    def set_values(self, values: Array, sources: Array = None) -> None:
        values = values.astype(self._dtype, copy=False)
        self._whole.fill(self._rows, *self._source, None, values, sources)

    def solve(self, b: Array, x: Array) -> None:
        (self._for_vectors if b.ndim == 1 else self.bind(b.shape[1]))(b, x)

    def bind(self, width: int) -> Apply:
        """Where rows are sorted by level, `width` need not be a power of two."""
        if self._waits:
            return self._by_waiting(width)
        if width == 1 and self._in_place:
            return self._in_place.solve
        return self._by_launches(width)

    def _by_launches(self, width: int) -> Apply:
        rows, spans = self._rows, self._spans[:: 1 if self._lower else -1]
        levels = [(self._kernels(32 * (end - at), width=width), at) for at, end in spans]

        def solve(b: Array, x: Array) -> None:
            for kernels, first_slice in levels:
                kernels.solve_level(rows, first_slice, b, x)

        return solve

    def _by_waiting(self, width: int) -> Apply:
        in_flight = _LEVELS_IN_FLIGHT if width == 1 else _LEVELS_IN_FLIGHT_A_COLUMN * width
        kernels = self._kernels(in_flight * self._level_threads)
        size = self._n * width
        alternate = width == 1 and size <= _MOST_ALTERNATING_ROWS
        buffers = cupy.empty((1 + alternate) * size + 1, self._dtype)
        known, spare = buffers[:size], buffers[size:-1] if alternate else None
        walk = (self._rows, self._slices, 0, width, buffers[-1:], int(alternate))
        mark = partial(buffers.data.memset_async, 0xFF, buffers.nbytes)
        if alternate:
            mark()

        def solve(b: Array, x: Array) -> None:
            if not alternate:
                mark()
            kernels.solve_waiting(*walk, b, x, known, spare)

        return solve

    def _by_waiting_in_place(self) -> "_InPlace":
        solve = self._kernels(_GROUPS_IN_FLIGHT * self._level_threads).solve_waiting
        walk = (self._rows, self._slices, int(not self._lower), 1, cupy.full(1, -1, np.int32), 0)
        return _InPlace(self._kernels(self._n).mark_awaited, partial(solve, *walk))


class _InPlace(NamedTuple):
    """The two launches of a solve in which rows wait on `x` itself."""

    mark: Callable[..., None]
    wait: Callable[..., None]

    def solve(self, b: Array, x: Array) -> None:
        self.mark(x)
        self.wait(b, x, x, None)


def in_turn(first: TriangularSolver, second: TriangularSolver) -> Apply | None:
    """Each solve marks the other's unknowns as awaited, which spares two launches of four."""
    if not (isinstance(first, Substitution) and isinstance(second, Substitution)):
        return None
    forward, backward = first.in_place_by_rows, second.in_place_by_rows
    if not (forward and backward):
        return None
    forward.mark(between := cupy.zeros(first._n, first._dtype))

    def solve(b: Array, x: Array) -> None:
        try:
            forward.wait(b, between, between, x)
            backward.wait(between, x, x, between)
        except BaseException:  # such as Ctrl-C between the two
            forward.mark(between)
            raise

    return solve


def _level_order(csr: Csr, layout: TriangleLayout) -> tuple[Array, Array]:
    """The rows, level by level, and on the host the bounds of the levels among them."""
    block = layout.block
    levels = level_schedule.levels(csr, layout.lower, block)
    order = cupy.argsort(levels).astype(np.int32)
    count = int(levels.max()) + 1 if csr.n else 0
    bounds = cupy.searchsorted(levels[order], cupy.arange(count + 1, dtype=np.int32)).get()
    return rows_of_blocks(cupy, order, block), bounds * block


def _cut_slices(bounds: Array, first_slices: Array, strips: _Strips) -> list[Array]:
    """Each slice's first position and its first strip, and at the end the totals."""
    count = int(first_slices[-1]) + 1
    starts = [cupy.empty(count, np.int32) for _ in range(2)]
    levels = cupy.asarray(np.concatenate([first_slices, bounds]).astype(np.int32))
    Kernels("strips", count, NO_VALUES).cut_slices(levels, len(bounds), strips.before, *starts)
    return starts
