"""The command, from its entry point."""

import json
import sys
from subprocess import CompletedProcess

import numpy as np
import pytest

import krylovgpu as kg
from krylovgpu import cli, experiments
from krylovgpu.backends.cuda import probe
from krylovgpu.experiments.measure import Bench
from krylovgpu.io import read_vector
from tests.experiments.support import POISSON, quick_runner, write_matrix
from tests.support import ROOT, run_python, tridiagonal

PLATE = ROOT / "examples" / "plate.mtx.gz"


@pytest.fixture
def krylovgpu(monkeypatch, capsys, tmp_path):
    quick_runner(monkeypatch, tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["krylovgpu", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return CompletedProcess(arguments, ending.value.code, *capsys.readouterr())

    return run


def test_convergence_exits_with_zero(device):
    method = ["--solver", "CG", "--preconditioner", "csric02", "--device", device]
    run = run_python("-m", "krylovgpu", "solve", PLATE, *method)
    assert (run.returncode, run.stderr) == (0, "")
    routine = ", method='cusparse'" if device == "cuda" else ""
    assert f"CG + IC0(ordering='natural'{routine}) on {device}" in run.stdout
    assert float(run.stdout.split("error in x")[1]) < 1e-5


def test_a_factorisation_takes_its_method(krylovgpu):
    run = krylovgpu("solve", PLATE, "--preconditioner", "ilu0", "--method", "native")
    assert "ILU0(ordering='natural', method='native')" in run.stdout


def test_the_method_is_chosen_by_default(krylovgpu, tmp_path):
    write_matrix(tmp_path / "swap.mtx", np.array([[0, 1], [2, 0]]))
    for matrix, method in [(PLATE, "CG + "), ("swap.mtx", "GMRES(restart=30) + LU()")]:
        result = json.loads(krylovgpu("solve", matrix, "--json").stdout)
        assert result["method"].startswith(method)
        assert result["error_in_x"] < 1e-4
        assert result["notes"][0].startswith("candidate 1")


def test_options_reach_the_solver(krylovgpu):
    options = ["--restart", 7, "--preconditioner", "none", "--dtype", "float32", "--rhs", "ones"]
    run = krylovgpu("solve", PLATE, *options, "--rtol", 0.1, "--json")
    result = json.loads(run.stdout)
    assert (run.returncode, result["method"], result["dtype"]) == (0, "GMRES(restart=7)", "float32")
    assert (result["right_hand_side"], result["error_in_x"]) == ("ones", None)
    assert 0.01 < result["residual"] <= 0.1


@pytest.mark.parametrize("solver", ["auto", "gmres"])
@pytest.mark.parametrize(("name", "inner"), [("CG", "(CG)"), ("krylov", "(GMRES(restart=30))")])
def test_a_solver_as_the_preconditioner_is_an_inner_solve(krylovgpu, tmp_path, solver, name, inner):
    write_matrix(tmp_path / "A.mtx", tridiagonal(9))
    run = krylovgpu("solve", "A.mtx", "--solver", solver, "--preconditioner", name, "--json")
    assert (run.returncode, run.stderr) == (0, "")
    assert json.loads(run.stdout)["method"] == f"GMRES(restart=30) + {inner}"


def test_failure_to_converge_exits_with_one(krylovgpu):
    run = krylovgpu("solve", PLATE, "--maxiter", 2)
    assert run.returncode == 1
    assert "max_iterations after 2" in run.stdout
    assert run.stderr.startswith("warning:")


@pytest.mark.parametrize("ending", ["npy", "MTX", "mat", "txt"])
@pytest.mark.parametrize("x", [np.arange(4) / 3, np.eye(4, 2) / 3 + 1j], ids=["real", "block"])
def test_the_solution_is_written_as_it_can_be_read(krylovgpu, tmp_path, ending, x):
    A = tridiagonal(4)
    write_matrix(tmp_path / "A.mtx", A)
    write_matrix(tmp_path / "b.mtx", (A @ x).reshape(4, -1))
    run = krylovgpu("solve", "A.mtx", "--rhs", "b.mtx", "--output", f"x.{ending}")
    assert (run.returncode, "error in x" in run.stdout) == (0, False)
    np.testing.assert_allclose(read_vector(f"x.{ending}"), x, atol=1e-14, strict=True)


def test_an_existing_file_is_kept_without_a_flag(krylovgpu, tmp_path):
    figure = tmp_path / "residual.png"
    figure.write_text("precious")
    run = krylovgpu("solve", PLATE, "--plot", figure)
    assert (run.returncode, run.stdout, figure.read_text()) == (2, "", "precious")
    assert "--overwrite" in run.stderr
    assert krylovgpu("solve", PLATE, "--plot", figure, "--overwrite").returncode == 0
    assert figure.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (None, [], "a [red] é.mtx"),
        ([[1, 2, 3]], [], "square"),
        ([[0, 1], [1, 0]], ["--preconditioner", "ilu0"], "no diagonal entry is stored in row 0"),
        ([[2, 1], [3, 2]], ["--solver", "cg"], "symmetric"),
        ([[1]], ["--solver", "sor"], "bicgstab"),
        ([[1]], ["--solver", "cg", "--restart", "3"], "--restart"),
        ([[1]], ["--preconditioner", "jacobi", "--method", "native"], "--method"),
        ([[1]], ["--solver", "cg", "--preconditioner", "minres"], "Use GMRES"),
        ([[1]], ["--device", "cuda:99"], "cuda:99"),
        ([[1]], ["--rhs", "absent.txt"], "absent.txt"),
        ([[1]], ["--output", "x.xlsx"], ".npy, .mtx"),
        ([[1]], ["--output", "absent/x.npy"], "no folder absent"),
        ([[1]], ["--plot", "."], "is a folder"),
    ],
)
def test_mistakes_get_one_message(krylovgpu, tmp_path, matrix, options, message):
    path = tmp_path / "a [red] é.mtx"
    if matrix is not None:
        write_matrix(path, np.array(matrix))
    run = krylovgpu("solve", path, *options)
    assert run.returncode == 2
    assert message in run.stderr


