"""One preconditioner for each range of rows."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, DType
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.errors import InputError
from krylovgpu.preconditioners.base import BuiltPreconditioner, Preconditioner
from krylovgpu.preconditioners.inverse import Inverse, in_callers_order


class BlockDiagonal(BuiltPreconditioner):
    """Applies built preconditioners to consecutive ranges of rows, as saddle points need.

    Each part covers as many rows as its own matrix has, and follows its own `update`.

    Examples
    --------
    >>> import krylovgpu as kg
    >>> first, second = kg.Jacobi().build([[2, 0], [0, 4]]), kg.Jacobi().build([[10]])
    >>> kg.BlockDiagonal([first, second]) @ [1, 1, 1]
    array([0.5 , 0.25, 0.1 ])
    """

    def __init__(self, *parts: BuiltPreconditioner | Iterable[BuiltPreconditioner]) -> None:
        self._parts = built = _checked(parts)
        self._backend, self.device = built[0]._backend, built[0].device
        self.dtype = np.result_type(*(part.dtype for part in built))
        self.shape = (sum(part.shape[0] for part in built),) * 2
        self._lock = _Together([part._lock for part in built])
        with self._lock, self._backend.active():
            self._inverse = self._stacked([part._inverse for part in built])

    def update(self, A: Any) -> None:
        raise InputError("a BlockDiagonal has no matrix of its own; update each of its parts")

    def _transposed(self) -> Inverse:
        return self._stacked([part._transposed() for part in self._parts])

    def _stacked(self, inverses: list[Inverse]) -> Inverse:
        backend, dtype, sizes = self._backend, self.dtype, [part.shape[0] for part in self._parts]
        borrowed = [
            in_callers_order(backend, part._borrow(dtype, inverse), dtype)
            for part, inverse in zip(self._parts, inverses, strict=True)
        ]
        return _Stacked(backend, borrowed, sizes, dtype)


def _checked(given: Sequence[Any]) -> list[BuiltPreconditioner]:
    parts = list(given[0] if len(given) == 1 and isinstance(given[0], Iterable) else given)
    if not parts:
        raise InputError("BlockDiagonal needs at least one built preconditioner")
    for place, part in enumerate(parts):
        if not isinstance(part, BuiltPreconditioner):
            example = repr(part) if isinstance(part, Preconditioner) else "Jacobi()"
            raise InputError(
                f"part {place} of BlockDiagonal must be a built preconditioner, such as "
                f"kg.{example}.build(block), not {type(part).__name__}"
            )
        if part.device != parts[0].device:
            raise InputError(
                f"part {place} of BlockDiagonal was built on {part.device} and part 0 on "
                f"{parts[0].device}; give each build the same device"
            )
    return parts


class _Together:
    """Several re-entrant locks as one. All threads take them in one order, so none deadlocks."""

    def __init__(self, locks: list[Any]) -> None:
        nested = (getattr(lock, "locks", [lock]) for lock in locks)
        self.locks: list[Any] = sorted({lock for group in nested for lock in group}, key=id)

    def __enter__(self) -> None:
        with ExitStack() as taken:
            for lock in self.locks:
                taken.enter_context(lock)
            taken.pop_all()

    def __exit__(self, *_: object) -> None:
        for lock in self.locks:
            lock.release()


class _Stacked(Inverse):
    def __init__(
        self, backend: Backend, parts: list[Inverse], sizes: list[int], dtype: DType
    ) -> None:
        self._backend, self._parts, self._sizes, self._dtype = backend, parts, sizes, dtype
        self._ranges = [slice(*bounds) for bounds in pairwise(accumulate(sizes, initial=0))]
        self.label = f"BlockDiagonal([{', '.join(part.label for part in parts)}])"
        self.capturable = all(part.capturable for part in parts)
        self.rounds = any(part.rounds for part in parts)

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"part {k}: {note}" for k, p in enumerate(self._parts) for note in p.notes)

    @property
    def revision(self) -> int:  # type: ignore[override]
        return sum(part.revision for part in self._parts)

    def apply(self, r: Array, z: Array) -> None:
        for part, rows in zip(self._parts, self._ranges, strict=True):
            part.apply(r[rows], z[rows])

    def bind(self, width: int) -> Apply | None:
        backend, applies = self._backend, [part.bind(width) for part in self._parts]
        if not all(applies):
            return None
        # Some rows of a batch are not contiguous on every back end.
        buffers = [
            [backend.vector_block(size, width, self._dtype) for _ in "rz"] for size in self._sizes
        ]

        def apply(r: Array, z: Array) -> None:
            for k, part in enumerate(filter(None, applies)):
                given, result = buffers[k]
                backend.xp.copyto(given, r[self._ranges[k]])
                part(given, result)
                backend.xp.copyto(z[self._ranges[k]], result)

        return apply
