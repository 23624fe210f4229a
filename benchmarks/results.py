"""The file of raw results. It holds the latest run of each suite on each device."""

import json
from pathlib import Path
from typing import Any

from krylovgpu.whole_files import write_whole

KEPT = Path(__file__).with_name("results.json")

Report = dict[str, Any]  # the "device", the "machine", and the rows of each of the "suites"


def load(path: Path = KEPT) -> list[Report]:
    return json.loads(path.read_text("utf-8"))["runs"] if path.exists() else []


def add(report: Report, path: Path = KEPT) -> None:
    """Its suites take the place of the same ones from earlier runs on that kind of device."""
    runs = load(path)
    for run in runs:
        if run["device"] == report["device"]:
            run["suites"] = {k: v for k, v in run["suites"].items() if k not in report["suites"]}
    runs = [run for run in [*runs, report] if run["suites"]]
    write_whole(path, json.dumps({"runs": runs}, indent=1).encode() + b"\n")


def rows_of(runs: list[Report], device: str, suite: str) -> list[dict[str, Any]]:
    on_device = (run["suites"] for run in runs if run["device"] == device)
    return [row for suites in on_device for row in suites.get(suite, [])]
