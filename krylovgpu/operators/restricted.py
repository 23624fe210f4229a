"""Restricting operators to ranges of rows."""

from itertools import accumulate, pairwise

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Apply
from krylovgpu.operators.operator import Composition, Operator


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
