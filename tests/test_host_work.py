"""Work on the host that could take long: orderings, matchings and SuperLU."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

import krylovgpu as kg
from krylovgpu import backends
from tests.support import arrow, run_python

INTERRUPTED = """
import numpy as np, krylovgpu as kg
A = kg.gallery.poisson((55, 55, 55))
kg.LU().build(A[:9, :9])
print("ready", flush=True)
try:
    kg.solve(A, np.ones(A.shape[0]), preconditioner="lu", device="cpu")
except KeyboardInterrupt:
    print("interrupted", flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGINT to send")
def test_ctrl_c_does_not_wait_for_superlu():
    """The factors would take minutes."""
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED], stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"ready\n"
        time.sleep(3)
        child.send_signal(signal.SIGINT)
        try:
            assert child.communicate(timeout=30)[0] == b"interrupted\n"
        finally:
            child.kill()
    assert child.returncode == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it cannot fork")
def test_living_factors_disturb_neither_a_fork_nor_the_exit():
    script = """
import os, krylovgpu as kg
M = kg.LU().build([[0, 2], [4, 0]], "cpu")
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
print(M @ [2, 2])
"""
    run = run_python("-W", "ignore", "-c", script)
    assert (run.returncode, run.stdout, run.stderr) == (0, "[0.5 1. ]\n" * 2, "")


def test_the_thread_that_keeps_factors_ends_with_them():
    before = set(threading.enumerate())
    M = kg.LU().build(kg.gallery.poisson((9, 9)), "cpu")
    (keeper,) = set(threading.enumerate()) - before
    del M
    gc.collect()
    keeper.join(30)
    assert not keeper.is_alive()


def test_reverse_cuthill_mckee_puts_a_full_row_last(device):
    M = kg.IC0(ordering="rcm").build(arrow(20_000), device)
    assert int(M.permutation[-1]) == 10_000


@pytest.mark.parametrize("kind", ["random", "chain"])
def test_large_matchings_are_as_cheap_as_scipys(kind):
    """A chain on which all rows want to move one way outlasts the auction."""
    n, rng = 3001, np.random.default_rng(0)
    costs = sp.diags_array([1.0, 40, 60], offsets=[-1, 0, 1], shape=(n, n), format="csr")
    if kind == "random":
        costs = sp.csr_array(
            sp.random_array((n, n), density=5 / n, random_state=rng) + sp.eye_array(n)
        )
        costs.data = 1.0 * rng.integers(1, 200, costs.nnz)
    columns = backends.assignment().cheapest_matching(costs.indptr, costs.indices, costs.data)
    ours = costs[np.arange(n), columns]
    assert (sorted(columns), ours.all()) == (list(range(n)), True)
    assert ours.sum() <= costs[min_weight_full_bipartite_matching(costs)].sum() + n
