"""How often a cycle visits each level, and the choice between V and W."""

from typing import Literal, NamedTuple

from krylovgpu.backends.protocol import Backend
from krylovgpu.preconditioners.amg.hierarchy import CycleMatrices, Hierarchy

DOUBLED_LEVELS = 2
OVER = 4 / 3


class Visits(NamedTuple):
    """The first `doubled` coarse levels are visited twice, and a factor follows each visit."""

    doubled: int = 0
    factors: tuple[float, float] = (1.0, 1.0)


def visits_of(cycle: str, hermitian: bool) -> Visits:
    if cycle == "V":
        return Visits()
    first = OVER / (2 - OVER) if hermitian else 1.0
    return Visits(DOUBLED_LEVELS, (first, OVER**2 / first if hermitian else 1.0))


def faster_cycle(
    backend: Backend, hierarchy: Hierarchy, operators: CycleMatrices
) -> Literal["V", "W"]:
    return "V"
