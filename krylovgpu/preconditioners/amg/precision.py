"""Whether a cycle can run in single precision."""

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Backend, Relaxation
from krylovgpu.preconditioners.amg.hierarchy import CycleMatrices
from krylovgpu.preconditioners.amg.level import squared_entries

# A cycle's rounding errors grow with what it amplifies, which is about the condition number.
_MOST_AMPLIFICATION = 1e7
_LEAST_SCALE = 1e-16  # scaled residuals must stay clear of underflow


def obstacle_to_single(backend: Backend, operators: CycleMatrices) -> str:
    """Empty if there is none."""
    gains, inverse = operators.weights[1:], operators.matrices[-1].get("inverse")
    last = [] if inverse is None else [inverse.values]
    # The coarse levels' gains overstate the amplification, but are known without a product.
    if _largest(backend, gains + last) > _MOST_AMPLIFICATION:
        squares = _squared_norms(backend, operators)
        gains = [gain * square for gain, square in zip(gains, squares, strict=True)]
        last = [values * (squares[-1][:, None] * squares[-1]).ravel() ** 0.5 for values in last]
        amplification = _largest(backend, gains + last)
        if amplification > _MOST_AMPLIFICATION:
            return f"the condition number is above {amplification:.0e}, too large for single"
    if float(operators.scales.min()) < _LEAST_SCALE:
        return "the diagonal spans too many orders of magnitude for single"
    return ""


def _squared_norms(backend: Backend, operators: CycleMatrices) -> list[Array]:
    """Of each coarse unknown's basis function, to a factor of about four.

    Smoothing shrinks that of a small aggregate, level after level, and its gain grows to match.
    """
    squares = [backend.xp.ones_like(operators.weights[0])]
    for R in (matrices["R"] for matrices in operators.matrices[:-1]):
        squares.append(backend.xp.empty(R.n, R.dtype))
        squared = backend.matrix(squared_entries(R))
        squared.relax(squares[-2], squares[-1], Relaxation())
    return squares[1:]


def _largest(backend: Backend, arrays: list[Array]) -> float:
    return float(abs(backend.xp.concatenate(arrays)).max())
