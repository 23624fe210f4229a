"""Whether a cycle can run in single precision."""

from krylovgpu.backends.arrays import Array, Scales
from krylovgpu.backends.protocol import Backend, Relaxation
from krylovgpu.backends.ranks import Ranks
from krylovgpu.backends.shared.halo import with_ghosts
from krylovgpu.preconditioners.amg.hierarchy import CycleMatrices, Scaled
from krylovgpu.preconditioners.amg.level import squared_entries

# A cycle's rounding errors grow with what it amplifies, which is about the condition number.
_MOST_AMPLIFICATION = 1e7
_LEAST_SCALE = 1e-16  # scaled residuals must stay clear of underflow
ILL_CONDITIONED = "the condition number is above"


def obstacle_to_single(backend: Backend, ranks: Ranks, operators: CycleMatrices) -> str:
    """Empty if there is none."""
    # The coarse levels' gains overstate the amplification, but are known without a product.
    gain = ranks.max(backend.to_host(operators.extremes)[0]) ** 2
    if max(gain, operators.largest_of_inverse) > _MOST_AMPLIFICATION:
        amplification = ranks.max(_amplification(backend, operators))
        if amplification > _MOST_AMPLIFICATION:
            return f"{ILL_CONDITIONED} {amplification:.0e}, too large for single"
    if operators.scaling.least_scale < _LEAST_SCALE:
        return "the diagonal spans too many orders of magnitude for single"
    return ""


def _amplification(backend: Backend, operators: CycleMatrices) -> float:
    squares = _squared_norms(backend, operators)
    gains = [weights * each for weights, each in zip(operators.weights, squares, strict=False)]
    if inverse := operators.matrices[-1].get("inverse"):
        both = squares[-1][:, None] * with_ghosts(backend, inverse.csr, squares[-1])
        gains.append(inverse.csr.values * both.ravel() ** 0.5)
    every = backend.xp.concatenate([gain.ravel() for gain in gains])
    return float(abs(every).max()) if len(every) else 0.0


def _squared_norms(backend: Backend, operators: CycleMatrices) -> list[Array]:
    """Of each unknown's basis function, to a factor of about four.

    Smoothing shrinks that of a small aggregate, level after level, and its gain grows to match.
    """
    squares = [backend.xp.ones(len(operators.scaling.scales), operators.weights[0].dtype)]
    for R, (_, sizes) in (matrices["R"] for matrices in operators.matrices[:-1]):
        squares.append(backend.xp.empty(R.own_rows * R.block[0], R.dtype))
        squared = Scaled(squared_entries(R), Scales(columns=None if sizes is None else sizes**2))
        squared.stored(backend, R.dtype).relax(squares[-2], squares[-1], Relaxation())
    return squares
