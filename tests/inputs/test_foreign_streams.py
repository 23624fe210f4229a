"""On a GPU, PyTorch's and JAX's arrays stay there, and no stream reads what is not yet written."""

import json

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator

import krylovgpu as kg
from tests.inputs.support import JaxOn, TorchOn
from tests.support import on, random_values, residual, tridiagonal

pytestmark = pytest.mark.gpu

N = 100_000
A = tridiagonal(N, -1, 4, -1)
B = random_values(N, "float64")
LONG_WAIT = 1_000_000_000  # clock cycles


@pytest.fixture(params=["default", "private"], autouse=True)
def our_stream(request):
    import cupy

    is_private = request.param == "private"
    with cupy.cuda.Stream(non_blocking=True) if is_private else cupy.cuda.Stream.null:
        yield


@pytest.fixture
def pytorch():
    return TorchOn("cuda")


@pytest.fixture
def jax64():
    library = JaxOn("cuda")
    with library.jax.enable_x64(True):
        yield library


def late_torch(torch, values):
    """Zeros, which become `values` when a long kernel on the current stream has ended."""
    late = torch.zeros_like(values)
    torch.cuda.synchronize()
    torch.cuda._sleep(LONG_WAIT)
    late.copy_(values)
    assert not torch.cuda.current_stream().query()
    return late


def slow_jax_identity(library):
    """A function that returns at once, and whose result is written long afterwards."""
    jax = library.jax
    square = library.array(np.eye(8192, dtype=np.float32))

    @jax.jit
    def delayed(square, values):
        power = square
        for _ in range(24):
            power = jax.numpy.matmul(power, square, precision="highest")
        return values * jax.numpy.trace(power) / len(square)

    return lambda values: delayed(square, values)


def test_torch_input_from_a_busy_stream_is_waited_for(pytorch):
    torch, b, matrix = pytorch.torch, pytorch.array(B), pytorch.matrix(A)
    solver = kg.CG(matrix)
    solver.update(matrix)
    solver.solve(b)  # so that no compilation gives the producer time
    pattern, doubled = (matrix.crow_indices(), matrix.col_indices()), 2 * matrix.values()
    with torch.cuda.stream(torch.cuda.Stream()):
        x = solver.solve(late_torch(torch, b)).x
        assert residual(A, pytorch.host(x), B) <= 1e-8
        values = late_torch(torch, doubled)
        solver.update(torch.sparse_csr_tensor(*pattern, values, A.shape, check_invariants=False))
    assert residual(2 * A, solver.solve(B).x, B) <= 1e-8


def test_torch_answer_is_ready_for_any_stream(pytorch):
    torch, solver = pytorch.torch, kg.CG(pytorch.matrix(A))
    b, ours, theirs = pytorch.array(B), torch.cuda.Stream(), torch.cuda.Stream()
    solver.solve(b)
    # The last callback leaves the stream busy, so the answer is copied out behind a long kernel.
    steps = solver.solve(b).iterations

    def delay(step):
        if step.iteration == steps:
            torch.cuda._sleep(LONG_WAIT)

    with torch.cuda.stream(ours):
        x = solver.solve(3 * b, callback=delay).x
    with torch.cuda.stream(theirs):
        assert residual(A, pytorch.host(x), 3 * B) <= 1e-8


def test_a_dropped_torch_answer_is_not_reused_under_a_waiting_reader(pytorch):
    torch, solver = pytorch.torch, kg.CG(pytorch.matrix(A))
    b, other = pytorch.array(B), on("cuda", -B)
    solver.solve(other)
    with torch.cuda.stream(torch.cuda.Stream()):
        kept, x = torch.zeros_like(b), solver.solve(b).x
        torch.cuda._sleep(LONG_WAIT)
        kept.copy_(x)
        del x
        later = [solver.solve(other) for _ in range(4)]
        assert all(result.converged for result in later)
        assert residual(A, pytorch.host(kept), B) <= 1e-8


def test_a_torch_operator_on_its_own_stream(pytorch):
    torch, matrix, b = pytorch.torch, pytorch.matrix(A), pytorch.array(B)

    def multiply(x):
        x = torch.from_dlpack(x)
        torch.cuda._sleep(LONG_WAIT // 100)
        return matrix @ x

    solver = kg.CG(LinearOperator(A.shape, multiply, dtype=float), device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        assert residual(A, pytorch.host(solver.solve(b).x), B) <= 1e-8


def test_pinned_torch_memory_counts_as_the_host(pytorch):
    x = kg.CG(pytorch.matrix(A)).solve(pytorch.torch.tensor(B).pin_memory()).x
    assert residual(A, TorchOn("cpu").host(x), B) <= 1e-8


def test_jax_input_that_is_still_being_computed_is_waited_for(jax64):
    solver, delayed = kg.CG(jax64.matrix(A)), slow_jax_identity(jax64)
    solver.solve(delayed(jax64.array(-B)))
    late = delayed(jax64.array(B))
    assert not late.is_ready()
    x = solver.solve(late).x
    assert x.is_ready()
    assert residual(A, jax64.host(x), B) <= 1e-8


def test_a_dropped_jax_answer_is_not_reused_under_a_waiting_reader(jax64):
    solver, delayed, other = kg.CG(jax64.matrix(A)), slow_jax_identity(jax64), on("cuda", -B)
    delayed(solver.solve(jax64.array(-B)).x).block_until_ready()
    kept = delayed(solver.solve(jax64.array(B)).x)
    later = [solver.solve(other) for _ in range(4)]
    assert all(result.converged for result in later)
    assert residual(A, jax64.host(kept), B) <= 1e-8


def largest_host_transfer(torch, action, trace):
    """In bytes. The profiler sees the copies of every library in the process."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        action()
        torch.cuda.synchronize()
    profile.export_chrome_trace(str(trace))
    events = json.loads(trace.read_text("utf-8"))["traceEvents"]
    copies = [e for e in events if e.get("name", "").startswith(("Memcpy HtoD", "Memcpy DtoH"))]
    return max((event["args"]["bytes"] for event in copies), default=0)


@pytest.mark.parametrize("name", ["pytorch", "jax64"])
def test_nothing_large_passes_through_the_host(request, name, pytorch, tmp_path):
    library = request.getfixturevalue(name)
    matrix, b = library.matrix(A), library.array(B)

    def everything(matrix, b):
        M = kg.Jacobi().build(matrix, device="cuda")
        solver = kg.CG(matrix, preconditioner=M)
        solver.update(matrix)
        assert solver.solve(b, x0=M @ b).converged

    def measure(*system):
        return largest_host_transfer(
            pytorch.torch, lambda: everything(*system), tmp_path / "t.json"
        )

    everything(matrix, b)
    assert measure(matrix, B) >= B.nbytes  # the measurement does see such copies
    assert measure(matrix, b) < N
