"""The largest eigenvalue of a smoother's ``W A``, from the coefficients of a few steps of CG."""

from functools import partial

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.kernels import CG, Vectors
from krylovgpu.backends.protocol import Backend, Relaxation
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.backends.shared.storage import store
from krylovgpu.lanczos import extreme_ritz_values

_STEPS = 12
_EXHAUSTED_BELOW = 1e-20  # of the first ρ; later coefficients are rounding noise


def largest_eigenvalue(backend: Backend, A: Csr, W: Array, sizes: Array) -> float:
    """For Hermitian blocks `A`, whose diagonal has the roots `sizes`. It waits only at the end."""
    xp, n, dtype = backend.xp, len(sizes), A.dtype
    matrix, monitor = store(backend, A), backend.monitor(1)
    vectors, cg = backend.kernels(Vectors, n, dtype), backend.kernels(CG, n, dtype)
    first, total = A.halo.first * A.block[0] if A.halo else 0, partial(ranks_of(A).total, backend)
    # As good as random, and the same on every device and any number of ranks.
    r = (sizes * xp.sin(xp.arange(first + 1.0, first + n + 1) ** 2 % 1_000_003)).astype(
        dtype, copy=False
    )
    (d, p, q), (rho, pq) = xp.zeros((3, n), dtype), xp.zeros((2, 2), dtype)
    records, W = xp.zeros((_STEPS + 1, 2), dtype), W.reshape(-1)  # ρ and α
    for step in range(_STEPS):
        vectors.multiply_blocks(A.block[0], W, r, q)
        vectors.dots(q, r, rho)
        total(rho)
        cg.update_direction(d, p, q, rho, records[step])
        matrix.relax(p, q, Relaxation())
        vectors.dots(p, q, pq)
        total(pq)
        cg.update_residual(monitor, r, q, None, pq, rho, records[step + 1])
    coefficients = backend.to_host(records)[1:].real
    with np.errstate(all="ignore"):  # on an indefinite matrix, only the steps before it shows
        shares, alphas = coefficients[:, 0] / coefficients[0, 0], coefficients[:, 1]
        steps = np.cumprod((shares > _EXHAUSTED_BELOW) & (alphas > 0)).sum()
    return max(1.0, extreme_ritz_values(*coefficients[:steps].T)[1]) if steps else 1.0
