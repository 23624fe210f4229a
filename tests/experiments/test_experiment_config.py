"""Reading a config: what it expands to, and what each mistake is told."""

import codecs
import json
import tracemalloc
import unicodedata
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import ArrayLike

import krylovgpu as kg
from krylovgpu import preconditioners, solvers
from krylovgpu.experiments.config.plan import read_plan
from tests.experiments.support import POISSON, STORED, write_matrix
from tests.support import ROOT

PROBLEM, SOLVER = "problems: [{gallery: poisson, shape: 5}]\n", "solvers: cg\n"
EXAMPLE = """\
name: cantilever
problems:
  - file: mes données/poutre é.mtx
  - gallery: diffusion
    shape: [64, 64, 64]
  - suitesparse: HB/bcsstk17
solvers: [cg, {type: gmres, restart: [20, 50]}]
preconditioners: [none, jacobi, csric02, {type: ilu0, ordering: multicolor}]
rtol: 1e-8
"""


@pytest.fixture
def plan_of(tmp_path):
    write_matrix(tmp_path / "mes données" / "poutre é.mtx", np.eye(2))

    def read(content):
        path = tmp_path / "étude 1.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_plan(path)

    return read


def runs(plan):
    return [(case.problem.label, case.label, case.settings()) for case in plan.cases]


def test_every_combination_is_planned(plan_of):
    plan = plan_of(EXAMPLE)
    assert len(plan.cases) == 3 * 3 * 4
    problems = list(dict.fromkeys(case.problem.label for case in plan.cases))
    assert problems == ["poutre é", "diffusion(shape=64x64x64)", "bcsstk17"]
    assert plan.cases[-1].label == "gmres(restart=50) + ilu0(ordering=multicolor)"
    assert plan.cases[-1].solver.options == {"restart": 50, "rtol": 1e-8}
    assert plan.resolved["solvers"][1]["flexible"] is False


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + EXAMPLE.replace("\n", "\r\n").replace("données/", "données\\").encode(),
        EXAMPLE.encode("utf-16"),
        unicodedata.normalize("NFD", EXAMPLE),
        EXAMPLE.replace("gmres, restart", "GMRES, Restart").replace("multicolor", "MultiColor"),
        EXAMPLE.replace("diffusion", "Diffusion").replace("rtol: 1e-8", "RTOL: '1.0E-08'"),
        EXAMPLE.replace("poutre é.mtx", "*.mtx").replace("20,", "2e1,"),
        f"---\n{EXAMPLE}devices:\n---\n",
    ],
    ids=["windows", "utf-16", "macos", "case", "spelling", "glob", "markers"],
)
def test_a_config_as_people_save_it_gives_the_same_runs(plan_of, content):
    assert runs(plan_of(content)) == runs(plan_of(EXAMPLE))


def test_a_resolved_config_asks_for_the_same_runs(plan_of):
    plan = plan_of(EXAMPLE + "dtype: [float32, float64]\nseed: 4")
    again = plan_of(json.dumps(plan.resolved))
    assert [case.settings() for case in again.cases] == [case.settings() for case in plan.cases]


@pytest.mark.parametrize(
    ("entry", "values"),
    [
        ("{gallery: poisson, shape: [8, 9]}", [(8, 9)]),
        ("{gallery: poisson, shape: [[8, 9], [3], 7]}", [(8, 9), (3,), 7]),
        ("{gallery: convection, m: [8, 9]}", [8, 9]),
    ],
)
def test_a_list_is_a_sweep_unless_the_option_is_a_list(plan_of, entry, values):
    cases = plan_of(f"problems: [{entry}]\n{SOLVER}").cases
    assert [value for case in cases for value in case.problem.options.values()] == values


def test_a_boost_stays_real_and_can_be_swept(plan_of):
    entries = "[{type: ilu0, boost: [1e-9, 2]}, {type: bsrilu02, boost: [none, [0, 1+2j]]}]"
    cases = plan_of(f"{PROBLEM}{SOLVER}preconditioners: {entries}").cases
    boosts = [case.preconditioner.options.get("boost") for case in cases]
    assert boosts == [(1e-9, 2.0), None, (0.0, 1 + 2j)]
    assert isinstance(boosts[0][1], float)


def test_overrides_names_and_merges(plan_of):
    plan = plan_of("""
        problems:
          - &grid {gallery: poisson, shape: 5, name: no}
          - {<<: *grid, shape: 6, solvers: {type: [cg, bicgstab], rtol: 0.1}, preconditioners: ic0}
        solvers: [cg, CG]
        rtol: [1e-3, 1e-6]
    """)
    assert [(c.problem.label, c.label) for c in plan.cases] == [
        ("no", "cg(rtol=0.001)"),
        ("no", "cg(rtol=1e-06)"),
        ("no #2", "cg(rtol=0.1) + ic0"),
        ("no #2", "bicgstab(rtol=0.1) + ic0"),
    ]


