"""GMRES with `M` on the left, as in SciPy: it may converge where ours, on the right, stagnates."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.arrays import Array
from krylovgpu.compat.system import System
from krylovgpu.result import Result, Status
from krylovgpu.solvers import GMRES
from krylovgpu.solvers.driver.observer import Callback, Step


def go_on_from_the_left(
    system: System, stalled: Result, cycle: int, steps: int, callback: Callback | None
) -> Result:
    """Solve ``M A d = M r`` for corrections, until the true `r` is small or `steps` are spent."""
    backend, done = backends.get(stalled.device), stalled.iterations
    with backend.active(), np.errstate(all="ignore"):
        A, M = system.product("A", backend), system.product("M", backend)
        b, x = (backend.adopt(vector, system.dtype) for vector in (system.b, stalled.x))
        product = SimpleNamespace(shape=(system.n,) * 2, matvec=lambda v: M(A(v)))
        solver = GMRES(
            product, restart=cycle, norm="unscaled", dtype=system.dtype, device=backend.name
        )
        norm, home = backend.xp.linalg.norm, backends.home_of(system.b)
        goal, residual = max(system.rtol, system.atol / float(norm(b))), stalled.residual

        def delivered(step: Step) -> Array:
            return backends.deliver(backend, x + step.x, home)

        def relay(step: Step) -> None:
            if callback:
                form_x = partial(delivered, step)
                callback(Step(done + step.iteration, residual * step.residual, form_x))

        status = Status.CONVERGED
        while residual > goal and status is Status.CONVERGED and done < steps:
            r = M(b - A(x))
            if not backend.xp.isfinite(r).all():
                break
            run = solver._solve(r, rtol=goal / residual / 4, maxiter=steps - done, callback=relay)
            x, done = x + run.x, done + run.iterations
            residual = float(norm(b - A(x)) / norm(b))
            status = run.status if run.iterations else Status.STAGNATED
        if not residual <= stalled.residual:  # at a tie, the smaller M r wins
            return replace(stalled, iterations=done)
        status = Status.CONVERGED if residual <= goal else stalled.status
        x = backends.deliver(backend, x, home)
    return replace(stalled, x=x, status=status, iterations=done, residual=residual)
