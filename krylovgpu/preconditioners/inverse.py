"""A preconditioner as solvers see it."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.sparse.ordering import Reordering, inverse_of


class Inverse(ABC):
    """An approximation of ``A⁻¹`` on one back end, in one value type."""

    label = ""  # as in `Result.method`
    settings: Any = None  # the options, with whatever was left to choose filled in
    notes: tuple[str, ...] = ()
    capturable = True  # `apply` only launches kernels, always on the same buffers
    revision = 0  # a commit that replaces those buffers raises it, and solvers record anew
    rounds = False  # `apply` works in single precision: its range, and linear to its accuracy
    # A pointwise inverse is applied inside the solvers' own kernels; no diagonal means identity.
    pointwise = False
    diagonal: Array = None
    # With an order, `apply` works on ``r[order]`` and ``z[order]``, and solvers permute A to match.
    order: Array = None
    reordering: Reordering | None = None  # of the matrix it was set up from, if it has made one
    # So many unknowns come first and are left out: `apply` is for their Schur complement.
    condensed = 0

    @property
    def is_identity(self) -> bool:
        return self.pointwise and self.diagonal is None

    @abstractmethod
    def apply(self, r: Array, z: Array) -> None:
        """``z = M r``, for distinct contiguous vectors."""

    def bind(self, width: int) -> Apply | None:
        """`apply` for batches, with buffers of its own; `None` has columns solved one by one."""
        return None

    def staged(self, csr: Csr) -> Csr:
        """A matrix in the numbering that `stage` takes."""
        return self.reordering.apply(csr) if self.reordering else csr

    def stage(self, csr: Csr) -> Commit:
        """Do all of an update that can fail, and return the rest. By default nothing changes."""
        return lambda: None

    def adjoint(self) -> "Inverse | None":
        """`None` where setting up for ``Aᴴ`` gives it."""
        return None


class Diagonal(Inverse):
    """Multiplies by `diagonal`."""

    pointwise = True
    _backend: Backend

    def apply(self, r: Array, z: Array) -> None:
        self._backend.xp.multiply(self.diagonal, r, out=z)

    def bind(self, width: int) -> Apply:
        return partial(self._backend.xp.multiply, self.diagonal[:, None])


class Wrapper(Inverse):
    """Stands for an inverse that someone else updates."""

    def __init__(self, inner: Inverse) -> None:
        self._inner = inner
        self.label, self.capturable, self.rounds = inner.label, inner.capturable, inner.rounds
        self._apply = self._around(inner.apply, 1)

    @abstractmethod
    def _around(self, inner: Apply, width: int) -> Apply:
        """What it returns must not refer to this object, which would then outlive its use."""

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._inner.notes

    @property
    def revision(self) -> int:  # type: ignore[override]
        return self._inner.revision

    def apply(self, r: Array, z: Array) -> None:
        self._apply(r, z)

    def bind(self, width: int) -> Apply | None:
        inner = self._inner.bind(width)
        return inner and self._around(inner, width)


def in_callers_order(backend: Backend, inverse: Inverse, dtype: DType) -> Inverse:
    """For use where there is no matrix to permute."""
    return inverse if inverse.order is None else _Unpermuted(backend, inverse, dtype)


class _Unpermuted(Wrapper):
    def __init__(self, backend: Backend, inner: Inverse, dtype: DType) -> None:
        self._backend, self._dtype = backend, dtype
        self._position = inverse_of(backend, inner.order)
        super().__init__(inner)

    def _around(self, inner: Apply, width: int) -> Apply:
        order, position = self._inner.order, self._position
        kernels = self._backend.kernels("vectors", len(order), self._dtype, 0, width)
        permuted = self._backend.vector_block(len(order), width, self._dtype)

        def apply(r: Array, z: Array) -> None:
            kernels.gather(order, r, z)
            inner(z, permuted)
            kernels.gather(position, permuted, z)

        return apply
