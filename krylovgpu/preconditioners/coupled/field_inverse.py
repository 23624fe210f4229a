"""The approximate inverse of one field's own block."""

from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.errors import FIRST_ROW, InputError
from krylovgpu.inputs.properties import take_diagonal
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.coupled.fields import Field
from krylovgpu.preconditioners.coupled.pieces import Operators, Piece, Pieces
from krylovgpu.preconditioners.options import Options
from krylovgpu.sparse import algebra


class FieldInverse:
    """Its preconditioner gets the rows times their `signs`, which makes the diagonal positive.

    `options` are the user's, if there are any, and `usual` stand in for them.
    """

    signs: Array = None
    flips = False  # any of the signs is negative

    def __init__(
        self, backend: Backend, A: Csr, field: Field, options: Options | None, usual: Options
    ) -> None:
        self.backend, self.field, self.options, self.usual = backend, field, options, usual
        self.block = algebra.Submatrix(backend, A, field.mask, field.mask)

    def pieces(self, A: Csr) -> Pieces:
        return {self.field.name: self.piece(self.positive(self.block.of(A)))}

    def compose(self, of: Operators) -> Operator:
        return of[self.field.name]

    def piece(self, matrix: Csr, usual: Options | None = None) -> Piece:
        return Piece(matrix, self.options or usual or self.usual, self.field.rows)

    def positive(self, matrix: Csr) -> Csr:
        """The first matrix settles the signs: one for all, but for rows that only fix a value."""
        backend, xp = self.backend, self.backend.xp
        if self.signs is None:
            diagonal = take_diagonal(backend, matrix)
            is_fixed = algebra.only_fixes_a_value(backend, matrix, diagonal)
            signs, ranks = xp.sign(diagonal.real), ranks_of(matrix)
            usual = -1.0 if ranks.sum(float((signs * ~is_fixed).sum())) < 0 else 1.0
            self.signs = xp.where(is_fixed & (signs != 0), signs, usual)
            self.flips = bool((self.signs < 0).any())
            if self.options is None and not ranks.any(diagonal.any()):
                raise InputError(
                    f"{self.field.name} has nothing on its diagonal. A constraint needs schur, and "
                    "must be coupled to the other fields."
                )
            if self.options is None:
                self._refuse_any(~is_fixed & ((diagonal == 0) | (signs * usual < 0)))
        return algebra.scaled(backend, matrix, self.signs) if self.flips else matrix

    def _refuse_any(self, is_odd: Array) -> None:
        if (k := first_true(is_odd)) is not None:
            raise InputError(
                f"row {FIRST_ROW.get() + int(self.field.rows[k])} does not fit {self.field.name}: "
                "its diagonal entry there is zero, or differs in sign from the others. Check "
                "fields and schur, or give that field a preconditioner that pivots, such as LU()."
            )
