"""Eigenvalues from the coefficients of CG."""

import numpy as np
from numpy.typing import NDArray


def extreme_ritz_values(rho: NDArray[np.float64], alpha: NDArray[np.float64]) -> list[float]:
    """Of the Lanczos matrix that CG has built in passing."""
    from scipy.linalg import eigvalsh_tridiagonal

    beta, inverse = rho[1:] / rho[:-1], alpha[0] / alpha  # scaled, so that no square overflows
    diagonal = inverse + np.append(0, beta * inverse[:-1])
    beside = np.sqrt(beta) * inverse[:-1]
    ends = (eigvalsh_tridiagonal(diagonal, beside, "i", (k, k))[0] for k in (0, len(rho) - 1))
    return [float(end / alpha[0]) for end in ends]
