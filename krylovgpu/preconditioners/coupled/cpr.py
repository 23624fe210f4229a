"""Constrained pressure residual, for the Jacobians of reservoir simulators.

J. R. Wallis, SPE 12265 (1983). The equations of each cell are decoupled by its diagonal block:
S. Lacroix, Yu. Vassilevski and M. Wheeler, Numer. Linear Algebra Appl. 8 (2001).
"""

from dataclasses import KW_ONLY, dataclass, replace

from krylovgpu.backends.arrays import Csr, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.operators.in_turn import Correction, InTurn
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.product import Product
from krylovgpu.preconditioners.amg import AMG
from krylovgpu.preconditioners.block_size import (
    check_block_size,
    require_whole_blocks,
    settle_block_size,
)
from krylovgpu.preconditioners.by_nodes import (
    Interleaved,
    check_interleaved,
    node_by_node,
    separate_components,
    with_whole_nodes,
)
from krylovgpu.preconditioners.coupled import pieces
from krylovgpu.preconditioners.coupled.cells import check_pressure
from krylovgpu.preconditioners.coupled.pieces import Coupled, Operators, Parts, Piece, Pieces
from krylovgpu.preconditioners.ilu.ilu0 import BlockILU0
from krylovgpu.preconditioners.options import Options, Preconditioner
from krylovgpu.preconditioners.relaxation.block_jacobi import InverseBlocks
from krylovgpu.sparse import algebra
from krylovgpu.sparse.blocks import detect_block_size

_LARGEST_BLOCK = 32
_PURPOSES = ["the pressure", "the whole system"]


@dataclass(frozen=True, repr=False)
class CPR(Preconditioner):
    """Multigrid on the pressure of a reservoir Jacobian, then block ILU(0) on the whole of it.

    It is not Hermitian, so use GMRES or BiCGStab.

    Parameters
    ----------
    block_size : int, optional
        The unknowns of a cell, from 2 to 32, which are consecutive rows. By default that of a BSR
        matrix, or the size from 2 to 8 that fits the pattern best.
    pressure : int
        The place of the pressure among them, from 0.
    preconditioners : list of two options, or "auto"
        For the pressure and for the whole system; by default `AMG` and `BlockILU0`.
    interleaved : bool or "auto"
        `False` if all cells' first unknowns come first, then all their second ones, and so on. By
        default the pattern tells.

    Examples
    --------
    >>> import numpy as np, scipy.sparse as sp, krylovgpu as kg
    >>> flow = sp.kron(kg.gallery.poisson((60, 60)), [[0.7, 0], [0.3, 0]])
    >>> A = flow + sp.kron(sp.eye_array(3600), [[0, 1], [0, -1]])
    >>> kg.GMRES(A, preconditioner=kg.CPR(2)).solve(np.ones(7200)).iterations < 20
    True
    """

    block_size: int | None = None
    pressure: int = 0
    _: KW_ONLY
    preconditioners: Parts = "auto"
    interleaved: Interleaved = "auto"
    _takes_shared = True

    def __post_init__(self) -> None:
        check_block_size(self.block_size, _LARGEST_BLOCK, least=2)
        check_interleaved(self.interleaved)
        options.count("pressure", self.pressure, 0, (self.block_size or _LARGEST_BLOCK) - 1)
        object.__setattr__(self, "preconditioners", pieces.checked_parts(self.preconditioners))
        pieces.parts_for(self.preconditioners, _PURPOSES)

    def _for_method(self, name: str, needs_definite: bool) -> Options:
        if needs_definite:
            raise pieces.not_definite(name, "CPR")
        return self

    def _set_up(self, backend: Backend, csr: Csr) -> Operator:
        count = 1
        if self.interleaved != "auto" or detect_block_size(backend, csr, _LARGEST_BLOCK) == 1:
            count = separate_components(backend, csr, self.interleaved, self.block_size)
        if count == 1:
            return self._on_cells(backend, csr)
        settled = replace(self, block_size=count, interleaved=False)
        return node_by_node(backend, csr, count, "CPR", lambda A, _: settled._on_cells(backend, A))

    def _on_cells(self, backend: Backend, csr: Csr) -> Operator:
        size, notes = settle_block_size(backend, csr, self.block_size, _LARGEST_BLOCK)
        if size == 1:
            raise InputError(
                "CPR found no cells in A. Number the unknowns cell by cell, and pass block_size."
            )
        require_whole_blocks(csr, size)
        settled = replace(self, block_size=size)
        check_pressure(backend, csr, size, int(self.pressure))

        def set_up(A: Csr, _: object) -> Operator:
            stages = _Stages(backend, A, settled, size)
            return Coupled(backend, A, settled, stages.derive, _compose, notes)

        return with_whole_nodes(backend, csr, size, "CPR", set_up)


class _Stages:
    def __init__(self, backend: Backend, A: Csr, settings: CPR, size: int) -> None:
        self._backend, self._size, self._place = backend, size, int(settings.pressure)
        for_pressure, for_whole = pieces.parts_for(settings.preconditioners, _PURPOSES)
        factors = BlockILU0(size, ordering="natural")  # colours would not follow the flow
        self._options = for_pressure or AMG(block_size=1, sweeps=2), for_whole or factors
        self._blocks = InverseBlocks(backend, A, size, "CPR")

    def derive(self, A: Csr) -> Pieces:
        backend, xp, size, place = self._backend, self._backend.xp, self._size, self._place
        inverses = self._blocks.matrix_of(A.astype(widened(A.dtype)))
        identity = algebra.diagonal_matrix(backend, xp.ones(A.n))
        decoupled = algebra.multiply(backend, inverses, A, identity)
        # The pressure's equation keeps the size of a mass balance, and so stays nearly symmetric.
        weights = inverses.values.reshape(-1, size, size)[:, place]
        weights = weights / abs(weights).max(axis=1, keepdims=True)
        rows, cells = identity.indptr, A.n // size
        R = Csr(rows[::size].copy(), rows[:-1], weights.ravel(), columns=A.n)
        starts = (rows + (size - 1 - place)) // size
        P = Csr(starts, rows[:cells], xp.ones(cells), columns=cells)
        return {
            "decoupling": Piece(inverses),
            "restriction": Piece(R),
            "extension": Piece(P),
            "pressure": Piece(
                algebra.multiply(backend, R, A, P), self._options[0], rows[place::size]
            ),
            "matrix": Piece(A),
            "whole": Piece(decoupled, self._options[1], rows),
        }


def _compose(of: Operators) -> Operator:
    pressure = Product(of["extension"], of["pressure"], of["restriction"])
    return InTurn(pressure, [Correction(Product(of["whole"], of["decoupling"]), of["matrix"])])
