"""Each example runs as it stands; it asserts its own answer."""

import re
import runpy

import pytest

from tests.support import ROOT

# The distributed one is run under mpiexec, in test_distributed.py.
EXAMPLES = sorted(
    set((ROOT / "examples").glob("*.py")) - {ROOT / "examples/distributed_poisson.py"}
)


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_example_runs_and_is_listed_in_the_docs(script, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for optional in re.findall(r"(?m)^import (skfem|torch)$", script.read_text("utf-8")):
        pytest.importorskip(optional)
    runpy.run_path(str(script), run_name="__main__")
    drawn = re.findall(r"It draws\s+(\w+\.png)", script.read_text("utf-8"))
    assert [file.name for file in tmp_path.iterdir()] == drawn
    assert f"examples/{script.name}" in (ROOT / "docs/interoperability.md").read_text("utf-8")
