"""The command, run as users run it."""

import numpy as np
import pytest
import scipy.io

import krylovgpu as kg
from krylovgpu.backends.cuda import probe
from tests.support import run_python

PLATE = "examples/plate.mtx.gz"


def krylovgpu(*arguments):
    return run_python("-m", "krylovgpu", *arguments, COLUMNS="200")


def test_convergence_exits_with_zero(device):
    run = krylovgpu(
        "solve", PLATE, "--solver", "CG", "--preconditioner", "csric02", "--device", device
    )
    assert (run.returncode, run.stderr) == (0, "")
    assert f"CG + IC0(ordering='natural') on {device}" in run.stdout
    assert float(run.stdout.split("error in x")[1]) < 1e-5


def test_options_reach_the_solver():
    run = krylovgpu(
        "solve", PLATE, "--restart", 7, "--preconditioner", "none", "--dtype", "float32"
    )
    assert run.returncode == 0
    assert "GMRES(restart=7) on cpu: converged" in run.stdout


def test_failure_to_converge_exits_with_one():
    run = krylovgpu("solve", PLATE, "--maxiter", 2)
    assert run.returncode == 1
    assert "max_iterations after 2" in run.stdout
    assert run.stderr.startswith("warning:")


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (None, [], "a [red] é.mtx"),
        ([[1, 2, 3]], [], "square"),
        ([[0, 1], [1, 0]], [], "no diagonal entry is stored in row 0"),
        ([[2, 1], [3, 2]], ["--solver", "cg"], "symmetric"),
        ([[1]], ["--solver", "sor"], "bicgstab"),
        ([[1]], ["--solver", "cg", "--restart", "3"], "--restart"),
        ([[1]], ["--device", "cuda:99"], "cuda:99"),
    ],
)
def test_mistakes_get_one_message(tmp_path, matrix, options, message):
    path = tmp_path / "a [red] é.mtx"
    if matrix is not None:
        with open(path, "wb") as file:
            scipy.io.mmwrite(file, np.array(matrix))
    run = krylovgpu("solve", path, *options)
    assert run.returncode == 2
    assert message in run.stderr
    assert "Traceback" not in run.stderr


def test_info_names_the_gpu_or_the_obstacle():
    run = krylovgpu("info")
    assert run.returncode == 0
    assert kg.__version__ in run.stdout
    assert (probe.obstacle() or "compute capability") in run.stdout
