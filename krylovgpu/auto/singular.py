"""The null space that `Auto` takes where the user gave none."""

from typing import Any

from krylovgpu.auto import cost
from krylovgpu.auto.traits import Traits
from krylovgpu.sparse.null_vectors import constants_of_parts

_SHARE = 0.15  # a search may add so much to what a solve takes anyway
_NEGLIGIBLE_SECONDS = 2e-3


class NullSpace:
    """The constants are tested on the device. Other parts are looked for on the host, at most once,
    and only if one process has the whole matrix.

    `vectors` is what a solver gets, and `option` says the same to one that is to find them itself.
    """

    def __init__(self, traits: Traits) -> None:
        self._traits, self._has_searched = traits, False
        self.option = self.vectors = "constant" if traits.floats else None
        note = "took nullspace='constant', as all rows and columns of A sum to zero"
        self.notes = [note] if traits.floats else []

    def take_over(self, old: "NullSpace") -> None:
        """After an update, which has shown that its vectors still hold."""
        self.option, self.vectors, self.notes = old.option, old.vectors, old.notes

    def search_if_likely(self, seconds: float) -> None:
        """Before a solve that will take at least so long."""
        traits = self._traits
        if traits.floats or traits.diagonal.empty_rows or traits.saddle:
            self.grows(max(seconds, _NEGLIGIBLE_SECONDS / _SHARE))

    def grows(self, seconds: float) -> bool:
        """Whether a search, if it is cheap beside `seconds`, has found more than was known."""
        traits = self._traits
        is_cheap = cost.search_seconds(traits) <= _SHARE * seconds
        if self._has_searched or not is_cheap or not traits.nnz or traits.csr.halo:
            return False
        self._has_searched = True
        found = constants_of_parts(traits.backend, traits.csr, traits.dtype)
        if found.shape[1] <= traits.floats:
            return False
        self.option, self.vectors = "auto", found
        self.notes = [f"took nullspace='auto': {_described(found, traits)}"]
        return True


def _described(found: Any, traits: Traits) -> str:
    empty = int((found.sum(axis=0) == 1).sum())
    count, parts = found.shape[1] - empty, []
    if empty:
        parts.append(f"{empty:,} empty row{'s' * (empty > 1)}")
    if count and traits.saddle:
        parts.append("a constraint, such as a pressure, that is fixed only up to a constant")
    elif count:
        each = "s, each with a constant of its own" if count > 1 else ", free up to a constant"
        parts.append(f"{count:,} disconnected component{each}")
    return f"A has {' and '.join(parts)}"
