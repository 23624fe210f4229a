"""Entries inside entries: inner solves, and preconditioners that have parts."""

import json
import time
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest

import krylovgpu as kg
from krylovgpu import preconditioners
from krylovgpu.experiments.config.methods import MOST_NESTED
from krylovgpu.experiments.config.plan import read_plan
from krylovgpu.preconditioners.options import Options
from krylovgpu.solvers.krylov import PRECONDITIONER_NAMES, named_preconditioner
from tests.experiments.support import POISSON, quick_runner, write_matrix

CONFIG = {"problems": [POISSON], "solvers": "gmres"}
INNER = {"type": "cg", "preconditioner": {"type": "amg", "sweeps": 2}, "rtol": 1e-2}


@pytest.fixture
def run(monkeypatch, tmp_path):
    return quick_runner(monkeypatch, tmp_path)


@pytest.fixture
def plan_of(tmp_path):
    def read(entries):
        path = tmp_path / "config.yaml"
        path.write_text(
            f"problems: {{gallery: poisson, shape: 5}}\nsolvers: gmres\npreconditioners: {entries}"
        )
        return read_plan(path)

    return read


def made(plan):
    return [case.preconditioner.made() for case in plan.cases]


def nest(levels, keys="type: gmres"):
    return f"{{{keys}, preconditioner: " * (levels - 1) + "jacobi" + "}" * (levels - 1)


def test_the_long_and_the_short_form_are_one_run(plan_of):
    rest = "preconditioner: amg, rtol: 1e-2"
    plan = plan_of(f"[{{type: krylov, solver: CG, {rest}}}, {{type: cg, {rest}}}]")
    assert made(plan) == [kg.Krylov("cg", kg.AMG(), rtol=0.01)]
    assert plan.cases[0].label == "gmres + cg(preconditioner=amg, rtol=0.01)"


@pytest.mark.parametrize("name", PRECONDITIONER_NAMES)
def test_a_name_means_what_it_does_in_python(plan_of, name):
    alone, nested = made(plan_of(f"[{name}, {{type: minres, preconditioner: {name}, maxiter: 2}}]"))
    assert repr(alone) == repr(nested.preconditioner) == repr(named_preconditioner(name))


def test_lists_sweep_at_every_level_and_the_resolved_config_repeats_them(plan_of):
    plan = plan_of("""
      type: krylov
      solver: [cg, gmres]
      maxiter: [2, 4]
      preconditioner:
        - none
        - {type: gmres, name: coarse, preconditioner: {type: amg, sweeps: [1, 2]}}
    """)
    innermost = [None, *(kg.Krylov("gmres", kg.AMG(sweeps=k)) for k in (1, 2))]
    expected = [
        kg.Krylov(name, M, maxiter=k) for name in ("cg", "gmres") for M in innermost for k in (2, 4)
    ]
    assert list(map(repr, made(plan))) == list(map(repr, expected))
    labels = [case.label for case in plan.cases]
    assert not any("#" in label for label in labels)
    assert labels[5] == "gmres + cg(preconditioner=coarse(preconditioner=amg(sweeps=2)), maxiter=4)"
    again = read_plan(json.loads(json.dumps(plan.resolved)))
    assert [case.identity for case in again.cases] == [case.identity for case in plan.cases]
    assert plan.resolved["preconditioners"][2]["preconditioner"]["restart"] == 30


def test_keys_at_the_top_level_are_for_the_outer_solver():
    shared = {"rtol": 1e-12, "maxiter": 7, "norm": "scaled", "nullspace": "constant"}
    plan = read_plan(CONFIG | shared | {"preconditioners": "cg"})
    assert made(plan) == made(read_plan(plan.resolved)) == [kg.Krylov("cg")]
    assert plan.cases[0].solver.options == shared


def test_the_deepest_nest_resolves_to_a_valid_config(plan_of):
    plan = plan_of(f"[{nest(MOST_NESTED)}, {nest(MOST_NESTED).replace('jacobi', 'cg')}]")
    assert made(read_plan(plan.resolved)) == made(plan)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (nest(MOST_NESTED + 1), "limit of 8 levels"),
        (nest(500), "limit of 20 levels"),
        ("&loop {type: cg, preconditioner: *loop}", "no finished anchor"),
        (nest(8, f"type: {['cg', 'gmres'] * 5}"), "10,000,000 runs"),
        (nest(4, f"type: gmres, restart: {list(range(1, 1001))}"), "1,000,000,000 runs"),
    ],
    ids=["levels", "depth", "cycle", "types", "values"],
)
def test_limits_are_refused_before_anything_is_expanded(plan_of, entries, message):
    began = time.process_time()
    with pytest.raises(kg.InputError, match=message):
        plan_of(entries)
    assert time.process_time() - began < 2


