"""What the choice of an ordering asks of a matrix; the twin of `traits.cu`."""

import numpy as np
import scipy.sparse as sp

from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.protocol import DiagonalTraits


def bandwidth(csr: Csr) -> int:
    return csr.bandwidth(np)


def diagonal_traits(csr: Csr, share: float) -> DiagonalTraits:
    A = sp.csr_array((csr.values, csr.indices, csr.indptr), (csr.n, csr.n))
    diagonal, sums = A.diagonal(), abs(A) @ np.ones(csr.n)
    has_one_sign = (diagonal.real > 0).all() or (diagonal.real < 0).all()
    return DiagonalTraits(bool(has_one_sign), bool((sums <= (1 + share) * abs(diagonal)).all()))
