"""Changing the value type."""

from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Apply
from krylovgpu.inputs.options import refuse_complex
from krylovgpu.operators.operator import Composition, Operator


def converted(operator: Operator, dtype: DType) -> Operator:
    """For vectors of `dtype`. A real operator gets the two parts of a complex vector in turn."""
    refuse_complex("the preconditioner", operator.dtype, dtype)
    return operator if operator.dtype == dtype else _Converted(operator.n, dtype, operator)


class _Converted(Composition):
    def bind(self, width: int = 1) -> Apply:
        (inner,), copy = self.parts, self.backend.xp.copyto
        apply_inner, in_parts = inner.bind(width), widened(inner.dtype) != widened(self.dtype)
        given, result = inner.operand(width), inner.operand(width)

        def apply(x: Array, y: Array) -> None:
            for source, target in [(x.real, y.real), (x.imag, y.imag)] if in_parts else [(x, y)]:
                copy(given, source)
                apply_inner(given, result)
                copy(target, result)

        return apply

    def adjoint(self) -> Operator:
        return converted(self.parts[0].adjoint(), self.dtype)

    def stage(self, csr: Csr) -> Commit:
        return self.parts[0].stage(csr)
