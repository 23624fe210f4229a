"""The coarsest level's dense solve: LAPACK on the CPU, cuSOLVER on a GPU."""

from contextlib import suppress

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend


def dense_inverse(backend: Backend, A: Csr, noise: float, hermitian: bool) -> Csr:
    """The inverse, as a full matrix. Singular values up to `noise` count as the largest one.

    Inverting them would amplify rounding errors, and dropping them would leave a singular result.
    """
    xp, n = backend.xp, A.n
    dense = xp.zeros((n, n), A.dtype)
    dense[backend.entry_rows(A.indptr, A.nnz), A.indices] = A.values
    inverse = _by_elimination(backend, dense, noise) if n else dense
    if inverse is None:
        inverse = _by_spectrum(backend, dense, noise, hermitian)
    elif hermitian:
        inverse = (inverse + inverse.conj().T) / 2
    columns = xp.arange(n * n, dtype=np.int32) % max(n, 1)
    return Csr(xp.arange(n + 1, dtype=np.int32) * n, columns, inverse.ravel())


def _by_elimination(backend: Backend, dense: Array, noise: float) -> Array | None:
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        inverse = backend.xp.linalg.inv(dense)
        if float(abs(inverse).sum()) * noise < 1:  # the sum bounds the 2-norm; NaN fails
            return inverse
    return None


def _by_spectrum(backend: Backend, dense: Array, noise: float, hermitian: bool) -> Array:
    xp = backend.xp
    if hermitian:
        values, left = xp.linalg.eigh(dense)
        right = left
    else:
        left, values, adjoint_right = xp.linalg.svd(dense)
        right = adjoint_right.conj().T
    largest = float(values[abs(values).argmax()])
    values = xp.where(abs(values) > noise, values, largest if abs(largest) > noise else np.inf)
    return (right / values) @ left.conj().T
