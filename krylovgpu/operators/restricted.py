"""Restricting vectors and operators to some of their rows."""

from functools import partial
from itertools import accumulate, pairwise

from krylovgpu.backends.arrays import Array, DType
from krylovgpu.backends.kernels import Vectors
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.operators.operator import Composition, Operator


class Restriction(Operator):
    """``y = x[rows]``, for distinct rows out of `total`."""

    def __init__(self, backend: Backend, rows: Array, total: int, dtype: DType) -> None:
        super().__init__(backend, len(rows), dtype)
        self.rows, self.total = rows, total

    def bind(self, width: int = 1) -> Apply:
        kernels = self.backend.kernels(Vectors, self.n, self.dtype, 0, width)
        return partial(kernels.gather, self.rows)

    def adjoint(self) -> Operator:
        return _Extension(self)


class _Extension(Operator):
    """``y[rows] = x``, and zero elsewhere."""

    def __init__(self, restriction: Restriction) -> None:
        super().__init__(restriction.backend, restriction.total, restriction.dtype)
        self._restriction = restriction

    def bind(self, width: int = 1) -> Apply:
        add = self.bind_adding(width)

        def apply(x: Array, y: Array) -> None:
            y.fill(0)
            add(x, y)

        return apply

    def bind_adding(self, width: int = 1) -> Apply:
        rows = self._restriction.rows
        return partial(self.backend.kernels(Vectors, len(rows), self.dtype, 0, width).add_at, rows)

    def adjoint(self) -> Operator:
        return self._restriction


class DirectSum(Composition):
    """Each part is restricted to as many consecutive rows as it has."""

    def __init__(self, *parts: Operator) -> None:
        super().__init__(sum(part.n for part in parts), parts[0].dtype, *parts)
        self.label = f"BlockDiagonal([{', '.join(part.label for part in parts)}])"

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"part {k}: {note}" for k, p in enumerate(self.parts) for note in p.notes)

    def bind(self, width: int = 1) -> Apply:
        bounds = pairwise(accumulate((part.n for part in self.parts), initial=0))
        applies = [_on_rows(p, slice(*b), width) for p, b in zip(self.parts, bounds, strict=True)]

        def apply(x: Array, y: Array) -> None:
            for apply_part in applies:
                apply_part(x, y)

        return apply

    def adjoint(self) -> Operator:
        return DirectSum(*(part.adjoint() for part in self.parts))


def _on_rows(part: Operator, rows: slice, width: int) -> Apply:
    apply_part, copy = part.bind(width), part.backend.xp.copyto
    if width == 1:
        return lambda x, y: apply_part(x[rows], y[rows])
    # Some rows of a block of vectors are not contiguous on every back end.
    given, result = part.operand(width), part.operand(width)

    def apply(x: Array, y: Array) -> None:
        copy(given, x[rows])
        apply_part(given, result)
        copy(y[rows], result)

    return apply
