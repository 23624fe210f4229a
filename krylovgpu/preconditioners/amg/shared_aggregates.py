"""Aggregates across ranks: the same as on one process, however the rows are shared out.

An aggregate belongs to the rank of its root, unless the next level is so small that fewer ranks
would be faster. Aggregates that kept within a rank would fail on a refined mesh, whose consecutive
nodes are seldom neighbours.
"""

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, rows_of_blocks
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.shared.election import elect
from krylovgpu.backends.shared.halo import Halo, bounds_of
from krylovgpu.preconditioners.amg.aggregation import Aggregates, Strength
from krylovgpu.preconditioners.amg.level import Level

_USUAL_NEIGHBOURS = 30  # of a coarse node


class SharedAggregates(Aggregates):
    """`of_nodes` has global numbers.

    Each will be a node of `size` unknowns. A level of up to `coarse_rows` goes to one rank.
    """

    def __init__(self, strength: Strength, hermitian: bool, size: int, coarse_rows: int) -> None:
        graph, backend = strength.graph, strength.graph.backend
        fine, xp = graph.A.halo, backend.xp
        assert fine
        roots = elect(
            backend, graph.A, strength.connections, graph.strongest, strength.keys, hermitian
        )
        is_root = roots == fine.first + xp.arange(fine.n)
        bounds = bounds_of(fine.ranks, int(is_root.sum()))
        numbers = xp.cumsum(is_root) + int(bounds[fine.ranks.rank]) - 1
        places, of_roots = _reaching(backend, fine, roots)
        numbers = xp.append(of_roots.extend(backend, numbers), -1)[places]

        total = int(bounds[-1])
        entries = total * _USUAL_NEIGHBOURS * size**2 * (total * size > coarse_rows)
        wanted = max(1, entries // fine.ranks.max(backend.entries_a_launch))
        self._coarse = coarse = Halo(fine.ranks, _on_fewer_ranks(bounds, wanted))
        super().__init__(backend, numbers, total)

        # A node in another rank's aggregate sends its modes there, and gets its basis back.
        strays = xp.flatnonzero((numbers >= 0) & ~coarse.owns(numbers))
        strays, theirs = backend.to_host(strays), backend.to_host(numbers[strays])
        order = np.argsort(theirs, kind="stable")
        self._strays, self._route = strays[order], Halo(fine.ranks, coarse.bounds, theirs[order])

    def at_columns(self, A: Csr) -> tuple[Array, Halo | None]:
        assert A.halo
        return _reaching(self.backend, self._coarse, A.halo.extend(self.backend, self.of_nodes))

    def tentative(self, level: Level) -> tuple[Array, Array]:
        backend, xp, route, size = self.backend, self.backend.xp, self._route, level.A.block[0]
        rows, numbers = backend.adopt(rows_of_blocks(np, self._strays, size)), self.of_nodes

        def by_nodes(array: Array) -> Array:
            return backend.to_host(array).reshape(len(array) // size, size, *array.shape[1:])

        def by_rows(array: Array) -> Array:
            return backend.adopt(array.reshape(len(array) * size, *array.shape[2:]))

        modes, sizes = (
            None
            if each is None
            else xp.concatenate([each, by_rows(route.to_owners(by_nodes(each[rows])))])
            for each in (level.modes, level.sizes)
        )
        own = xp.where(route.owns(numbers), numbers - route.first, -1).astype(np.int32)
        of_members = xp.concatenate([own, backend.adopt(route.shared)])
        basis, coarse_modes = self._orthonormal(level.A, of_members, route.n, modes, sizes)
        basis[rows] = by_rows(route.to_ghosts(by_nodes(basis[level.rows :])))
        return basis[: level.rows], coarse_modes


def _reaching(backend: Backend, bare: Halo, numbers: Array) -> tuple[Array, Halo]:
    """The places of global numbers on the device in a halo that has them all. −1 stays so."""
    xp = backend.xp
    at = xp.flatnonzero((numbers >= 0) & ~bare.owns(numbers))
    halo = bare.reaching(others := backend.to_host(numbers[at]))
    places = xp.where(numbers < 0, -1, numbers - bare.first).astype(np.int32)
    places[at] = backend.adopt(halo.to_local(others))
    return places, halo


def _on_fewer_ranks(bounds: Array, wanted: int) -> Array:
    """Of the ranks that have rows, the first of each group takes those of the others."""
    active = np.flatnonzero(np.diff(bounds))
    keepers = active[:: -(-len(active) // wanted) or 1]
    following = np.searchsorted(keepers, np.arange(len(bounds)))
    return np.append(bounds[keepers], bounds[-1])[following]
