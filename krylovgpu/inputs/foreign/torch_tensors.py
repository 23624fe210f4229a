"""PyTorch's dense and sparse tensors."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

from krylovgpu.backends import dlpack
from krylovgpu.backends.arrays import Array, DType
from krylovgpu.errors import InputError
from krylovgpu.inputs.foreign.library import SparseArrays


@dataclass(frozen=True)
class Torch:
    torch: ModuleType

    def is_sparse(self, given: Any) -> bool:
        return str(given.layout).startswith("torch.sparse")

    def dense(self, name: str, given: Any) -> Array:
        tensor = self._detached(name, given)
        if self.is_sparse(tensor):
            tensor = tensor.to_dense()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()
        elif tensor.is_complex() and tensor.element_size() < 8:
            tensor = tensor.cfloat()
        # DLPack carries neither mark, and would pass a negative view on with the wrong sign.
        return dlpack.view(name, tensor.resolve_conj().resolve_neg())

    def sparse(self, name: str, given: Any) -> SparseArrays:
        tensor = self._detached(name, given)
        layout, shape = str(tensor.layout).removeprefix("torch.sparse_"), tuple(tensor.shape)
        if tensor.dense_dim() or layout not in ("csr", "csc", "bsr", "coo"):
            raise InputError(
                f"{name} has the layout {tensor.layout} with {tensor.dense_dim()} dense "
                "dimensions; it must be CSR, CSC, BSR or COO with none"
            )
        if layout == "coo":  # the public accessors refuse a tensor that has not been coalesced
            row, col = self.dense(name, tensor._indices())
            return SparseArrays(layout, shape, self.dense(name, tensor._values()), row=row, col=col)
        if layout == "csc":
            parts = tensor.values(), tensor.ccol_indices(), tensor.row_indices()
        else:
            parts = tensor.values(), tensor.crow_indices(), tensor.col_indices()
        return SparseArrays(layout, shape, *(self.dense(name, part) for part in parts))

    def holds(self, dtype: DType) -> bool:
        return True

    def copy_of(self, array: Array, like: Any) -> Any:
        tensor = self.torch.from_dlpack(array).clone(memory_format=self.torch.contiguous_format)
        dlpack.view("the answer", tensor)  # waits for the copy
        return tensor

    def _detached(self, name: str, tensor: Any) -> Any:
        if not tensor.requires_grad:
            return tensor
        if self.torch.is_grad_enabled():
            raise InputError(
                f"{name} requires a gradient, which would be lost: this call is not "
                "differentiable. Detach the tensor, or call under torch.no_grad(). For gradients, "
                "use krylovgpu.torch.solve."
            )
        return tensor.detach()
