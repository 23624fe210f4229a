"""BoomerAMG inside hypre's own CG or BiCGStab, through its C interface, on one process."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_double, c_int, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import systems, timing
from benchmarks.contest.tuning import Setting

_PARCSR = 5555
# The true residual judges a run, so of the error flag's bits only lack of memory ends one.
_HARMLESS = ~2
_PMIS, _L1_JACOBI, _COARSEST = 8, 18, 3
_INTERPOLATIONS = {"ext+i": 6, "ext+e": 18}
_TWO_STAGE_EXT_E = 7  # the second stage of ext+i runs on the host only
_ENTRIES_A_ROW = 4
_MPICH_WORLD = 0x44000000


class HypreError(Exception):
    """The library cannot be used, or one of its functions has failed."""


class Library:
    """A build of hypre for `device`, with 32-bit integers and real numbers in double precision."""

    def __init__(self, path: Path, device: str) -> None:
        self.device = device
        if device == "cuda":
            _load_cuda_libraries()
        try:
            self._symbols = ctypes.CDLL(str(path))
        except OSError as error:
            raise HypreError(f"cannot load it: {error}") from error
        self.world = self._start_mpi()
        self.call("Initialize")
        version = np.full((3, 2), -1, np.int32)  # with room for wider integers
        self.call("VersionNumber", *version, None)
        if (version[:, 1] != -1).any():
            raise HypreError("it has 64-bit integers, and the benchmark needs 32")
        self.version = ".".join(map(str, version[:, 0]))
        # A build for GPUs starts out with its memory and its work on the device.
        on_gpu = self.fetch(c_int, "GetExecutionPolicy").value == 1
        if on_gpu != (device == "cuda"):
            raise HypreError(f"it is built for {'a GPU' if on_gpu else 'CPUs'}, not for {device}")
        if on_gpu:
            self.call("DeviceInitialize")
            if not self._keeps_freed_memory():
                raise HypreError(
                    "it has no pool of device memory, without which its set-up takes up to twice "
                    "as long; use a build with Umpire or with CUDA's asynchronous allocator"
                )
            self.call("SetSpGemmUseVendor", 0)
            self.call("SetUseGpuRand", 1)

    def function(self, name: str) -> Any:
        try:
            return getattr(self._symbols, f"HYPRE_{name}")
        except AttributeError:
            raise HypreError(f"it has no HYPRE_{name}") from None

    def call(self, name: str, *arguments: Any, tolerated: int = 0) -> None:
        if flag := self.function(name)(*map(_for_c, arguments)):
            self.function("ClearAllErrors")()  # or every later call would return it
            if flag & ~tolerated:
                raise HypreError(f"HYPRE_{name} returned {flag}")

    def fetch(self, kind: Any, name: str, *arguments: Any) -> Any:
        """What a function leaves in its last argument."""
        answer = kind()
        self.call(name, *arguments, byref(answer))
        return answer

    def _keeps_freed_memory(self) -> bool:
        """With the asynchronous allocator, hypre tells CUDA's pool to release nothing."""
        from cuda.bindings import driver

        _, pool = driver.cuDeviceGetDefaultMemPool(0)
        threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        _, kept = driver.cuMemPoolGetAttribute(pool, threshold)
        return int(kept) > 0 or hasattr(self._symbols, "hypre_umpire_device_pooled_allocate")

    def _start_mpi(self) -> Any:
        """The world communicator. A look-up of a symbol also searches the MPI that is linked."""
        if not hasattr(self._symbols, "MPI_Init"):
            return 0
        self._symbols.MPI_Init(None, None)
        if hasattr(self._symbols, "ompi_mpi_comm_world"):
            return byref(ctypes.c_char.in_dll(self._symbols, "ompi_mpi_comm_world"))
        return _MPICH_WORLD

    def close(self) -> None:
        self.call("Finalize")
        if hasattr(self._symbols, "MPI_Init"):
            self._symbols.MPI_Finalize()


def _load_cuda_libraries() -> None:
    """Those that pip installs are where the dynamic loader does not look."""
    from cuda import pathfinder

    for name in ("cudart", "cusparse", "curand"):
        with suppress(pathfinder.DynamicLibNotFoundError):
            pathfinder.load_nvidia_dynamic_lib(name)


def _for_c(argument: Any) -> Any:
    if isinstance(argument, float):
        return c_double(argument)
    if isinstance(argument, np.ndarray):
        return c_void_p(argument.ctypes.data)
    if hasattr(argument, "__cuda_array_interface__"):
        return c_void_p(argument.data.ptr)
    return argument


