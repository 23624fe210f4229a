"""Kernel files as machine code: from the store, or by NVRTC. This needs no GPU and no CuPy."""

import hashlib
import os
from contextlib import nullcontext
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import nvrtc

from krylovgpu.backends import waiting
from krylovgpu.backends.ahead import Compilers
from krylovgpu.backends.arrays import DType, narrowed
from krylovgpu.backends.cuda import sources
from krylovgpu.backends.kernel_store import KernelStore
from krylovgpu.errors import DeviceError

_MOST_THREADS = 16
_expected: set[tuple[tuple[str, ...], DType]] = set()


class Build(NamedTuple):
    code: str
    architecture: int  # 90 for compute capability 9.0

    @property
    def name(self) -> str:
        key = repr([_toolchain(), sources.OPTIONS, self.architecture, self.code])
        return f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.cubin"


def expect(methods: tuple[str, ...], rows: int, dtype: DType) -> None:
    _expected.add((methods, dtype))


def machine_code(build: Build) -> bytes:
    if kept := kernel_store().load(build.name):
        return kept
    with waiting.compiling():
        made = _compilers.claim(build)
        _start_expected(build.architecture)
        return made or _compile_and_keep(build)


def compile_now(build: Build) -> tuple[bytes, str]:
    """The code, which is empty after an error, and the compiler's messages."""
    # For a GPU that is newer than NVRTC, the driver finishes the job from PTX.
    known = max((each for each in _toolchain()[1] if each <= build.architecture), default=None)
    is_final = known in (build.architecture, None)
    target = f"-arch=sm_{build.architecture}" if is_final else f"-arch=compute_{known}"
    options = [option.encode() for option in (*sources.OPTIONS, target)]
    _, program = nvrtc.nvrtcCreateProgram(build.code.encode("ascii"), b"kernels.cu", 0, [], [])
    try:
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        code = b"" if failed else _output(program, "CUBIN" if is_final else "PTX")
        return code, _output(program, "ProgramLog").decode().strip("\0 \n")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def usual_files(method: str, dtype: DType) -> list[tuple[str, DType, dict[str, Any]]]:
    """Those that a method nearly always needs; `""` stands for any solve."""
    indices, single = np.dtype(np.float64), narrowed(dtype)

    def products(values: DType) -> list[tuple[str, DType, dict[str, Any]]]:
        return [
            ("csr", values, {"VECTOR": "T"}),
            *(
                ("sliced", values, {"VECTOR": "T", **each})
                for each in sources.SLICED_LAYOUTS.values()
            ),
        ]

    def plain(values: DType, families: str) -> list[tuple[str, DType, dict[str, Any]]]:
        return [(family, values, {}) for family in families.split()]

    if method == "":
        stop_rule = ("monitor", indices, {"HAS_WHILE_NODES": 1})
        shared = plain(indices, "structure counting") + plain(dtype, "structure residual vectors")
        return [*shared, *products(dtype), stop_rule]
    if method == "AMG":
        set_up = "nodes strength tentative prolongation transpose dense inverse"
        return [
            *plain(indices, "election"),
            *plain(dtype, set_up),
            ("product", dtype, {"WITH_VALUES": 1}),
            *plain(single, "structure cycle"),
            *products(single),
        ]
    if method in ("IC0", "ILU0"):
        return plain(indices, "traits coloring permuting strips")
    is_solver = method in ("CG", "BiCGStab", "GMRES", "MINRES")
    return plain(dtype, method.lower()) if is_solver else []


def _start_expected(architecture: int) -> None:
    builds = []
    for methods, dtype in _expected.copy():  # other threads may add to it, or get here too
        _expected.discard((methods, dtype))
        for method in ("", *methods):
            for family, values, defines in usual_files(method, dtype):
                builds.append(Build(sources.source(family, values, **defines), architecture))
    _compilers.start(builds, min(_MOST_THREADS, (os.cpu_count() or 1) - 1))


def _compile_and_keep(build: Build) -> bytes:
    if kept := kernel_store().load(build.name):
        return kept
    code, messages = compile_now(build)
    if not code:
        raise DeviceError(f"a kernel does not compile for this GPU:\n{messages}")
    kernel_store().save(build.name, code)
    return code


def _compile_ahead(build: Build) -> bytes:
    """Only code that the store has not taken stays in memory."""
    code = _compile_and_keep(build)
    return b"" if kernel_store().load(build.name) else code


def _output(program: Any, kind: str) -> bytes:
    buffer = bytearray(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)[1])
    getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
    return bytes(buffer)


@cache
def _toolchain() -> tuple[tuple[int, ...], list[int]]:
    """NVRTC's version, and the architectures that it knows."""
    return nvrtc.nvrtcVersion()[1:], nvrtc.nvrtcGetSupportedArchs()[1]


def kernel_store() -> KernelStore:
    return KernelStore(os.environ.get("CUPY_CACHE_DIR"))


_compilers: Compilers[Build, bytes] = Compilers(lambda: nullcontext(_compile_ahead))
