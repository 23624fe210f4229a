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


def test_a_table_is_rewritten_from_the_kept_results():
    page = "before\n<!-- results: cpu growth -->\nold\n<!-- end -->\nafter"
    new = publish.filled(page, [run_of("cpu", growth=growth(10, 12))])
    assert new.startswith("before\n<!-- results: cpu growth -->")
    assert new.endswith("| cubes | 10 to 12 (1.20×) |\n\n<!-- end -->\nafter")
    assert "old" not in new


@pytest.mark.parametrize("name", ["cuda growth", "cpu grwoth", "projection"])
def test_a_table_with_no_kept_results_is_refused(name):
    runs = [run_of("cpu", growth=growth(10, 12))]
    with pytest.raises(ValueError, match=f"'{name}', and none are kept"):
        publish.filled(f"<!-- results: {name} -->old<!-- end -->", runs)


def test_the_headline_counts_set_up_and_the_strongest_peer_and_shows_losses():
    rows = [
        timed(1, system="won", peers=[timed(9), timed(8)]),
        timed(2, system="lost", peers=[timed(1), {"failure": "no memory"}]),
    ]
    (line,) = headline.render([run_of("cpu", multigrid_ranks=rows)]).splitlines()[2:]
    assert line.endswith("| **2.00** | 0.50 to 8.00 | 1 of 2 |")
