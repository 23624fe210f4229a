"""The Python in the README and the docs runs as it stands, a page at a time."""

import re

import pytest

from tests.support import ROOT

PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_snippets_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    for block in PAGES[page]:
        exec(compile(block, page, "exec"), names)
    assert "kg" in names
