"""A forward and a backward pass with AMG in PyTorch and JAX, beside JAX's own Jacobi-CG.

Each pass brings new values, as a training step does, and gives the gradients in them and in `b`.
"""

import itertools
import os
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import krylovgpu as kg
from benchmarks import systems
from benchmarks.formatting import Row, milliseconds
from benchmarks.timing import median_seconds

SYSTEMS = {"cuda": ["d5-1000"], "cpu": ["d5-250"]}
HAS_FRAMEWORKS = all(map(find_spec, ["torch", "jax"]))
_METHOD = kg.Krylov("cg", kg.AMG(), rtol=systems.RTOL)
_SCALES = (1.5, 1.0)  # of A, in turn

Step = Callable[[float], Any]  # from a scale to the gradients in the values and in b


def measure(device: str, matrices: dict[str, Any]) -> Iterator[Row]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    import torch

    for name in SYSTEMS[device]:
        A = matrices[name]
        b, weights = systems.right_hand_side(2 * A.shape[0]).reshape(2, -1)
        solver = _METHOD.build(A, device)
        plain_seconds = _timed(device, _plain_step(device, solver, A, b))
        checked = partial(_checked, device, A, weights, _METHOD.build(A, device).solve(b).x)
        with jax.enable_x64(True), jax.default_device(jax.devices(device)[0]):
            torch_step = _torch_step(device, solver, A, b, weights)
            runs = {"PyTorch": checked(torch_step)}
            with torch.autograd.set_multithreading_enabled(False):
                runs["PyTorch, on one thread"] = checked(torch_step)
            runs["JAX"] = checked(_jax_step(solver, A, b, weights))
            peer = checked(_jax_step(None, A, b, weights))
        for framework, run in runs.items():
            row = {"system": name, "method": framework, "plain_seconds": plain_seconds}
            yield row | run | {"peer": peer}


def cells(row: Row) -> dict[str, str]:
    peer = row["peer"]
    return {
        "System": row["system"],
        "Framework": row["method"],
        "Forward and backward": milliseconds(row["seconds"]),
        "`update` and `solve`": milliseconds(row["plain_seconds"]),
        "Ratio": f"{row['seconds'] / row['plain_seconds']:.2f}",
        "JAX's Jacobi-CG": milliseconds(peer["seconds"]),
        "Speed-up": f"{peer['seconds'] / row['seconds']:.1f}×",
        "Off `−y xᵀ`, ours and JAX's": f"{row['error']:.0e}, {peer['error']:.0e}",
    }


def _timed(device: str, step: Step) -> float:
    scales = itertools.cycle(_SCALES)
    for scale in _SCALES:
        step(scale)
    seconds, _ = median_seconds(device, lambda: step(next(scales)))
    return seconds


def _checked(device: str, A: Any, weights: Any, x: Any, step: Step) -> Row:
    seconds = _timed(device, step)
    of_values, y = (np.asarray(each.cpu() if hasattr(each, "cpu") else each) for each in step(1.0))
    rows, columns = A.tocoo().coords
    error = np.linalg.norm(of_values + y[rows] * x[columns]) / np.linalg.norm(of_values)
    residual = systems.true_residual(A.T, y, weights)
    return {"seconds": seconds, "residual": residual, "error": float(error)}


def _plain_step(device: str, solver: Any, A: Any, b: Any) -> Step:
    matrices = {scale: systems.to_device(device, scale * A) for scale in _SCALES}
    b = systems.to_device(device, b)

    def step(scale: float) -> Any:
        solver.update(matrices[scale])
        return solver.solve(b)

    return step


def _torch_step(device: str, solver: Any, A: Any, b: Any, weights: Any) -> Step:
    import torch

    from krylovgpu.torch import solve

    tensor = partial(torch.tensor, device=device)
    indptr, indices, weights = map(tensor, (A.indptr, A.indices, weights))
    values = {scale: tensor(scale * A.data, requires_grad=True) for scale in _SCALES}
    b = tensor(b, requires_grad=True)

    def step(scale: float) -> Any:
        own = values[scale]
        matrix = torch.sparse_csr_tensor(indptr, indices, own, A.shape, check_invariants=False)
        return torch.autograd.grad(weights @ solve(matrix, b, solver), [own, b])

    return step


def _jax_step(solver: Any, A: Any, b: Any, weights: Any) -> Step:
    """With no solver, by JAX's own CG."""
    import jax
    from jax.experimental.sparse import BCOO

    from krylovgpu.jax import solve

    def loss(values: Any, b: Any, indices: Any, diagonal: Any, weights: Any) -> Any:
        matrix = BCOO((values, indices), shape=A.shape, indices_sorted=True, unique_indices=True)
        if solver:
            return weights @ solve(matrix, b, solver)
        inverse = 1 / values[diagonal]
        x, _ = jax.scipy.sparse.linalg.cg(
            lambda x: matrix @ x, b, tol=systems.RTOL, M=lambda r: inverse * r
        )
        return weights @ x

    rows, columns = A.tocoo().coords
    rest = jax.device_put((b, np.c_[rows, columns], np.flatnonzero(rows == columns), weights))
    values = {scale: jax.device_put(scale * A.data) for scale in _SCALES}
    gradient = jax.jit(jax.grad(loss, argnums=(0, 1)))
    return lambda scale: jax.block_until_ready(gradient(values[scale], *rest))
