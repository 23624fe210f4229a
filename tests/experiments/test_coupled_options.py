"""The coupled preconditioners in configs and on the command line, with their arrays as files."""

import numpy as np
import pytest
import yaml

import krylovgpu as kg
from krylovgpu.experiments.config.plan import read_plan
from tests.cli.test_cli import krylovgpu  # noqa: F401, a fixture
from tests.experiments.support import quick_runner, write_matrix
from tests.preconditioners.coupled import systems

FILES = {
    "field_split": {"fields": "labels.txt", "schur": "mass.mtx", "form": "diagonal"},
    "cpr": {"block_size": 2, "pressure": 1},
    "ams": {"gradient": "gradient.mtx", "coordinates": "nodes.csv"},
    "shifted_laplacian": {"shift": 0.75, "mass": "mass.mtx"},
    "lu": {},
}


def write_system(name, folder):
    saddle, edges, (helmholtz, mass, _) = (
        systems.flow(6),
        systems.maxwell(3).inner(),
        systems.waves(6),
    )
    matrices = {
        "cpr": systems.reservoir(8, pressure=1),
        "ams": edges.A,
        "shifted_laplacian": helmholtz,
    }
    write_matrix(folder / "A.mtx", matrices.get(name, saddle.matrix()))
    write_matrix(folder / "mass.mtx", mass)
    write_matrix(folder / "gradient.mtx", edges.gradient)
    np.savetxt(folder / "labels.txt", saddle.labels, "%d")
    np.savetxt(folder / "nodes.csv", edges.coordinates, delimiter=",")


@pytest.mark.parametrize("name", FILES)
def test_in_a_config(name, monkeypatch, tmp_path):
    write_system(name, tmp_path)
    config = {
        "problems": "A.mtx",
        "solvers": "gmres",
        "preconditioners": {"type": name, **FILES[name]},
    }
    (run,) = quick_runner(monkeypatch, tmp_path)(config).runs
    assert run.converged
    assert run.iterations < 150
    assert len(run.checksums) == 1 + sum(
        "." in value for value in FILES[name].values() if isinstance(value, str)
    )


@pytest.mark.parametrize("name", FILES)
def test_on_the_command_line(name, krylovgpu, tmp_path):  # noqa: F811
    write_system(name, tmp_path)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in FILES[name].items()]
    run = krylovgpu("solve", "A.mtx", "--preconditioner", name, *flags)
    assert (run.returncode, run.stderr) == (0, "")
    assert f"{kg.preconditioners.BY_NAME[name].__name__}(" in run.stdout


def test_parts_and_misplaced_flags_on_the_command_line(krylovgpu, tmp_path):  # noqa: F811
    write_system("field_split", tmp_path)
    run = krylovgpu("solve", "A.mtx", "--preconditioner=field_split", "--preconditioners=LU, auto")
    assert "preconditioners=(LU(), 'auto')" in run.stdout
    run = krylovgpu("solve", "A.mtx", "--preconditioner=amg", "--fields=labels.txt")
    assert (run.returncode, "--fields belongs to field_split, not to amg" in run.stderr) == (
        2,
        True,
    )


def plan_of(folder, entries):
    path = folder / "config.yaml"
    path.write_text(
        f"problems: {{gallery: poisson, shape: 5}}\nsolvers: gmres\npreconditioners: {entries}"
    )
    return read_plan(path)


def test_a_list_of_parts_is_one_value_in_which_each_place_may_be_swept(tmp_path):
    plan = plan_of(
        tmp_path, "{type: cpr, preconditioners: [{type: amg, sweeps: [1, 2]}, [auto, cg]]}"
    )
    made = [case.preconditioner.made() for case in plan.cases]
    parts = [(kg.AMG(sweeps=k), last) for k in (1, 2) for last in ("auto", kg.Krylov("cg"))]
    assert made == [kg.CPR(preconditioners=each) for each in parts]
    resolved = yaml.safe_dump(
        [case.preconditioner.resolved() for case in plan.cases], default_flow_style=True
    )
    assert [case.preconditioner.made() for case in plan_of(tmp_path, resolved).cases] == made


def test_a_list_of_lists_sweeps_whole_lists(tmp_path):
    plan = plan_of(tmp_path, "{type: field_split, preconditioners: [[amg, jacobi], [lu, lu]]}")
    assert [case.preconditioner.label for case in plan.cases] == [
        "field_split(preconditioners=[amg, jacobi])",
        "field_split(preconditioners=[lu, lu])",
    ]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{type: field_split, preconditioners: amg}", "a list with an entry for each part"),
        ("{type: field_split, preconditioners: [amg, jacoby]}", "jacobi"),
        ("{type: field_split, schur: comutator}", "commutator"),
        ("{type: cpr, preconditioners: [amg]}", "one for each of"),
    ],
)
def test_mistakes_are_found_before_anything_runs(entry, cause, tmp_path):
    with pytest.raises(kg.InputError, match=cause):
        plan_of(tmp_path, entry)
