"""Which of a file's arrays is the matrix, and which the right-hand side. Nothing is guessed."""

import math
from typing import Any

from scipy.sparse import issparse

from krylovgpu.io.faults import FormatError
from krylovgpu.io.source import Arrays

_RIGHT_HAND_SIDE_NAMES = ("b", "rhs")


def select_matrix(arrays: Arrays) -> Any:
    """`A` if it stands beside a right-hand side, else the only array that can be meant."""
    tables = {name: array for name, array in arrays.items() if array.ndim == 2}
    right_hand_sides = _right_hand_sides(arrays)
    if "A" in tables and right_hand_sides:
        return tables["A"]
    wide = {n: a for n, a in tables.items() if min(a.shape) > 1 and n not in right_hand_sides}
    likely = {n: a for n, a in wide.items() if issparse(a) or _is_square(a) or n == "A"}
    # A single row or column is a matrix only if the file stores or names it as one.
    narrow = {n: a for n, a in tables.items() if issparse(a) or n in ("", "A")}
    if found := likely or wide or narrow:
        return _only(found, "matrices", "save the one you want alone, or as A beside a b")
    if len(arrays) == 1:
        raise FormatError("the file holds a vector, not a matrix")
    raise FormatError(f"the file holds no matrix, only {_listed(arrays)}")


def select_right_hand_side(arrays: Arrays) -> Any | None:
    """The array that the file calls its right-hand side, if there is one."""
    found = _right_hand_sides(arrays)
    return _only(found, "right-hand sides", "keep one of them") if found else None


def select_vectors(arrays: Arrays) -> Any:
    """The right-hand side, else the only array that can be meant."""
    if (b := select_right_hand_side(arrays)) is not None:
        return b
    alone = len(arrays) == 1
    if found := {n: a for n, a in arrays.items() if _can_be_vectors(n, a, alone)}:
        return _only(found, "vectors", "save the one you want alone, or name it b")
    raise FormatError("the file holds a matrix, but no vector or right-hand side")


def _can_be_vectors(name: str, array: Any, alone: bool) -> bool:
    if math.prod(array.shape) <= 1:
        return alone
    if array.ndim == 1 or 1 in array.shape:
        return True
    if issparse(array):
        return alone and name != "A" and array.shape[0] > array.shape[1]
    return name != "A" and (alone or not _is_square(array))


def _right_hand_sides(arrays: Arrays) -> Arrays:
    # A capital B is more often a second matrix.
    return {n: a for n, a in arrays.items() if n.lower() in _RIGHT_HAND_SIDE_NAMES and n != "B"}


def _is_square(array: Any) -> bool:
    return array.shape[0] == array.shape[1]


def _only(found: Arrays, plural: str, remedy: str) -> Any:
    if len(found) > 1:
        raise FormatError(
            f"the file is ambiguous, as it holds several {plural}: {_listed(found)}; {remedy}"
        )
    return next(iter(found.values()))


def _listed(arrays: Arrays) -> str:
    shown = [f"{name} {array.shape}" for name, array in arrays.items()]
    return ", ".join(shown if len(shown) <= 8 else [*shown[:8], "..."])
