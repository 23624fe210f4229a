"""A CUDA graph that repeats recorded kernels until one of them clears its condition."""

import gc
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import cupy
from cuda.bindings import driver

from krylovgpu.errors import DeviceError

# CUDA 13 gave the plain name to the form that CUDA 12 calls v2.
_add_node = getattr(driver, "cuGraphAddNode_v2", driver.cuGraphAddNode)
_ATTEMPTS = 3
# cuSPARSE waits for the whole device in `zeroPivot` and in freeing an info object. During a
# recording that fails, and a later routine reports it as its own failure. So both hold this lock.
RECORDING = threading.RLock()


def has_while_nodes() -> bool:
    return cupy.cuda.runtime.driverGetVersion() >= 12040


class Refused(DeviceError):
    """The driver will not build or launch the graph. None of its kernels has run."""


class _Spoilt(Exception):
    """Another thread waited for the whole device, which ends every recording."""


def record(body: Callable[[int], None]) -> "WhileGraph":
    for _ in range(_ATTEMPTS):
        with suppress(_Spoilt):
            return WhileGraph(body)
    raise Refused(f"its recording was broken off {_ATTEMPTS} times")


class WhileGraph:
    """`body(condition)` launches one round. What it touches must outlive the graph."""

    def __init__(self, body: Callable[[int], None]) -> None:
        graph = _call(driver.cuGraphCreate, 0)
        try:
            context = _call(driver.cuCtxGetCurrent)
            reset_at_launch = driver.CU_GRAPH_COND_ASSIGN_DEFAULT
            condition = _call(
                driver.cuGraphConditionalHandleCreate, graph, context, 1, reset_at_launch
            )
            node = driver.CUgraphNodeParams()
            node.type = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
            node.conditional.handle = condition
            node.conditional.type = driver.CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_WHILE
            node.conditional.size = 1
            node.conditional.ctx = context
            _call(_add_node, graph, None, None, 0, node)
            _record(node.conditional.phGraph_out[0], lambda: body(int(condition)))
            self._executable = _call(driver.cuGraphInstantiate, graph, 0)
        except _Spoilt:
            raise  # the driver has freed the body, and would crash freeing it again with the graph
        except BaseException:
            driver.cuGraphDestroy(graph)
            raise
        weakref.finalize(self, _destroy, graph, self._executable).atexit = False

    def launch(self) -> None:
        _call(driver.cuGraphLaunch, self._executable, cupy.cuda.get_current_stream().ptr)


def _record(graph: Any, launches: Callable[[], None]) -> None:
    # A private stream in relaxed mode leaves other threads free to use CUDA.
    relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    with RECORDING, _no_collection(), cupy.cuda.Stream(non_blocking=True) as stream:
        _call(driver.cuStreamBeginCaptureToGraph, stream.ptr, graph, None, None, 0, relaxed)
        try:
            launches()
        finally:
            if driver.cuStreamEndCapture(stream.ptr)[0] != driver.CUresult.CUDA_SUCCESS:
                raise _Spoilt


@contextmanager
def _no_collection() -> Iterator[None]:
    """The collector could free an info object on this very thread, which the lock lets through."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _destroy(graph: Any, executable: Any) -> None:
    driver.cuGraphExecDestroy(executable)
    driver.cuGraphDestroy(graph)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError(f"{function.__name__} could not allocate")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise Refused(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None
