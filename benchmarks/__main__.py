"""Run krylovgpu beside its peers, check every residual, save JSON and print the tables."""

import argparse
import datetime
import platform
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks import results, suites, systems, tables
from benchmarks.contest import cases
from benchmarks.contest.suite import Options
from krylovgpu import backends


def describe_machine(device: str) -> dict[str, Any]:
    packages = ["krylovgpu", "numpy", "scipy", "numba"]
    packages += ["cupy", "jax", "torch"] if device == "cuda" else ["pyamg"]
    devices = backends.describe_devices()
    return {
        "date": datetime.date.today().isoformat(),
        "cpu": f"{_processor()}, {devices['cpu']}",
        **({"cuda:0": devices["cuda:0"]} if device == "cuda" else {}),
        "python": platform.python_version(),
        **{name: import_module(name).__version__ for name in filter(find_spec, packages)},
    }


def _processor() -> str:
    from llvmlite.binding import get_host_cpu_name

    return get_host_cpu_name()


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], help="by default a GPU, if usable")
    parser.add_argument("--suites", nargs="+", choices=suites.ALL, help="by default all")
    parser.add_argument(
        "--output", type=Path, default=results.KEPT, help="by default the kept results"
    )
    parser.add_argument(
        "--petsc", type=Path, help="an environment with petsc4py, a peer on the CPU"
    )
    parser.add_argument("--matrices", type=Path, help="a folder of real matrices and an index.csv")
    parser.add_argument(
        "--earlier",
        type=Path,
        help="a checkout of the first release, to compare the cold start with",
    )
    group = parser.add_argument_group("the suites applications and auto")
    group.add_argument(
        "--hypre", type=Path, metavar="LIBRARY", help="hypre's shared library, a peer"
    )
    group.add_argument(
        "--systems", nargs="+", choices=cases.ALL + cases.COUPLED, metavar="NAME", help="only these"
    )
    group.add_argument(
        "--cache",
        type=Path,
        metavar="FOLDER",
        help="keeps the built systems, as pickles, for reuse",
    )
    return parser


def main() -> None:
    parser = argument_parser()
    arguments = parser.parse_args()
    device = arguments.device or ("cuda" if "cuda:0" in backends.describe_devices() else "cpu")
    # The loader would look for a bare file name in the system's folders, and not in this one.
    options = Options(
        arguments.systems, arguments.cache, arguments.hypre and arguments.hypre.absolute()
    )
    every = suites.by_name(device, arguments.petsc, arguments.matrices, options, arguments.earlier)
    available = {name: suite for name, suite in every.items() if suite}
    if missing := [name for name in arguments.suites or [] if name not in available]:
        parser.error(
            f"{', '.join(missing)}: not for {device}, "
            "or in need of --petsc, --matrices, or PyTorch and JAX"
        )
    chosen = {name: available[name] for name in arguments.suites or available}

    matrices = systems.build(name for suite in chosen.values() for name in suite.systems)
    report: dict[str, Any] = {"device": device, "machine": describe_machine(device), "suites": {}}
    for name, suite in chosen.items():
        for row in suite.measure(matrices):
            print(name, row.get("system", ""), row.get("method", ""), file=sys.stderr)
            report["suites"].setdefault(name, []).append(row)
            results.add(report, arguments.output)
    print(tables.render(report))
    rows = [row for suite in report["suites"].values() for row in suite]
    if wrong := [row for row in rows if not row["residual"] <= row.get("tolerance", systems.RTOL)]:
        briefly = [{key: row[key] for key in row if key != "peers"} for row in wrong]
        sys.exit(f"krylovgpu missed the tolerance in: {briefly}")


if __name__ == "__main__":
    main()
