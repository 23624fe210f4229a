"""What users hold of an operator: a solver, a built preconditioner or a triangular plan."""

import copy
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from krylovgpu.backends.arrays import DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.operators.operator import Operator


class Built(ABC):
    """Any of them may be a preconditioner. A copy, or one that is unpickled, sets up anew."""

    shape: tuple[int, int]
    dtype: DType
    device: str
    _backend: Backend
    _lock: Any  # held by whoever is using its buffers
    _updates = 0

    @abstractmethod
    def _as_preconditioner(self) -> Operator:
        """It follows `update`."""

    @abstractmethod
    def _recipe(self) -> Callable[[], Self]:
        """A `partial` that makes another, for the matrix of the last update."""

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock, self._backend.active():
            return operator.call, (self._recipe(),)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)
