"""One preconditioner for each range of rows."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from krylovgpu.errors import InputError
from krylovgpu.operators.built import Built
from krylovgpu.operators.converted import converted
from krylovgpu.operators.restricted import DirectSum
from krylovgpu.preconditioners.built import BuiltPreconditioner
from krylovgpu.preconditioners.options import Options


class BlockDiagonal(BuiltPreconditioner):
    """Applies built preconditioners to consecutive ranges of rows, as saddle points need.

    Each part covers as many rows as its own matrix has, and follows its own `update`. A solver or
    a triangular plan may be a part too.

    Examples
    --------
    >>> import krylovgpu as kg
    >>> first, second = kg.Jacobi().build([[2, 0], [0, 4]]), kg.Jacobi().build([[10]])
    >>> kg.BlockDiagonal([first, second]) @ [1, 1, 1]
    array([0.5 , 0.25, 0.1 ])
    """

    def __init__(self, *parts: Built | Iterable[Built]) -> None:
        self._parts = built = _checked(parts)
        self._backend, dtype = built[0]._backend, np.result_type(*(part.dtype for part in built))
        whole = DirectSum(*(converted(part._as_preconditioner(), dtype) for part in built))
        self._hold(whole, _Together([part._lock for part in built]))

    def update(self, A: Any) -> None:
        """Raise `InputError`, since it has no matrix of its own. Update each part instead."""
        raise InputError("a BlockDiagonal has no matrix of its own; update each of its parts")

    @property
    def _updates(self) -> int:  # type: ignore[override]
        return sum(part._updates for part in self._parts)

    def _recipe(self) -> Callable[[], Any]:
        return partial(BlockDiagonal, self._parts)


def _checked(given: Sequence[Any]) -> list[Built]:
    parts = list(given[0] if len(given) == 1 and isinstance(given[0], Iterable) else given)
    if not parts:
        raise InputError("BlockDiagonal needs at least one built preconditioner")
    for index, part in enumerate(parts):
        if not isinstance(part, Built):
            example = repr(part) if isinstance(part, Options) else "Jacobi()"
            raise InputError(
                f"part {index} of BlockDiagonal must be a built preconditioner, such as "
                f"kg.{example}.build(block), not {type(part).__name__}"
            )
        if part.device != parts[0].device:
            raise InputError(
                f"part {index} of BlockDiagonal was built on {part.device} and part 0 on "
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