def test_files_of_one_name_go_by_their_paths(plan_of, tmp_path):
    for name in ["a/k.mtx", "b/k.mtx", "b/m[1].mtx", "b/m[1].mat"]:
        write_matrix(tmp_path / name, np.eye(2))
    plan = plan_of(f"problems: ['**/k.mtx', 'b/m[1].mtx', a/k.mtx, b/*.mat]\n{SOLVER}")
    labels = [case.problem.label for case in plan.cases]
    assert labels == ["a/k.mtx", "b/k.mtx", "m[1].mtx", "m[1].mat"]


def test_a_new_preconditioner_needs_no_second_description(plan_of, monkeypatch, tmp_path):
    @dataclass(frozen=True)
    class Novel(kg.Jacobi):
        modes: ArrayLike | None = None
        cycle: Literal["V", "W"] = "V"
        weight: float = 1.0

    monkeypatch.setitem(preconditioners.BY_NAME, "novel", Novel)
    start = f"{PROBLEM}{SOLVER}preconditioners: {{type: Novel, "
    cases = plan_of(
        start + "cycle: w, weight: 5e-1, modes: [none, mes données/poutre é.mtx]}"
    ).cases
    assert cases[0].preconditioner.options == {"cycle": "W", "weight": 0.5}
    assert [file.path for file in cases[1].files()] == [tmp_path / "mes données" / "poutre é.mtx"]
    with pytest.raises(kg.InputError, match="cycle must be 'V' or 'W'"):
        plan_of(start + "cycle: F}")


def test_every_solver_and_preconditioner_has_a_name():
    names = {"solvers": list(solvers.BY_NAME), "preconditioners": list(preconditioners.BY_NAME)}
    plan = read_plan({"problems": [POISSON], **names, "maxiter": np.arange(1, 3)})
    assert len(plan.cases) == 2 * len(solvers.BY_NAME) * len(preconditioners.BY_NAME)
    json.dumps(plan.resolved, allow_nan=False)


@pytest.mark.parametrize(
    ("text", "where", "message"),
    [
        ("solver: cg", "line 2, column 1", "Did you mean 'solvers'?"),
        ("solvers: [cg, gmers]", "line 2, column 15 (solvers[1])", "Did you mean 'gmres'?"),
        ("solvers: {type: gmres, restrat: 3}", "line 2, column 24", "Did you mean 'restart'?"),
        ("solvers: {type: gmres, restart: [9, 0]}", "(solvers.restart[1])", "1 or more, not 0"),
        ("solvers: {type: gmres, restart: true}", "line 2", "a whole number, not 'true'"),
        ("solvers: {gmres: {restart: 3}}", "line 2", "as in {type: gmres"),
        ("solvers: cg, gmres", "line 2", "Write a list as [cg, gmres]."),
        (SOLVER + "restart: 9", "line 3", "'restart'. The choices are name,"),
        ("solvers: []", "line 2", "empty"),
        ("", "line 1", "needs a list of solvers"),
        (SOLVER + "preconditioners: {type: ic0, ordering: rmc}", "line 3", "Did you mean 'rcm'?"),
        (SOLVER + "preconditioners: {type: ilu0, boost: [1]}", "line 3", "not a list of 1"),
        (SOLVER + "rtol: -1", "line 3, column 7", "zero or more"),
        (SOLVER + "rtol: 1,5e-8", "line 3", "must be a number"),
        (SOLVER + "dtype: flaot32", "line 3", "Did you mean 'float32'?"),
        (SOLVER + "devices: [gpu]", "line 3", "Did you mean 'cuda'?"),
        (SOLVER + "repeats: 0", "line 3", "1 or more"),
        (SOLVER + "Solvers: gmres", "line 3", "duplicate key 'Solvers'; it is also on line 2"),
        (SOLVER + "\trtol: 1", "line 3", "not tabs"),
        (SOLVER + "rtol: [1\n\n", "line 3", "Close each ["),
        (SOLVER + "---\nrtol: 1", "line 4", "second YAML document"),
    ],
)
def test_mistakes_in_methods_get_their_line(plan_of, text, where, message):
    with pytest.raises(kg.InputError, match=r"étude 1\.yaml") as caught:
        plan_of(PROBLEM + text)
    assert where in str(caught.value)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("fiel: a.mtx", "Did you mean 'file'?"),
        ("file: mes données/poutre.mtx", "Did you mean 'mes données/poutre é.mtx'?"),
        ("file: mes données", "is a folder"),
        ("file: *.mtx", "in quotes"),
        ("file: '*.mat'", "no file matches '*.mat'"),
        ("gallery: poison", "Did you mean 'poisson'?"),
        ("{gallery: elasticity_nodes, shape: [2, 2, 2]}", "unknown gallery problem"),
        ("gallery: poisson", "needs the key 'shape'"),
        ("{gallery: poisson, shape: [900, 0]}", "at least 1, not 0"),
        ("{gallery: elasticity, shape: [90, 90, 90], poisson_ratio: 0.5}", "below 0.5"),
        ("{gallery: poisson, shape: 3, rhs: b.txt}", "no file matches 'b.txt'"),
        ("{gallery: poisson, shape: 3, rhs: ones, solution: ones}", "give one of them"),
        ("{gallery: poisson, pyamg: bar}", "one source"),
        ("suitesparse: bcsstk17", "HB/bcsstk17"),
        ("pyamg: barr", "Did you mean 'bar'?"),
    ],
)
def test_mistakes_in_problems_get_their_line(plan_of, entry, message):
    with pytest.raises(kg.InputError, match="line 3, column") as caught:
        plan_of(f"{SOLVER}problems:\n  - {entry}")
    assert message in str(caught.value)


