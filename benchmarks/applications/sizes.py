"""Each application by name, at a small and a large size."""

from collections.abc import Callable

from benchmarks.applications.flow import channel_pressure, cylinder_flow
from benchmarks.applications.heat import (
    graded_poisson,
    interior_penalty,
    recirculation,
    rotated_anisotropy,
)
from benchmarks.applications.networks import chip_power_grid, social_network
from benchmarks.applications.problem import Problem
from benchmarks.applications.reservoirs import reservoir_pressure, two_phase_jacobian
from benchmarks.applications.solids import optimised_cantilever, solid
from benchmarks.applications.waves import eddy_currents, helmholtz


def _sizes(make: Callable[..., Problem], small: tuple, big: tuple) -> Callable[..., Problem]:
    return lambda large=False: make(*(big if large else small))


SUITE = {
    "heat-p1": _sizes(graded_poisson, (1, 1), (2, 1)),
    "heat-p2": _sizes(graded_poisson, (0, 2), (1, 2)),
    "heat-dg": _sizes(interior_penalty, (0,), (2,)),
    "fibres": _sizes(rotated_anisotropy, (300,), (1000,)),
    "channel-fv": _sizes(channel_pressure, (42,), (100,)),
    "channel-q1": _sizes(channel_pressure, (36, True), (70, True)),
    "reservoir": _sizes(reservoir_pressure, (46,), (100,)),
    "power-grid": _sizes(chip_power_grid, (256,), (768,)),
    "social": _sizes(social_network, (100_000,), (1_000_000,)),
    "bracket-p1": _sizes(solid, ("bracket", 1), ("bracket", 2)),
    "bracket-p2": _sizes(solid, ("bracket", 0, 2), ("bracket", 1, 2)),
    "rubber": _sizes(solid, ("bracket", 0, 2, 0.49), ("bracket", 1, 2, 0.49)),
    "plate": _sizes(solid, ("plate", 0, 2), ("plate", 1, 2)),
    "topology": _sizes(optimised_cantilever, (20,), (40,)),
    "cavity": _sizes(recirculation, (300,), (1000,)),
    "two-phase": _sizes(two_phase_jacobian, (34,), (80,)),
    "stokes": _sizes(cylinder_flow, (0,), (2,)),
    "oseen": _sizes(cylinder_flow, (0, 50.0), (2, 50.0)),
    "eddy": _sizes(eddy_currents, (0,), (1,)),
    "helmholtz": _sizes(helmholtz, (250,), (700,)),
}
