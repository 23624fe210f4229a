"""Reading a MAT-file's variables. Up to version 7, SciPy loads them, once they are checked."""

from typing import IO, Any

import numpy as np
from scipy.sparse import issparse

from krylovgpu.io.faults import FormatError, blaming_the_file
from krylovgpu.io.matlab import version4, version5, version73
from krylovgpu.io.source import AS_SPARSE_ARRAY, Arrays, Source
from krylovgpu.io.structure import check_structure

_VERSION_7_3 = (b"\x00\x02IM", b"\x02\x00MI")


def recognises(head: bytes) -> bool:
    """Say whether a file that begins with `head` is a MAT-file of any version."""
    marked = head[124:128] in (*version5.BYTE_ORDERS, *_VERSION_7_3)
    return marked or head.startswith(b"MATLAB 7.3 MAT") or bool(version4.byte_order(head))


def read(source: Source) -> Arrays:
    """Read A and b of the collection's `Problem` struct, or else all the numeric variables."""
    size, head = source.size(), source.stream.read(128)
    with blaming_the_file("MATLAB file"):
        if head[124:128] in _VERSION_7_3 or head.startswith(b"MATLAB 7.3 MAT"):
            variables = version73.load_variables(source.stream)
        else:
            variables = _load_with_scipy(source.stream, size, head)
    arrays = {name: value for name, value in variables.items() if _is_numeric(value)}
    if not arrays:
        raise FormatError(
            "the file holds no matrix or vector, either as a variable or as Problem.A; "
            "cells and other structs are not searched"
        )
    for array in arrays.values():
        if issparse(array) and array.format == "csc":
            check_structure(array)
    return arrays


def _load_with_scipy(stream: IO[bytes], size: int, head: bytes) -> Arrays:
    from scipy.io import loadmat

    if order := version4.byte_order(head):
        names = version4.check_variables(stream, size, order)
    else:
        names = version5.check_variables(stream, size, version5.BYTE_ORDERS[head[124:]])
    if len(set(names)) < len(names):
        raise FormatError("the file is ambiguous, as two of its variables have one name")
    stream.seek(0)
    with np.errstate(all="ignore"):
        stored = loadmat(stream, variable_names=names, **AS_SPARSE_ARRAY)
    return _problem_fields(stored.get("Problem")) or stored


def _problem_fields(problem: Any) -> Arrays:
    if not isinstance(problem, np.ndarray) or "A" not in (fields := problem.dtype.names or ()):
        return {}
    if problem.size != 1:
        raise FormatError(f"the file is ambiguous, as Problem holds {problem.size} problems")
    return {name: problem[name].item() for name in ("A", "b") if name in fields}


def _is_numeric(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufc" and value.ndim == 2 and value.size > 0
    return issparse(value)
