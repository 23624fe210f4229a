"""Thousands of small systems in one call, beside JAX and PyTorch on a GPU and SciPy on the CPU.

A peer that is not installed for the GPU is left out.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg

import krylovgpu as kg
from benchmarks.formatting import Row, milliseconds
from benchmarks.systems import RTOL, to_device
from benchmarks.timing import median_seconds
from krylovgpu import backends

# The grid and the number of systems, by device.
CASES = {
    "cuda": [((10, 10), 20_000), ((32, 32), 4_000)],
    "cpu": [((10, 10), 2000), ((32, 32), 400)],
}
_DENSE_BYTES_AT_ONCE = 2**32

Timed = tuple[float, Any]  # seconds, and x on the host


class Systems(NamedTuple):
    pattern: Any
    rows: Any  # of each entry
    values: Any
    b: Any

    def worst_residual(self, x: Any) -> float:
        """By NumPy, never by the solver's own product."""
        terms = self.values * x[:, self.pattern.indices]
        r = self.b - np.add.reduceat(terms, self.pattern.indptr[:-1], axis=1)
        return float(np.max(np.linalg.norm(r, axis=1) / np.linalg.norm(self.b, axis=1)))


def diffusions(shape: tuple[int, ...], count: int) -> Systems:
    """As `gallery.diffusion`, with weights of its own for each system."""
    A, rng = kg.gallery.diffusion(shape), np.random.default_rng(0)
    rows, columns = A.tocoo().coords
    pairs = np.minimum(rows, columns) * A.shape[0] + np.maximum(rows, columns)
    _, connections = np.unique(pairs, return_inverse=True)
    weights = rng.uniform(0.5, 1.5, (count, connections.max() + 1))
    values = -weights.take(connections, axis=1) * (rows != columns)
    values[:, rows == columns] = A.sum(axis=1) - np.add.reduceat(values, A.indptr[:-1], axis=1)
    return Systems(A, rows, values, rng.standard_normal((count, A.shape[0])))


def measure(device: str) -> Iterator[Row]:
    for shape, count in CASES[device]:
        systems, solver = (
            diffusions(shape, count),
            kg.Krylov("cg", kg.Jacobi(), rtol=RTOL, device=device),
        )
        given = (to_device(device, each) for each in (systems.pattern, systems.values, systems.b))
        seconds, batch = _warm(device, partial(kg.solve_batch, *given, solver=solver))
        timed = {name: peer(systems) for name, peer in _peers(device).items()}
        yield {
            "system": f"{count:,} of diffusion({shape})",
            "method": batch.method,
            "device": device,
            "solve_seconds": seconds,
            "iterations": int(batch.iterations.max()),
            "residual": systems.worst_residual(backends.get(device).to_host(batch.x)),
            "peers": [
                {"name": name, "solve_seconds": theirs, "residual": systems.worst_residual(x)}
                for name, (theirs, x) in timed.items()
            ],
        }


def _warm(device: str, work: Callable[[], Any]) -> tuple[float, Any]:
    work()
    return median_seconds(device, work)


def _peers(device: str) -> dict[str, Callable[[Systems], Timed]]:
    if device == "cpu":
        return {"SciPy, in a loop": _scipy_loop}
    peers: dict[str, Callable[[Systems], Timed]] = {}
    if find_spec("jax"):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it keeps most memory
        import jax

        if jax.default_backend() == "gpu":
            peers["JAX, BCOO"] = partial(_jax_vmap, device, is_padded=False)
            peers["JAX, padded rows"] = partial(_jax_vmap, device, is_padded=True)
    if find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            peers["PyTorch, dense"] = partial(_torch_dense, device)
    return peers


def _scipy_loop(systems: Systems) -> Timed:
    A = systems.pattern.copy()

    def solve(values: Any, b: Any) -> Any:
        A.data = values
        return cg(A, b, rtol=RTOL, M=sp.diags_array(1 / A.diagonal()))[0]

    return _warm("cpu", lambda: np.array(list(map(solve, systems.values, systems.b))))


def _jax_vmap(device: str, systems: Systems, is_padded: bool) -> Timed:
    """Compiled Jacobi-CG, with JAX's own sparse matrix or with a product written by hand."""
    import jax
    from jax.experimental.sparse import BCOO

    jax.config.update("jax_enable_x64", True)
    A, rows = systems.pattern, systems.rows
    slots = A.indptr[:-1] + np.arange(np.diff(A.indptr).max())[:, None]
    is_stored = slots < A.indptr[1:]
    slots, diagonal = slots * is_stored, np.flatnonzero(rows == A.indices)

    def solve(values: Any, b: Any) -> Any:
        entries = (values, np.column_stack([rows, A.indices]))
        matrix = BCOO(entries, shape=A.shape, indices_sorted=True, unique_indices=True)
        padded, inverse = values[slots] * is_stored, 1 / values[diagonal]

        def product(x: Any) -> Any:
            return (padded * x[A.indices[slots]]).sum(axis=0) if is_padded else matrix @ x

        return jax.scipy.sparse.linalg.cg(product, b, tol=RTOL, M=lambda r: inverse * r)[0]

    compiled, given = jax.jit(jax.vmap(solve)), jax.device_put((systems.values, systems.b))
    seconds, x = _warm(device, lambda: compiled(*given).block_until_ready())
    return seconds, np.asarray(x)


def _torch_dense(device: str, systems: Systems) -> Timed:
    """In parts that fit in memory. Filling the dense matrices is not timed."""
    import torch

    on_device = partial(torch.as_tensor, device=device)
    n, seconds, parts = systems.pattern.shape[0], 0.0, []
    rows, columns = on_device(systems.rows).long(), on_device(systems.pattern.indices).long()
    step = _DENSE_BYTES_AT_ONCE // (8 * n * n)
    for values, b in zip(
        *(on_device(a).split(step) for a in (systems.values, systems.b)), strict=True
    ):
        dense = values.new_zeros((len(values), n, n))
        dense[:, rows, columns] = values
        taken, x = _warm(device, partial(torch.linalg.solve, dense, b[..., None]))
        seconds += taken
        parts.append(x[..., 0].cpu().numpy())
    return seconds, np.concatenate(parts)


def cells(row: Row) -> dict[str, str]:
    def missed(run: Row) -> str:
        return "" if run["residual"] <= RTOL else f", residual only {run['residual']:.3e}"

    ours = row["solve_seconds"]
    return {
        "Systems": row["system"],
        "Device": row["device"],
        "krylovgpu": f"{milliseconds(ours)} ({row['iterations']}){missed(row)}",
        **{
            peer["name"]: f"{milliseconds(peer['solve_seconds'])} "
            f"({peer['solve_seconds'] / ours:.1f}×){missed(peer)}"
            for peer in row["peers"]
        },
    }