class Boomer:
    """A system in hypre's memory; a `tuning.Peer`."""

    def __init__(
        self, library: Library, A: Any, b: Any, *, functions: int, symmetric: bool, rtol: float
    ) -> None:
        self.rtol, self._library, self._functions = rtol, library, functions
        self._method = "ParCSRPCG" if symmetric else "ParCSRBiCGSTAB"
        self._solvers: list[tuple[str, c_void_p]] = []
        self._assembled: list[tuple[str, c_void_p]] = []
        # On a GPU every array must be in its memory, the counts and the rows' numbers too.
        n = A.shape[0]
        counts, rows = np.diff(A.indptr).astype(np.int32), np.arange(n, dtype=np.int32)
        self._A, self._b, counts, self._rows, self._x = (
            systems.to_device(library.device, each) for each in (A, b, counts, rows, np.zeros(n))
        )
        columns = self._A.indices.astype(np.int32, copy=False)
        timing.synchronize(library.device)  # hypre has a stream of its own
        self._operands = (
            self._assemble("IJMatrix", 2, counts, self._rows, columns, self._A.data),
            self._assemble("IJVector", 1, self._rows, self._b),
            self._assemble("IJVector", 1, self._rows, self._x),
        )

    def _assemble(self, kind: str, axes: int, *arrays: Any) -> c_void_p:
        hypre, n = self._library, len(self._rows)
        handle = hypre.fetch(c_void_p, f"{kind}Create", hypre.world, *(0, n - 1) * axes)
        self._assembled.append((kind, handle))
        hypre.call(f"{kind}SetObjectType", handle, _PARCSR)
        hypre.call(f"{kind}Initialize", handle)
        hypre.call(f"{kind}SetValues", handle, n, *arrays)
        hypre.call(f"{kind}Assemble", handle)
        timing.synchronize(hypre.device)
        return hypre.fetch(c_void_p, f"{kind}GetObject", handle)

    def set_up(self, setting: Setting) -> None:
        hypre, method = self._library, self._method
        if hypre.device == "cuda":
            hypre.call("SetSpMVUseVendor", setting.get("products") != "hypre")
        amg = hypre.fetch(c_void_p, "BoomerAMGCreate")
        krylov = hypre.fetch(c_void_p, f"{method}Create", hypre.world)
        self._solvers = [("BoomerAMG", amg), (method, krylov)]
        options = {
            "MaxIter": 1,
            "Tol": 0.0,
            "CoarsenType": _PMIS,
            "StrongThreshold": setting["threshold"],
            "InterpType": _INTERPOLATIONS[setting["interpolation"]],
            "PMaxElmts": _ENTRIES_A_ROW,
            "AggNumLevels": setting["aggressive"],
            "AggInterpType": _TWO_STAGE_EXT_E,
            "AggP12MaxElmts": _ENTRIES_A_ROW,
            "AggPMaxElmts": _ENTRIES_A_ROW,
            "RelaxType": _L1_JACOBI,
            "RelaxOrder": 0,
            "KeepTranspose": 1,
            "NumFunctions": self._functions,
            "FilterFunctions": self._functions > 1,
        }
        for name, value in options.items():
            hypre.call(f"BoomerAMGSet{name}", amg, value)
        if setting.get("coarsest") == "smoothed":
            hypre.call("BoomerAMGSetCycleRelaxType", amg, _L1_JACOBI, _COARSEST)
        if method == "ParCSRPCG":
            hypre.call("ParCSRPCGSetTwoNorm", krylov, 1)
        cycle, build = hypre.function("BoomerAMGSolve"), hypre.function("BoomerAMGSetup")
        hypre.call(f"{method}SetPrecond", krylov, cycle, build, amg)
        hypre.call(f"{method}Setup", krylov, *self._operands, tolerated=_HARMLESS)

    def solve(self, rtol: float, most_steps: int, from_zero: bool) -> int:
        hypre, (method, krylov) = self._library, self._solvers[-1]
        if from_zero:
            hypre.call("ParVectorSetConstantValues", self._operands[-1], 0.0)
        hypre.call(f"{method}SetTol", krylov, rtol)
        hypre.call(f"{method}SetMaxIter", krylov, most_steps)
        hypre.call(f"{method}Solve", krylov, *self._operands, tolerated=_HARMLESS)
        return hypre.fetch(c_int, f"{method}GetNumIterations", krylov).value

    def residual(self) -> float:
        _, solution = self._assembled[-1]
        self._library.call("IJVectorGetValues", solution, len(self._rows), self._rows, self._x)
        timing.synchronize(self._library.device)
        return systems.true_residual(self._A, self._x, self._b)

    def seconds_of(self, work: Callable[[], Any]) -> tuple[float, Any]:
        return timing.seconds_of(self._library.device, work)

    def release(self) -> None:
        self._destroy(self._solvers)

    def close(self) -> None:
        self.release()
        self._destroy(self._assembled)

    def _destroy(self, handles: list[tuple[str, c_void_p]]) -> None:
        while handles:
            kind, handle = handles.pop()
            self._library.call(f"{kind}Destroy", handle)
