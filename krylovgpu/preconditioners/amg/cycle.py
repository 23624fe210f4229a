"""The V-cycle. It only launches kernels, so a GPU records it in the solver's graph."""

from typing import NamedTuple

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.kernels import Cycle as CycleKernels
from krylovgpu.backends.protocol import Apply, Backend, Relaxation
from krylovgpu.preconditioners.amg.hierarchy import CycleMatrices
from krylovgpu.preconditioners.amg.smoothers import Sweep

_ADJOINT_ROLE = {"A": "A", "inverse": "inverse", "R": "P", "P": "R"}


class _Grid:
    """A level's stored matrices. It empties `matrices`, to spare memory."""

    def __init__(self, backend: Backend, matrices: dict[str, Csr], weights: Array) -> None:
        self.matrices = {role: backend.matrix(matrices.pop(role)) for role in list(matrices)}
        self.weights = weights


class _Vectors(NamedTuple):
    b: Array
    x: Array
    spare: Array


class Cycle:
    """It takes over `operators`, which have its value type."""

    def __init__(self, backend: Backend, operators: CycleMatrices, sweeps: list[Sweep]) -> None:
        self._backend, self._sweeps = backend, sweeps
        self._scales, self._largest_scale = operators.scales, operators.largest_scale
        levels = zip(operators.matrices, operators.weights, strict=True)
        self._grids = [_Grid(backend, *level) for level in levels]
        self.dtype = operators.weights[0].dtype
        # From x = 0, the first sweep needs no product: whoever forms b does it in passing.
        self._first_step = sweeps[0].step
        self._from_zero = [sweep._replace(back=0.0) for sweep in sweeps[1:2]] + sweeps[2:]

    def bind(self, width: int) -> Apply:
        block, dtype = self._backend.vector_block, self.dtype
        kernels = self._backend.kernels(CycleKernels, len(self._scales), dtype, 0, width)
        work = [
            _Vectors(*(block(len(grid.weights), width, dtype) for _ in range(3)))
            for grid in self._grids
        ]

        def apply(r: Array, z: Array) -> None:
            wide, weights = int(r.dtype != dtype), self._grids[0].weights
            kernels.enter(wide, r, self._scales, weights, self._first_step, work[0].b, work[0].x)
            kernels.leave(wide, self._solve(0, work), self._scales, self._largest_scale, z)

        return apply

    def _solve(self, depth: int, work: list[_Vectors]) -> Array:
        grid, (b, x, spare) = self._grids[depth], work[depth]
        matrices = grid.matrices
        if "inverse" in matrices:
            matrices["inverse"].relax(b, x, Relaxation())
            return x
        x, spare = _smooth(grid, b, x, spare, self._from_zero)
        if "R" in matrices:
            coarse, weights = work[depth + 1], self._grids[depth + 1].weights
            # r = b − A x;  coarse b = R r, and its first sweep;  x += P (coarse x)
            matrices["A"].relax(x, spare, Relaxation(b=b))
            matrices["R"].relax(
                spare, coarse.x, Relaxation(None, weights, coarse.b, self._first_step)
            )
            matrices["P"].relax(self._solve(depth + 1, work), x, Relaxation(back=1.0))
        return _smooth(grid, b, x, spare, self._sweeps)[0]

    def set_values(self, operators: CycleMatrices) -> None:
        self._scales[:], self._largest_scale[:] = operators.scales, operators.largest_scale
        for grid, matrices, weights in zip(
            self._grids, operators.matrices, operators.weights, strict=True
        ):
            grid.weights[:] = weights
            for role, csr in matrices.items():
                grid.matrices[role].set_values(csr)

    def adjoint(self) -> "Cycle":
        """Smoothing before and after is the same, so the adjoint is a cycle too."""
        mirrored = CycleMatrices(self._scales, self._largest_scale)
        for grid in self._grids:
            mirrored.weights.append(grid.weights.conj())
            mirrored.matrices.append({})
            for role, matrix in grid.matrices.items():
                csr = self._backend.transpose(matrix.to_csr())
                mirrored.matrices[-1][_ADJOINT_ROLE[role]] = csr.conjugated()
        return Cycle(self._backend, mirrored, self._sweeps)


def _smooth(
    grid: _Grid, b: Array, x: Array, spare: Array, sweeps: list[Sweep]
) -> tuple[Array, Array]:
    """`spare` holds the iterate before `x`, and the two are swapped after each sweep."""
    for sweep in sweeps:
        grid.matrices["A"].relax(x, spare, Relaxation(b, grid.weights, None, *sweep))
        x, spare = spare, x
    return x, spare
