"""What a method works with: vectors, A and M, and the ways in which M is fused into a step."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array, widened
from krylovgpu.backends.ranks import Ranks
from krylovgpu.operators.diagonal import Diagonal, Identity
from krylovgpu.operators.operator import Operator

_Kernels = TypeVar("_Kernels")


class Workspace:
    """For `width` right-hand sides side by side, each with scalars of its own.

    A diagonal M is *fused*: kernels multiply by `weights` in passing, and `precondition` is idle.
    """

    def __init__(self, A: Operator, M: Operator, ranks: Ranks, monitor: Array, width: int) -> None:
        self.A, self.M, self.ranks, self.monitor, self.width = A, M, ranks, monitor, width
        self.backend, self.n, self.dtype = M.backend, M.n, M.dtype
        self.is_fused = isinstance(M, Diagonal | Identity)
        self.weights = M.diagonal if isinstance(M, Diagonal) else None
        self.apply_M, self._product = M.bind_as_preconditioner(width), A.bind_with_dots(width)
        if ranks.size == 1:  # there is nothing to complete
            self.multiply = self._product  # type: ignore[method-assign]

    @cached_property
    def dots(self) -> Callable[[Array, Array, Array], None]:
        return self.kernels(kernels.Vectors).dots

    def vector(self) -> Array:
        return self.backend.vector_block(self.n, self.width, self.dtype)

    def operand(self) -> Array:
        """A vector that A can multiply."""
        return self.A.operand(self.width)

    def scalars(self, count: int) -> Array:
        return self.backend.vector_block(count, self.width, widened(self.dtype))

    def kernels(self, family: type[_Kernels], sums: int = 2) -> _Kernels:
        return self.backend.kernels(family, self.n, self.dtype, sums, self.width)

    def total(self, sums: Array) -> None:
        """Complete a kernel's sums across ranks."""
        self.ranks.total(self.backend, sums)

    def multiply(self, x: Array, y: Array, w: Array = None, sums: Array = None) -> None:
        """``y = A x`` and, given `w`, ``sums = (wᴴy, yᴴy)``."""
        self._product(x, y, w, sums)
        if w is not None:
            self.total(sums)

    def precondition(self, x: Array, y: Array, sums: Array = None) -> None:
        """``y = M x`` and this rank's ``sums = (yᴴx, xᴴx)``, unless the last kernel did that."""
        if not self.is_fused:
            self.apply_M(x, y, sums)

    def with_image(self) -> tuple[Array, Array]:
        """A vector v, and an operand for M v; with no preconditioner, they are one."""
        image = self.operand()
        return image if isinstance(self.M, Identity) else self.vector(), image

    def source_of(self, image: Array, spare: Array) -> Array:
        """Where a kernel leaves `weights` · v, for `precondition` to make `image` of it."""
        return image if self.is_fused else spare


class PreconditionedResidual:
    """CG's `r`, ``z = M r`` and ``rho = (rᴴz, rᴴr)``, formed in whichever way costs least.

    A fused M is easily undone, so z is kept in the place of r. Any other is applied when z is
    needed, into `spare`; across ranks as soon as r has changed, so that both sums travel together.
    """

    def __init__(self, space: Workspace, cg: kernels.CG, spare: Array) -> None:
        self._space, self._is_eager = space, space.ranks.size > 1
        self.r, self.rho = space.vector(), space.scalars(2)
        self.z = self.r if space.is_fused else space.vector() if self._is_eager else spare
        self._is_lazy = not (self._is_eager or space.is_fused)
        self._weigh = cg.weigh

    def start(self) -> None:
        if self._space.is_fused:
            self._weigh(self.r, self._space.weights, self.rho)
        self.changed()

    def precondition(self) -> None:
        if self._is_lazy:
            self._space.precondition(self.r, self.z, self.rho)

    def changed(self) -> None:
        if self._is_eager:
            self._space.precondition(self.r, self.z, self.rho)
            self._space.total(self.rho)
