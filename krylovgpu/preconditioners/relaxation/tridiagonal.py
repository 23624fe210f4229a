"""Line relaxation."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Apply, Backend, TridiagonalSolver
from krylovgpu.inputs import options
from krylovgpu.inputs.properties import zero_pivot
from krylovgpu.preconditioners.base import Preconditioner
from krylovgpu.preconditioners.inverse import Inverse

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

    def _set_up(self, backend: Backend, csr: Csr) -> Inverse:
        lines = _Lines(backend, csr, min(int(self.stride), max(csr.n, 1)))
        lines.label = repr(self)
        return lines


class _Lines(Inverse):
    """Laid end to end, the lines make one tridiagonal system."""

    def __init__(self, backend: Backend, csr: Csr, stride: int) -> None:
        self._backend, xp = backend, backend.xp
        rows = xp.arange(csr.n, dtype=np.int32)
        if stride > 1:
            self.order = rows = xp.argsort(rows % stride, kind="stable").astype(np.int32)
        self._positions = xp.stack(
            [backend.locate(csr, rows, rows + k * stride) for k in (-1, 0, 1)]
        )
        self._padded = xp.zeros((2, _FEWEST_ROWS), csr.dtype) if csr.n < _FEWEST_ROWS else None
        self._solver = self._checked_solver(self._bands(csr))

    def apply(self, r: Array, z: Array) -> None:
        if self._padded is None:
            self._solver.solve(r, z)
            return
        b, x = self._padded
        b[: len(r)] = r
        self._solver.solve(b, x)
        z[...] = x[: len(z)]

    def bind(self, width: int) -> Apply | None:
        return self._solver.bind(width) if self._padded is None else None

    def stage(self, csr: Csr) -> Commit:
        bands = self._bands(csr)
        self._checked_solver(bands)
        return partial(self._solver.set_values, bands)

    def _bands(self, csr: Csr) -> Array:
        bands = self._backend.xp.zeros((3, max(csr.n, _FEWEST_ROWS)), csr.dtype)
        bands[1] = 1
        bands[:, : csr.n] = self._backend.take(csr.values, self._positions)
        return bands

    def _checked_solver(self, bands: Array) -> TridiagonalSolver:
        """`gtsv2` reports no pivots, so a trial solve finds out, and LAPACK then names the row."""
        backend, xp = self._backend, self._backend.xp
        solver, trial = backend.tridiagonal_solver(bands), xp.empty_like(bands[1])
        solver.solve(xp.ones_like(trial), trial)
        if xp.isfinite(trial).all():
            return solver
        from scipy.linalg import get_lapack_funcs

        below, diagonal, above = backend.to_host(bands)
        pivots = get_lapack_funcs("gttrf", [diagonal])(below[1:], diagonal, above[:-1])[1]
        place = int(np.abs(pivots[: self._positions.shape[1]]).argmin())
        row = place if self.order is None else int(self.order[place])
        raise zero_pivot("Tridiagonal", row, "numerical", _REMEDY)