def test_a_dict_that_contains_itself_is_refused():
    loop = {"type": "gmres"}
    loop["preconditioner"] = loop
    with pytest.raises(kg.InputError, match="contains itself"):
        read_plan(CONFIG | {"preconditioners": loop})


@pytest.mark.parametrize(
    ("entry", "culprit", "message"),
    [
        ("{type: krylov, solver: gmers}", "gmers", "Did you mean 'gmres'?"),
        ("{type: krylov, sovler: cg}", "sovler", "Did you mean 'solver'?"),
        ("{type: krylov, solver: cg, restart: 3}", "restart", "unknown key for cg"),
        ("{type: cg, preconditioners: amg}", "preconditioners", "Did you mean 'preconditioner'?"),
        ("{type: cg, preconditioner: jacobbi}", "jacobbi", "Did you mean 'jacobi'?"),
        ("{type: cg, preconditioner: auto}", "auto", "unknown preconditioner 'auto'"),
        ("{type: cg, preconditioner: {type: amg, sweps: 2}}", "sweps", "Did you mean 'sweeps'?"),
        ("{type: cg, preconditioner: {type: amg, sweeps: [1, -4]}}", "-4", "not -4"),
        ("{type: cg, preconditioner: {amg: 2}}", "{amg", "as in {type: amg"),
        ("{type: cg, preconditioner: []}", "[]", "empty"),
        ("{type: cg, preconditioner: amg, rtol: -1}", "-1", "zero or more"),
        ("{type: cg, nullspace: absent.txt}", "absent", "no file matches"),
        ("{type: amg, preconditioner: cg}", "preconditioner", "unknown key for amg"),
    ],
)
def test_mistakes_get_their_line_and_column(plan_of, entry, culprit, message):
    column = len("preconditioners: ") + entry.index(culprit) + 1
    with pytest.raises(kg.InputError, match=f"line 3, column {column} ") as caught:
        plan_of(entry)
    assert message in str(caught.value)


def test_any_option_that_is_a_preconditioner_nests(plan_of, monkeypatch):
    @dataclass(frozen=True)
    class Coupled(kg.Jacobi):
        part: Options | Literal["auto"] = "auto"

    monkeypatch.setitem(preconditioners.BY_NAME, "coupled", Coupled)
    plan = plan_of("{type: coupled, part: [Auto, ic0, {type: cg, maxiter: 3}]}")
    assert [each.part for each in made(plan)] == ["auto", kg.IC0(), kg.Krylov("cg", maxiter=3)]
    assert made(read_plan(plan.resolved)) == made(plan)


def test_a_run_is_the_solve_that_python_makes_and_only_gmres_takes_it(run):
    solvers = ["gmres", "cg", "minres", "bicgstab"]
    first, *others = run(CONFIG | {"solvers": solvers, "preconditioners": INNER}).runs
    A, inner = kg.gallery.poisson((6, 6)), kg.Krylov("cg", kg.AMG(sweeps=2), rtol=1e-2)
    b = A @ np.random.default_rng(0).standard_normal(36)
    expected = kg.GMRES(A, preconditioner=inner).solve(b)
    assert (first.converged, first.method) == (True, expected.method)
    assert first.history == expected.history.tolist()
    assert [(each.status, "GMRES" in each.reason) for each in others] == [("error", True)] * 3


def test_nested_files_are_read_and_guard_a_resume(run, tmp_path):
    for name in ("null.mtx", "modes.mtx"):
        write_matrix(tmp_path / name, np.ones((36, 1)))
    amg = {"type": "amg", "near_nullspace": "modes.mtx"}
    config = {
        "problems": {"gallery": "neumann", "shape": [6, 6]},
        "solvers": {"type": "gmres", "nullspace": "constant"},
        "preconditioners": {"type": "cg", "nullspace": "null.mtx", "preconditioner": amg},
    }
    (first,) = run(config).runs
    assert (first.status, set(first.checksums)) == ("converged", {"null.mtx", "modes.mtx"})

    config["preconditioners"]["maxiter"] = [None, 3]
    kept, added = run(config, resume=True).runs
    assert (kept.all_solve_seconds, added.converged) == (first.all_solve_seconds, True)
    write_matrix(tmp_path / "modes.mtx", 2 * np.ones((36, 1)))
    with pytest.raises(kg.InputError, match=r"modes\.mtx has changed"):
        run(config, resume=True)
