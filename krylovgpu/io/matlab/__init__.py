"""MATLAB's .mat files, up to version 7. SciPy loads them, once their structure is checked."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from krylovgpu.io.faults import FormatError, blaming_the_file
from krylovgpu.io.matlab import version4, version5
from krylovgpu.io.source import AS_SPARSE_ARRAY, Arrays, Source
from krylovgpu.io.structure import check_structure

_VERSION_7_3 = (b"\x00\x02IM", b"\x02\x00MI")


def recognises(head: bytes) -> bool:
    """Say whether a file that begins with `head` is a MAT-file of any version."""
    marked = head[124:128] in (*version5.BYTE_ORDERS, *_VERSION_7_3)
    return marked or head.startswith(b"MATLAB 7.3 MAT") or bool(version4.byte_order(head))


def read(source: Source) -> Arrays:
    """Read A and b of the collection's `Problem` struct, or else all the numeric variables."""
    from scipy.io import loadmat

    size, head = source.size(), source.stream.read(128)
    if head[124:128] in _VERSION_7_3 or head.startswith(b"MATLAB 7.3 MAT"):
        raise FormatError(
            "this is a MATLAB v7.3 file, which is HDF5 and is not read; "
            "in MATLAB, save it again with save(name, '-v7')"
        )
    with blaming_the_file("MATLAB file"):
        if order := version4.byte_order(head):
            names = version4.check_variables(source.stream, size, order)
        else:
            names = version5.check_variables(source.stream, size, version5.BYTE_ORDERS[head[124:]])
        if len(set(names)) < len(names):
            raise FormatError("the file is ambiguous, as two of its variables have one name")
        source.stream.seek(0)
        with np.errstate(all="ignore"):
            stored = loadmat(source.stream, variable_names=names, **AS_SPARSE_ARRAY)
    variables = _problem_fields(stored.get("Problem")) or stored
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
