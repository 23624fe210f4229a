"""Install krylovgpu from a wheel, an sdist and a git URL, and run the quick start from one of them.

It needs no network: `build`, setuptools and the dependencies are those of this Python.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PRODUCTS = shutil.ignore_patterns(
    ".git", ".venv", ".*_cache", "__pycache__", "*.egg-info", "build", "dist", "results"
)
SHIPPED = ["*.py", "*.cu", "*.cuh", "*.jinja", "py.typed", "usual_kernels.txt"]


def run(*command: str | Path, cwd: Path, **environment: str) -> str:
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def build(sources: Path, kind: str) -> str:
    run(sys.executable, "-m", "build", "--no-isolation", f"--{kind}", cwd=sources)
    (built,) = (sources / "dist").iterdir()
    return str(built)


def commit(sources: Path) -> str:
    author = ["-c", "user.name=check", "-c", "user.email=check@localhost"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]):
        run("git", *arguments, cwd=sources)
    return f"git+{sources.as_uri()}"


# Each turns a copy of the sources into something that pip installs.
ROUTES: dict[str, Callable[[Path], str]] = {
    "wheel": lambda sources: build(sources, "wheel"),
    "sdist": lambda sources: build(sources, "sdist"),
    "git": commit,
}


def install(route: str, folder: Path) -> Path:
    sources, site = folder / "sources", folder / "site"
    shutil.copytree(ROOT, sources, symlinks=True, ignore=PRODUCTS)
    # What an earlier build of other sources has left must not be installed.
    (sources / "build/lib/krylovgpu").mkdir(parents=True)
    (sources / "build/lib/krylovgpu/removed_since.py").touch()
    options = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile", "--no-cache-dir"]
    pip = [sys.executable, "-m", "pip", "install", *options, "--target", site]
    run(*pip, ROUTES[route](sources), cwd=folder)
    shutil.rmtree(sources)
    return site


def check_files(route: str, site: Path) -> None:
    wanted = {f.relative_to(ROOT) for each in SHIPPED for f in (ROOT / "krylovgpu").rglob(each)}
    found = {file.relative_to(site) for file in site.rglob("*") if file.is_file()}
    found -= {file for file in found if file.parts[0].endswith(".dist-info")}
    wanted |= {Path("bin/krylovgpu"), Path("krylovgpu/py.typed")}
    if found != wanted:
        missing, stray = (sorted(map(str, files)) for files in (wanted - found, found - wanted))
        sys.exit(f"{route}: missing {missing}, stray {stray}")
    kernels = sum(file.suffix == ".cu" for file in found)
    print(f"{route}: {len(found)} files, {kernels} of them kernels; none missing or stray")


def run_quick_start(route: str, site: Path, device: str) -> None:
    folder = site.parent
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    others = [path for path in map(Path.resolve, map(Path, inherited)) if path != ROOT]
    search = os.pathsep.join(map(str, [site, *others]))
    where = "import krylovgpu; print(krylovgpu.__file__, end='')"
    imported = Path(run(sys.executable, "-c", where, cwd=folder, PYTHONPATH=search))
    if not imported.is_relative_to(site):
        sys.exit(f"{route}: Python imports {imported}, not what was installed")

    # Left to choose, a run might stay on the CPU, or leave it.
    config = (ROOT / "configs/quick-start.yaml").read_text("utf-8") + f"devices: {device}\n"
    (folder / "quick-start.yaml").write_text(config, "utf-8")
    command = [site / "bin/krylovgpu", "run", "quick-start.yaml", "--output", "results"]
    run(*command, cwd=folder, PYTHONPATH=search)
    runs = json.loads((folder / "results/results.json").read_text("utf-8"))["runs"]
    outcomes = {(each["status"], each["device"].partition(":")[0]) for each in runs}
    if outcomes != {("converged", device)} or not (folder / "results/report.html").stat().st_size:
        sys.exit(f"{route}: the quick start ended in {outcomes}")
    print(f"{route}: all {len(runs)} runs converged on {runs[0]['device']}, from {imported.parent}")


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--routes", nargs="+", choices=ROUTES, default=list(ROUTES), help="the first one is run"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    return parser


def main() -> None:
    options = argument_parser().parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sites = {route: install(route, Path(folder, route).resolve()) for route in options.routes}
        for route, site in sites.items():
            check_files(route, site)
        run_quick_start(options.routes[0], sites[options.routes[0]], options.device)


if __name__ == "__main__":
    main()
