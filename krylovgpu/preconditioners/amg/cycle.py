"""The V- or W-cycle. On one process it only launches kernels, so a GPU records it in a graph."""

from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.kernels import Cycle as CycleKernels
from krylovgpu.backends.protocol import Backend, Precondition, Relaxation
from krylovgpu.backends.shared import products
from krylovgpu.preconditioners.amg.hierarchy import CycleMatrices, Scaled
from krylovgpu.preconditioners.amg.smoothers import Sweep
from krylovgpu.preconditioners.amg.visits import Visits

_ADJOINT_ROLE = {"A": "A", "inverse": "inverse", "R": "P", "P": "R"}


class _Vectors(NamedTuple):
    b: Array
    x: Array
    spare: Array


class Cycle:
    """It empties `operators` as it stores them, to spare memory."""

    def __init__(
        self,
        backend: Backend,
        operators: CycleMatrices,
        dtype: DType,
        sweeps: list[list[Sweep]],
        visits: Visits,
    ) -> None:
        self._backend, self.dtype, self._sweeps, self._visits = backend, dtype, sweeps, visits
        self._scaling = scaling = operators.scaling._replace(
            scales=operators.scaling.scales.astype(np.finfo(dtype).dtype, copy=False)
        )
        operators.scaling = scaling
        self._factors = scaling.factors
        self.unit = self._factors[1:]  # about the size of a result, for an input of 1
        self._weights = [weights.astype(dtype, copy=False) for weights in operators.weights]
        operators.weights.clear()
        self._rows = [len(scaling.scales)] + [
            matrices["R"].csr.own_rows * matrices["R"].csr.block[0]
            for matrices in operators.matrices[:-1]
        ]
        self._matrices = [
            {role: matrices.pop(role).stored(backend, dtype) for role in list(matrices)[::-1]}
            for matrices in operators.matrices
        ]

    def bind(self, width: int) -> Precondition:
        block, dtype, scales = self._backend.vector_block, self.dtype, self._scaling.scales
        kernels = self._backend.kernels(CycleKernels, len(scales), dtype, 2, width)
        work = [self._vectors(rows, width) for rows in self._rows]
        weights = self._weights[0] if self._weights else block(len(scales), 1, dtype)
        start = (weights.reshape(-1), self._sweeps[0][0].step, work[0].b, work[0].x)

        no_sums = self._backend.xp.empty(0, widened(dtype))

        def apply(r: Array, z: Array, sums: Array = None) -> None:
            wide = int(r.dtype != dtype)
            if weights.ndim == 1:
                kernels.enter(wide, r, scales, *start)
            else:
                kernels.enter_blocks(wide, r, scales, len(weights), *start)
            x = self._solve(0, work)
            kernels.leave(wide, x, scales, self._factors, z, r, no_sums if sums is None else sums)

        return apply

    def _vectors(self, rows: int, width: int) -> _Vectors:
        if width > 1:
            return _Vectors(
                *(self._backend.vector_block(rows, width, self.dtype) for _ in range(3))
            )
        return _Vectors(*(self._backend.xp.empty(rows, self.dtype) for _ in range(3)))

    def _solve(self, depth: int, work: list[_Vectors]) -> Array:
        b, x, spare = work[depth]
        if "inverse" in self._matrices[depth]:
            self._matrices[depth]["inverse"].relax(b, x, Relaxation())
            return x
        # From x = 0, the first sweep needs no product: whoever formed b has done it in passing.
        sweeps = self._sweeps[depth]
        from_zero = [sweep._replace(back=0.0) for sweep in sweeps[1:2]] + sweeps[2:]
        if not 0 < depth <= self._visits.doubled:
            return self._visit(depth, work, x, spare, from_zero, 1.0)[0]
        first, second = self._visits.factors
        x, spare = self._visit(depth, work, x, spare, from_zero, first)
        return self._visit(depth, work, x, spare, sweeps, second)[0]

    def _visit(
        self,
        depth: int,
        work: list[_Vectors],
        x: Array,
        spare: Array,
        before: list[Sweep],
        factor: float,
    ) -> tuple[Array, Array]:
        """Improves `x`, and multiplies it by `factor`."""
        matrices, b = self._matrices[depth], work[depth].b
        x, spare = self._smooth(depth, b, x, spare, before)
        if "R" in matrices:
            coarse = work[depth + 1]
            # r = b − A x;  coarse b = R r, and its first sweep;  x += P (coarse x)
            matrices["A"].relax(x, spare, Relaxation(b=b))
            if depth + 1 < len(self._weights):
                step = self._sweeps[depth + 1][0].step
                how = Relaxation(None, self._weights[depth + 1], coarse.b, step)
                matrices["R"].relax(spare, coarse.x, how)
            else:
                matrices["R"].relax(spare, coarse.b, Relaxation())
            matrices["P"].relax(self._solve(depth + 1, work), x, Relaxation(back=1.0))
        *after, last = self._sweeps[depth]
        if factor != 1:
            last = Sweep(*(factor * each for each in last))
        return self._smooth(depth, b, x, spare, [*after, last])

    def _smooth(
        self, depth: int, b: Array, x: Array, spare: Array, sweeps: list[Sweep]
    ) -> tuple[Array, Array]:
        """`spare` holds the iterate before `x`, and the two are swapped after each sweep."""
        for sweep in sweeps:
            how = Relaxation(b, self._weights[depth], None, *sweep)
            self._matrices[depth]["A"].relax(x, spare, how)
            x, spare = spare, x
        return x, spare

    def stage(self, operators: CycleMatrices) -> Commit:
        def commit() -> None:
            self._scaling.scales[:], self._factors[:] = operators.scaling[:2]
            for own, weights in zip(self._weights, operators.weights, strict=True):
                own[...] = weights
            for stored, matrices in zip(self._matrices, operators.matrices, strict=True):
                for role, matrix in matrices.items():
                    stored[role].set_values(*matrix)

        return commit

    def adjoint(self) -> "Cycle":
        """Smoothing before and after is the same, so the adjoint is a cycle too."""
        mirrored = CycleMatrices(self._scaling)
        mirrored.weights = [_adjoint_of(weights) for weights in self._weights]
        mirrored.matrices = [
            {
                _ADJOINT_ROLE[role]: Scaled(products.adjoint(self._backend, each.to_csr()))
                for role, each in stored.items()
            }
            for stored in self._matrices
        ]
        return Cycle(self._backend, mirrored, self.dtype, self._sweeps, self._visits)


def _adjoint_of(weights: Array) -> Array:
    if weights.ndim == 1:
        return weights.conj()
    size, rows = weights.shape
    by_nodes = weights.reshape(size, rows // size, size)
    return by_nodes.transpose(2, 1, 0).conj().copy().reshape(size, rows)
