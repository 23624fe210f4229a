"""Smoothers, as the coefficients of their sweeps.

Both are polynomials in ``W A``, where W holds the ℓ1 weights. Its eigenvalues are known to be at
most 1, so nothing is estimated, and for a definite matrix every sweep is sure to converge.
A. Baker, R. Falgout, T. Kolev and U. Yang, SIAM J. Sci. Comput. 33 (2011).
"""

from collections.abc import Callable
from typing import NamedTuple

SMALL_SHARE = 0.16  # of the entries of the finest level


class Sweep(NamedTuple):
    """``x₊ = keep · x + back · x₋ + step · W (b − A x)``"""

    step: float
    keep: float = 1.0
    back: float = 0.0


def l1_jacobi(sweeps: int) -> list[Sweep]:
    return [Sweep(1.5)] * sweeps


def chebyshev(degree: int) -> list[Sweep]:
    """The polynomial that is least on the top of the spectrum, which widens with the degree."""
    lowest = 1 / (1 + 6 * degree)
    centre, radius = (1 + lowest) / 2, (1 - lowest) / 2
    sweeps, rho = [Sweep(1 / centre)], radius / centre
    while len(sweeps) < degree:
        rho, previous = 1 / (2 * centre / radius - rho), rho
        sweeps.append(Sweep(2 * rho / radius, 1 + rho * previous, -rho * previous))
    return sweeps


BY_NAME: dict[str, Callable[[int], list[Sweep]]] = {"chebyshev": chebyshev, "l1_jacobi": l1_jacobi}


def for_levels(name: str, sweeps: int, entries: list[int], is_fixed: bool) -> list[list[Sweep]]:
    """Unless `is_fixed`, small levels get one more sweep, which costs little and saves steps."""
    is_small = [
        depth > 0 and each <= SMALL_SHARE * entries[0] for depth, each in enumerate(entries)
    ]
    return [BY_NAME[name](sweeps + (small and not is_fixed)) for small in is_small]
