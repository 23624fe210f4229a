"""Preconditioners: immutable options, and the operators that are built from them."""

from collections.abc import Callable
from functools import partial

from krylovgpu.preconditioners.amg import AMG, rigid_body_modes
from krylovgpu.preconditioners.built import BuiltPreconditioner
from krylovgpu.preconditioners.coupled.block_diagonal import BlockDiagonal
from krylovgpu.preconditioners.ilu.ic0 import IC0, BlockIC0
from krylovgpu.preconditioners.ilu.ilu0 import ILU0, BlockILU0
from krylovgpu.preconditioners.ilu.ilut import ILUT
from krylovgpu.preconditioners.options import Preconditioner
from krylovgpu.preconditioners.relaxation.block_jacobi import BlockJacobi
from krylovgpu.preconditioners.relaxation.jacobi import Jacobi
from krylovgpu.preconditioners.relaxation.tridiagonal import Tridiagonal

# The names on the command line.
BY_NAME: dict[str, Callable[..., Preconditioner]] = {
    "jacobi": Jacobi,
    "block_jacobi": BlockJacobi,
    "ilu0": ILU0,
    "csrilu02": partial(ILU0, method="cusparse"),
    "ic0": IC0,
    "csric02": partial(IC0, method="cusparse"),
    "block_ilu0": BlockILU0,
    "bsrilu02": partial(BlockILU0, method="cusparse"),
    "block_ic0": BlockIC0,
    "bsric02": partial(BlockIC0, method="cusparse"),
    "ilut": ILUT,
    "tridiagonal": Tridiagonal,
    "amg": AMG,
}

__all__ = [
    "AMG",
    "BY_NAME",
    "IC0",
    "ILU0",
    "ILUT",
    "BlockDiagonal",
    "BlockIC0",
    "BlockILU0",
    "BlockJacobi",
    "BuiltPreconditioner",
    "Jacobi",
    "Preconditioner",
    "Tridiagonal",
    "rigid_body_modes",
]
