"""PyTorch's and JAX's arrays, wherever a matrix or a vector goes in or comes out."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import krylovgpu as kg
from krylovgpu import backends, compat
from krylovgpu.inputs.matrices import StoredMatrix
from krylovgpu.inputs.vectors import Vectors
from tests.inputs.support import JaxOn, TorchOn, address_of
from tests.support import assert_close, dominant, neumann, on, random_values, residual, run_python

N = 40
A = dominant(N, "float64", hermitian=True)
GENERAL = dominant(N, "float64", hermitian=False)
B = random_values(N, "float64", seed=1)
X = spsolve(A, B)


@pytest.fixture(params=["torch", "jax"])
def library(request, device):
    if request.param == "torch":
        yield TorchOn(device)
    else:
        library = JaxOn(device)
        with library.jax.enable_x64(True):
            yield library


@pytest.fixture
def pytorch(device):
    return TorchOn(device)


@pytest.fixture
def jax32(device):
    library = JaxOn(device)
    with library.jax.enable_x64(False):
        yield library


def test_neither_library_is_imported():
    script = "import sys, krylovgpu.compat; print(sorted({'torch', 'jax'} & set(sys.modules)))"
    assert run_python("-c", script).stdout == "[]\n"


def test_every_layout_is_solved_where_it_lies(library):
    for layout in library.layouts:
        result = kg.GMRES(library.matrix(GENERAL, layout)).solve(library.array(B))
        assert result.device.startswith(library.device), layout
        assert residual(GENERAL, library.host(result.x), B) <= 1e-8, layout


def test_value_types_are_kept(library, dtype):
    matrix, b = dominant(N, dtype, hermitian=True), random_values(N, dtype)
    x = library.host(kg.CG(library.matrix(matrix), rtol=1e-5).solve(library.array(b)).x)
    assert x.dtype == dtype
    assert residual(matrix, x, b) <= 1e-5


@pytest.mark.parametrize("shape", [(N,), (N, 1), (N, 3)])
def test_x_has_the_library_device_and_shape_of_b(library, device, shape):
    b = random_values(shape, "float64")
    expected = spsolve(A, b).reshape(shape)
    for solver in (kg.CG(A, device="cpu"), kg.CG(on(device, A))):
        given = library.array(b)
        result = solver.solve(given, x0=library.array(expected / 2))
        assert_close(library.host(result.x), expected, 1e-7)
        assert_close(library.host(result.columns[-1].x).ravel(), expected.T.ravel()[-N:], 1e-7)
        assert np.array_equal(library.host(given), b)
    assert type(kg.CG(library.matrix(A)).solve(b).x) is np.ndarray


def test_host_arrays_come_back_to_the_host(library, device):
    on_host = type(library)("cpu")
    result = kg.CG(on_host.matrix(A), device=device).solve(on_host.array(B))
    assert_close(on_host.host(result.x), X, 1e-7)


def test_input_is_read_in_place(library, device):
    b, matrix, backend = library.array(B), library.matrix(A), backends.get(device)
    assert address_of(Vectors.checked("b", b, N).array) == library.address(b)
    with backend.active():
        values = StoredMatrix("A", matrix).to_csr(backend).values
    # The CPU's kernels want writable memory, which JAX does not lend.
    if (device, type(library)) != ("cpu", JaxOn):
        assert address_of(values) == library.address(library.stored_values(matrix))


def test_answers_outlive_later_solves(library):
    solver = kg.CG(library.matrix(A))
    first = solver.solve(library.array(B)).x
    solver.solve(library.array(-B))
    assert_close(library.host(first), X, 1e-7)


def test_update(library):
    solver = kg.CG(library.matrix(A), preconditioner=kg.Jacobi())
    for scale, layout in enumerate(["csr", "coo", "dense"], start=2):
        solver.update(library.matrix(scale * A, layout))
        assert_close(library.host(solver.solve(library.array(B)).x), X / scale, 1e-7)


def test_preconditioners(library):
    M, r = kg.Jacobi().build(library.matrix(A)), library.array(B)
    M.update(library.matrix(2 * A))
    for z in (M @ r, M.rmatvec(r)):
        assert_close(library.host(z), B / A.diagonal() / 2, 1e-14)
    inverse = sp.csr_array(np.linalg.inv(A.toarray()))
    for layout in ("csr", "dense"):
        solver = kg.CG(library.matrix(A), preconditioner=library.matrix(inverse, layout))
        assert solver.solve(r).iterations == 1


@pytest.mark.parametrize("shape", [(N,), (N, 3)])
def test_triangular_plan(library, shape):
    L, b = sp.tril(A, format="csr"), random_values(shape, "float64")
    plan = kg.TriangularPlan(library.matrix(L))
    assert_close(L @ library.host(plan.solve(library.array(b))), b, 1e-13)
    plan.update(library.matrix(2 * L))
    assert_close(2 * L @ library.host(plan.solve(library.array(b))), b, 1e-13)


def test_rigid_body_modes_and_near_nullspace(library):
    nodes = random_values((N // 2, 2), "float64")
    modes, expected = kg.rigid_body_modes(library.array(nodes)), kg.rigid_body_modes(nodes)
    assert_close(library.host(modes), expected, 1e-14)
    options = kg.AMG(near_nullspace=modes, block_size=2)
    assert_close(np.asarray(options.near_nullspace), expected, 1e-14)


def test_nullspace(library):
    singular, b = neumann(N), B - B.mean()
    solver = kg.CG(library.matrix(singular), nullspace=library.array(np.ones(N)))
    x = library.host(solver.solve(library.array(b)).x)
    assert_close(x, np.linalg.pinv(singular.toarray(), rtol=1e-10) @ b, 1e-6)


def test_automatic_choice(library):
    for matrix in (A, GENERAL, GENERAL[::-1]):
        result = kg.solve(library.matrix(matrix), library.array(B))
        assert residual(matrix, library.host(result.x), B) <= 1e-8


def test_callbacks_get_the_library_of_b(library):
    seen = []
    result = kg.CG(library.matrix(A)).solve(library.array(B), callback=lambda s: seen.append(s.x))
    estimates = [residual(A, library.host(x), B) for x in seen]
    assert np.allclose(estimates, result.history[1:], rtol=1e-4)


def test_functions_may_return_the_library_s_arrays(library, device):
    module = library.torch if isinstance(library, TorchOn) else library.jax.numpy
    inverse = library.array(np.linalg.inv(A.toarray()))
    solver = kg.CG(A, preconditioner=lambda r: inverse @ module.from_dlpack(r), device=device)
    assert solver.solve(library.array(B)).iterations == 1


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_half_precision_is_solved_in_single(library, name):
    b = np.arange(N, dtype=np.float32)  # exact in both types
    if isinstance(library, TorchOn):
        given = library.array(b).to(getattr(library.torch, name))
    else:
        given = library.array(b).astype(name)
    x = library.host(kg.CG(library.matrix(A.astype(np.float32))).solve(given).x)
    assert x.dtype == np.float32
    assert residual(A, x, b) <= 1.1e-4


def test_integer_sparse_and_empty_right_sides(library):
    b = np.arange(N)[:, None] % 3
    solver = kg.CG(library.matrix(A))
    for given in (library.array(b), library.matrix(sp.csr_array(b), "coo")):
        assert residual(A, library.host(solver.solve(given).x), b) <= 1e-8
    nothing = kg.CG(library.array(np.zeros((0, 0)))).solve(library.array(np.zeros(0)))
    assert library.host(nothing.x).shape == (0,)


def test_bad_input_is_named(library):
    solver = kg.CG(library.matrix(A))
    with pytest.raises(kg.InputError, match=r"b\[3\] is nan"):
        solver.solve(library.array(np.where(np.arange(N) == 3, np.nan, B)))
    with pytest.raises(kg.InputError, match=r"b has shape \(39,\)"):
        solver.solve(library.array(B[1:]))
    with pytest.raises(kg.InputError, match="b is a sparse matrix of the size of A"):
        solver.solve(library.matrix(A))
    with pytest.raises(kg.InputError, match=r"square matrix, but has shape \(39, 40\)"):
        kg.CG(library.matrix(A[1:]))


def test_64_bit_indices_are_checked_before_they_are_narrowed(library):
    wide = A.copy()
    wide.indptr, wide.indices = A.indptr.astype(np.int64), A.indices.astype(np.int64)
    assert_close(kg.CG(library.matrix(wide)).solve(B).x, X, 1e-7)
    wide.indices[-1] += 2**32
    with pytest.raises(kg.InputError, match=f"column index {2**32 + N - 1}, out of the range"):
        kg.CG(library.matrix(wide))


def test_torch_views(pytorch):
    z = random_values((N, 2), "complex128")
    tensor, solver = pytorch.array(z), kg.CG(pytorch.matrix(A))
    assert tensor.conj().imag.is_neg()
    for view, values in [
        (tensor[:, 1], z[:, 1]),
        (tensor.T.contiguous().T, z),
        (tensor.conj(), z.conj()),
        (tensor.conj().imag, -z.imag),
        (tensor[0, 0].expand(N), np.full(N, z[0, 0])),
    ]:
        x = solver.solve(view).x
        assert x.is_contiguous()
        assert residual(A, pytorch.host(x), values) <= 1e-8
    general = dominant(N, "complex128", hermitian=False)
    x = kg.GMRES(pytorch.matrix(general, "dense").mH).solve(z).x
    assert residual(general.conj().T, x, z) <= 1e-8


def test_torch_gradients_are_not_lost_silently(pytorch):
    torch = pytorch.torch
    matrix, b = pytorch.matrix(A).requires_grad_(), torch.nn.Parameter(pytorch.array(B))
    with pytest.raises(kg.InputError, match="A requires a gradient"):
        kg.CG(matrix)
    with pytest.raises(kg.InputError, match="b requires a gradient"):
        kg.CG(A).solve(b)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert_close(pytorch.host(kg.CG(matrix).solve(b).x), X, 1e-7)


def test_torch_input_may_change_after_the_set_up(pytorch):
    matrix, modes = pytorch.matrix(A), pytorch.array(B)
    solver, options = kg.CG(matrix), kg.AMG(near_nullspace=modes)
    matrix.values().zero_()
    modes.zero_()
    assert_close(solver.solve(B).x, X, 1e-7)
    assert np.array_equal(options.near_nullspace, B)


def test_torch_duplicates_add_up_and_blocks_are_seen(pytorch, device):
    coo = sp.coo_array(A)
    halves = sp.coo_array((np.tile(coo.data / 2, 2), np.tile(coo.coords, 2)), A.shape)
    assert_close(kg.CG(pytorch.matrix(halves, "coo")).solve(B).x, X, 1e-7)
    backend = backends.get(device)
    with backend.active():
        assert StoredMatrix("A", pytorch.matrix(A, "bsr")).to_csr(backend).block_hint == 2


def test_torch_tensors_that_cannot_be_used():
    torch = TorchOn("cpu").torch
    with pytest.raises(kg.InputError, match=r"b must be .* on the CPU or on one NVIDIA GPU.*meta"):
        kg.CG(A).solve(torch.ones(N, device="meta"))
    with pytest.raises(kg.InputError, match="b must be a plain array"):
        torch.vmap(lambda b: kg.CG(A).solve(b).x)(torch.ones(2, N))
    with pytest.raises(kg.InputError, match="1 dense dimensions"):
        kg.CG(torch.eye(4).to_sparse(sparse_dim=1))
    with pytest.raises(kg.InputError, match=r"shape \(2, 4, 4\)"):
        kg.CG(torch.ones(2, 4, 4).to_sparse())


def test_jax_without_64_bits_never_cuts_an_answer_down(jax32):
    b = jax32.array(B.astype(np.float32))
    for apply in (kg.CG(A).solve, kg.TriangularPlan(A).solve, kg.Jacobi().build(A).matvec):
        with pytest.raises(kg.InputError, match=r"answer is in float64.*jax_enable_x64"):
            apply(b)
    assert residual(A, jax32.host(kg.CG(A, dtype="float32").solve(b).x), B) <= 1.1e-4
    nodes = np.float32([[0, 0], [2, 1]])
    modes = jax32.host(kg.rigid_body_modes(jax32.array(nodes)))
    assert np.array_equal(modes, kg.rigid_body_modes(nodes))


def test_jax_padding_is_ignored(jax32):
    single = GENERAL.astype(np.float32)
    coo = sp.coo_array(single)
    padding = np.full((5, 2), N, np.int32)
    data = jax32.array(np.append(coo.data, np.ones(5, np.float32)))
    for padded in (
        jax32.sparse.BCOO(
            (data, jax32.array(np.vstack([np.transpose(coo.coords), padding]))), shape=A.shape
        ),
        jax32.sparse.BCSR(
            (data, *map(jax32.array, (np.append(single.indices, padding[:, 0]), single.indptr))),
            shape=A.shape,
        ),
    ):
        solver = kg.GMRES(padded)
        solver.update(padded)
        assert residual(single, solver.solve(B).x, B) <= 1e-8


def test_jax_transformations(jax32):
    jax, solver = jax32.jax, kg.CG(A, dtype="float32")
    b = jax32.array(B.astype(np.float32))
    for transformed in (jax.jit, jax.grad, jax.vmap):
        with pytest.raises(kg.InputError, match=r"b is being traced.*pure_callback"):
            transformed(lambda b: solver.solve(b).x.sum())(b)
    with pytest.raises(kg.InputError, match="A is being traced"):
        jax.jit(kg.CG)(jax32.matrix(A.astype(np.float32)))
    constant = jax.jit(lambda scale: scale * solver.solve(b).x)(2.0)
    assert_close(np.asarray(constant), 2 * X, 1e-3)


def test_jax_arrays_that_cannot_be_used(jax32):
    gone = jax32.array(B.astype(np.float32))
    gone.delete()
    with pytest.raises(kg.InputError, match="b has been deleted"):
        kg.CG(A).solve(gone)
    parts = jax32.array(np.ones((N, 1), np.float32)), jax32.array(np.zeros((N, 1, 1), np.int32))
    with pytest.raises(kg.InputError, match="n_batch=1"):
        kg.CG(jax32.sparse.BCOO(parts, shape=A.shape))


def test_compat_solves(library):
    seen = []
    x, info = compat.cg(library.matrix(A), library.array(B[:, None]), "Mb", callback=seen.append)
    assert info == 0
    assert_close(library.host(x), X, 1e-4)
    assert np.array_equal(library.host(seen[-1]), library.host(x))
