"""The lists of the usual kernels, the threads that work through them, and `info --compile`."""

import threading
from contextlib import nullcontext

import numpy as np
import pytest
from typer.testing import CliRunner

import krylovgpu as kg
from krylovgpu import backends
from krylovgpu.backends.ahead import Compilers
from krylovgpu.backends.cpu import workers
from krylovgpu.backends.cpu.compiler import KERNELS
from krylovgpu.cli.command import app


def test_threads_take_the_end_of_the_list_and_leave_the_start_to_the_caller():
    has_begun, may_end, built = threading.Event(), threading.Event(), []

    def build(name):
        built.append(name)
        has_begun.set()
        may_end.wait()
        return name.upper()

    compilers = Compilers(lambda: nullcontext(build))
    compilers.start("abc", most_threads=1)
    has_begun.wait()
    assert [compilers.claim(name) for name in "abz"] == [None] * 3
    may_end.set()
    assert compilers.claim("c") == "C"
    assert built == ["c"]


def test_a_build_that_fails_in_a_thread_is_left_to_the_caller():
    has_begun = threading.Event()

    def fail(_):
        has_begun.set()
        raise OSError

    compilers = Compilers(lambda: nullcontext(fail))
    compilers.start("ab", most_threads=1)
    has_begun.wait()
    assert [compilers.claim(name) for name in "ba"] == [None, None]


def test_info_compiles_all_that_the_list_names(device):
    done = CliRunner().invoke(app, ["info", "--compile", "--device", device])
    store = backends.get(device).kernel_store()
    assert (done.exit_code, str(store.folder) in done.output) == (0, True), done.output
    if device == "cpu" and int(backends.describe_devices()["cpu"].split()[1]) > 1:
        used = {workers.Build.of(each, s) for each in KERNELS.values() for s in each.signatures}
        stale = {build for _, build in workers.usual_builds()} - used
        assert not stale, "run .ci/list_kernels.py"


def test_info_refuses_to_compile_for_nothing(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KRYLOVGPU_CACHE", str(tmp_path / "file"))
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    for flags, cause in [(["--compile"], "cannot be kept in"), (["--dtype", "float32"], "need")]:
        with pytest.raises(kg.InputError, match=cause):
            CliRunner().invoke(app, ["info", *flags], catch_exceptions=False)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [*map(np.dtype, ["float32", "float64", "complex128"])])
def test_the_usual_files_for_a_gpu_compile(dtype):
    from krylovgpu.backends.cuda import compiler, sources

    for method in ("", "AMG", "IC0", "CG", "BiCGStab", "GMRES", "MINRES"):
        for family, values, defines in compiler.usual_files(method, dtype):
            assert compiler.machine_code(
                compiler.Build(sources.source(family, values, **defines), 90)
            )
