"""Leaving combinations out."""

import pytest

import krylovgpu as kg
from krylovgpu.experiments.config.plan import read_plan
from tests.cli.test_cli import krylovgpu  # noqa: F401, a fixture
from tests.experiments.support import write_matrix
from tests.support import tridiagonal

CONFIG = """\
problems:
  - {gallery: poisson, shape: [[8, 9], [16, 16], 8]}
  - {name: Flow, gallery: convection, m: 4, peclet: [1, 100]}
  - data/rod.mtx
solvers: [cg, {type: gmres, restart: [30, 50]}]
preconditioners:
  [none, {type: ilu0, ordering: [auto, rcm]}, {type: cg, preconditioner: [none, jacobi]}]
exclude:
"""


@pytest.fixture
def write(tmp_path):
    write_matrix(tmp_path / "data/rod.mtx", tridiagonal(3))

    def written(pattern):
        (tmp_path / "c.yaml").write_text(f"{CONFIG}  - {pattern}")
        return tmp_path / "c.yaml"

    return written


@pytest.mark.parametrize(
    ("pattern", "count", "in_each_title"),
    [
        ("{problem: convection, solver: cg}", 10, "): cg"),
        ("{Problem: FLOW, solver: [CG]}", 10, "Flow"),
        ("{problem: Flow(peclet = 100)}", 15, "peclet=100"),
        ("{problem: {peclet: 1e2}, preconditioner: none}", 3, "peclet=100"),
        ("{problem: {shape: [8, 9]}}", 15, "8x9"),
        ("{problem: {shape: [[8, 9], 16x16]}}", 30, "x"),
        ("{problem: {gallery: poisson, shape: 8}, device: auto}", 15, "(shape=8)"),
        ("{problem: rod.mtx}", 15, "rod"),
        ("{problem: {file: 'data/*'}}", 15, "rod"),
        ("{solver: {type: gmres, restart: 30}}", 30, "restart=30"),
        ("{preconditioner: {ordering: auto}}", 18, "ordering=auto"),
        ("{preconditioner: {preconditioner: jacobi}}", 18, "preconditioner=jacobi"),
        ("{preconditioner: {preconditioner: none}}", 18, "preconditioner=none"),
        ("{method: cg+ilu0*}", 12, ": cg + ilu0"),
        ("ilu0", 36, "ilu0"),
    ],
)
def test_patterns_match_what_users_see(write, pattern, count, in_each_title, monkeypatch):
    plan = read_plan(path := write(pattern))
    assert (len(plan.left_out), len(plan.cases)) == (count, 90 - count)
    assert all(in_each_title in case.title for case in plan.left_out)
    monkeypatch.chdir(path.parent)
    again = read_plan(plan.resolved)
    assert [case.identity for case in again.cases] == [case.identity for case in plan.cases]


@pytest.mark.parametrize(
    ("pattern", "column", "cause"),
    [
        ("{problem: convektion}", 15, "nearest is 'convection'"),
        ("{solver: [cg, gmers]}", 19, "nearest is 'gmres'"),
        ("{solver: {restart: 51}}", 24, "restart '51'. The nearest is '50'"),
        ("{solver: {restrat: 50}}", 15, "Did you mean 'restart'"),
        ("{problem: {shape: [8, 10]}}", 27, "shape '10'. The nearest is '16x16'"),
        ("{solvers: cg}", 6, "Did you mean 'solver'"),
        ("{restart: 50}", 6, "write {solver: {restart: ...}}"),
        ("{solver: gmres, method: cg}", 5, "together. The nearest is 'poisson"),
        ("{}", 5, "expected a pattern"),
        ("{solver: [cg, gmres]}", 3, "every run"),
    ],
)
def test_a_pattern_that_matches_nothing_names_the_nearest(write, pattern, column, cause):
    with pytest.raises(kg.InputError, match=f"line 9, column {column} .*{cause}"):
        read_plan(write(pattern))


def test_a_dry_run_shows_the_effect(write, krylovgpu):  # noqa: F811
    path = write("{problem: rod, method: cg}\ntime_limit: 2 s")
    lines = krylovgpu("run", path, "--dry-run").stdout.splitlines()
    assert lines[0] == "poisson(shape=8x9): cg  (at most 2.00 s)"
    assert lines[-2:] == ["left out: rod: cg", "89 runs, 1 left out"]
