"""PyTorch and JAX behind one face, for the tests that both must pass."""

import os
import warnings

import numpy as np
import pytest
import scipy.sparse as sp

# JAX would take three quarters of the GPU from the tests that follow.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


class TorchOn:
    layouts = ("dense", "csr", "csc", "coo", "bsr")

    def __init__(self, device):
        self.torch, self.device = pytest.importorskip("torch"), device
        if device == "cuda" and not self.torch.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")

    def array(self, values):
        return self.torch.tensor(np.asarray(values), device=self.device)

    def matrix(self, A, layout="csr"):
        if layout == "dense":
            return self.array(A.toarray())
        if layout == "coo":
            coo = sp.coo_array(A)
            parts = (np.array(coo.coords, np.int64), coo.data)
        else:
            A = A.tobsr((2, 2)) if layout == "bsr" else A.asformat(layout)
            A.sort_indices()
            parts = (A.indptr, A.indices, A.data)
        build = getattr(self.torch, f"sparse_{layout}_tensor")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse .* support is in beta")
            return build(*map(self.array, parts), A.shape, check_invariants=False)

    def host(self, tensor):
        assert type(tensor) is self.torch.Tensor
        assert tensor.device.type == self.device
        return tensor.cpu().numpy()

    def address(self, tensor):
        return tensor.data_ptr()

    def stored_values(self, matrix):
        return matrix.values()


class JaxOn:
    layouts = ("dense", "csr", "coo", "CSR", "CSC", "COO")

    def __init__(self, device):
        self.jax, self.device = pytest.importorskip("jax"), device
        self.sparse = pytest.importorskip("jax.experimental.sparse")
        try:
            self.home = self.jax.devices(device)[0]
        except RuntimeError:
            pytest.skip("this JAX has no CUDA")

    def array(self, values):
        return self.jax.device_put(np.array(values), self.home)

    def matrix(self, A, layout="csr"):
        if layout == "dense":
            return self.array(A.toarray())
        A = A.asformat(layout.lower())
        if layout == "coo":
            parts = (A.data, np.transpose(A.coords))
        else:
            parts = (A.data, *A.coords) if layout == "COO" else (A.data, A.indices, A.indptr)
        build = getattr(self.sparse, {"csr": "BCSR", "coo": "BCOO"}.get(layout, layout))
        return build(tuple(map(self.array, parts)), shape=A.shape)

    def host(self, array):
        assert isinstance(array, self.jax.Array)
        assert array.devices() == {self.home}
        return np.asarray(array)

    def address(self, array):
        return array.unsafe_buffer_pointer()

    def stored_values(self, matrix):
        return matrix.data


def address_of(array):
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr
