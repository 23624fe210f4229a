"""PyTorch's own checks and transformations."""

import numpy as np
import pytest

import krylovgpu as kg
from tests.gradients.support import (
    GENERAL,
    SYMMETRIC,
    B,
    G,
    N,
    Torch,
    assert_derivatives,
    scrambled,
)
from tests.inputs.test_foreign_streams import largest_host_transfer, late_torch
from tests.support import assert_close, dominant, random_values, residual, tridiagonal

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* support is in beta")
EXACT = kg.Krylov("gmres", rtol=1e-13)
LARGE = tridiagonal(300_000, -1, 4, -1)


def leaves(pytorch, *arrays):
    return [pytorch.array(each).requires_grad_() for each in arrays]


def from_parts(pytorch, A, solver):
    indices, solve = pytorch.indices(A), pytorch.module.solve
    return lambda values, b: solve((*indices, values), b, solver)


def dense_solve(pytorch, A):
    rows, columns = (pytorch.array(each).long() for each in A.tocoo().coords)
    positions = torch.nn.functional.one_hot(rows * N + columns, N * N).double()
    return lambda values, b: torch.linalg.solve((values @ positions).reshape(N, N), b)


def assert_same(pytorch, ours, expected):
    flatten = torch.utils._pytree.tree_leaves
    for one, other in zip(flatten(ours), flatten(expected), strict=True):
        assert_close(pytorch.host(one), pytorch.host(other), 1e-6)


@pytest.mark.parametrize(
    ("layout", "dtype"),
    [(layout, "float64") for layout in ("csr", "csc", "coo", "parts")]
    + [(layout, "complex128") for layout in ("coo", "parts")],
)
def test_gradcheck(pytorch, layout, dtype):
    A = dominant(5, dtype, hermitian=False)
    A = A.asformat(layout) if layout in ("csr", "csc") else scrambled(A)
    is_parts = layout == "parts"
    solve = from_parts(pytorch, A, EXACT) if is_parts else pytorch.function(A, EXACT)
    inputs = leaves(pytorch, A.data, random_values((5, 2), dtype))
    # A GPU adds up gradients in no fixed order.
    options = {"fast_mode": True, "nondet_tol": 1e-10}
    assert torch.autograd.gradcheck(solve, inputs, check_forward_ad=is_parts, **options)
    assert torch.autograd.gradgradcheck(solve, inputs, check_fwd_over_rev=is_parts, **options)


@pytest.mark.parametrize("solver", [None, kg.Krylov("cg", kg.IC0(), rtol=1e-13)])
def test_gradcheck_on_single_entries_of_a_symmetric_matrix(pytorch, solver):
    inputs = leaves(pytorch, SYMMETRIC.data, B)
    assert torch.autograd.gradcheck(pytorch.function(SYMMETRIC, solver), inputs, nondet_tol=1e-7)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_large_sparse_leaf_gets_a_sparse_gradient_twice_over(pytorch, layout):
    A, b = pytorch.matrix(LARGE, layout).requires_grad_(), pytorch.array(np.ones(LARGE.shape[0]))
    for _ in range(2):
        x = pytorch.module.solve(A, b, kg.Krylov("cg"))
        x.sum().backward()
    assert A.grad.layout == (torch.sparse_csr if layout == "csr" else torch.sparse_coo)
    gradient = A.grad.to_sparse_coo().coalesce()
    rows, columns = gradient.indices()
    assert len(rows) == LARGE.nnz
    assert_same(pytorch, gradient.values(), -2 * x[rows] * x[columns])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_complex_sparse_leaf(pytorch, layout):
    A, g = dominant(N, "complex128", hermitian=False), random_values(N, "complex128")
    leaf, (b,) = pytorch.matrix(A, layout).requires_grad_(), leaves(pytorch, B)
    x = pytorch.module.solve(leaf, b)
    x.backward(pytorch.array(g))
    of_values = pytorch.host(leaf.grad.to_dense())[A.tocoo().coords]
    assert_derivatives(A, B, g, pytorch.host(x), [of_values, pytorch.host(b.grad)])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_second_derivatives_in_a_sparse_leaf(pytorch, layout):
    def curvature(solve, A, entries):
        (gradient,) = torch.autograd.grad(solve(A, b).square().sum(), A, create_graph=True)
        return (
            torch.autograd.grad((entries(gradient) * mask).square().sum(), A)[0].to_dense() * mask
        )

    b, mask = pytorch.array(B), pytorch.array(GENERAL.toarray() != 0)
    A, dense = (pytorch.matrix(GENERAL, each).requires_grad_() for each in (layout, "dense"))
    ours = curvature(pytorch.module.solve, A, lambda g: g.to_sparse_coo().to_dense())
    assert_same(pytorch, ours, curvature(torch.linalg.solve, dense, lambda g: g))


@pytest.mark.parametrize("layout", ["csr", "coo", "coalesced", "converted"])
def test_hessian_vector_products_through_the_constructors(pytorch, layout):
    A = GENERAL if layout == "csr" else scrambled(GENERAL)
    matrix, b = pytorch.matrix_of(A), pytorch.array(B)
    then = {"coalesced": torch.Tensor.coalesce, "converted": torch.Tensor.to_sparse_csr}

    def solve(values, b):
        return pytorch.module.solve(then.get(layout, lambda A: A)(matrix(values)), b)

    def product(solve):
        values, direction = pytorch.array(A.data), pytorch.array(random_values(A.nnz, "float64"))
        return torch.autograd.functional.hvp(lambda v: solve(v, b).sin().sum(), values, direction)

    assert_same(pytorch, product(solve), product(dense_solve(pytorch, A)))


