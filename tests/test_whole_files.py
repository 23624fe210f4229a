"""A file replaces the old one only when it is whole. Writes fail for real, at a limit on size."""

import os
import stat
from contextlib import contextmanager
from pathlib import Path

import pytest

import krylovgpu as kg
from krylovgpu import experiments
from krylovgpu.experiments import report, runner, storage, tables
from krylovgpu.experiments.figures import redraw
from krylovgpu.experiments.records import changed, identity
from krylovgpu.whole_files import replacing, write_whole
from tests.experiments.support import POISSON, quick_runner, write_matrix
from tests.support import run_python, tridiagonal

resource = pytest.importorskip("resource")

CONFIG = {"problems": POISSON, "solvers": "cg", "preconditioners": ["none", "jacobi"]}
OTHER_CONFIG = CONFIG | {"rtol": 1e-3}
LIMITED_COMMAND = (
    "import resource, matplotlib.figure; from krylovgpu.cli import main;"  # fonts are cached first
    "resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)); main()"
)


@contextmanager
def files_limited_to(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.name != ".lock"}


@pytest.fixture
def run(monkeypatch, tmp_path):
    return quick_runner(monkeypatch, tmp_path)


@pytest.mark.parametrize("size", [200, 200_000], ids=["fails on closing", "fails on writing"])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, size):
    (tmp_path / "old").write_bytes(b"earlier")
    for name, ending in [("old", "; the earlier file is unchanged"), ("new", "")]:
        message = f"^cannot write .*{name}: File too large{ending}$"
        with pytest.raises(kg.InputError, match=message), files_limited_to(100):
            write_whole(tmp_path / name, bytes(size))
    assert contents(tmp_path) == {"old": b"earlier"}


def test_an_interrupted_write_does_too(tmp_path):
    def write_half():
        with replacing(tmp_path / "old") as file:
            file.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "old").write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert contents(tmp_path) == {"old": b"earlier"}


def test_links_owners_and_permissions_are_as_with_open(tmp_path):
    target, link, plain, new = (tmp_path / name for name in ["target", "link", "plain", "n" * 255])
    target.touch()
    target.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(target, 1234, 5678)
    link.symlink_to("target")
    before = target.stat()
    write_whole(link, b"new")
    after = target.stat()
    assert (link.is_symlink(), target.read_bytes()) == (True, b"new")
    assert (after.st_mode, after.st_uid, after.st_gid) == (0o100640, before.st_uid, before.st_gid)
    plain.write_bytes(b"")
    write_whole(new, b"")
    assert new.stat().st_mode == plain.stat().st_mode


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(pipe, b"through")
        assert reader.read() == b"through"
    assert stat.S_ISFIFO(pipe.stat().st_mode)


@pytest.mark.parametrize("name", ["x.npy", "x.mtx", "x.mat", "x.txt", "residual.pdf"])
def test_solve_keeps_the_old_file(tmp_path, name):
    matrix = write_matrix(tmp_path / "A.mtx", tridiagonal(30))
    (tmp_path / name).write_bytes(b"earlier")
    before = contents(tmp_path)
    arguments = ["--output" if name.startswith("x") else "--plot", tmp_path / name, "--overwrite"]
    done = run_python("-c", LIMITED_COMMAND, "solve", matrix, "--solver", "cg", *arguments)
    assert done.returncode == 2
    assert f"error: cannot write {tmp_path / name}: File too large" in done.stderr
    assert contents(tmp_path) == before


def test_overwrite_keeps_the_earlier_results_if_the_new_cannot_be_written(run):
    run(CONFIG)
    redraw(Path("out"), ["svg"])
    before = contents("out")
    with pytest.raises(kg.InputError, match=r"cannot write .*results\.json"), files_limited_to(500):
        run(OTHER_CONFIG, overwrite=True)
    assert contents("out") == before


def test_overwrite_keeps_them_if_every_run_ends_in_an_error(run):
    Path("damaged.mtx").write_text("%%MatrixMarket")
    failing = CONFIG | {"problems": "damaged.mtx"}
    run(failing)
    assert {each.status for each in run(failing, overwrite=True).runs} == {"error"}
    run(CONFIG, overwrite=True)
    before = contents("out")
    with pytest.raises(kg.InputError, match=r"keeps its earlier results.*damaged\.mtx"):
        run(failing, overwrite=True)
    assert contents("out") == before

    mixed = run(CONFIG | {"problems": ["damaged.mtx", POISSON]}, overwrite=True)
    assert [each.status for each in mixed.runs] == ["error"] * 2 + ["converged"] * 2
    assert experiments.load("out") == mixed


def test_overwrite_keeps_them_and_their_journal_if_interrupted_in_its_first_run(run, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    first = run(CONFIG)
    last_run = Path("out/results.json").read_text().splitlines()[-3]
    storage.write(changed(first, runs=first.runs[:1]), Path("out"))
    Path("out/journal.jsonl").write_text(f"{last_run}\n")
    monkeypatch.setattr(runner.Worker, "ask", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(OTHER_CONFIG, overwrite=True)
    assert experiments.load("out") == first


def test_a_journal_that_cannot_grow_loses_no_earlier_run(run):
    first = run(CONFIG)
    store = storage.Store(Path("out"), first, {identity(first.runs[0].settings): None})
    store.add(first.runs[0])
    store.save()
    with pytest.raises(kg.InputError, match=r"cannot write .*journal"), files_limited_to(100):
        store.add(first.runs[1])
    assert experiments.load("out").runs == first.runs[:1]


def test_the_table_the_report_and_the_figures_stay_whole(run):
    results, folder = run(CONFIG), Path("out")
    redraw(folder, ["png"])
    before = contents(folder)
    for name, write in {
        "results.csv": lambda: tables.write_csv(results, folder),
        "report.html": lambda: report.write(results, folder),
        "iterations.png": lambda: redraw(folder, ["png"]),
    }.items():
        with pytest.raises(kg.InputError, match=f"cannot write .*{name}"), files_limited_to(100):
            write()
    assert contents(folder) == before
