"""Each shell command in the README and the docs is run, or checked as far as a test can."""

import itertools
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from benchmarks.__main__ import argument_parser
from tests.distributed.test_distributed import run_on_ranks
from tests.doc_support import BLOCKS
from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def lines_run_by_ci():
    readme = (ROOT / "README.md").read_text("utf-8").splitlines()
    patterns = re.findall(r"grep -m1 '(.*)' README.md", (ROOT / ".ci/run").read_text("utf-8"))
    return [next((line for line in readme if re.search(each, line)), None) for each in patterns]


def commands_in(block):
    for line in block.replace("\\\n", " ").splitlines():
        if line not in lines_run_by_ci():
            groups = itertools.groupby(shlex.split(line, comments=True), "&&".__eq__)
            yield from (list(words) for is_separator, words in groups if not is_separator)


def run_python_in(folder, *arguments):
    search = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    run = subprocess.run(
        [sys.executable, *arguments],
        capture_output=True,
        encoding="utf-8",
        cwd=folder,
        env={**os.environ, "PYTHONUTF8": "1", "PYTHONPATH": search},
    )
    assert run.returncode == 0, run.stdout + run.stderr


def check_requirement(requirement):
    """It is this package with extras that it has, or something that one of those installs."""
    extras = PROJECT["optional-dependencies"]
    if ours := re.fullmatch(r"\.(?:\[(.*)\])?", requirement):
        assert set(ours[1].split(",") if ours[1] else []) <= set(extras)
    else:
        listed = itertools.chain.from_iterable(extras.values())
        assert requirement in {re.match(r"[\w-]+", each)[0] for each in listed}


def check(command, folder):
    program, *arguments = command
    match [Path(program).name.replace("python3", "python"), *arguments]:
        case ["krylovgpu", "run", config, *_] if "suitesparse:" in (folder / config).read_text(
            "utf-8"
        ):
            run_python_in(folder, "-m", "krylovgpu", *arguments, "--dry-run")
        case ["krylovgpu", *_]:
            run_python_in(folder, "-m", "krylovgpu", *arguments)
        case ["mpiexec", "-n", count, "python", "-m", "mpi4py", *script]:
            assert "converged" in run_on_ranks(count, *script)
        case ["pip", "install", *requirements]:
            for requirement in set(requirements) - {"-e"}:
                check_requirement(requirement)
        case ["pytest", *_]:
            run_python_in(ROOT, "-m", "pytest", *arguments, "--collect-only")
        case ["python", "-m", "benchmarks", *options]:
            argument_parser().parse_args(options)
        case ["python", "-m", "benchmarks.publish"]:
            pass  # it would rewrite the pages; test_docs holds them against what it writes
        case ["python", script, *options] if script.startswith(".ci/"):
            runpy.run_path(str(ROOT / script))["argument_parser"]().parse_args(options)
        case ["python", *_]:
            run_python_in(folder, *arguments)
        case ["run"] if program == ".ci/run":
            assert os.access(ROOT / program, os.X_OK)
        case _:
            pytest.fail(f"nothing runs or checks `{shlex.join(command)}`")


def test_ci_finds_the_readmes_commands():
    lines = lines_run_by_ci()
    assert len(set(lines) - {None}) == len(lines) == 2


@pytest.mark.parametrize("page", BLOCKS["sh"])
def test_commands(page, tmp_path, monkeypatch):
    """A page's commands share a folder, which also holds each config that the page names."""
    monkeypatch.syspath_prepend(ROOT / ".ci")
    for folder in ("configs", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for config in BLOCKS["yaml"].get(page, []):
        if name := re.match(r"name: (\S+)", config):
            (tmp_path / f"{name[1]}.yaml").write_text(config, "utf-8")
    for block in BLOCKS["sh"][page]:
        for command in commands_in(block):
            check(command, tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        "make all",
        "pip install '.[cuda11]'",
        "python -m benchmarks --suite-of none",
        "python .ci/sanitize.py --tools none",
        "krylovgpu solve missing.mtx",
    ],
)
def test_a_wrong_command_is_caught(line, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / ".ci")
    with pytest.raises((AssertionError, SystemExit, pytest.fail.Exception)):
        check(shlex.split(line), tmp_path)
