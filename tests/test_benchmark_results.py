"""The benchmark's file of results, and the tables that are made from it."""

import pytest

from benchmarks import headline, publish, results


def run_of(device, **suites):
    return {"device": device, "machine": {}, "suites": suites}


def growth(few, many):
    return [{"system": "cubes", "iterations": [few, many]}]


def timed(seconds, **rest):
    return {"setup_seconds": seconds / 4, "solve_seconds": 3 * seconds / 4, **rest}


def test_a_run_replaces_only_its_own_suites_on_its_own_device(tmp_path):
    file = tmp_path / "results.json"
    results.add(run_of("cpu", growth=growth(1, 2), soak=["kept"]), file)
    results.add(run_of("cuda", growth=growth(3, 4)), file)
    results.add(run_of("cpu", growth=growth(5, 6)), file)
    runs = results.load(file)
    assert results.rows_of(runs, "cpu", "growth") == growth(5, 6)
    assert results.rows_of(runs, "cpu", "soak") == ["kept"]
    assert results.rows_of(runs, "cuda", "growth") == growth(3, 4)


def test_only_tables_with_kept_results_are_rewritten():
    page = "".join(
        f"<!-- results: {name} -->\nold\n<!-- end -->\n"
        for name in ("cpu growth", "cuda growth", "projection")
    )
    new, *others = publish.filled(page, [run_of("cpu", growth=growth(10, 12))]).split("end")
    assert "| cubes | 10 to 12 (1.20×) |" in new
    assert "old" not in new
    assert "".join(others).count("old") == 2


def test_a_misspelt_suite_is_refused():
    with pytest.raises(ValueError, match="'grwoth'"):
        publish.filled("<!-- results: cpu grwoth --><!-- end -->", [])


def test_the_headline_counts_set_up_and_the_strongest_peer_and_shows_losses():
    rows = [
        timed(1, system="won", peers=[timed(9), timed(8)]),
        timed(2, system="lost", peers=[timed(1), {"failure": "no memory"}]),
    ]
    (line,) = headline.render([run_of("cpu", multigrid_ranks=rows)]).splitlines()[2:]
    assert line.endswith("| **2.00** | 0.50 to 8.00 | 1 of 2 |")


@pytest.mark.parametrize("page", publish.PAGES, ids=lambda page: page.name)
def test_the_pages_show_the_kept_results(page):
    text = page.read_text("utf-8")
    assert publish.filled(text, results.load()) == text
