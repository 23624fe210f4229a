"""Preconditioners: immutable options, and the operators that are built from them."""

from collections.abc import Callable
from functools import partial

from krylovgpu.preconditioners.amg import AMG, rigid_body_modes
from krylovgpu.preconditioners.built import BuiltPreconditioner
from krylovgpu.preconditioners.coupled.ams import AMS
from krylovgpu.preconditioners.coupled.block_diagonal import BlockDiagonal
from krylovgpu.preconditioners.coupled.cpr import CPR
from krylovgpu.preconditioners.coupled.field_split import FieldSplit
from krylovgpu.preconditioners.coupled.shifted_laplacian import ShiftedLaplacian
from krylovgpu.preconditioners.ilu.ic0 import IC0, BlockIC0
from krylovgpu.preconditioners.ilu.ilu0 import ILU0, BlockILU0
from krylovgpu.preconditioners.ilu.ilut import ILUT
from krylovgpu.preconditioners.ilu.lu import LU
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
    "lu": LU,
    "tridiagonal": Tridiagonal,
    "amg": AMG,
    "field_split": FieldSplit,
    "cpr": CPR,
    "ams": AMS,
    "shifted_laplacian": ShiftedLaplacian,
}

__all__ = [
    "AMG",
    "AMS",
    "BY_NAME",
    "CPR",
    "IC0",
    "ILU0",
    "ILUT",
    "LU",
    "BlockDiagonal",
    "BlockIC0",
    "BlockILU0",
    "BlockJacobi",
    "BuiltPreconditioner",
    "FieldSplit",
    "Jacobi",
    "Preconditioner",
    "ShiftedLaplacian",
    "Tridiagonal",
    "rigid_body_modes",
]
