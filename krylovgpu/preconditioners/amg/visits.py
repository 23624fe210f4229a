"""How often a cycle visits each level, and the choice between V and W."""

from typing import Literal, NamedTuple

from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.preconditioners.amg.hierarchy import CycleMatrices

# Second visits further down save hardly a step, and each level would double the launches again.
DOUBLED_LEVELS = 2
# Two visits leave (1 − τ t)² of an error of which one removes the share t. For a definite matrix t
# is from 0 to 1, and a τ above 1 gains where t is small.
_OVERCORRECTION = 4 / 3
# The steps of W over those of V. It gains where errors pile up over many levels, or are amplified.
_STEPS_IF_SHALLOW, _STEPS_IF_DEEP, _STEPS_IF_HARD = 0.9, 0.8, 0.52
_DEEP_FROM_LEVELS = 5
# In the cost of one entry of a cycle's matrices: an entry of A outside it, and a row's vectors.
_OUTER_ENTRY, _OUTER_ROW, _ROW = 1.5, 12, 2


class Visits(NamedTuple):
    """The first `doubled` coarse levels are visited twice, and a factor follows each visit."""

    doubled: int = 0
    factors: tuple[float, float] = (1.0, 1.0)


def visits_of(cycle: str, hermitian: bool) -> Visits:
    if cycle == "V":
        return Visits()
    tau = _OVERCORRECTION if hermitian else 1.0
    return Visits(DOUBLED_LEVELS, (tau / (2 - tau), tau * (2 - tau)))


def faster_cycle(
    backend: Backend, operators: CycleMatrices, A: Csr, sweeps: list[int], is_hard: bool
) -> Literal["V", "W"]:
    """By a model of a step's cost on one process, so that no clock and no ranks change it."""
    ranks = ranks_of(A)
    costs = dict.fromkeys("VW", _OUTER_ENTRY * A.nnz + _OUTER_ROW * A.n)
    for depth, matrices in enumerate(operators.matrices):
        for role, (csr, _) in matrices.items():
            size = csr.values.size * (1 if csr.values.ndim == 1 else 0.6)  # blocks share an index
            product = (
                size + _ROW * csr.own_rows * csr.block[0] + backend.entries_a_launch / ranks.size
            )
            count, visits = 2 * sweeps[depth] if role == "A" else 1, 2 ** min(depth, DOUBLED_LEVELS)
            costs["V"] += count * product
            is_repeated = role == "A" and 0 < depth <= DOUBLED_LEVELS  # from a start that is not 0
            costs["W"] += visits * (count + is_repeated / 2) * product
    levels = len(operators.matrices)
    steps = _STEPS_IF_DEEP if levels >= _DEEP_FROM_LEVELS else _STEPS_IF_SHALLOW
    steps = _STEPS_IF_HARD if is_hard and levels >= _DEEP_FROM_LEVELS - 1 else steps
    return "W" if levels > 2 and ranks.sum(steps * costs["W"] - costs["V"]) < 0 else "V"
