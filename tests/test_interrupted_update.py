"""Ctrl-C anywhere in an update leaves the old values or the new ones, throughout."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.support import PRECONDITIONERS, dominant, host, random_values

PACKAGE = str(Path(kg.__file__).parent)
OLD = dominant(40, "float64", hermitian=True)
NEW = sp.csr_array(3 * OLD + sp.diags_array(np.arange(40.0)))
B = random_values(40, "float64")


def interrupt_at_call(count, work):
    """Whether `work` got as far as that many calls from the package's own code."""
    calls = itertools.count()

    def profile(frame, event, _):
        # Python looks for signals as a function begins, and as one in C returns.
        is_ours = event in ("call", "c_return") and frame.f_code.co_filename.startswith(PACKAGE)
        if is_ours and frame.f_code.co_name not in WAYS_OUT and next(calls) == count:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


WAYS_OUT = ("_exclusive", "active")  # generators, in which an error from a profiler skips `finally`


def assert_old_or_new(thing, use):
    outcomes = []
    for A in (OLD, NEW):
        thing.update(A)
        outcomes.append(use())
    seen = set()
    for count in itertools.count():
        thing.update(OLD)
        if not interrupt_at_call(count, lambda: thing.update(NEW)):
            break
        seen.add(outcomes.index(use()))
    assert seen == {0, 1}


@pytest.mark.parametrize("name", ["none", "ic0", "block_ic0-multicolor", "ilut", "ilu0-matching"])
def test_a_solver(name, device):
    solver = kg.BiCGStab(OLD, preconditioner=PRECONDITIONERS[name], rtol=1e-3, device=device)
    assert_old_or_new(solver, lambda: [solver.solve(b).x.tobytes() for b in (B, 1j * B)])


@pytest.mark.parametrize("name", ["jacobi", "ilu0", "tridiagonal", "amg"])
def test_a_built_preconditioner(name, device):
    M = PRECONDITIONERS[name].build(OLD, device)
    assert_old_or_new(M, lambda: [host(apply(B)).tobytes() for apply in (M.matvec, M.rmatvec)])


def test_a_plan(device):
    plan = kg.TriangularPlan(OLD, device=device)
    assert_old_or_new(plan, lambda: [plan.solve(b).tobytes() for b in (B, 1j * B)])
