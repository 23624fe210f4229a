"""Starts the tests in `on_ranks/`, and the example, under a real `mpiexec`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

# Open MPI refuses these by default; MPICH ignores the settings.
PERMISSIONS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def run_on_ranks(count, *arguments):
    """`-m mpi4py` ends all ranks when one fails, and `mpiexec` ends them if they hang."""
    pytest.importorskip("mpi4py")
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    environment = {**os.environ, **PERMISSIONS, "MPIEXEC_TIMEOUT": "240"}
    environment.pop("NUMBA_NUM_THREADS", None)
    command = [mpiexec, "-n", str(count), sys.executable, "-m", "mpi4py", *arguments]
    run = subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, env=environment, timeout=270
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def pass_on_ranks(count, *selection):
    files = sorted((Path(__file__).parent / "on_ranks").glob("test_*.py"))
    options = ["-qx", "--tb=short", "--require-gpu", "-p", "no:cacheprovider", *selection]
    assert run_on_ranks(count, "-m", "pytest", *options, *files).count(" passed") == count


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_on_ranks(count):
    pass_on_ranks(count, "-m", "not gpu")


@pytest.mark.gpu
@pytest.mark.parametrize("half", ["test_coupled", "not test_coupled"])
@pytest.mark.parametrize("count", [2, 4])
def test_on_ranks_that_share_a_gpu(count, half):
    """They take turns at each exchange, so the whole would outlast the time limit."""
    pass_on_ranks(count, "-m", "gpu", "-k", half)


def test_the_example():
    assert "converged" in run_on_ranks(2, "examples/distributed_poisson.py", "20")


def test_multigrid_on_eight_ranks():
    chosen = ["-k", "(shuffled and empty) or memory", "-m", "not gpu", "-p", "no:cacheprovider"]
    file = Path(__file__).parent / "on_ranks" / "test_multigrid.py"
    assert run_on_ranks(8, "-m", "pytest", "-qx", *chosen, file).count(" passed") == 8
