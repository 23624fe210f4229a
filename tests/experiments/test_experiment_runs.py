"""What a run records, and what becomes of earlier results."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pytest
from numpy.typing import ArrayLike

import krylovgpu as kg
from krylovgpu import experiments, preconditioners
from krylovgpu.experiments import environment, report, storage
from krylovgpu.experiments.systems import Posing
from krylovgpu.io import System
from tests.experiments.support import POISSON, STORED, holds, quick_runner, write_matrix
from tests.support import tridiagonal

CONFIG = {"problems": [POISSON], "solvers": "cg", "preconditioners": ["none", "jacobi"]}


@pytest.fixture
def run(monkeypatch, tmp_path):
    return quick_runner(monkeypatch, tmp_path)


def test_a_run_holds_the_result_that_python_gives(run):
    results = run(CONFIG | {"rtol": 1e-5, "seed": 7, "repeats": 3})
    A, x = kg.gallery.poisson((6, 6)), np.random.default_rng(7).standard_normal(36)
    expected = kg.CG(A, preconditioner=kg.Jacobi(), rtol=1e-5).solve(A @ x)

    saved = json.loads(Path("out/results.json").read_text(), parse_constant=pytest.fail)
    record = saved["runs"][1]
    public = {name for name in dir(expected) if not name.startswith("_")}
    assert public - set(record) == {"x", "plot", "choice"}
    assert (record["method"], record["history"]) == (expected.method, expected.history.tolist())
    assert record["error_in_x"] == pytest.approx(np.linalg.norm(expected.x - x) / np.linalg.norm(x))
    assert record["solve_seconds"] == sorted(record["all_solve_seconds"])[1]
    assert (saved["format_version"], saved["config"]["rtol"]) == (1, 1e-5)
    assert saved["versions"]["krylovgpu"] == kg.__version__
    assert "cpu" in saved["hardware"]
    assert experiments.load("out") == results


def test_auto_chooses_the_method_or_the_preconditioner(run):
    solvers = ["auto", {"type": "gmres", "restart": 9}]
    runs = run(CONFIG | {"solvers": solvers, "preconditioners": ["none", "auto"]}).runs
    assert {record.label: record.method for record in runs if record.converged} == {
        "auto": "CG + Jacobi()",
        "gmres(restart=9)": "GMRES(restart=9)",
        "gmres(restart=9) + auto": "GMRES(restart=9) + Jacobi()",
    }
    assert len(runs) == 3


def test_a_long_solve_is_paid_for_once_after_a_short_warm_up(run, monkeypatch):
    steps, solve = [], kg.CG._solve

    def counted(*arguments, **keywords):
        result = solve(*arguments, **keywords)
        steps.append(result.iterations)
        return result

    monkeypatch.setattr(kg.CG, "_solve", counted)
    (record,) = run({"problems": {"gallery": "poisson", "shape": 200}, "solvers": "cg"}).runs
    assert steps == [3, record.iterations]
    assert record.iterations > 100


def test_right_hand_sides_and_guesses(run, tmp_path):
    A = tridiagonal(8)
    write_matrix(tmp_path / "A.mtx", A)
    write_matrix(tmp_path / "b.mtx", A @ np.ones((8, 1)))
    write_matrix(tmp_path / "x.mtx", np.ones((8, 1)))
    write_matrix(tmp_path / "block.mtx", 1j * np.eye(8, 2))
    write_matrix(tmp_path / "short.mtx", np.ones((5, 1)))
    choices = [{"rhs": "b.mtx", "x0": "x.mtx"}, {"solution": "ones"}, {"rhs": "ones"}]
    choices += [{"rhs": "block.mtx"}, {"rhs": "short.mtx"}]
    problems = [{"file": "A.mtx", **choice} for choice in choices]
    results = run({"problems": problems, "solvers": "cg", "dtype": "float32"})
    exact, from_ones, ones, block, short = results.runs
    assert (exact.iterations, exact.error_in_x, exact.dtype) == (0, None, "float32")
    assert (from_ones.right_hand_side, ones.right_hand_side) == ("A @ ones", "ones")
    assert from_ones.error_in_x < 1e-3
    assert (block.dtype, [column.converged for column in block.columns]) == (
        "complex64",
        [True] * 2,
    )
    assert short.reason == "rhs has 5 rows, but the matrix has 8"


def test_a_files_own_right_hand_side_is_used_unless_another_is_asked_for():
    system = System(tridiagonal(3), np.array([1.0, 2.0, 3.0]))
    own = Posing().pose(system, seed=0)
    assert (own.b.tolist(), own.error_in(np.ones(3))) == ([1, 2, 3], None)
    assert Posing(solution="ones").pose(system, seed=0).b.tolist() == [1, 0, 1]


def test_an_array_option_is_read_from_its_file(run, monkeypatch, tmp_path):
    seen = []

    @dataclass(frozen=True, repr=False)
    class Novel(kg.Jacobi):
        modes: ArrayLike | None = None

        def __post_init__(self):
            seen.append(self.modes)

    monkeypatch.setitem(preconditioners.BY_NAME, "novel", Novel)
    write_matrix(tmp_path / "modes.mtx", np.eye(36, 2))
    (record,) = run(CONFIG | {"preconditioners": {"type": "novel", "modes": "modes.mtx"}}).runs
    assert record.converged
    assert np.array_equal(seen[-1], np.eye(36, 2))


def test_earlier_results_need_a_flag(run):
    first = run(CONFIG)
    before = Path("out/results.json").read_bytes()
    with pytest.raises(kg.InputError, match=r"--overwrite.*--resume"):
        run(CONFIG)
    with pytest.raises(kg.InputError, match="unknown solver"):
        run(CONFIG | {"solvers": "sor"}, overwrite=True)
    with pytest.raises(kg.DeviceError, match="cuda:99"):
        run(CONFIG | {"devices": ["cpu", "cuda:99"]}, overwrite=True)
    with pytest.raises(kg.InputError, match="choose one"):
        run(CONFIG, resume=True, overwrite=True)
    with storage.claimed(Path("out")), pytest.raises(kg.InputError, match="another experiment"):
        run(CONFIG, overwrite=True)
    assert Path("out/results.json").read_bytes() == before

    stale, mine = Path("out/poisson-shape-6x6-bars.pdf"), Path("out/my-bars.pdf")
    stale.touch()
    mine.touch()
    assert run(CONFIG | {"solvers": "gmres"}, overwrite=True).runs != first.runs
    assert (stale.exists(), mine.exists()) == (False, True)


def test_resume_adds_runs_and_tries_errors_again(run, tmp_path, monkeypatch):
    (tmp_path / "A.mtx").write_text("%%MatrixMarket matrix coordinate real general\n3 3 3\n1 1 1\n")
    config = CONFIG | {"problems": [POISSON, "A.mtx"]}
    first = run(config, resume=True)
    assert [each.status for each in first.runs] == ["converged"] * 2 + ["error"] * 2
    assert "A.mtx" in first.runs[2].reason

    write_matrix(tmp_path / "A.mtx", tridiagonal(3))
    monkeypatch.setattr(environment, "versions", lambda: first.versions | {"numpy": "99"})
    second = run(config | {"solvers": ["gmres", "cg"]}, resume=True)
    assert second.runs[2:4] == first.runs[:2]
    assert [each.converged for each in second.runs] == [True] * 8
    assert second.runs[0].notes == ["made after resuming, with numpy 99"]


def test_resume_neither_loses_runs_nor_mixes_systems(run, tmp_path):
    write_matrix(tmp_path / "A.mtx", tridiagonal(3))
    config = CONFIG | {"problems": "A.mtx"}
    first = run(config)
    with pytest.raises(kg.InputError, match="no longer asks for"):
        run(config | {"rtol": 1e-3}, resume=True)
    write_matrix(tmp_path / "A.mtx", 2 * tridiagonal(3))
    with pytest.raises(kg.InputError, match=r"A\.mtx has changed"):
        run(config, resume=True)
    assert experiments.load("out") == first


def test_the_journal_counts_up_to_its_last_whole_line(run):
    whole = run(CONFIG)
    saved = json.loads(Path("out/results.json").read_text())
    lines = [json.dumps(record) for record in saved["runs"]]
    Path("out/results.json").write_text(json.dumps(saved | {"runs": [], "finished": None}))
    Path("out/journal.jsonl").write_text(f"{lines[0]}\n{lines[1][:50]}")
    assert experiments.load("out").runs == whole.runs[:1]
    resumed = run(CONFIG, resume=True)
    assert (resumed.runs[0], len(resumed.runs)) == (whole.runs[0], 2)
    assert not Path("out/journal.jsonl").exists()


def test_results_of_format_version_1_open_whole(run, tmp_path):
    opened = experiments.load(STORED / "results.json")
    assert holds(asdict(opened), json.loads((STORED / "results.json").read_bytes()))
    statuses = {each.status for each in opened.runs}
    assert statuses == {"converged", "max_iterations", "inconsistent", "error"}
    assert opened.runs[-2].columns[1].converged
    report.write(opened, tmp_path)
    assert "11 of 20 runs converged" in (tmp_path / "report.html").read_text("utf-8")


def test_results_of_format_version_1_resume(run):
    stored = experiments.load(STORED)
    shutil.copytree(STORED, "out")
    resumed = run("out/config.yaml", resume=True)
    assert [each.solve_seconds for each in resumed.runs] == [r.solve_seconds for r in stored.runs]


def test_fields_from_a_later_release_survive_a_resume(run):
    run(CONFIG)
    saved = json.loads(Path("out/results.json").read_text())
    saved["site"], saved["runs"][0]["joules"] = "Oslo", 1.5
    Path("out/results.json").write_text(json.dumps(saved))
    run(CONFIG | {"solvers": ["cg", "gmres"]}, resume=True)
    saved = json.loads(Path("out/results.json").read_text())
    assert (saved["site"], saved["runs"][0]["joules"], len(saved["runs"])) == ("Oslo", 1.5, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        ('{"format_version": 1, "na', "damaged"),
        ('{"format_version": 1}', "damaged: name"),
        ('{"format_version": 2}', "install a later one"),
        ("[]", "no format_version"),
    ],
)
def test_unusable_results_are_named(tmp_path, content, message):
    if content:
        (tmp_path / "results.json").write_text(content)
    with pytest.raises(kg.InputError, match=rf"results\.json.*{message}"):
        experiments.load(tmp_path)
