"""The auxiliary-space Maxwell preconditioner, for curl-curl on lowest-order edge elements.

R. Hiptmair and J. Xu, SIAM J. Numer. Anal. 45 (2007); T. Kolev and P. Vassilevski, J. Comput. Math.
27 (2009). A smoother cannot reduce gradients, on which the curl vanishes, nor smooth fields.
Multigrid corrects both at the nodes: through the gradient G, and through an interpolation Π for
each component of a field.
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.inputs.held import HeldArray, HeldMatrix, Matrix, hold
from krylovgpu.inputs.properties import take_diagonal
from krylovgpu.operators.diagonal import Identity
from krylovgpu.operators.in_turn import Correction, InTurn
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.product import Product
from krylovgpu.preconditioners.amg import AMG
from krylovgpu.preconditioners.coupled import pieces
from krylovgpu.preconditioners.coupled.edges import checked_mesh
from krylovgpu.preconditioners.coupled.pieces import Coupled, Operators, Parts, Piece, Pieces
from krylovgpu.preconditioners.options import Preconditioner
from krylovgpu.preconditioners.relaxation.chebyshev import Chebyshev
from krylovgpu.sparse import algebra

_PURPOSES = ["the gradients", "the nodal fields", "smoothing"]
_SWEEPS = 3
_ROUNDING = 100  # what cancellation leaves of the curl of a gradient, in units of rounding


@dataclass(frozen=True, repr=False)
class AMS(Preconditioner):
    """The auxiliary-space Maxwell preconditioner, for ``curl α curl u + β u``.

    It needs edge elements of the lowest order, in two or three dimensions.
    It is Hermitian and definite if `A` is, so use CG; for a complex β, use GMRES.

    Parameters
    ----------
    gradient : sparse matrix of shape (edges, nodes)
        A row for each row of `A`, with −1 at the node where that edge starts and 1 where it ends.
    coordinates : array of shape (nodes, 2) or (nodes, 3)
        The positions of the nodes, in the order of the columns of `gradient`.
    preconditioners : list of three options, or "auto"
        For the gradients, for the nodal fields, and for smoothing on the edges; by default `AMG`,
        `AMG` and Chebyshev sweeps.
    """

    gradient: Matrix | None = None
    coordinates: ArrayLike | None = None
    _: KW_ONLY
    preconditioners: Parts = "auto"

    def __post_init__(self) -> None:
        hold(self, "gradient", HeldMatrix)
        hold(self, "coordinates", HeldArray)
        object.__setattr__(self, "preconditioners", pieces.checked_parts(self.preconditioners))
        pieces.parts_for(self.preconditioners, _PURPOSES)

    def _set_up(self, backend: Backend, csr: Csr) -> Operator:
        if not (isinstance(self.gradient, HeldMatrix) and isinstance(self.coordinates, HeldArray)):
            raise InputError(
                "AMS needs both gradient, a matrix of edges by nodes, and the nodes' coordinates"
            )
        if not csr.n:  # as on a rank with no rows
            return Identity(backend, 0, csr.dtype)
        spaces = _Spaces(
            backend, csr, self, *checked_mesh(backend, csr, self.gradient, self.coordinates)
        )
        return Coupled(backend, csr, self, spaces.derive, _compose)


class _Spaces:
    def __init__(
        self, backend: Backend, A: Csr, settings: AMS, G: Csr, tangents: list[Array]
    ) -> None:
        self._backend, xp = backend, backend.xp
        for_gradients, for_fields, smoother = pieces.parts_for(settings.preconditioners, _PURPOSES)
        self._smoother = smoother or Chebyshev(_SWEEPS)
        # Row e of Π has half of the edge's extent along the axis at both of its ends. All axes
        # share one matrix, each with nodes of its own, and so one hierarchy.
        count, rows = len(tangents), backend.entry_rows(G.indptr, G.nnz)
        interpolation = backend.from_triplets(
            max(A.n, count * G.width),
            xp.tile(rows, count),
            xp.concatenate([G.indices + axis * G.width for axis in range(count)]),
            xp.concatenate([tangent[rows] / 2 for tangent in tangents]),
        )
        Pi = Csr(
            interpolation.indptr[: A.n + 1],
            interpolation.indices,
            interpolation.values,
            columns=count * G.width,
        )
        self._components = [G.with_values(tangent[rows] / 2) for tangent in tangents]
        self._spaces = {
            "gradients": (G, [G], for_gradients or AMG(block_size=1)),
            "nodal fields": (Pi, self._components, for_fields or AMG(block_size=1)),
        }

    def derive(self, A: Csr) -> Pieces:
        backend = self._backend
        diagonal = take_diagonal(backend, A)
        is_free = ~algebra.only_fixes_a_value(backend, A, diagonal)
        found = {"matrix": Piece(A), "smoothing": Piece(A, self._smoother, backend.xp.arange(A.n))}
        for name, (P, blocks, options) in self._spaces.items():
            P = algebra.scaled(backend, P, rows=is_free)
            nodal = [
                self._galerkin(A, abs(diagonal), algebra.scaled(backend, each, rows=is_free))
                for each in blocks
            ]
            found |= {
                f"from {name}": Piece(P),
                name: Piece(algebra.block_diagonal(backend, nodal), options),
                f"to {name}": Piece(backend.transpose(P)),
            }
        return found

    def _galerkin(self, A: Csr, sizes: Array, P: Csr) -> Csr:
        """``Pᵀ A P``, made definite. Nodes that have no energy but rounding errors stay out."""
        backend, R = self._backend, self._backend.transpose(P)
        product = algebra.multiply(backend, R, A, P)
        noise = (
            _ROUNDING
            * float(np.finfo(A.dtype).eps)
            * algebra.times_vector(backend, R.with_values(R.values**2), sizes)
        )
        own = take_diagonal(backend, product)
        is_live = abs(own) > 10 * noise
        product = algebra.scaled(backend, product, is_live, is_live)
        lift = backend.xp.where(is_live, noise * backend.xp.sign(own), abs(own).max() + noise.max())
        return algebra.add(backend, product, algebra.diagonal_matrix(backend, lift))


def _compose(of: Operators) -> Operator:
    gradients, fields = (
        Product(of[f"from {name}"], of[name], of[f"to {name}"])
        for name in ("gradients", "nodal fields")
    )
    order = [gradients, fields, gradients, of["smoothing"]]
    return InTurn(of["smoothing"], [Correction(each, of["matrix"]) for each in order])
