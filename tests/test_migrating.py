"""The calls in the tables of docs/migrating.md: ours, and those of SciPy and PyAMG."""

import re

import numpy as np
import pyamg
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

import krylovgpu as kg
from tests.doc_support import BLOCKS
from tests.support import ROOT, assert_close

PAGE = (ROOT / "docs/migrating.md").read_text("utf-8")
TABLES = {
    library: re.findall(r"(?m)^\| `(.+?)`[^|]*\| `(.+?)`", rows)
    for library, rows in re.findall(r"(?m)^\| `?([\w.]+)`? \| krylovgpu \|\n((?:\|.*\n)+)", PAGE)
}
PEERS = {"scipy.sparse.linalg": spla, "pyamg": pyamg}


def value_and_system(call, **more):
    names = {"pyamg": pyamg, **more}
    exec(BLOCKS["python"]["migrating.md"][0], names)
    if "triangular" in call.lower():
        names["A"] = sp.tril(names["A"], format="csr")
    return eval(call, names), names


def test_every_row_is_found():
    assert len(TABLES) == 4
    assert sum(map(len, TABLES.values())) + 3 == len(re.findall(r"(?m)^\| `", PAGE))


@pytest.mark.parametrize("call", sorted({ours for rows in TABLES.values() for _, ours in rows}))
def test_our_call_solves_the_system(call):
    value, names = value_and_system(call)
    A, b = names["A"], names["b"]
    if value is None:  # an update
        value, A = names["solver"], 2 * A
    if isinstance(value, kg.Krylov):
        value = value.build(A)
    if not isinstance(value, kg.Result | np.ndarray):
        solver = value if hasattr(value, "solve") else kg.GMRES(A, preconditioner=value)
        value = solver.solve(b)
    assert_close(getattr(value, "x", value), spla.spsolve(A, b), 1e-6)


@pytest.mark.parametrize(
    ("library", "call"), [(library, theirs) for library in PEERS for theirs, _ in TABLES[library]]
)
def test_their_call_solves_the_system(library, call):
    value, names = value_and_system(call, **vars(PEERS[library]))
    A, b = names["A"], names["b"]
    if isinstance(value, pyamg.MultilevelSolver):
        value = value.solve(b)
    if isinstance(value, spla.LinearOperator):
        value = spla.cg(A, b, M=value)
    assert_close(value[0] if isinstance(value, tuple) else value, spla.spsolve(A, b), 1e-3)
