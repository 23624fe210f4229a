"""Which methods suit which matrices. docs/choosing.md has the same tables.

Each rule whose condition holds gives a candidate. The one that should take the least time is tried
first, and last resorts, which have no estimate, come after all others and in their order here.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from krylovgpu.auto.cost import MOST_HOST_ENTRIES
from krylovgpu.auto.physics import FEWEST_ROWS
from krylovgpu.auto.traits import LARGEST_BLOCK, Traits
from krylovgpu.preconditioners import (
    AMG,
    AMS,
    CPR,
    IC0,
    ILU0,
    ILUT,
    LU,
    BlockILU0,
    FieldSplit,
    Jacobi,
    ShiftedLaplacian,
)
from krylovgpu.solvers import Krylov

CG, MINRES, BiCGStab, GMRES = map(Krylov, ["cg", "minres", "bicgstab", "gmres"])
LONG_GMRES = Krylov("gmres", restart=100)


class Reach(IntEnum):
    """If a candidate proves slow, so will those of no greater reach."""

    POINT = 0
    FLOW = 1  # factors that follow a flow can do what Jacobi cannot
    GLOBAL = 2
    EXACT = 3


class Rule(NamedTuple):
    why: str
    when: Callable[[Traits], Any]
    method: Krylov
    kind: type  # of the preconditioner
    reach: Reach
    steps: Callable[[Traits], float] | None  # for eight digits
    options: Callable[[Traits], Any] | None = None  # by default, those of `kind`
    takes_hint: bool = False  # so that a complaint of its set-up is for the user


def _jacobi_steps(t: Traits) -> float:
    """A model problem takes 3.5 for each point across; jumps and thin cells only add to that."""
    if t.n <= FEWEST_ROWS:  # it costs little to try, and less than to look closer
        return 40
    is_solid = t.elliptic and (t.solid or _has_modes(t))
    if is_solid or t.hints.gradient is not None or t.wavelengths >= 1:
        return 30 * t.mesh.across * t.reach_of_waves
    if not t.elliptic or t.mesh.is_network:
        return 40
    return (12 if t.uneven else 5) * t.mesh.across


def _indefinite_steps(t: Traits) -> float:
    if t.dominant and not t.diagonal.zeros:
        return 2 * _jacobi_steps(t)
    return (100 if t.diagonal.zeros or t.saddle else 20) * _jacobi_steps(t)


def _factor_steps(t: Traits) -> float:
    return 4 if t.n > FEWEST_ROWS and t.narrow else _jacobi_steps(t) / 2.5


def _flow_steps(t: Traits) -> float:
    """Of BiCGStab with ILU(0), which in natural order follows a flow."""
    if t.n <= FEWEST_ROWS:
        return 20 if t.wavelengths < 1 else 150
    if not t.one_signed or t.wavelengths >= 1 or t.reservoir:
        return 4 * t.mesh.across * t.reach_of_waves
    return _factor_steps(t) / (3 if t.is_multicolor else 6)


def _multigrid_steps(t: Traits) -> float:
    if t.solid:
        return 60
    return 20 if t.elliptic or t.dominant else 2000 if t.curl_curl else 100


def _has_modes(t: Traits) -> bool:
    return t.has_axes and t.one_signed and t.wavelengths < 1


def _suits_multigrid(t: Traits) -> bool:
    return t.n > FEWEST_ROWS and t.hints.gradient is None and not _has_modes(t)


def _multigrid(t: Traits) -> AMG:
    if _has_modes(t):
        known = AMG(interleaved=t.solid.interleaved) if t.solid else AMG()
        return t.hints.multigrid_for_solid(t.backend, t.csr, known)
    if t.solid:
        return AMG(block_size=t.solid.size, interleaved=t.solid.interleaved)
    stored = t.csr.block_hint if (t.csr.block_hint or 0) <= LARGEST_BLOCK else None
    return AMG(block_size=t.hints.block_size or stored)


def _has_fields(t: Traits) -> bool:
    is_large = t.n > FEWEST_ROWS
    return t.hints.fields is not None or (
        is_large and (t.saddle or (not t.definite and t.bordered))
    )


def _split_steps(t: Traits) -> float:
    return 15 if t.bordered else 250 if t.convective else 45


def _split(t: Traits) -> FieldSplit:
    return FieldSplit("auto" if t.hints.fields is None else t.hints.fields)


def _cpr(t: Traits) -> CPR:
    cells, pressure = t.reservoir or (t.cells, 0)
    return CPR(cells.size, pressure, interleaved=cells.interleaved)


def _ams(t: Traits) -> AMS:
    return AMS(t.hints.gradient, t.hints.coordinates)


def _has_blocks(t: Traits) -> bool:
    is_cut = t.csr.halo and (t.csr.halo.bounds % t.cells.size).any()  # between two ranks
    return t.cells.size > 1 and t.cells.interleaved and not is_cut


def _factors(t: Traits) -> Any:
    return BlockILU0(t.cells.size) if _has_blocks(t) else ILU0()


def _pointwise(t: Traits) -> Jacobi | None:
    return None if t.diagonal.zeros or t.diagonal.empty_rows else Jacobi()


# fmt: off
RULES = [
    Rule("the gradient shows curl-curl on edges",
         lambda t: t.hints.gradient is not None and t.definite,
         CG, AMS, Reach.GLOBAL, lambda t: 15, _ams, takes_hint=True),
    Rule("the gradient shows curl-curl on edges, and A is not definite",
         lambda t: t.hints.gradient is not None and not t.definite,
         GMRES, AMS, Reach.GLOBAL, lambda t: 30, _ams, takes_hint=True),
    Rule("A is a solid's, and its coordinates give the rigid-body modes",
         lambda t: _has_modes(t) and t.definite,
         CG, AMG, Reach.GLOBAL, lambda t: 30, _multigrid, takes_hint=True),
    Rule("A is a solid's but not definite, and its coordinates give the rigid-body modes",
         lambda t: _has_modes(t) and not t.definite,
         GMRES, AMG, Reach.GLOBAL, lambda t: 40, _multigrid, takes_hint=True),
    Rule("A has several fields, or constraints",
         _has_fields,
         GMRES, FieldSplit, Reach.GLOBAL, _split_steps, _split),
    Rule("A has several fields and is Hermitian, so nothing need be lost by restarts",
         lambda t: _has_fields(t) and t.hermitian,
         MINRES, FieldSplit, Reach.GLOBAL, lambda t: 100, _split),
    Rule("A has cells in which one unknown acts both ways, as a reservoir's pressure does",
         lambda t: t.reservoir,
         BiCGStab, CPR, Reach.GLOBAL, lambda t: 15, _cpr),
    Rule("A has cells and no symmetry, and their first unknown may be a pressure",
         lambda t: not t.hermitian and t.n > FEWEST_ROWS and t.cells.size > 1
         and not t.reservoir,
         GMRES, CPR, Reach.GLOBAL, lambda t: 100, _cpr),
    Rule("the row sums of A are those of a Helmholtz problem",
         lambda t: t.wavelengths >= 1 and not t.hermitian,
         BiCGStab, ShiftedLaplacian, Reach.GLOBAL,
         lambda t: 10 + 9 * t.wavelengths * t.reach_of_waves),
    Rule("the row sums of A are those of a Helmholtz problem with no damping",
         lambda t: t.wavelengths >= 1 and t.hermitian,
         MINRES, ShiftedLaplacian, Reach.GLOBAL, lambda t: 30 + 20 * t.wavelengths**2),
    Rule("A may be definite, and multigrid removes the smooth error",
         lambda t: t.definite and _suits_multigrid(t),
         CG, AMG, Reach.GLOBAL, _multigrid_steps, _multigrid),
    Rule("A is not Hermitian, but elliptic or diagonally dominant",
         lambda t: not (t.hermitian or t.diagonal.zeros) and (t.elliptic or t.dominant)
         and t.wavelengths < 1 and not t.reservoir and _suits_multigrid(t),
         BiCGStab, AMG, Reach.GLOBAL, _multigrid_steps, _multigrid),
    Rule("A may be definite, and seems to need few steps",
         lambda t: t.definite,
         CG, Jacobi, Reach.POINT, _jacobi_steps),
    Rule("A may be definite, and incomplete factors do not depend on smoothness",
         lambda t: t.definite,
         CG, IC0, Reach.POINT, _factor_steps, lambda t: IC0() if t.diagonal.positive else ILU0()),
    Rule("A is not Hermitian, but diagonally dominant",
         lambda t: not (t.hermitian or t.diagonal.zeros) and t.dominant,
         BiCGStab, Jacobi, Reach.POINT, lambda t: _jacobi_steps(t) / 1.7),
    Rule("A is not Hermitian, and its factors follow the flow",
         lambda t: not t.hermitian and (not t.diagonal.zeros or (_has_blocks(t) and not t.saddle)),
         BiCGStab, ILU0, Reach.FLOW, _flow_steps, _factors),
    Rule("A is not Hermitian, and has zeros on its diagonal",
         lambda t: not t.hermitian and t.diagonal.zeros and t.n > FEWEST_ROWS
         and t.share.nnz <= MOST_HOST_ENTRIES,
         BiCGStab, ILU0, Reach.FLOW,
         lambda t: (20 if t.saddle or t.reservoir else 3) * t.mesh.across,
         lambda t: ILU0(matching=True)),
    Rule("complete factors need only a step or two",
         lambda t: True,
         GMRES, LU, Reach.EXACT, lambda t: 2),
    Rule("fill and pivoting suit any matrix",
         lambda t: True,
         GMRES, ILUT, Reach.FLOW, lambda t: t.mesh.across),
    Rule("A is Hermitian, and may be indefinite",
         lambda t: t.hermitian,
         MINRES, Jacobi, Reach.POINT, _indefinite_steps,
         lambda t: Jacobi(absolute=not t.one_signed or t.diagonal.empty_rows > 0)),
    Rule("it needs no factors",
         lambda t: not t.hermitian,
         BiCGStab, Jacobi, Reach.POINT, None, _pointwise),
    Rule("it needs no factors, and restarts less often",
         lambda t: not t.hermitian,
         LONG_GMRES, Jacobi, Reach.POINT, None, _pointwise),
]
# fmt: on


def hints_that_would_help(t: Traits) -> list[str]:
    """For after a solve that took many steps."""
    if t.n <= FEWEST_ROWS or t.has_axes or t.hints.gradient is not None:
        return []
    if t.solid:
        return [
            "A looks like a solid's: pass the nodes' coordinates, and multigrid takes several "
            "times fewer steps"
        ]
    if t.curl_curl:
        return [
            "A looks like curl-curl on edge elements: pass gradient and the nodes' coordinates, "
            "and AMS solves it several times faster"
        ]
    return []
