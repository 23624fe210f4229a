"""Hints in configs and on the command line."""

import json

import numpy as np
import pytest

import krylovgpu as kg
from krylovgpu.experiments.config.plan import read_plan
from tests.cli.test_cli import krylovgpu  # noqa: F401, a fixture
from tests.experiments.support import POISSON, quick_runner, write_matrix
from tests.experiments.test_coupled_options import FILES, write_system

SHAPE = [30, 10, 10]
SOLID = {"gallery": "elasticity", "shape": SHAPE}
HINTS = {"coordinates": "nodes.txt", "block_size": 3}
OWN = {"coordinates": "own"}


@pytest.fixture(autouse=True)
def nodes(tmp_path):
    np.savetxt(tmp_path / "nodes.txt", kg.gallery.elasticity_nodes(SHAPE))


@pytest.mark.parametrize(
    "config",
    [
        {"problems": SOLID | HINTS, "solvers": ["auto", "cg"]},
        {"problems": SOLID, "solvers": [{"type": "auto"} | HINTS, "cg"]},
        {"problems": SOLID | {"coordinates": "own"}, "solvers": ["auto", "cg"]},
        {"problems": SOLID, "solvers": [{"type": "auto", "coordinates": "Own"}, "cg"]},
    ],
)
def test_in_a_config_they_reach_only_what_is_chosen(config, monkeypatch, tmp_path):
    results = quick_runner(monkeypatch, tmp_path)(
        config | {"preconditioners": "amg", "devices": "cpu"}
    )
    assert ["near_nullspace" in run.method for run in results.runs] == [True, False]
    assert ("nodes.txt" in results.runs[0].checksums) == ("nodes.txt" in str(config))


@pytest.mark.parametrize(("on_problem", "on_solver"), [(OWN, {}), ({}, OWN)])
def test_only_a_solid_has_coordinates_of_its_own(on_problem, on_solver):
    with pytest.raises(kg.InputError, match=r"coordinates\): .*poisson.* has none of its own"):
        read_plan({"problems": POISSON | on_problem, "solvers": {"type": "auto"} | on_solver})


def test_a_wrong_hint_in_a_config_gets_its_place(monkeypatch, tmp_path):
    with pytest.raises(kg.InputError, match="block_size must be"):
        quick_runner(monkeypatch, tmp_path)(
            {"problems": SOLID | {"block_size": 0}, "solvers": "auto"}
        )


def assert_can_be_pasted(run, matrix):
    shown = json.loads(run.stdout)
    A = kg.read_matrix(matrix)
    again = eval(shown["choice"], {"kg": kg}).build(A).solve(np.ones(A.shape[0]))
    assert (again.method, again.iterations) == (shown["method"], shown["iterations"])


def test_the_command_prints_a_choice_that_can_be_pasted(krylovgpu, tmp_path):  # noqa: F811
    write_matrix(tmp_path / "A.mtx", kg.gallery.elasticity(SHAPE))
    command = ["solve", "A.mtx", "--coordinates=nodes.txt", "--rhs=ones", "--device=cpu"]
    assert "choice: kg.Krylov('cg', kg.AMG(near_nullspace=kg.rigid" in krylovgpu(*command).stdout
    assert_can_be_pasted(krylovgpu(*command, "--json"), "A.mtx")


@pytest.mark.parametrize("name", FILES)
def test_so_it_does_for_a_named_preconditioner(name, krylovgpu, tmp_path):  # noqa: F811
    write_system(name, tmp_path)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in FILES[name].items()]
    flags += ["--preconditioner", name, "--solver=gmres", "--rhs=ones", "--json"]
    assert_can_be_pasted(krylovgpu("solve", "A.mtx", *flags), "A.mtx")
