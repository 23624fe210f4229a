"""Where compiled kernels are kept, and solves where they cannot be. Each test starts processes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import krylovgpu as kg
from tests.support import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's folders and limits")

COMPILERS_SETTING = {"cpu": "NUMBA_CACHE_DIR", "cuda": "CUPY_CACHE_DIR"}
SOLVE = """
import numpy as np, scipy.sparse as sp, krylovgpu as kg
A = sp.csr_array(np.diag([1.0, 2.0, 4.0]))
print(kg.CG(A, device={device!r}).solve(np.full(3, 4.0)).x.round(6).tolist())
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))"
# As in a container that runs under a user number with no account.
NO_HOME = "import os, pwd; del os.environ['HOME']; pwd.getpwuid = {}.__getitem__"


@pytest.fixture
def python(tmp_path):
    """Runs a script in `tmp_path`, as a user whose home is there too, and returns its output."""
    unset = {"KRYLOVGPU_CACHE", "XDG_CACHE_HOME", "CUPY_CACHE_IN_MEMORY"}
    unset |= set(COMPILERS_SETTING.values())
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= {
        "HOME": str(tmp_path / "home"),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, [ROOT, *sys.path])),
        "PYTHONDONTWRITEBYTECODE": "1",
        "NUMBA_NUM_THREADS": "2",
        "CUDA_CACHE_DISABLE": "1",  # the driver's own files are not ours to count
    }

    def run(script, **settings):
        done = subprocess.run(
            [sys.executable, "-c", script],
            cwd=tmp_path,
            env=environment | {name: str(value) for name, value in settings.items()},
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def solve(python, device):
    def solve_and_check(preamble="", **settings):
        assert python(preamble + SOLVE.format(device=device), **settings) == "[4.0, 2.0, 1.0]"

    return solve_and_check


def files_in(folder):
    """Each file with its inode, which changes when the file is written again."""
    return {path: path.stat().st_ino for path in folder.rglob("*") if path.is_file()}


def test_kernels_are_kept_in_the_users_cache_and_compiled_again_if_damaged(solve, tmp_path):
    def in_the_package():
        return set((ROOT / "krylovgpu").rglob("*.nb[ic]"))

    folder, before = tmp_path / "home/.cache/krylovgpu/kernels" / kg.__version__, in_the_package()
    solve()
    kept = files_in(folder)
    assert kept
    assert in_the_package() == before
    solve()
    assert files_in(folder) == kept

    damaged = {}
    for k, path in enumerate(kept):
        whole, half = path.read_bytes(), path.stat().st_size // 2
        damaged[path] = [whole[:half], b"", whole[:half] + b"damage" + whole[half + 6 :]][k % 3]
        path.write_bytes(damaged[path])
    solve()
    mended = files_in(folder)  # but for those that were compiled ahead, and never needed
    assert sum(path.read_bytes() != content for path, content in damaged.items()) > len(kept) / 2
    solve()
    assert files_in(folder) == mended


def test_our_setting_serves_where_the_home_cannot_be_written(solve, tmp_path):
    (tmp_path / "home").touch()
    solve(KRYLOVGPU_CACHE=tmp_path / "ours")
    assert files_in(tmp_path / "ours/kernels" / kg.__version__)


def test_the_compilers_own_setting_comes_first(solve, device, tmp_path):
    solve(KRYLOVGPU_CACHE=tmp_path / "ours", **{COMPILERS_SETTING[device]: tmp_path / "theirs"})
    assert files_in(tmp_path / "theirs/krylovgpu/kernels" / kg.__version__)
    assert not (tmp_path / "ours").exists()


@pytest.mark.parametrize("preamble", ["", NO_HOME], ids=["home is a file", "no home"])
def test_a_solve_with_nowhere_to_write(solve, tmp_path, preamble):
    (tmp_path / "home").touch()
    solve(preamble)
    assert list(tmp_path.iterdir()) == [tmp_path / "home"]


def test_a_solve_on_a_full_disk(solve, tmp_path):
    solve(FULL_DISK.format(100))
    assert files_in(tmp_path / "home/.cache") == {}


def write_kernels(folder, step="1", factor="2", outcome="0"):
    """A kernel that depends on a helper, a constant and an enumeration in other files."""
    imports = "from krylovgpu.backends.cpu.threads import serial\n"
    (folder / "values.py").write_text(
        f"import enum\nFACTOR = {factor}\nOutcome = enum.IntEnum('Outcome', {{'GOOD': {outcome}}})"
    )
    (folder / "krylovgpu_helpers.py").write_text(
        f"{imports}from values import FACTOR\n"
        f"@serial\ndef helper(x): return FACTOR * x + {step}\n"
        "@serial\ndef unrelated(x): return -x\n"
    )
    (folder / "kernels.py").write_text(
        f"{imports}import krylovgpu_helpers as helpers\nfrom values import Outcome\n"
        "@serial\ndef kernel(x): return helpers.helper(x) + Outcome.GOOD.value\n"
    )


def test_an_edit_compiles_again_what_depends_on_it_and_no_more(python, tmp_path):
    script = (
        "from kernels import helpers, kernel; helpers.unrelated(1)\n"
        "print(kernel(10), *(len(f.stats.cache_misses) for f in [kernel, helpers.unrelated]))"
    )
    for edit, printed in [
        ({}, "21 1 1"),
        ({"step": "2"}, "22 1 0"),
        ({"factor": "3"}, "31 1 0"),
        ({"outcome": "5"}, "26 1 0"),
        ({}, "21 0 0"),  # as for another install, whose kernels are still there
    ]:
        write_kernels(tmp_path, **edit)
        assert python(script) == printed


def test_processes_that_fill_the_cache_at_once(python, tmp_path):
    write_kernels(tmp_path)
    script = "from kernels import kernel; print(*map(kernel, {}), len(kernel.stats.cache_misses))"
    with ThreadPoolExecutor() as pool:
        list(pool.map(python, map(script.format, [[1, 0.25], [0.25, 1j], [1j, 1]])))
    assert python(script.format([1, 0.25, 1j])) == "3 1.5 (1+2j) 0"


def test_the_users_own_numba_functions_are_cached_as_usual(python, tmp_path):
    write_kernels(tmp_path)
    (tmp_path / "own.py").write_text("import numba\n@numba.njit(cache=True)\ndef f(): return 7")
    assert python("import kernels, own; print(kernels.kernel(1), own.f())") == "3 7"
    assert [path.name[:5] for path in tmp_path.glob("__pycache__/*.nbi")] == ["own.f"]


@pytest.mark.gpu
def test_the_users_own_cupy_kernels_are_cached_as_usual(python, tmp_path):
    cupys, script = tmp_path / "home/.cupy/kernel_cache", SOLVE.format(device="cuda")
    python(script)
    before, ours = files_in(cupys), files_in(tmp_path / "home/.cache")
    python(script + "import cupy; cupy.sinh(cupy.asarray(np.ones(2)))")
    assert files_in(cupys).keys() > before.keys()
    assert files_in(tmp_path / "home/.cache") == ours


AMG_SOLVE = """
import numpy as np, krylovgpu as kg
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    A = kg.gallery.diffusion((12, 12, 12))
    assert kg.CG(A, preconditioner=kg.AMG(), device="cpu").solve(np.ones(12**3)).converged
names = {each.data["dispatcher"].py_func.__name__ for _, each in recorder.buffer}
print("is_canonical" in names, "subtract" in names)
"""


def test_a_worker_compiles_what_a_solve_needs_last(python):
    assert python(AMG_SOLVE) == "True False"


@pytest.mark.parametrize("program", ["/bin/false", "python-that-is-missing"])
def test_a_solve_does_not_depend_on_its_workers(python, tmp_path, program):
    script = f"import sys; sys.executable = {program!r}" + SOLVE.format(device="cpu")
    assert python(script) == "[4.0, 2.0, 1.0]"


def test_no_worker_outlives_its_process(python, tmp_path):
    script = SOLVE.format(device="cpu").replace("print(", "(") + (
        "from krylovgpu.backends.cpu import workers\n"
        "print(*(process.pid for process in workers._processes))"
    )
    (worker,) = python(script).split()
    status = Path(f"/proc/{worker}/status")
    assert not status.exists() or "zombie" in status.read_text()


WAIT = """
import os, pty, sys, time
from krylovgpu.backends import waiting
reader, writer = pty.openpty() if {is_terminal} else os.pipe()
sys.stderr = open(writer, "w")
for seconds in {steps}:
    with waiting.compiling():
        time.sleep(seconds)
print(".", file=sys.stderr, flush=True)
said = b""
while not said.rstrip().endswith(b"\\n.") and said.strip() != b".":
    said += os.read(reader, 1000)
print(said.decode().count("compiling kernels"))
"""


@pytest.mark.parametrize(
    ("is_terminal", "steps", "notices"),
    [(True, [0.9] * 4, "1"), (True, [0.1], "0"), (False, [2.3], "0")],
)
def test_a_long_wait_at_a_terminal_is_explained_once(python, is_terminal, steps, notices):
    assert python(WAIT.format(is_terminal=is_terminal, steps=steps)) == notices
