"""What a config is told to write makes it run, and so do the flags that the commands name."""

import re
import sys

import numpy as np
import pytest

from krylovgpu import cli, experiments
from tests.advice_support import quoted, refusal
from tests.experiments.support import quick_runner, write_matrix
from tests.support import assert_close, tridiagonal

A = tridiagonal(6)
PROBLEMS, SOLVERS = "problems: [{file: data/a.mtx}]\n", "solvers: cg\n"


@pytest.fixture
def config(monkeypatch, tmp_path):
    quick_runner(monkeypatch, tmp_path)
    write_matrix(tmp_path / "data" / "a.mtx", A)
    write_matrix(tmp_path / "b.mtx", A)
    return tmp_path / "config.yaml"


@pytest.fixture
def krylovgpu(config, monkeypatch, capsys):
    """Gives the exit code, and what went to standard error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["krylovgpu", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return ending.value.code or 0, " ".join(capsys.readouterr().err.split())

    return run


@pytest.mark.parametrize(
    ("text", "mistake", "advice", "count"),
    [
        (PROBLEMS + "solvers: VALUE", "cg, gmres", r"Write a list as (\[.*?\])", 2),
        (PROBLEMS + "solvers: VALUE", "gmers", r"Did you mean ('\w+')", 1),
        (SOLVERS + "problems: [{file: VALUE}]", "data", r"or write ('.*?')", 1),
        (SOLVERS + "problems: [{file: VALUE}]", "c.mtx", r"Did you mean ('.*?')", 1),
    ],
)
def test_the_advised_value_takes_the_place_of_the_mistake(config, text, mistake, advice, count):
    config.write_text(text.replace("VALUE", mistake))
    value = quoted(refusal(experiments.run, config, "out"), advice)
    config.write_text(text.replace("VALUE", value))
    assert [run.status for run in experiments.run(config, "out").runs] == ["converged"] * count


def test_a_config_with_no_solvers(config):
    config.write_text(PROBLEMS)
    example = quoted(refusal(experiments.run, config, "out"), r"such as (\[.*\])")
    config.write_text(f"{PROBLEMS}solvers: {example}")
    assert [run.status for run in experiments.run(config, "out").runs] == ["converged"] * 2


def test_options_with_no_type(config):
    config.write_text(PROBLEMS + "solvers: [{gmres: {restart: 9}}]")
    example = quoted(refusal(experiments.run, config, "out"), r"as in (\{.*\})")
    config.write_text(f"{PROBLEMS}solvers: [{example.replace('...', 'restart: 9')}]")
    (run,) = experiments.run(config, "out").runs
    assert run.converged
    assert run.method.startswith("GMRES(restart=9")


@pytest.mark.parametrize(
    ("wrong", "advice", "right"),
    [
        ("problems:\n  - file: *.mtx", "in quotes", "problems:\n  - file: '*.mtx'"),
        ("problems:\n\t- file: b.mtx", "with spaces", "problems:\n  - file: b.mtx"),
        (PROBLEMS + "name: a: b", "in quotes", PROBLEMS + "name: 'a: b'"),
        (PROBLEMS + 'name: "a\\q"', "single quotes", PROBLEMS + "name: 'a\\q'"),
        (PROBLEMS + "rtol:1e-6\natol: 0", "a space after", PROBLEMS + "rtol: 1e-6\natol: 0"),
    ],
)
def test_the_hints_on_yaml(config, wrong, advice, right):
    config.write_text(SOLVERS + wrong)
    assert advice in refusal(experiments.run, config, "out")
    config.write_text(SOLVERS + right)
    assert [run.status for run in experiments.run(config, "out").runs] == ["converged"]


def test_the_flags_that_run_names(config, krylovgpu):
    config.write_text(PROBLEMS + SOLVERS)
    output = quoted(krylovgpu("run", config)[1], r"--\w+ DIR").split()
    assert krylovgpu("run", config, *output)[0] == 0
    flags = re.findall(r"--\w+", krylovgpu("run", config, *output)[1])
    assert flags == ["--overwrite", "--resume"]
    for flag in flags:
        assert krylovgpu("run", config, *output, flag)[0] == 0
        assert [run.status for run in experiments.load("DIR").runs] == ["converged"]


def test_the_flag_that_solve_names(krylovgpu):
    np.save("x.npy", np.zeros(1))
    command = ["solve", "b.mtx", "--rhs", "ones", "--output", "x.npy"]
    assert krylovgpu(*command, quoted(krylovgpu(*command)[1], r"pass (--\w+)"))[0] == 0
    assert_close(np.load("x.npy"), np.linalg.solve(A.toarray(), np.ones(6)), 1e-7)
