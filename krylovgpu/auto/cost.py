"""What a method costs, by a model and never by the clock, so that choices repeat."""

from typing import NamedTuple

from krylovgpu.auto.physics import FEWEST_ROWS
from krylovgpu.auto.traits import Traits
from krylovgpu.preconditioners import (
    AMG,
    AMS,
    CPR,
    IC0,
    ILU0,
    ILUT,
    LU,
    FieldSplit,
    Jacobi,
    ShiftedLaplacian,
)
from krylovgpu.solvers import GMRES, BiCGStab, Solver
from krylovgpu.sparse.sampling import Extent


class Effort(NamedTuple):
    """In the units of `Speeds`: the first two are for a set-up, and the others for a step."""

    passes: float
    overhead: float
    products: float
    launches: float


_EFFORTS: dict[type, Effort] = {
    type(None): Effort(1, 1, 1, 3),
    Jacobi: Effort(1, 1, 1, 3),
    IC0: Effort(3, 2, 2.2, 4),
    ILU0: Effort(3, 2, 2.2, 4),
    AMG: Effort(10, 4, 5, 15),
    FieldSplit: Effort(10, 10, 8, 40),
    CPR: Effort(13, 10, 10, 40),
    AMS: Effort(17, 12, 18, 50),
    ShiftedLaplacian: Effort(13, 6, 10, 30),
}
_ROW, _BASIS = 8, 20  # what a row counts for in a product, and in GMRES's orthogonalisation
_UPDATE_SHARE = 0.6
_ANALYSIS = 8000  # finding and sorting the levels costs as much as waiting for so many
_MEETINGS_A_PASS = 20
_LEVELS = 6  # in both triangles, in natural order, over the root of the rows
# Seconds on the host, whatever the device. For SuperLU, by the matrix and then by its factors.
_SUPERLU, _SUPERLU_ROW, _SUPERLU_ENTRY = 6e-3, 2e-6, 0.3e-6
_FILL_ENTRY, _FILL_OPERATION = 50e-9, 0.2e-9
_SEARCH, _SEARCH_ENTRY = 0.7e-3, 25e-9
_MESSAGE, _SET_UP_MESSAGES = 10e-6, 2e-3  # on several ranks, for a launch and for a set-up
_BORDER, _ZEROS = 12, 3  # dense rows, or many zero pivots, rule out the better ordering
_USUAL_FILL, _PRODUCTS_A_SUBSTITUTION = 6, 8

MOST_HOST_ENTRIES = 10_000_000  # for a matching, or ILUT
_MOST_FILL = {LU: (2.5e8, 6e11), ILUT: (1e9, 6e12)}  # entries and operations of complete factors


class Cost(NamedTuple):
    """In seconds."""

    setup: float
    update: float
    step: float


def least_cost(traits: Traits, solver: type[Solver], kind: type) -> Cost:
    """With a preconditioner of that class. Only factors with fill may turn out to cost more."""
    speeds, part = traits.speeds, traits.share
    if traits.ranks.size > 1:
        speeds = speeds._replace(
            launch=speeds.launch + _MESSAGE, setup=speeds.setup + _SET_UP_MESSAGES
        )
    effort = _EFFORTS.get(kind, _EFFORTS[ILU0])
    size = (part.nnz + _ROW * part.n) * max(traits.dtype.itemsize, 6) / 8
    setup = effort.passes * size * speeds.setup_entry + effort.overhead * speeds.setup
    step = effort.products * size * speeds.entry + effort.launches * speeds.launch
    if kind in (IC0, ILU0):  # each entry meets a whole row
        setup += part.nnz * part.mean_length * speeds.setup_entry / _MEETINGS_A_PASS
    if kind in (IC0, ILU0) and not traits.is_multicolor:
        setup += _ANALYSIS * speeds.level
        step += _LEVELS * part.n**0.5 * speeds.level
    if solver is BiCGStab:
        step *= 2
    if solver is GMRES:
        step += _BASIS * part.n * speeds.entry + 4 * speeds.launch
    if kind not in _MOST_FILL:
        return Cost(setup, _UPDATE_SHARE * setup, step)
    part = Extent(traits.n, traits.nnz) if kind is LU else part  # one rank does all of that
    setup = _SUPERLU + _SUPERLU_ROW * part.n + _SUPERLU_ENTRY * part.nnz + speeds.setup
    setup = setup * (1 if kind is LU else 3) + 2 * _ANALYSIS * speeds.level
    return Cost(setup, setup, step + _substitution(traits, _USUAL_FILL * part.nnz))


def full_cost(traits: Traits, solver: type[Solver], kind: type) -> Cost | None:
    """`None` if it is out of reach. For factors with fill, finding out takes some time itself."""
    least = least_cost(traits, solver, kind)
    if kind not in _MOST_FILL or traits.n <= FEWEST_ROWS:
        return least
    if traits.nnz > MOST_HOST_ENTRIES * (1 if kind is ILUT else 3):
        return None
    (entries, operations), (most_entries, most_operations) = traits.fill, _MOST_FILL[kind]
    if entries > most_entries or operations > most_operations:
        return None
    setup = (_FILL_ENTRY * entries + _FILL_OPERATION * operations) * max(
        traits.dtype.itemsize / 10, 1
    )
    if kind is ILUT:
        return least._replace(setup=least.setup + setup / 5, update=least.setup + setup / 5)
    has_many_zeros = traits.diagonal.zeros > traits.n / 4
    setup = max(setup, least.setup) * (
        _BORDER if traits.bordered else _ZEROS if has_many_zeros else 1
    )
    return Cost(setup, setup, max(least.step, _substitution(traits, entries)))


def search_seconds(traits: Traits) -> float:
    """For the null vectors of a matrix's parts."""
    return _SEARCH + _SEARCH_ENTRY * (traits.nnz + traits.n)


def _substitution(traits: Traits, entries: float) -> float:
    """With fill. The long chains of rows leave a GPU waiting, and SuperLU's own uses one core."""
    speeds, levels = traits.speeds, 5 * _LEVELS * traits.n**0.5
    return _PRODUCTS_A_SUBSTITUTION * entries * speeds.entry + levels * speeds.level
