"""Write the tables of the README and the manual, and the chart, from the kept results.

A table stands between the comments `<!-- results: NAME -->` and `<!-- end -->`. Its name is a
device and a suite, or one of those in `_SUMMARIES`.
"""

import re
from pathlib import Path

from benchmarks import headline, rank_model, results, tables
from krylovgpu.whole_files import write_whole

_ROOT = Path(__file__).parents[1]
PAGES = [_ROOT / "README.md", _ROOT / "docs/performance.md", _ROOT / "docs/mpi.md"]
_TABLE = re.compile(r"(<!-- results: (.+?) -->).*?(<!-- end -->)", re.DOTALL)
_SUMMARIES = {
    "headline": headline.render,
    "machines": tables.machines,
    "projection": rank_model.render,
}


def filled(page: str, runs: list[results.Report]) -> str:
    def table(name: str) -> str:
        if name in _SUMMARIES:
            return _SUMMARIES[name](runs)
        device, suite = name.split()
        rows = results.rows_of(runs, device, suite)
        return tables.of_suite(suite, rows) if rows else ""

    def refilled(found: re.Match[str]) -> str:
        if not (text := table(found[2])):
            raise ValueError(f"a page asks for the results of {found[2]!r}, and none are kept")
        return f"{found[1]}\n\n{text}\n\n{found[3]}"

    return _TABLE.sub(refilled, page)


def main() -> None:
    runs = results.load()
    for page in PAGES:
        write_whole(page, filled(page.read_text("utf-8"), runs).encode())
    headline.draw(runs, _ROOT / "docs/speed.svg")


if __name__ == "__main__":
    main()
