"""Sparse solves that PyTorch can differentiate; ``docs/gradients.md`` is the manual."""

import ctypes
from typing import Any
from weakref import WeakValueDictionary

from krylovgpu.errors import InputError
from krylovgpu.gradients.arguments import AnySolver, OnFailure, check_arguments, check_entries
from krylovgpu.gradients.assembly import Pattern
from krylovgpu.gradients.buffers import solve_into
from krylovgpu.gradients.cache import clear_cache
from krylovgpu.gradients.requirement import requiring
from krylovgpu.gradients.task import ConvergenceError, Task

with requiring("torch"):
    import torch
    from torch import Tensor

    from krylovgpu.gradients.torch_sparse import coordinates, take_apart

__all__ = ["ConvergenceError", "clear_cache", "solve"]

# An operator takes only tensors and plain values, so it finds its solver here, by `id`.
_SOLVERS: WeakValueDictionary[int, Any] = WeakValueDictionary()
_NO_SOLVER = 0


def solve(
    A: Tensor | tuple[Tensor, ...],
    b: Tensor,
    solver: AnySolver = None,
    *,
    on_failure: OnFailure = "raise",
) -> Tensor:
    """Solve ``A x = b``, with derivatives of any order in `b` and in the stored values of `A`.

    Parameters
    ----------
    A : sparse tensor or tuple of tensors
        CSR, CSC or COO. In its place, ``(crow_indices, col_indices, values)`` or ``(indices,
        values)`` also pass through all of `torch.func`, and `torch.compile` with no graph break.
    b : tensor of shape (n,) or (n, k)
        On the device of `A`.
    solver : Krylov, solver or Auto, optional
        A solver that has been built on the pattern of `A` is updated to its values. By default
        the method is chosen as by `kg.Auto`.
    on_failure : {"raise", "warn"}
        Whether a solve that does not converge, forward or backward, raises `ConvergenceError` or
        gives a `ConvergenceWarning` and goes on with what it has.

    Returns
    -------
    x : tensor
        In the shape of `b`, and the type that holds both `A` and `b`.

    Examples
    --------
    >>> import torch, krylovgpu.torch
    >>> values = torch.tensor([2.0, 4.0], requires_grad=True)
    >>> A = torch.tensor([[0, 1], [0, 1]]), values
    >>> krylovgpu.torch.solve(A, torch.ones(2)).sum().backward()
    >>> values.grad
    tensor([-0.2500, -0.0625])
    """
    if not isinstance(b, Tensor) or b.layout != torch.strided:
        kind = b.layout if isinstance(b, Tensor) else type(b).__name__
        raise InputError(f"b must be a dense PyTorch tensor, not {kind}")
    if isinstance(A, Tensor):
        return _solve_sparse(A, b, solver, on_failure)
    if not (isinstance(A, tuple) and len(A) in (2, 3) and all(isinstance(a, Tensor) for a in A)):
        raise InputError(
            "A must be a sparse PyTorch tensor, or the tensors (crow_indices, col_indices, values) "
            f"or (indices, values), not {type(A).__name__}"
        )
    if len(A) == 2 and (A[0].ndim != 2 or A[0].shape[0] != 2):
        raise InputError(f"the indices of A must have shape (2, nnz), not {tuple(A[0].shape)}")
    layout, parts = ("csr", A) if len(A) == 3 else ("coo", (A[0][0], A[0][1], A[1]))
    return _solve_parts(layout, *parts, b, _NO_SOLVER if solver is None else id(solver), on_failure)


@torch.compiler.disable  # it cannot trace a sparse tensor
def _solve_sparse(A: Tensor, b: Tensor, solver: AnySolver, on_failure: str) -> Tensor:
    check_arguments(tuple(A.shape), tuple(b.shape), solver, on_failure)
    return _solve_parts(*take_apart(A), b, _NO_SOLVER if solver is None else id(solver), on_failure)


@torch.compiler.allow_in_graph
def _solve_parts(
    layout: str, first: Tensor, second: Tensor, values: Tensor, b: Tensor, key: int, on_failure: str
) -> Tensor:
    """The compiler passes no objects, so `key` is the `id` of the solver that `solve` holds."""
    solver = None if key == _NO_SOLVER else ctypes.cast(key, ctypes.py_object).value
    n = b.shape[0] if b.ndim else 1
    check_arguments((n, n), tuple(b.shape), solver, on_failure)
    check_entries(layout, n, *(tuple(each.shape) for each in (values, first, second)))
    devices = {each.device for each in (first, second, values, b)}
    if len(devices) > 1:
        raise InputError(f"A and b must be on one device, not on {sorted(map(str, devices))}")
    if solver is not None:
        _SOLVERS[key] = solver
    dtype = _value_type(torch.promote_types(values.dtype, b.dtype))
    values = values.to(dtype if values.is_complex() else dtype.to_real())
    block = (b if b.ndim == 2 else b.unsqueeze(1)).to(dtype)
    x = _Solve.apply(first, second, values, block, layout, key, on_failure, False, False)
    return x if b.ndim == 2 else x.squeeze(1)


