"""The `krylovgpu` command: arguments in, text out."""

import platform
import sys
import warnings
from enum import StrEnum
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from krylovgpu import backends, preconditioners, solvers
from krylovgpu.backends.protocol import VALUE_TYPES
from krylovgpu.errors import ConvergenceWarning, InputError, KrylovError
from krylovgpu.inputs.options import value_type
from krylovgpu.io import read_matrix

NOT_CONVERGED, UNUSABLE_INPUT = 1, 2

SolverName = StrEnum("SolverName", list(solvers.BY_NAME))  # type: ignore[misc]
PreconditionerName = StrEnum("PreconditionerName", ["none", *preconditioners.BY_NAME])  # type: ignore[misc]
TypeName = StrEnum("TypeName", [dtype.name for dtype in VALUE_TYPES])  # type: ignore[misc]
_GMRES, _ILU0 = SolverName("gmres"), PreconditionerName("ilu0")

_PACKAGES = [
    "krylovgpu",
    "numpy",
    "scipy",
    "numba",
    "cupy-cuda13x",
    "cupy-cuda12x",
    "cuda-bindings",
]

app = typer.Typer(
    help="Krylov solvers for large sparse systems, on NVIDIA GPUs and CPUs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command()
def solve(
    matrix: Annotated[Path, typer.Argument(help="A Matrix Market file, plain or gzip.")],
    solver: Annotated[SolverName, typer.Option(case_sensitive=False)] = _GMRES,
    preconditioner: Annotated[PreconditionerName, typer.Option(case_sensitive=False)] = _ILU0,
    rtol: Annotated[
        float | None, typer.Option(help="By default 1e-8, or 1e-4 in single precision.")
    ] = None,
    atol: float = 0.0,
    maxiter: Annotated[int | None, typer.Option(help="By default max(1000, 10 n).")] = None,
    restart: Annotated[int | None, typer.Option(help="For GMRES; by default 30.")] = None,
    dtype: Annotated[TypeName | None, typer.Option(case_sensitive=False)] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    seed: Annotated[int, typer.Option(min=0, help="For the random solution.")] = 0,
) -> None:
    """Solve A x = b, where b is made from a random solution. Exits with 0 only on convergence."""
    settings: dict[str, Any] = {"rtol": rtol, "atol": atol, "maxiter": maxiter}
    if restart is not None:
        if solver != "gmres":
            raise InputError(f"--restart belongs to gmres, not to {solver}")
        settings["restart"] = restart
    if preconditioner != "none":
        settings["preconditioner"] = preconditioners.BY_NAME[preconditioner]()

    A = read_matrix(matrix)
    print(f"{matrix}: {A.shape[0]:,} x {A.shape[1]:,}, {A.nnz:,} entries, {A.dtype}", flush=True)
    settings["dtype"] = value_type(dtype, A.dtype)
    method = solvers.BY_NAME[solver](A, device=device.lower(), **settings)
    solution = np.random.default_rng(seed).standard_normal(A.shape[0])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        result = method.solve((A @ solution).astype(method.dtype), progress=sys.stderr.isatty())

    error = np.linalg.norm(result.x - solution) / (np.linalg.norm(solution) or 1)
    print(f"{result}\n  error in x {error:.2e}")
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)


@app.command()
def info() -> None:
    """Show versions and devices, and why a GPU cannot be used."""
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = {name: installed[name] for name in _PACKAGES if name in installed}
    facts = {"python": platform.python_version(), **versions, **backends.describe_devices()}
    for name, fact in facts.items():
        print(f"{name:<14}{fact}")


def main() -> None:
    try:
        app(prog_name="krylovgpu")
    except KrylovError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(UNUSABLE_INPUT)