def test_run_and_plot(krylovgpu, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps({"problems": POISSON, "solvers": "cg", "maxiter": [2, 99]}))
    listed = krylovgpu("run", config, "--dry-run").stdout.splitlines()
    assert listed[1:] == ["poisson(shape=6x6): cg(maxiter=99)", "2 runs"]
    run = krylovgpu("run", config, "--output", "out")
    assert run.returncode == 0
    assert "max_iterations [1]" in run.stdout
    assert "[1] CG did not converge" in run.stdout
    assert krylovgpu("run", config, "--output", "out").returncode == 2
    assert "after 2 of 2 runs" in krylovgpu("run", config, "--output", "out", "--resume").stderr
    paths = krylovgpu("plot", "out", "--format", "SVG").stdout.splitlines()
    assert [(tmp_path / path).read_bytes()[:5] for path in paths] == [b"<?xml"] * 4


@pytest.mark.parametrize(
    ("finished", "advice", "kept"),
    [(0, "keeps any earlier results", ["minres"]), (1, "go on with --resume", ["cg"])],
)
def test_ctrl_c_says_whose_results_are_in_the_folder(
    krylovgpu, tmp_path, monkeypatch, finished, advice, kept
):
    config, measure, allowed = tmp_path / "config.yaml", Bench.measure, iter(range(finished))
    config.write_text(json.dumps({"problems": POISSON, "solvers": "minres"}))
    krylovgpu("run", config, "--output", "out")

    def interrupted(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return measure(*arguments)

    monkeypatch.setattr(Bench, "measure", interrupted)
    config.write_text(json.dumps({"problems": POISSON, "solvers": ["cg", "gmres"]}))
    run = krylovgpu("run", config, "--output", "out", "--overwrite")
    assert (run.returncode, "--resume" in run.stderr) == (130, bool(finished))
    assert advice in run.stderr
    assert [each.solver for each in experiments.load("out").runs] == kept


def test_run_exits_with_one_if_nothing_could_be_solved(krylovgpu, tmp_path):
    (tmp_path / "config.yaml").write_text("problems: config.yaml\nsolvers: cg")
    run = krylovgpu("run", "config.yaml", "--output", "out")
    assert run.returncode == 1
    assert "error [1]" in run.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.yaml", "--output", "out"], "absent.yaml: No such file"),
        (["run", PLATE, "--output", "out"], "A config is YAML"),
        (["run", ROOT / "configs" / "quick-start.yaml"], "--output"),
        (["run", ROOT / "configs" / "quick-start.yaml", "--output", PLATE], "is a file"),
        (["plot", "."], "results.json"),
    ],
)
def test_mistakes_in_experiments_get_one_line(krylovgpu, tmp_path, arguments, message):
    run = krylovgpu(*arguments)
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert message in run.stderr
    assert not list(tmp_path.iterdir())


def test_info_names_the_gpu_or_the_obstacle(krylovgpu):
    run = krylovgpu("info")
    assert run.returncode == 0
    assert kg.__version__ in run.stdout
    assert (probe.obstacle() or "compute capability") in run.stdout


def test_the_library_does_not_load_what_only_experiments_need():
    heavy = {"pydantic", "yaml", "jinja2", "matplotlib", "krylovgpu.experiments"}
    script = f"import sys, krylovgpu; print({heavy} & set(sys.modules))"
    assert run_python("-c", script).stdout == "set()\n"
