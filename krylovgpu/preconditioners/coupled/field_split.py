"""Block preconditioners for saddle points and other systems of several fields.

M. Murphy, G. Golub and A. Wathen, SIAM J. Sci. Comput. 21 (2000): with exact parts, the triangular
form converges in two steps and the diagonal form in three.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any, Literal, TypeAlias, get_args

from numpy.typing import ArrayLike

from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.inputs import options
from krylovgpu.inputs.held import HeldArray, HeldMatrix, Matrix, hold
from krylovgpu.inputs.properties import is_hermitian
from krylovgpu.operators.diagonal import Diagonal
from krylovgpu.operators.in_turn import Correction, InTurn
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.product import Product
from krylovgpu.operators.restricted import Restriction
from krylovgpu.operators.sum import Sum
from krylovgpu.preconditioners.amg import AMG
from krylovgpu.preconditioners.coupled import pieces
from krylovgpu.preconditioners.coupled.field_inverse import FieldInverse
from krylovgpu.preconditioners.coupled.fields import fields_of, is_saddle
from krylovgpu.preconditioners.coupled.first_block import mixes_components, skew_share
from krylovgpu.preconditioners.coupled.pieces import Coupled, Operators, Parts, Piece, Pieces
from krylovgpu.preconditioners.coupled.schur import SchurInverse
from krylovgpu.preconditioners.options import Options, Preconditioner
from krylovgpu.sparse.algebra import Submatrix

Form: TypeAlias = Literal["auto", "diagonal", "triangular"]
SchurName: TypeAlias = Literal["auto", "diagonal", "commutator"]
# The cells' Péclet number squared, times their count: about the Reynolds number squared.
_LEAST_CONVECTION = 10
_STRENGTH_WITHIN_COMPONENTS = 0.65  # couplings between components are weaker than this


@dataclass(frozen=True, repr=False)
class FieldSplit(Preconditioner):
    """One preconditioner for each field of a system such as ``[[F, Bᵀ], [B, C]]``.

    Parameters
    ----------
    fields : array of n labels, or "auto"
        The field of each row: 0, 1, and so on. By default there are two, and the last has the rows
        whose diagonal is zero or has the rarer sign.
    preconditioners : list of options, or "auto"
        One for each field, by label; any of them may be "auto", which is mostly `AMG`.
    form : {"auto", "diagonal", "triangular"}
        The diagonal form is definite, as MINRES needs. The triangular form takes about half the
        steps, and is the default for GMRES and BiCGStab.
    schur : {"auto", "diagonal", "commutator"}, a matrix, or None
        What stands for the last field: ``C − B diag(F)⁻¹ Bᵀ``; the least-squares commutator, for
        convection; a matrix such as the pressure's mass, in any units; or its own block.

    Examples
    --------
    >>> import numpy as np, scipy.sparse as sp, krylovgpu as kg
    >>> F, B = kg.gallery.poisson((30, 30)), sp.eye_array(30, 900)
    >>> A = sp.block_array([[F, B.T], [B, None]])
    >>> kg.MINRES(A, preconditioner=kg.FieldSplit()).solve(np.ones(930)).method
    "MINRES + FieldSplit(form='diagonal', schur='diagonal')"
    """

    fields: ArrayLike | Literal["auto"] = "auto"
    preconditioners: Parts = "auto"
    form: Form = "auto"
    schur: Matrix | SchurName | None = "auto"
    _takes_shared = True

    def __post_init__(self) -> None:
        hold(self, "fields", HeldArray)
        hold(self, "schur", HeldMatrix)
        if not isinstance(self.fields, HeldArray):
            options.choice("fields, unless it is an array of labels,", self.fields, ["auto"])
        if isinstance(self.schur, str):
            options.choice("schur", self.schur, get_args(SchurName))
        options.choice("form", self.form, get_args(Form))
        object.__setattr__(self, "preconditioners", pieces.checked_parts(self.preconditioners))

    def _for_method(self, name: str, needs_definite: bool) -> Options:
        if needs_definite and self.form == "triangular":
            raise pieces.not_definite(name, "the triangular form of FieldSplit")
        usual: Form = "diagonal" if needs_definite else "triangular"
        parts = pieces.parts_for_method(self.preconditioners, name, needs_definite)
        return replace(
            self, form=usual if self.form == "auto" else self.form, preconditioners=parts
        )

    def _set_up(self, backend: Backend, csr: Csr) -> Operator:
        form = self.form
        if form == "auto":  # with no solver in sight, the one that serves them all
            form = "diagonal" if is_hermitian(backend, csr) else "triangular"
        split = _Split(backend, csr, self, form == "triangular")
        settled = replace(self, form=form, schur=split.kind)
        return Coupled(backend, csr, settled, split.derive, split.compose, split.notes)


class _Split:
    def __init__(self, backend: Backend, A: Csr, settings: FieldSplit, is_triangular: bool) -> None:
        self._backend, self._n, self._dtype = backend, A.n, A.dtype
        fields = fields_of(backend, A, settings.fields, settings.schur == "auto")
        parts = pieces.parts_for(
            settings.preconditioners, [f"field {k}" for k in range(len(fields))]
        )
        sizes = ", ".join(f"{field.size:,}" for field in fields)
        self.notes = (f"found fields of {sizes} rows",) if settings.fields == "auto" else ()
        # The constraints come last, or else the last field may be one that is stabilised.
        count = sum(not field.is_constraint for field in fields[:-1])
        primal, earlier = fields[:count], reduce(or_, (field.mask for field in fields[:count]))
        F = Submatrix(backend, A, earlier, earlier)
        first = F.of(A)
        is_convective = skew_share(backend, first) ** 2 * fields[-1].size > _LEAST_CONVECTION
        is_mixed = count == 1 and not is_convective and mixes_components(backend, first)
        usual = AMG(strength=_STRENGTH_WITHIN_COMPONENTS) if is_mixed else AMG()
        del first
        if is_triangular:  # a step of GMRES costs more, so a stronger cycle pays
            usual = replace(usual, sweeps=3 if is_convective else 2, cycle="W")
        self.inverses = [
            FieldInverse(backend, A, field, parts[field.label], usual) for field in primal
        ]
        for field in fields[count:]:
            self.kind: Any = settings.schur if field is fields[-1] else "auto"
            if self.kind == "auto" and (
                field.is_constraint or is_saddle(backend, A, field, earlier)
            ):
                self.kind = "commutator" if is_convective else "diagonal"
            given = (backend, A, field, parts[field.label])
            if self.kind in ("auto", None):
                self.kind = None
                self.inverses.append(FieldInverse(*given, usual))
            else:
                self.inverses.append(SchurInverse(*given, earlier, F, self.kind))
        # The blocks to the right of the diagonal.
        self._couplings: list[Submatrix] = []
        later = fields[-1].mask
        for field in fields[-2::-1] if is_triangular else ():
            self._couplings.insert(0, Submatrix(backend, A, field.mask, later, renumbers=False))
            later = later | field.mask

    def derive(self, A: Csr) -> Pieces:
        found = {f"coupling {k}": Piece(each.of(A)) for k, each in enumerate(self._couplings)}
        for inverse in self.inverses:
            found |= inverse.pieces(A)
        return found

    def compose(self, of: Operators) -> Operator:
        backend, solves = self._backend, []
        for inverse in self.inverses:
            restriction = Restriction(backend, inverse.field.rows, self._n, self._dtype)
            factors = [restriction.adjoint(), inverse.compose(of)]
            if self._couplings and inverse.flips:  # the diagonal form stays definite
                factors.append(Diagonal(backend, inverse.signs.astype(self._dtype)))
            solves.append((Product(*factors), restriction))
        if not self._couplings:
            return Sum(*(Product(*each) for each in solves))
        corrections = [
            Correction(solve, of[f"coupling {k}"], restriction)
            for k, (solve, restriction) in enumerate(solves[:-1])
        ]
        return InTurn(Product(*solves[-1]), corrections[::-1])
