"""What stands for the Schur complement ``S = C − B F⁻¹ Bᵀ`` of a field.

With ``D = diag(F)``, all forms start from ``L = C − B D⁻¹ Bᵀ``. If F is a stiffness matrix, S is
like a mass matrix, for which a diagonal will do; if F is a mass matrix, S is like L. Between the
two, their inverses add up: J. Cahouet and J.-P. Chabard, Int. J. Numer. Methods Fluids 8 (1988).
Under convection it takes the least-squares commutator: H. Elman, V. Howle, J. Shadid,
R. Shuttleworth and R. Tuminaro, SIAM J. Sci. Comput. 27 (2006).
"""

from typing import Any

from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import Array, Csr, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.inputs.held import HeldMatrix
from krylovgpu.inputs.properties import take_diagonal
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.product import Product
from krylovgpu.operators.sum import Sum
from krylovgpu.preconditioners.amg import AMG
from krylovgpu.preconditioners.coupled import first_block
from krylovgpu.preconditioners.coupled.field_inverse import FieldInverse
from krylovgpu.preconditioners.coupled.fields import Field
from krylovgpu.preconditioners.coupled.pieces import Operators, Piece, Pieces
from krylovgpu.preconditioners.options import Options
from krylovgpu.preconditioners.relaxation.jacobi import Jacobi
from krylovgpu.sparse import algebra
from krylovgpu.sparse.algebra import Submatrix
from krylovgpu.sparse.sampling import Extent, median

# Less mass than this over the rows of the field changes too few of its modes.
_LEAST_MASS, _ONLY_MASS = 20, 0.2
# A cycle leaves the eigenvalues of F's field between about this and 1, and restarted methods do
# best when those of the Schur complement lie among them. L understates S.
_WEIGHT_OF_DIAGONAL, _WEIGHT_OF_COMMUTATOR = 0.4, 0.2
_MULTIGRID = AMG(block_size=1)


class SchurInverse(FieldInverse):
    """`kind` is FieldSplit's `schur`, and `F` the block of the rows that `earlier` marks.

    A preconditioner that the user gave gets the plain formula, with none of our weights.
    """

    def __init__(
        self,
        backend: Backend,
        A: Csr,
        field: Field,
        options: Options | None,
        earlier: Array,
        F: Submatrix,
        kind: Any,
    ) -> None:
        super().__init__(backend, A, field, options, _MULTIGRID)
        own, self._F, self._kind = len(field.rows), F, kind
        if isinstance(kind, HeldMatrix) and kind.shape != (own, field.size):
            here = f", of which this rank has {own}" if A.halo else ""
            raise InputError(
                f"schur has shape {kind.shape}, but {field.name} has {field.size} rows{here}"
            )
        self._B = Submatrix(backend, A, field.mask, earlier)
        self._Bt = Submatrix(backend, A, earlier, field.mask)
        self._first_mass: float | None = None  # it settles which terms there are

    def pieces(self, A: Csr) -> Pieces:
        backend, name, A = self.backend, self.field.name, A.astype(widened(A.dtype))
        C, F, B, Bt = (each.of(A) for each in (self.block, self._F, self._B, self._Bt))
        inverses = algebra.reciprocals(backend, take_diagonal(backend, F))
        term = algebra.multiply(backend, B, algebra.diagonal_matrix(backend, -inverses), Bt)
        L = self.positive(algebra.add(backend, C, term))
        mass = 1.0 if self.options else first_block.mass_share(backend, F, inverses)
        if isinstance(self._kind, HeldMatrix):
            return {name: self._given(self._kind.shared_like(backend, L), L, mass)}
        if self._kind == "commutator":
            left = algebra.scaled(backend, B, self.signs, -inverses)
            middle = algebra.multiply(backend, left, F, algebra.scaled(backend, Bt, inverses))
            return self._commutator(C, L, middle, mass)
        self._first_mass = mass if self._first_mass is None else self._first_mass
        if self._first_mass >= _ONLY_MASS:
            return {name: self.piece(L)}
        lumped = algebra.diagonal_matrix(
            backend, take_diagonal(backend, term) / _WEIGHT_OF_DIAGONAL
        )
        usual = AMG() if Extent.of(C).mean_length > 1 and not self.field.is_constraint else Jacobi()
        found = {name: self.piece(self.positive(algebra.add(backend, C, lumped)), usual)}
        if self._first_mass * self.field.size > _LEAST_MASS:
            weight = max(mass, self._first_mass / 1000)
            found[f"{name}, inertia"] = self.piece(L.with_values(L.values / weight))
        return found

    def compose(self, of: Operators) -> Operator:
        name, own = self.field.name, of[self.field.name]
        if self._kind == "commutator":
            return Sum(Product(own, of[f"{name}, commutator"], own), of[f"{name}, diagonal"])
        return Sum(own, of[f"{name}, inertia"]) if f"{name}, inertia" in of else own

    def _commutator(self, C: Csr, L: Csr, middle: Csr, mass: float) -> Pieces:
        """``L⁻¹ (−B D⁻¹ F D⁻¹ Bᵀ) L⁻¹``, plus a diagonal for viscosity and for C."""
        backend, name, stiffness = self.backend, self.field.name, max(0, 1 - mass / _ONLY_MASS)
        inverses = algebra.reciprocals(backend, take_diagonal(backend, L))
        share_of_C = self.signs * take_diagonal(backend, C) * inverses
        diagonal = inverses * (share_of_C + (1 - share_of_C) * stiffness * _WEIGHT_OF_DIAGONAL)
        weight = 1 + stiffness * (_WEIGHT_OF_COMMUTATOR - 1)
        return {
            name: self.piece(L),
            f"{name}, commutator": Piece(middle.with_values(weight * middle.values)),
            f"{name}, diagonal": Piece(algebra.diagonal_matrix(backend, diagonal)),
        }

    def _given(self, given: Csr, L: Csr, mass: float) -> Piece:
        """With the sign and the units of L, so that a mass matrix needs no viscosity."""
        backend = self.backend
        own = take_diagonal(backend, given)
        if (k := first_true(own == 0)) is not None and self.options is None:
            raise InputError(f"schur has a zero on its diagonal, in row {k}")
        ratios = take_diagonal(backend, L) * algebra.reciprocals(backend, own)
        factor = median(backend, L, ratios)
        if mass >= _ONLY_MASS:
            return self.piece(given.with_values(factor * given.values))
        fitted = given.with_values(factor / _WEIGHT_OF_DIAGONAL * given.values)
        is_mass = first_block.mass_share(backend, given, 1 / own) >= _ONLY_MASS
        return self.piece(fitted, Jacobi() if is_mass else None)
