"""Line relaxation."""

from copy import copy
from dataclasses import dataclass

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Apply, Backend, TridiagonalSolver
from krylovgpu.inputs import options
from krylovgpu.inputs.properties import zero_pivot
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.permuted import Permuted
from krylovgpu.preconditioners.options import Preconditioner
from krylovgpu.sparse.ordering import Permutation

_FEWEST_ROWS = 3  # that cuSPARSE and LAPACK's wrapper take
_REMEDY = "The line that holds this row is singular; try another stride, or GMRES with ILUT()."


@dataclass(frozen=True, repr=False)
class Tridiagonal(Preconditioner):
    """Solves exactly along grid lines, with pivoting; on CUDA, by `gtsv2`.

    It keeps the diagonal of `A` and the entries `stride` columns to either side, which suits grids
    that are coupled far more strongly along one axis.

    Parameters
    ----------
    stride : int
        The distance between neighbours on a line: for a grid of shape ``(nx, ny, nz)`` in C order,
        1 along z, ``nz`` along y and ``ny·nz`` along x.

    Examples
    --------
    >>> import numpy as np, krylovgpu as kg
    >>> A = kg.gallery.poisson((100,))
    >>> kg.CG(A, preconditioner=kg.Tridiagonal()).solve(np.ones(100)).iterations
    1
    """

    stride: int = 1

    def __post_init__(self) -> None:
        options.count("stride", self.stride, least=1)

    def _set_up(self, backend: Backend, csr: Csr) -> Operator:
        stride, rows = (
            min(int(self.stride), max(csr.n, 1)),
            backend.xp.arange(csr.n, dtype=np.int32),
        )
        if stride == 1:
            return _Lines(backend, csr, rows, stride)
        order = backend.xp.argsort(rows % stride, kind="stable").astype(np.int32)
        permutation = Permutation(backend, csr, order)
        return Permuted(permutation, _Lines(backend, permutation.apply(csr), order, stride))


class _Lines(Operator):
    """Laid end to end, in that `order`, the lines make one tridiagonal system."""

    def __init__(self, backend: Backend, csr: Csr, order: Array, stride: int) -> None:
        super().__init__(backend, csr.n, csr.dtype)
        xp, self._order, self.takes_blocks = backend.xp, order, csr.n >= _FEWEST_ROWS
        rows = xp.arange(csr.n, dtype=np.int32)
        self._positions = xp.stack([backend.locate(csr, rows, rows + k) for k in (-1, 0, 1)])
        is_end = xp.diff(order) != stride
        self._positions[0, 1:][is_end] = self._positions[2, :-1][is_end] = -1
        self._bands = self._cut(csr)
        self._solver = self._checked_solver(self._bands)

    def bind(self, width: int = 1) -> Apply:
        if self.takes_blocks:
            return self._solver.solve if width == 1 else self._solver.bind(width)
        solve, (b, x) = self._solver.solve, self.backend.xp.zeros((2, _FEWEST_ROWS), self.dtype)

        def apply_padded(r: Array, z: Array) -> None:
            b[: len(r)] = r
            solve(b, x)
            z[...] = x[: len(z)]

        return apply_padded

    def adjoint(self) -> Operator:
        xp, mirrored, (below, diagonal, above) = self.backend.xp, copy(self), self._bands.conj()
        mirrored._bands = xp.stack([xp.roll(above, 1), diagonal, xp.roll(below, -1)])
        mirrored._solver = self.backend.tridiagonal_solver(mirrored._bands)
        return mirrored

    def stage(self, csr: Csr) -> Commit:
        bands = self._cut(csr)
        self._checked_solver(bands)

        def commit() -> None:
            self._solver.set_values(bands)
            self._bands = bands

        return commit

    def _cut(self, csr: Csr) -> Array:
        bands = self.backend.xp.zeros((3, max(csr.n, _FEWEST_ROWS)), csr.dtype)
        bands[1] = 1
        bands[:, : csr.n] = self.backend.take(csr.values, self._positions)
        return bands

    def _checked_solver(self, bands: Array) -> TridiagonalSolver:
        """`gtsv2` reports no pivots, so a trial solve finds out, and LAPACK then names the row."""
        backend, xp = self.backend, self.backend.xp
        solver, trial = backend.tridiagonal_solver(bands), xp.empty_like(bands[1])
        solver.solve(xp.ones_like(trial), trial)
        if xp.isfinite(trial).all():
            return solver
        from scipy.linalg import get_lapack_funcs

        below, diagonal, above = backend.to_host(bands)
        pivots = get_lapack_funcs("gttrf", [diagonal])(below[1:], diagonal, above[:-1])[1]
        row = int(self._order[int(np.abs(pivots[: self.n]).argmin())])
        raise zero_pivot("Tridiagonal", row, "numerical", _REMEDY)
