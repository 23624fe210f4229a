"""report.html: one file that needs no other, no network and no script."""

import base64
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import yaml

from krylovgpu.experiments import tables
from krylovgpu.experiments.figures import figures_of
from krylovgpu.experiments.records import Results, Run
from krylovgpu.plotting.style import total_seconds
from krylovgpu.result import duration
from krylovgpu.whole_files import write_whole

REPORT = "report.html"

# Each takes a third of a second and 100 kB; `krylovgpu plot` draws the rest.
_MOST_FIGURES = 200
_WIDE = ("overview", "scaling", "sweep")  # they have panels side by side


def write(results: Results, folder: Path) -> None:
    """Write the PNG figures, and the report that embeds them."""
    figures = figures_of(results)
    images: dict[str | None, list[dict[str, Any]]] = {}
    for figure in figures[:_MOST_FIGURES]:
        (path,) = figure.save(folder, ["png"])
        data = base64.b64encode(path.read_bytes()).decode()
        image = {"data": data, "caption": figure.caption, "title": figure.title, "file": path.name}
        images.setdefault(figure.problem, []).append(image | {"is_wide": figure.kind in _WIDE})

    problems = tables.by_problem(results.runs)
    fastest = {problem: _fastest(runs) for problem, runs in problems.items()}
    source = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(
        results=results,
        problems=problems,
        fastest=fastest,
        methods=_standings(results.runs, fastest),
        images=images,
        left_out=max(0, len(figures) - _MOST_FIGURES),
        config=yaml.safe_dump(
            results.config, sort_keys=False, default_flow_style=None, allow_unicode=True, width=200
        ),
        tables=tables,
        total=lambda run: duration(total_seconds(run)) if total_seconds(run) else "",
    )
    write_whole(folder / REPORT, page.encode())


def figure_files(results: Results, folder: Path) -> set[Path]:
    """Those that `write` draws."""
    return {folder / f"{figure.stem}.png" for figure in figures_of(results)[:_MOST_FIGURES]}


def _fastest(runs: list[Run]) -> Run | None:
    return min((run for run in runs if run.converged), key=total_seconds, default=None)


def _standings(runs: list[Run], fastest: dict[str, Run | None]) -> dict[str, dict[str, Any]]:
    methods: dict[str, dict[str, Any]] = {}
    for run in runs:
        counts = methods.setdefault(run.label, {"tried": 0, "converged": 0, "fastest": 0})
        counts["tried"] += 1
        counts["converged"] += run.converged
        counts["fastest"] += run is fastest[run.problem]
    return methods
