"""Whole experiments in real processes, and the ways in which those end."""

import http.server
import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import threading

import numpy as np
import pytest

from krylovgpu import experiments, preconditioners
from krylovgpu.experiments import report
from krylovgpu.user_cache import cache_folder
from tests.experiments.support import POISSON, Doomed, write_matrix
from tests.support import ROOT, tridiagonal

PATIENCE = 200  # seconds; a first run compiles kernels

needs_signals = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def test_an_experiment_runs_on_each_device(device, tmp_path, capfd):
    config = {"problems": [POISSON], "solvers": "cg", "preconditioners": ["jacobi", "csric02"]}
    results = experiments.run(config | {"devices": device, "name": "[red]grid"}, tmp_path)
    for run in results.runs:
        assert (run.status, run.reason, run.device.partition(":")[0]) == ("converged", None, device)
        assert run.error_in_x < 1e-6
        assert min(run.setup_seconds, run.solve_seconds) > 0
    assert results.runs[1].iterations < results.runs[0].iterations
    figures = {f"poisson-shape-6x6-{kind}.png" for kind in ["iterations", "time", "bars"]}
    assert figures | {"results.json", "results.csv", "report.html"} <= set(os.listdir(tmp_path))
    table, progress = capfd.readouterr()
    assert "[red]grid" in table
    assert "cg + csric02" in table
    assert "[2/2]" in progress


@needs_signals
def test_a_failed_run_is_a_row_and_the_rest_go_on(tmp_path, monkeypatch):
    monkeypatch.setitem(preconditioners.BY_NAME, "doomed", Doomed)
    monkeypatch.setattr(report, "figures_of", lambda results: [])
    skewed = write_matrix(tmp_path / "skewed.mtx", np.array([[0, 1], [2, 0]]))
    problems = [
        {"file": skewed, "solvers": ["cg", "gmres"], "preconditioners": "ilu0"},
        {"file": write_matrix(tmp_path / "wide.mtx", np.ones((2, 3))), "preconditioners": "none"},
        POISSON,
    ]
    methods = [{"type": "doomed", "killed": [False, True]}, "none"]
    config = {"problems": problems, "solvers": "cg", "preconditioners": methods}
    *failed, last = experiments.run(config, tmp_path / "out", progress=False).runs
    causes = ["symmetric", "row 0", "square", "1 PiB", "killed, most likely because memory ran out"]
    for run, cause in zip(failed, causes, strict=True):
        assert (run.status, run.converged) == ("error", False)
        assert cause in run.reason
    assert last.converged


class Collection(http.server.HTTPServer):
    """Keeps its first caller waiting until that hangs up, and then serves one archive."""

    def __init__(self, archive):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.archive, self.called, self.abandoned = archive, threading.Event(), threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.server.called.is_set():
                self.server.called.set()
                self.rfile.read(1)
                self.server.abandoned.set()
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.server.archive)


def keep_only_kernels(cache, monkeypatch):
    """Move to a cache with no downloads, without compiling everything again."""
    cache.mkdir()
    if usual := cache_folder():
        (cache / "kernels").symlink_to(usual / "kernels")
    monkeypatch.setenv("KRYLOVGPU_CACHE", str(cache))


@pytest.fixture
def collection(tmp_path, monkeypatch):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        archive.add(write_matrix(tmp_path / "A.mtx", tridiagonal(9)), "rod/rod.mtx")
        archive.add(write_matrix(tmp_path / "b.mtx", np.ones((9, 1))), "rod/rod_b.mtx")
    with Collection(content.getvalue()) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("KRYLOVGPU_SUITESPARSE_URL", f"http://127.0.0.1:{server.server_port}")
        keep_only_kernels(tmp_path / "cache", monkeypatch)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@needs_signals
@pytest.mark.parametrize("ending", ["Ctrl-C", "kill -9"])
def test_finished_runs_survive_and_resume(ending, collection, tmp_path, monkeypatch):
    config, output = tmp_path / "config.yaml", tmp_path / "out"
    problems = [POISSON, {"suitesparse": "Test/rod"}]
    config.write_text(json.dumps({"problems": problems, "solvers": ["cg", "gmres"]}))
    with subprocess.Popen(
        [sys.executable, "-m", "krylovgpu", "run", config, "--output", output],
        cwd=ROOT,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert collection.called.wait(PATIENCE)
            if ending == "Ctrl-C":
                os.killpg(process.pid, signal.SIGINT)
            else:
                process.kill()
            messages = process.communicate(timeout=PATIENCE)[1]
        finally:
            process.kill()
    assert collection.abandoned.wait(PATIENCE), "the worker outlived its parent"
    assert "Traceback" not in messages
    if ending == "Ctrl-C":
        assert process.returncode == 130
        assert "--resume" in messages

    survived = experiments.load(output)
    assert (len(survived.runs), survived.planned_runs, survived.finished) == (2, 4, None)
    monkeypatch.setattr(report, "figures_of", lambda results: [])
    resumed = experiments.run(config, output, resume=True, progress=False)
    assert resumed.runs[:2] == survived.runs
    assert [(run.problem, run.reason) for run in resumed.runs[2:]] == [("rod", None)] * 2
    assert resumed.runs[2].right_hand_side == "matrix file"
    assert resumed.finished
