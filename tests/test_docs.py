"""The Python and the YAML in the README and the docs run. For commands, see test_doc_commands."""

import re

import pytest
import yaml

from benchmarks import publish, results
from krylovgpu import experiments
from krylovgpu.experiments.config.plan import read_plan
from tests.distributed.test_distributed import run_on_ranks
from tests.doc_support import BLOCKS
from tests.support import ROOT

# The tutorial ends on a GPU, and has tests of its own.
SNIPPETS = {page: blocks for page, blocks in BLOCKS["python"].items() if page != "tutorial.md"}
CONFIGS = {
    f"{page}-{k}": block
    for page, blocks in BLOCKS["yaml"].items()
    for k, block in enumerate(blocks)
}


def test_every_block_is_in_a_language_that_is_tested():
    tested, printed_output = {"python", "yaml", "sh"}, {"text"}
    assert tested <= {language for language, pages in BLOCKS.items() if pages}
    assert {
        language: list(BLOCKS[language]) for language in BLOCKS.keys() - tested - printed_output
    } == {}


@pytest.mark.parametrize("page", SNIPPETS)
def test_snippets_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX keeps most of the GPU
    if page == "mpi.md":
        assert "converged" in run_on_ranks(2, "-c", "".join(SNIPPETS[page]))
        return
    names = {}
    for block in SNIPPETS[page]:
        for optional in re.findall(r"^import (torch|jax)\b", block, re.MULTILINE):
            pytest.importorskip(optional)
        exec(compile(block, page, "exec"), names)
    assert "kg" in names


@pytest.mark.parametrize("page", publish.PAGES, ids=lambda page: page.name)
def test_tables_are_those_of_the_kept_results(page):
    text = page.read_text("utf-8")
    assert "<!-- results:" in text
    assert publish.filled(text, results.load()) == text, "run python -m benchmarks.publish"


@pytest.mark.parametrize("name", CONFIGS)
def test_configs_are_valid_and_their_runs_start(name, tmp_path):
    """Whole solves would take minutes, and downloads need a network."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    file = tmp_path / "config.yaml"
    file.write_text(CONFIGS[name], "utf-8")
    assert read_plan(file).cases

    config = yaml.safe_load(CONFIGS[name]) | {"maxiter": 2}
    config["problems"] = [each for each in config["problems"] if "suitesparse" not in each]
    file.write_text(yaml.safe_dump(config), "utf-8")
    statuses = {run.status for run in experiments.run(file, tmp_path / "results").runs}
    assert statuses - {"converged"} == {"max_iterations"}