def test_a_value_that_only_the_full_size_allows_is_accepted(plan_of):
    (case,) = plan_of(f"problems: {{gallery: cloud, n: 200, k: 50}}\n{SOLVER}").cases
    assert case.problem.options == {"n": 200, "k": 50}


def test_another_encoding_is_named(plan_of):
    with pytest.raises(kg.InputError, match="line 3: not UTF-8"):
        plan_of(EXAMPLE.encode("cp1252"))


def test_a_config_executes_no_code(plan_of, tmp_path):
    made = tmp_path / "made"
    with pytest.raises(kg.InputError, match="plain data"):
        plan_of(f"{PROBLEM}{SOLVER}name: !!python/object/apply:os.mkdir ['{made}']")
    assert not made.exists()


THOUSAND = list(range(1, 1001))
ALIASES = ", ".join(f"&a{k + 1} [{f'*a{k}, ' * 9}]" for k in range(15))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"solvers: {{type: gmres, restart: {THOUSAND}, atol: {THOUSAND}}}", "1,000,000 runs"),
        (f"{SOLVER}rtol: {THOUSAND}\npreconditioners: {['none'] * 101}", "limit of 100,000"),
        (f"{SOLVER}repeats: 1e9", "limit of 100,000"),
        (f"solvers: [&a0 cg, {ALIASES}]", "limit of 250,000 values"),
        ("solvers: &loop [*loop]", "no finished anchor"),
        ("solvers: " + "[" * 500 + "]" * 500, "limit of 20 levels"),
        ("#" * 5_000_000, "limit of 4 MiB"),
    ],
    ids=["sweep", "product", "repeats", "aliases", "loop", "depth", "size"],
)
def test_limits_are_refused_in_little_memory(plan_of, text, message):
    content = (PROBLEM + text).encode()
    tracemalloc.start()
    try:
        with pytest.raises(kg.InputError, match=message):
            plan_of(content)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


WORDS = st.sampled_from(
    ["cg", "gmres", "ilu0", "poisson", "none", "ones", "x", "", 0, 3, -1.5, None]
)
KEYS = st.sampled_from(["type", "gallery", "file", "shape", "boost", "rhs", "name", "solvers"])
VALUES = st.recursive(
    WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=6
)


@settings(max_examples=150)
@given(st.sampled_from(["problems", "solvers", "preconditioners", "devices", "rtol"]), VALUES)
def test_any_value_gives_runs_or_a_message(key, value):
    try:
        outcome = len(read_plan({"problems": [POISSON], "solvers": "cg", key: value}).cases) > 0
    except kg.InputError as error:
        outcome = str(error).startswith("config")
    assert outcome


@pytest.mark.parametrize("path", sorted((ROOT / "configs").iterdir()), ids=lambda path: path.name)
def test_shipped_configs_are_valid_and_say_if_they_download(path):
    sources = {case.problem.key for case in read_plan(path).cases}
    assert ("suitesparse" in sources) == ("NEEDS DOWNLOADS" in path.read_text("utf-8"))


def test_the_stored_config_still_asks_for_the_stored_runs(monkeypatch):
    monkeypatch.chdir(STORED)
    stored = json.loads((STORED / "results.json").read_bytes())
    for config in ("config.yaml", stored["config"]):
        asked = [case.settings() for case in read_plan(config).cases]
        assert asked == [run["settings"] for run in stored["runs"]]
