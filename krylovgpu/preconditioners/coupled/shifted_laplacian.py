"""The complex shifted Laplacian, for the Helmholtz equation.

Y. Erlangga, C. Vuik and C. Oosterlee, Appl. Numer. Math. 50 (2004). For the real shift, A. Bayliss,
C. Goldstein and E. Turkel, J. Comput. Phys. 49 (1983).
"""

import cmath
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Complex
from operator import itemgetter

from krylovgpu.backends.arrays import Array, Csr, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.errors import InputError
from krylovgpu.inputs.held import HeldMatrix, Matrix, hold
from krylovgpu.inputs.properties import take_diagonal
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.amg import AMG
from krylovgpu.preconditioners.coupled import pieces
from krylovgpu.preconditioners.coupled.pieces import Coupled, Part, Piece, Pieces
from krylovgpu.preconditioners.options import Options, Preconditioner
from krylovgpu.sparse import algebra
from krylovgpu.sparse.sampling import median, total_rows

_MULTIGRID = AMG(block_size=1, cycle="W")
_ROUNDING = 1e-6  # of a diagonal entry
_LEAST_SHARE = 0.1  # of its trace, to which the entries of a mass matrix add up
_AGREEMENT = 2  # between `mass` and the row sums, as a factor


@dataclass(frozen=True, repr=False)
class ShiftedLaplacian(Preconditioner):
    """Multigrid on a damped form of a Helmholtz matrix ``A = K − mass``, where `mass` holds k².

    In complex arithmetic that is ``A − i·shift·mass``, with the sign of the damping in `A`, for
    BiCGStab or GMRES. In real arithmetic, and for MINRES, it is the definite ``K + shift·mass``.

    Parameters
    ----------
    shift : float or complex
        Above 0. Less brings the matrix closer to `A`, and more suits multigrid better. A complex
        number `z` asks for ``K − z·mass``.
    mass : matrix, optional
        By default a diagonal one, from the row sums of `A`. If k² is missing from it, the row sums
        supply that.
    preconditioner : options, or "auto"
        For the shifted matrix; by default `AMG`.

    Examples
    --------
    >>> import numpy as np, krylovgpu as kg
    >>> A = kg.gallery.helmholtz((60, 60), 20)
    >>> kg.BiCGStab(A, preconditioner=kg.ShiftedLaplacian()).solve(np.ones(3600)).converged
    True
    """

    shift: complex = 1.5
    mass: Matrix | None = None
    _: KW_ONLY
    preconditioner: Part = "auto"
    _takes_shared = True

    def __post_init__(self) -> None:
        shift = self.shift
        is_number = isinstance(shift, Complex) and not isinstance(shift, bool)
        if not (is_number and cmath.isfinite(shift) and (shift.imag or shift.real > 0)):
            raise InputError(f"shift must be a number above 0, or a complex one, not {shift!r}")
        if isinstance(self.mass, str):
            raise InputError(f"mass must be a matrix or None, not {self.mass!r}")
        hold(self, "mass", HeldMatrix)
        part = pieces.checked_part("preconditioner", self.preconditioner)
        object.__setattr__(self, "preconditioner", part)

    def _for_method(self, name: str, needs_definite: bool) -> Options:
        if needs_definite and self.shift.imag:
            raise pieces.not_definite(name, "a complex shift")
        return _Definite(self) if needs_definite else self

    def _set_up(self, backend: Backend, csr: Csr, is_definite: bool = False) -> Operator:
        if isinstance(self.mass, HeldMatrix) and self.mass.shape != (
            shape := (csr.n, total_rows(csr))
        ):
            has = f"this rank's rows of A have {shape}" if csr.halo else f"A has {csr.n} rows"
            raise InputError(f"mass has shape {self.mass.shape}, but {has}")
        if self.shift.imag and csr.dtype.kind != "c":
            raise InputError("a complex shift needs complex arithmetic; pass dtype='complex128'")
        derive = partial(self._derive, backend, is_definite or csr.dtype.kind != "c")
        return Coupled(backend, csr, self, derive, itemgetter("shifted matrix"))

    def _derive(self, backend: Backend, is_definite: bool, A: Csr) -> Pieces:
        A = A.astype(widened(A.dtype))
        diagonal, sums = take_diagonal(backend, A), algebra.row_sums(backend, A)
        sign = -1 if _total(A, diagonal.real) < 0 else 1  # many write Δ + k²
        mass, shift = self._mass(backend, A, -sign * sums.real, abs(diagonal)), self.shift
        if is_definite:
            factor = sign * (1 + shift)
        else:
            # Damping of the other sign would cancel that of the boundary, and of the medium.
            z = complex(shift if shift.imag else 1 + 1j * shift)
            factor = sign * (1 - z.real) + (1j if _total(A, sums.imag) > 0 else -1j) * abs(z.imag)
        shifted = algebra.add(backend, A, mass.with_values(factor * mass.values))
        options = _MULTIGRID if isinstance(self.preconditioner, str) else self.preconditioner
        return {"shifted matrix": Piece(shifted, options, backend.xp.arange(A.n))}

    def _mass(self, backend: Backend, A: Csr, lumped: Array, sizes: Array) -> Csr:
        """K annihilates the constants, so the row sums of A are `lumped`, but near fixed values."""
        xp, is_wave = backend.xp, lumped > _ROUNDING * sizes
        if not isinstance(self.mass, HeldMatrix):
            return algebra.diagonal_matrix(backend, xp.where(is_wave, lumped, 0))
        mass = self.mass.shared_like(backend, A)
        own = algebra.row_sums(backend, mass).real
        if not abs(_total(A, own)) > _LEAST_SHARE * _total(A, abs(take_diagonal(backend, mass))):
            raise InputError("mass is not a mass matrix: its entries add up to about zero")
        ratios = lumped[is_wave & (own != 0)] / own[is_wave & (own != 0)]
        is_known = 2 * ranks_of(A).sum(len(ratios)) > total_rows(A)
        factor = median(backend, A, ratios) if is_known else 1.0
        return (
            mass if 1 / _AGREEMENT < factor < _AGREEMENT else mass.with_values(factor * mass.values)
        )


@dataclass(frozen=True, repr=False)
class _Definite(Preconditioner):
    options: ShiftedLaplacian
    _takes_shared = True

    def _set_up(self, backend: Backend, csr: Csr) -> Operator:
        return self.options._set_up(backend, csr, is_definite=True)


def _total(A: Csr, of_rows: Array) -> float:
    return ranks_of(A).sum(float(of_rows.sum()))