def test_a_dense_backward_pass_of_pytorchs_own_is_announced(pytorch):
    A = pytorch.matrix_of(LARGE)(*leaves(pytorch, LARGE.data))
    with pytest.warns(UserWarning, match="dense matrix of 300,000 rows"):
        pytorch.module.solve(2 * A, pytorch.array(np.ones(300_000)), kg.Krylov("cg"))


def test_values_changed_in_place_never_give_a_wrong_gradient(pytorch):
    values, (b,) = pytorch.array(GENERAL.data), leaves(pytorch, B)
    x = pytorch.module.solve(pytorch.matrix_of(GENERAL)(values), b)
    values *= 2
    x.backward(pytorch.array(G))
    assert_close(pytorch.host(b.grad), np.linalg.solve(GENERAL.toarray().T, G), 1e-6)

    A = pytorch.matrix_of(GENERAL)(values.requires_grad_())
    with torch.no_grad():
        values *= 2
    with pytest.raises(kg.InputError, match="make the sparse tensor again"):
        pytorch.module.solve(A, b)


def transformations(solve, values, b):
    func, stacks = torch.func, (torch.stack([values, 2 * values]), torch.stack([b, b.flip(0), -b]))
    gradient = func.grad(lambda *inputs: solve(*inputs).sin().sum(), argnums=(0, 1))
    return [
        gradient(values, b),
        func.vmap(func.vmap(gradient, (None, 0)), (0, None))(*stacks),
        func.vmap(solve)(stacks[0], stacks[1][:2]),
        func.jacrev(solve, argnums=(0, 1))(values, b),
        func.jacfwd(solve, argnums=(0, 1))(values, b),
        func.hessian(lambda values: solve(values, b).sin().sum())(values),
    ]


def test_torch_func_on_the_parts_of_a_matrix(pytorch, solver_for):
    inputs = pytorch.array(GENERAL.data), pytorch.array(B)
    ours = transformations(from_parts(pytorch, GENERAL, solver_for(GENERAL)), *inputs)
    assert_same(pytorch, ours, transformations(dense_solve(pytorch, GENERAL), *inputs))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_torch_func_in_b_with_a_sparse_tensor(pytorch, layout):
    def results(solve, layout):
        A, func, b = pytorch.matrix(GENERAL, layout), torch.func, pytorch.array(B)
        gradient = func.grad(lambda b: solve(A, b).sin().sum())
        jacobians = [each(lambda b: solve(A, b))(b) for each in (func.jacrev, func.jacfwd)]
        return func.vmap(gradient)(torch.stack([b, -2 * b])), jacobians

    assert_same(
        pytorch, results(pytorch.module.solve, layout), results(torch.linalg.solve, "dense")
    )


def test_torch_func_grad_through_a_coo_tensor(pytorch):
    def derivatives(solve):
        first = torch.func.grad(lambda values: solve(values, pytorch.array(B)).sin().sum())
        second = torch.func.grad(lambda values: first(values).square().sum())
        return [each(pytorch.array(A.data)) for each in (first, second)]

    A = scrambled(GENERAL)
    assert_same(pytorch, derivatives(pytorch.function(A)), derivatives(dense_solve(pytorch, A)))


@pytest.mark.parametrize("form", ["parts", "csr", "coo"])
def test_compile(pytorch, solver_for, form):
    torch.compiler.reset()
    A, solver = GENERAL.tocoo() if form == "coo" else GENERAL, solver_for(GENERAL)
    solve = from_parts(pytorch, A, solver) if form == "parts" else pytorch.function(A, solver)
    compiled = torch.compile(
        lambda values, b: solve(values / 2, b / 2), fullgraph=form == "parts", backend="aot_eager"
    )
    for matrix in (A, 2 * A):
        x, backward = pytorch.vjp(compiled, matrix.data, B)
        assert_derivatives(matrix, B, G, x, backward(G))


def test_the_operator_obeys_pytorchs_rules(pytorch):
    tensors = *pytorch.indices(GENERAL), pytorch.array(GENERAL.data), pytorch.array(B[:, None])
    report = torch.library.opcheck(torch.ops.krylovgpu.solve, (*tensors, "csr", 0, "raise", 1, 0))
    assert set(report.values()) == {"SUCCESS"}


def test_bad_parts(pytorch):
    (indptr, indices), values = pytorch.indices(GENERAL), pytorch.array(GENERAL.data)
    for parts, cause in [
        ((indptr[1:], indices, values), "index pointers of A have shape"),
        ((indptr, indices, values[1:]), "one number for each index"),
        ((indptr, indices + N, values), "out of the range"),
        ((indptr // 2, indices, values), "indptr ends at"),
        ((indptr, indices.double(), values), "must be integers"),
        ((indices, values), r"shape \(2, nnz\)"),
        ((indptr, indices, values.to("meta")), "on one device"),
    ]:
        with pytest.raises(kg.InputError, match=cause):
            pytorch.module.solve(parts, pytorch.array(B))


@pytest.mark.gpu
def test_on_a_busy_stream_and_without_the_host(tmp_path):
    pytorch, b = Torch("cuda"), random_values(LARGE.shape[0], "float64")
    solve = pytorch.function(LARGE, kg.CG(LARGE, preconditioner=kg.Jacobi(), device="cuda"))
    values, rhs = leaves(pytorch, LARGE.data, b)

    def step(scale):
        return torch.autograd.grad(solve(scale * values, rhs), [values, rhs], rhs.detach())[1]

    step(2)
    assert largest_host_transfer(torch, lambda: step(3), tmp_path / "trace.json") < len(b)
    four = pytorch.array(4.0)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert residual(4 * LARGE, pytorch.host(step(late_torch(torch, four))), b) <= 1e-8
