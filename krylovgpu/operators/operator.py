"""A linear map on one device."""

from abc import ABC, abstractmethod
from functools import cache, partial

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.kernels import Vectors
from krylovgpu.backends.protocol import Apply, ApplyWithDots, Backend, Precondition
from krylovgpu.backends.ranks import ALONE, Ranks
from krylovgpu.errors import InputError
from krylovgpu.sparse.ordering import Permutation


class Operator(ABC):
    """It gives vectors of `n` rows. Only `bind` must be written; the rest has a default."""

    label = ""  # as in `Result.method`
    notes: tuple[str, ...] = ()
    is_hermitian = False
    is_fixed = True  # the same linear map each time, as an inner solve is not
    rounds = False  # it has the range of single precision, and is linear only to that accuracy
    # If its results have single precision only: about their size for an input of 1, in an array.
    single_unit: Array = None
    empty_rows: Array = None  # those that it found empty in its matrix, and leaves at zero
    can_go_stale = False  # its structure suits the values of its set-up, and updates keep it
    is_recordable = True  # it only launches kernels, always on the same buffers
    takes_blocks = True
    ranks = ALONE  # those that apply it together
    revision = 0  # an update that replaces those buffers raises it, and users then bind anew

    def __init__(self, backend: Backend, n: int, dtype: DType) -> None:
        self.backend, self.n, self.dtype = backend, n, dtype

    def _share_among(self, ranks: Ranks) -> None:
        """Messages cannot be recorded, and carry one vector."""
        self.ranks = ranks
        self.is_recordable = self.takes_blocks = ranks is ALONE

    @abstractmethod
    def bind(self, width: int = 1) -> Apply:
        """A function ``f(x, y)`` that applies it to `width` vectors, with buffers of its own.

        `x` and `y` are distinct and contiguous. The function is valid while the operator lives.
        """

    def adjoint(self) -> "Operator":
        """The conjugate transpose, of today's values: it need not follow an update."""
        if self.is_hermitian:
            return self
        raise InputError(f"{self.label} cannot be transposed")

    def stage(self, csr: Csr) -> Commit:
        """Do all that can fail of following new values of its matrix, and return the rest."""
        return lambda: None

    def bind_adding(self, width: int = 1) -> Apply:
        """As `bind`, but the result is added to `y`."""
        apply, add = self.bind(width), self.backend.xp.add
        result = self.backend.vector_block(self.n, width, self.dtype)

        def apply_and_add(x: Array, y: Array) -> None:
            apply(x, result)
            with np.errstate(all="ignore"):  # the stop rule reports what is not finite
                add(y, result, out=y)

        return apply_and_add

    def bind_with_dots(self, width: int = 1) -> ApplyWithDots:
        """As `bind`; given `w`, it also forms this rank's ``sums = (wᴴy, yᴴy)``."""
        apply = self.bind(width)
        dots = self.backend.kernels(Vectors, self.n, self.dtype, width=width).dots

        def apply_with_dots(x: Array, y: Array, w: Array = None, sums: Array = None) -> None:
            apply(x, y)
            if w is not None:
                dots(w, y, sums)

        return apply_with_dots

    def bind_as_preconditioner(self, width: int = 1) -> Precondition:
        """As `bind`; given `sums`, it also forms this rank's ``(zᴴr, rᴴr)``."""
        apply = self.bind(width)
        vectors = cache(partial(self.backend.kernels, Vectors, self.n, self.dtype, width=width))

        def precondition(r: Array, z: Array, sums: Array = None) -> None:
            apply(r, z)
            if sums is not None:
                vectors().dots(z, r, sums)

        return precondition

    def apply_with_magnitudes(self, x: Array, y: Array, magnitudes: Array) -> None:
        """For true residuals, in the widened type. If entries are known, also |A| |x|."""
        raise NotImplementedError

    def operand(self, width: int = 1) -> Array:
        """Zeros that it can be applied to."""
        return self.backend.vector_block(self.n, width, self.dtype)

    def unpermuted(self) -> tuple[Permutation | None, "Operator"]:
        """The order in which it works, if it has one, and the operator for that order."""
        return None, self


class Composition(Operator):
    """An operator made of others. What holds for all of its parts holds for it."""

    def __init__(self, n: int, dtype: DType, *parts: Operator) -> None:
        super().__init__(parts[0].backend, n, dtype)
        self.parts, self.label = parts, "".join(part.label for part in parts)
        self.ranks = next((part.ranks for part in parts if part.ranks is not ALONE), ALONE)
        self.is_fixed = all(part.is_fixed for part in parts)
        self.rounds = any(part.rounds for part in parts)
        self.can_go_stale = any(part.can_go_stale for part in parts)
        self.is_recordable = all(part.is_recordable for part in parts)
        self.takes_blocks = all(part.takes_blocks for part in parts)

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(note for part in self.parts for note in part.notes)

    @property
    def revision(self) -> int:  # type: ignore[override]
        return sum(part.revision for part in self.parts)
