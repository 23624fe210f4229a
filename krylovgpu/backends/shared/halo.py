"""Which entries of a vector each rank needs from the others, and their exchange."""

from itertools import accumulate
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Messages, Ranks
from krylovgpu.errors import InputError


class Halo:
    """A rank's own `n` entries of a shared vector, and the *ghosts* that follow them in its copy.

    Making one is collective. All of its arrays are on the host.

    Attributes
    ----------
    bounds : array
        Each rank's first global number, and the end.
    ghosts : array
        Global numbers, in order.
    shared : array
        The own entries that are other ranks' ghosts, rank after rank.
    incoming, outgoing : dict
        For each neighbour, its range of `ghosts`, and of `shared`.
    """

    def __init__(self, ranks: Ranks, bounds: Array, ghosts: Array = ()) -> None:
        self.ranks, self.bounds, self.ghosts = ranks, bounds, np.asarray(ghosts, np.int64)
        self.first, self.total = int(bounds[ranks.rank]), int(bounds[-1])
        self.n = int(bounds[ranks.rank + 1]) - self.first
        self.width = self.n + len(self.ghosts)
        needed = np.split(self.ghosts, np.searchsorted(self.ghosts, bounds[1:-1]))
        asked = ranks.alltoall([part if len(part) else () for part in needed])
        numbers = np.concatenate([np.asarray(part, np.int64) for part in asked])
        self.shared = (numbers - self.first).astype(np.int32)
        self.incoming, self.outgoing = _ranges(needed), _ranges(asked)

    @classmethod
    def of_size(cls, ranks: Ranks, n: int) -> "Halo":
        """With no ghosts."""
        return cls(ranks, bounds_of(ranks, n))

    def reaching(self, *numbers: Array) -> "Halo":
        """Another on the same bounds, whose ghosts are those of these numbers that are not own."""
        every = np.concatenate(numbers)
        return Halo(self.ranks, self.bounds, np.unique(every[~self.owns(every)]))

    def owns(self, numbers: Array) -> Array:
        return (numbers >= self.first) & (numbers < self.first + self.n)

    @property
    def below(self) -> int:
        """How many ghosts belong to earlier ranks."""
        return int(np.searchsorted(self.ghosts, self.first))

    def to_global(self, positions: Array) -> Array:
        numbers, is_ghost = positions + np.int64(self.first), positions >= self.n
        numbers[is_ghost] = self.ghosts[positions[is_ghost] - self.n]
        return numbers

    def to_local(self, numbers: Array) -> Array:
        """With −1 for those that are neither own nor ghosts."""
        positions, others = (numbers - self.first).astype(np.int32), ~self.owns(numbers)
        slots = np.searchsorted(self.ghosts, wanted := numbers[others])
        is_ghost = np.append(self.ghosts, -2)[slots] == wanted
        positions[others] = np.where(is_ghost, self.n + slots, -1)
        return positions

    def to_ghosts(self, of_shared: Array) -> Array:
        """From something for each of `shared`, to the same for each of `ghosts`."""
        return travel(self.ranks, of_shared, self.outgoing, self.incoming)

    def to_owners(self, of_ghosts: Array) -> Array:
        """The way back."""
        return travel(self.ranks, of_ghosts, self.incoming, self.outgoing)

    def fill(self, backend: Backend, array: Array) -> None:
        """Bring the ghosts up to date, along the first axis."""
        own = backend.to_host(array[backend.adopt(self.shared)])
        array[self.n :] = backend.adopt(self.to_ghosts(own))

    def extend(self, backend: Backend, own: Array, size: int = 1) -> Array:
        """A copy with the ghosts, where each entry is `size` places along the first axis."""
        array = backend.xp.empty((self.width * size, *own.shape[1:]), own.dtype)
        array[: len(own)] = own
        self.fill(backend, array.reshape(self.width, size, *own.shape[1:]))
        return array

    def __deepcopy__(self, _: object) -> "Halo":
        return self  # it never changes

    def __reduce__(self) -> tuple[Any, ...]:
        raise InputError("a DistributedMatrix belongs to its communicator, and cannot be pickled")


def with_ghosts(backend: Backend, csr: Csr, vector: Array) -> Array:
    """From a value for each own column of `csr`, to one for each column. `None` stays so."""
    if csr.halo is None or vector is None:
        return vector
    return csr.halo.extend(backend, vector, csr.block[1])


def bounds_of(ranks: Ranks, n: int) -> Array:
    return np.cumsum([0, *ranks.gather(n)], dtype=np.int64)


def parts_of(array: Array, ranges: dict[int, slice], size: int = 1) -> Messages:
    return {rank: array[part.start * size : part.stop * size] for rank, part in ranges.items()}


def travel(ranks: Ranks, sent: Array, sends: dict[int, slice], receives: dict[int, slice]) -> Array:
    """Ranges along the first axis go to their ranks, and others come back in one array."""
    count = max((part.stop for part in receives.values()), default=0)
    received = np.empty((count, *sent.shape[1:]), sent.dtype)
    ranks.post(parts_of(sent := np.ascontiguousarray(sent), sends), parts_of(received, receives))()
    return received


def _ranges(parts: list[Any]) -> dict[int, slice]:
    ends = enumerate(zip(parts, accumulate(map(len, parts)), strict=True))
    return {rank: slice(end - len(part), end) for rank, (part, end) in ends if len(part)}