def _value_type(dtype: torch.dtype) -> torch.dtype:
    """Half precision counts as single, and integers as double."""
    is_inexact = dtype.is_floating_point or dtype.is_complex
    return torch.promote_types(dtype, torch.float32 if is_inexact else torch.float64)


# The host takes part in a solve, so a CUDA graph cannot replay it.
@torch.library.custom_op("krylovgpu::solve", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def _operator(
    first: Tensor,
    second: Tensor,
    values: Tensor,
    b: Tensor,
    layout: str,
    key: int,
    on_failure: str,
    is_adjoint: bool,
    is_derivative: bool,
) -> Tensor:
    solver = _SOLVERS.get(key)
    if solver is None and key != _NO_SOLVER:
        raise InputError("the solver of a compiled function must live until its backward pass")
    x = _empty_solution(first, second, values, b)
    out, first, second, values, b = map(_exported, (x, first, second, values, b))
    address = 0
    if x.is_cuda:
        (stream := torch.cuda.current_stream(x.device)).synchronize()
        address = stream.cuda_stream
    task = Task("C" if is_adjoint else "N", is_derivative, on_failure)
    pattern = Pattern(layout, x.shape[-2], False, first, second)
    solve_into(out, solver, task, pattern, values, b, lambda: address)
    return x


def _exported(tensor: Tensor) -> Any:
    tensor = tensor.detach().resolve_conj().resolve_neg()  # DLPack carries none of these marks
    return _WithoutWaiting(tensor) if tensor.is_cuda else tensor


class _WithoutWaiting:
    """Its user waits for the stream once. A tensor's own export would do so for each tensor."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self.shape, self.device = tensor, tensor.shape, tensor.device
        self.__dlpack_device__ = tensor.__dlpack_device__

    def __dlpack__(self, **_: Any) -> Any:
        return torch.utils.dlpack.to_dlpack(self._tensor)


def _empty_solution(first: Tensor, second: Tensor, values: Tensor, b: Tensor, *_: Any) -> Tensor:
    if b.ndim == 2:  # under no `vmap`
        return b.new_empty(b.shape)
    batch = torch.broadcast_shapes(b.shape[:-2], *(a.shape[:-1] for a in (first, second, values)))
    return b.new_empty((*batch, *b.shape[-2:]))


def _rows_of(block: Tensor, rows: Tensor) -> Tensor:
    """On a GPU, PyTorch gathers rows of length 1 far more slowly than entries."""
    if block.shape[1] == 1:
        return block.squeeze(1).index_select(0, rows).unsqueeze(1)
    return block.index_select(0, rows)


def _mapped(_: Any, axes: Any, *arguments: Any) -> tuple[Tensor, int]:
    tensors = (
        tensor.unsqueeze(0) if axis is None else tensor.movedim(axis, 0)
        for tensor, axis in zip(arguments[:4], axes, strict=False)
    )
    return _operator(*tensors, *arguments[4:]), 0


_operator.register_fake(_empty_solution)
_operator.register_vmap(_mapped)


class _Solve(torch.autograd.Function):
    """The operator's derivatives, in the form that `torch.func` accepts.

    With ``M x = b``, where M is A or its adjoint: ``dx = M⁻¹(db − dM x)``. So a cotangent g gives
    ``y = M⁻ᴴ g`` for b, and the entries of ``−y xᴴ`` for M.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Tensor:
        return _operator(*arguments)

    @staticmethod
    def setup_context(context: Any, inputs: Any, x: Tensor) -> None:
        first, second, values, _, layout, key, on_failure, context.is_adjoint, _ = inputs
        context.save_for_backward(first, second, values, x)
        context.save_for_forward(first, second, values, x)
        context.layout, context.options = layout, (layout, key, on_failure)
        context.solver = _SOLVERS.get(key)  # which then lives as long as the graph

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        first, second, values, x = context.saved_tensors
        y = _Solve.apply(
            first, second, values, gradient, *context.options, not context.is_adjoint, True
        )
        of_values = None
        if context.needs_input_grad[2]:
            rows, columns = coordinates(context.layout, first, second)
            left, right = (x, y) if context.is_adjoint else (y, x)
            products = _rows_of(-left, rows) * _rows_of(right.conj(), columns)
            products = products if values.is_complex() else products.real
            of_values = products.squeeze(1) if products.shape[1] == 1 else products.sum(1)
            of_values = of_values.to(values.dtype)
        return None, None, of_values, y, *[None] * 5

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Tensor:
        first, second, values, x = context.saved_tensors
        (rows, columns), (change, rhs) = coordinates(context.layout, first, second), tangents[2:4]
        if context.is_adjoint:
            rows, columns, change = columns, rows, change.conj()
        products = change.unsqueeze(1) * _rows_of(x, columns)
        rhs = rhs.index_add(0, rows, -products)
        return _Solve.apply(first, second, values, rhs, *context.options, context.is_adjoint, True)
