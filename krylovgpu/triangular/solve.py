"""A triangular solve as an operator."""

from typing import Any

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Apply, Backend, TriangleLayout
from krylovgpu.operators.operator import Operator
from krylovgpu.triangular.triangle import Triangle


class TriangularSolve(Operator):
    """``T⁻¹``, where `T` is cut from `values`. It keeps those, and so does `stage`."""

    def __init__(self, backend: Backend, triangle: Triangle, values: Array, **layout: Any) -> None:
        super().__init__(backend, triangle.sources.n, values.dtype)
        self.triangle, self.values, self._layout = triangle, values, layout
        known = TriangleLayout(triangle.lower, triangle.unit, **layout)
        self.solver = backend.triangular_solver(triangle.cut(backend, values), known)

    def bind(self, width: int = 1) -> Apply:
        return self.solver.solve if width == 1 else self.solver.bind(width)

    def adjoint(self) -> Operator:
        transposed = self.triangle.transposed(self.backend, conjugate=True)
        return TriangularSolve(self.backend, transposed, self.values, **self._layout)

    def stage(self, csr: Csr) -> Commit:
        if self.triangle.by_rows and self.solver.reads_in_place:
            values, sources = csr.values, self.triangle.sources.values
        else:
            values, sources = self.triangle.cut(self.backend, csr.values).values, None

        def commit() -> None:
            self.solver.set_values(values, sources)
            self.values = csr.values

        return commit
