"""The CSV, the figures and the report."""

import csv
import json
from dataclasses import asdict, replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
from matplotlib.figure import Figure

from krylovgpu import experiments
from krylovgpu.experiments import report, tables, terminal
from krylovgpu.experiments.figures import figures_of, redraw
from tests.experiments.support import STORED

RESULTS = experiments.load(STORED)
NAME = '=1+1 ../é $\\x^$ <script>"&'


def with_runs(*changes):
    runs = [replace(RESULTS.runs[0], family=None, **change) for change in changes]
    return replace(RESULTS, runs=runs)


def drawn(results, stem):
    (figure,) = (figure for figure in figures_of(results) if figure.stem == stem)
    ax = Figure(layout="constrained").add_subplot()
    figure.draw(ax)
    return ax


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.texts = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text_everywhere(tmp_path):
    results = with_runs({"problem": NAME, "label": f"_{NAME}", "solver": "-2", "reason": NAME})
    results = replace(results, name=NAME)
    report.write(results, tmp_path)
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert "script" not in page.tags
    assert page.texts.count(NAME) == 5  # the title, the heading, the summary, the problem, a reason
    assert [address[:22] for address in page.addresses[1:]] == ["data:image/png;base64,"] * 3
    stems = {path.stem for path in tmp_path.glob("*.png")}
    assert stems == {f"1-1-é-x-script-{kind}" for kind in ["iterations", "time", "bars"]}

    (path,) = figures_of(results)[0].save(tmp_path, ["svg"])
    labels = [
        text.lstrip("\N{ZERO WIDTH SPACE}") for text in ElementTree.parse(path).getroot().itertext()
    ]
    assert f"_{NAME}" in labels

    tables.write_csv(results, tmp_path)
    with open(tmp_path / "results.csv", encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["problem"], row["solver"], row["label"]) == (f"'{NAME}", "'-2", f"_{NAME}")
    assert float(row["residual"]) == results.runs[0].residual


def test_the_scaled_residual_is_shown_where_a_run_sets_norm(tmp_path, capsys):
    figures = {"problem": "p", "residual": 300.0, "scaled_residual": 1e-9}
    results = with_runs(figures, figures | {"settings": {"solver": {"norm": "scaled"}}})
    report.write(results, tmp_path)
    texts = Page((tmp_path / "report.html").read_text("utf-8")).texts
    assert [text for text in texts if "e+02" in text] == ["3.0e+02", "3.0e+02 (scaled 1.0e-09)"]
    terminal.print_table(results)
    assert capsys.readouterr().out.count("(scaled 1.0e-09)") == 1


def test_like_names_get_files_of_their_own():
    names = ["a/b", "A:B", "a b 2", "..", "名" * 300, "performance"]
    stems = [figure.stem for figure in figures_of(with_runs(*({"problem": n} for n in names)))]
    assert len({stem.casefold() for stem in stems}) == 3 * len(names) + 1  # and the overview
    assert max(len(stem.encode()) for stem in stems) < 250


def test_stored_results_give_every_kind_of_figure():
    stems = {figure.stem for figure in figures_of(RESULTS)}
    assert {"performance-profile", "iteration-profile", "poisson-2-D-scaling"} < stems
    legend = drawn(RESULTS, "échange-time").get_legend()
    assert sum(text.get_text().endswith("(error)") for text in legend.get_texts()) == 2
    assert [text.get_text() for text in drawn(RESULTS, "échange-bars").texts].count("✗ error") == 2
    assert drawn(RESULTS, "poisson-2-D-scaling").lines[0].get_xdata().tolist() == [9, 16, 25]


def test_a_profile_counts_factors_of_the_best_and_never_a_failure():
    times = {("p", "a"): 1, ("p", "b"): 3, ("q", "a"): 0.1, ("q", "b"): 5}
    changes = [
        {
            "problem": p,
            "label": m,
            "setup_seconds": t / 2,
            "solve_seconds": t / 2,
            "converged": t >= 1,
        }
        for (p, m), t in times.items()
    ]
    a, b = drawn(with_runs(*changes), "performance-profile").lines
    assert (a.get_ydata().tolist(), a.get_label()) == ([0.5, 0.5], "a (failed 1 of 2)")
    assert np.array_equal(b.get_xydata()[:2], [[1, 0.5], [3, 1]])


def test_many_methods_are_shared_out_among_figures():
    results = with_runs(*({"problem": "p", "label": f"m{k}"} for k in range(25)))
    counts = [len(drawn(results, f"{stem}-iterations").lines) for stem in ["p", "p-2", "p-3"]]
    assert counts == [8, 8, 9]


def test_plot_writes_each_format(tmp_path):
    (tmp_path / "results.json").write_text(json.dumps(asdict(with_runs({"problem": "p"}))))
    paths = redraw(tmp_path, ["pdf", "svg"])
    assert [path.read_bytes()[:5] for path in paths] == [b"%PDF-", b"<?xml"] * 3
