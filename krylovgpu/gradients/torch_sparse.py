"""Taking PyTorch's sparse tensors apart, with derivatives that stay sparse at every order.

PyTorch's own formulas do not: the backward pass of `sparse_csr_tensor` forms a dense matrix, and
that of `sparse_coo_tensor` cannot be differentiated, so second derivatives silently lose terms.
"""

import warnings
from functools import partial
from typing import Any

import torch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack

from krylovgpu.errors import InputError

_COMPRESSED_CONSTRUCTOR = "SparseCompressedTensorBackward0"
_COO_CONSTRUCTOR = "SparseCooTensorWithDimsAndTensorsBackward0"
_DENSE_IS_COSTLY_FROM_ROWS = 2000


def take_apart(A: torch.Tensor) -> tuple[str, torch.Tensor, torch.Tensor, torch.Tensor]:
    """The layout, the two arrays of indices, and the values with their way back to `A`."""
    layout = str(A.layout).removeprefix("torch.sparse_")
    if layout not in ("csr", "csc", "coo"):
        raise InputError(
            f"A has the layout {A.layout}; it must be CSR, CSC or COO, as from A.to_sparse_csr()"
        )
    if layout == "coo":
        if A.dense_dim():
            raise InputError("A has a dense dimension; both of its dimensions must be sparse")
        A = A.coalesce()
        rows, columns = A.indices()
        return layout, rows, columns, _Gather.apply(A, layout, rows, columns, True)
    # torch.func cannot wrap a compressed tensor, so to it this one is a constant.
    with temporarily_clear_interpreter_stack():
        if layout == "csr":
            indices = A.crow_indices(), A.col_indices()
        else:
            indices = A.ccol_indices(), A.row_indices()
        if A.grad_fn and A.grad_fn.name() == _COMPRESSED_CONSTRUCTOR and torch.is_grad_enabled():
            return layout, *indices, _values_given_to(A.grad_fn)
        return layout, *indices, _Gather.apply(A, layout, *indices, True)


def coordinates(
    layout: str, first: torch.Tensor, second: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The row and the column of each stored entry."""
    if layout == "coo":
        return first, second
    entries = torch.arange(second.shape[0], dtype=first.dtype, device=first.device)
    lines = torch.searchsorted(first[1:].contiguous(), entries, right=True)
    return (lines, second) if layout == "csr" else (second, lines)


def _values_given_to(constructor: Any) -> torch.Tensor:
    try:
        return constructor._saved_values
    except RuntimeError as error:
        raise InputError(
            "the values of A have been changed in place, or a backward pass has gone through A, "
            "since A was made; make the sparse tensor again from its values in each step"
        ) from error


class _Gather(torch.autograd.Function):
    """The entries of a matrix on a pattern, which `is_own` says is just what the matrix stores."""

    generate_vmap_rule = True

    @staticmethod
    def forward(A: Any, layout: str, first: Any, second: Any, is_own: bool) -> torch.Tensor:
        if is_own:  # a copy, since autograd would miss a change to the tensor that A was made of
            return A.values().clone()
        mask = _coo(torch.ones_like(second, dtype=A.dtype), layout, first, second, A.shape)
        A = A if A.layout is torch.strided else A.to_sparse_coo()
        return A.sparse_mask(mask)._values()

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        A, context.layout, *indices, context.is_own = inputs
        context.save_for_backward(*indices)
        context.shape, context.is_csr = A.shape, A.layout is torch.sparse_csr
        if context.is_own:
            _mend_constructors(A)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        pattern = context.layout, *context.saved_tensors
        form = "csr" if context.is_csr and context.layout == "csr" else "coo"
        is_coalesced = context.is_own and context.layout == "coo"
        return _Scatter.apply(gradient, *pattern, context.shape, form, is_coalesced), *[None] * 4


class _Scatter(torch.autograd.Function):
    """The adjoint of `_Gather`. It never gives CSC, which PyTorch cannot put in `A.grad`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        values: Any, layout: str, first: Any, second: Any, shape: Any, form: str, is_coalesced: bool
    ) -> torch.Tensor:
        values = values.resolve_conj().contiguous()
        if form == "csr":
            return torch.sparse_csr_tensor(first, second, values, shape, check_invariants=False)
        return _coo(values, layout, first, second, shape, is_coalesced)

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        context.layout = inputs[1]
        context.save_for_backward(*inputs[2:4])

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return _Gather.apply(gradient, context.layout, *context.saved_tensors, False), *[None] * 6


def _coo(
    values: Any, layout: str, first: Any, second: Any, shape: Any, is_coalesced: bool = False
) -> torch.Tensor:
    indices = torch.stack([each.long() for each in coordinates(layout, first, second)])
    return torch.sparse_coo_tensor(
        indices, values, shape, check_invariants=False, is_coalesced=is_coalesced
    )


def _mend_constructors(A: torch.Tensor) -> None:
    """Follow the operations on whole matrices that led to `A`, back to where each was made."""
    nodes, seen = [A.grad_fn], set()
    while nodes:
        node = nodes.pop()
        if node is None or node in seen or list(node._input_metadata[0].shape) != list(A.shape):
            continue
        seen.add(node)
        if node.name() == _COMPRESSED_CONSTRUCTOR and A.shape[0] >= _DENSE_IS_COSTLY_FROM_ROWS:
            warnings.warn(
                "A was computed from another CSR or CSC tensor, for whose values PyTorch's "
                f"backward pass forms a dense matrix of {A.shape[0]:,} rows. Do the arithmetic on "
                "the values, and make the sparse tensor last.",
                stacklevel=2,
            )
        elif node.name() == _COO_CONSTRUCTOR and __name__ not in node.metadata:
            node.metadata[__name__] = True
            node.register_hook(partial(_gather_again, *node._saved_result._indices()))
        nodes += [each for each, _ in node.next_functions]


def _gather_again(rows: Any, columns: Any, _: Any, gradients: Any) -> Any:
    """In a backward pass that is itself recorded, the constructor's answer with its derivative."""
    (gradient,) = gradients
    if gradient is None or not torch.is_grad_enabled():
        return None
    return (_Gather.apply(gradient, "coo", rows, columns, False),)
