"""`krylovgpu solve`."""

import json
import sys
import warnings
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from krylovgpu import auto, solvers
from krylovgpu.auto.choice import as_python
from krylovgpu.backends.arrays import VALUE_TYPES
from krylovgpu.cli import outputs
from krylovgpu.cli.exit_codes import UNSOLVED
from krylovgpu.cli.preconditioner import as_keywords, file_readers
from krylovgpu.errors import ConvergenceWarning, InputError
from krylovgpu.experiments.names import printable
from krylovgpu.experiments.records import result_fields
from krylovgpu.experiments.systems import Posing
from krylovgpu.inputs.options import value_type
from krylovgpu.io import read_system, read_vector
from krylovgpu.plotting import style
from krylovgpu.plotting.files import FORMATS, save_figure
from krylovgpu.preconditioners.coupled.field_split import Form
from krylovgpu.preconditioners.ilu.factorization import MethodName
from krylovgpu.solvers.driver.limits import Norm
from krylovgpu.solvers.krylov import PRECONDITIONER_NAMES

SolverName = StrEnum("SolverName", ["auto", *solvers.BY_NAME])  # type: ignore[misc]
PreconditionerName = StrEnum("PreconditionerName", ["auto", *PRECONDITIONER_NAMES])  # type: ignore[misc]
TypeName = StrEnum("TypeName", [dtype.name for dtype in VALUE_TYPES])  # type: ignore[misc]
NormName = StrEnum("NormName", list(get_args(Norm)))  # type: ignore[misc]
FactorMethod = StrEnum("FactorMethod", list(get_args(MethodName)))  # type: ignore[misc]
FormName = StrEnum("FormName", list(get_args(Form)))  # type: ignore[misc]
_ANY_SOLVER, _ANY_PRECONDITIONER = SolverName("auto"), PreconditionerName("auto")
_GUARDED = NormName("guarded")
_PANEL = "Hints, and options of the preconditioner"


def _one_of(names: type[StrEnum], panel: str | None = None) -> Any:
    """Typer's own list would be folded in the middle of a name."""
    listed = f"{', '.join(names)}."
    return typer.Option(case_sensitive=False, metavar="NAME", help=listed, rich_help_panel=panel)


def _its_own(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=_PANEL)


def solve(
    matrix: Annotated[Path, typer.Argument(help="A file that holds a square matrix.")],
    rhs: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="A file that holds b, or 'ones'. By default the matrix file's own b, or else "
            "A x for a random x.",
        ),
    ] = None,
    solver: Annotated[SolverName, _one_of(SolverName)] = _ANY_SOLVER,
    preconditioner: Annotated[
        PreconditionerName, _one_of(PreconditionerName)
    ] = _ANY_PRECONDITIONER,
    method: Annotated[FactorMethod | None, _one_of(FactorMethod, _PANEL)] = None,
    block_size: Annotated[int | None, _its_own("N", "The unknowns of a node or a cell.")] = None,
    pressure: Annotated[int | None, _its_own("N", "cpr: its place in a cell, from 0.")] = None,
    fields: Annotated[str | None, _its_own("FILE", "A label for each row.")] = None,
    form: Annotated[FormName | None, _one_of(FormName, _PANEL)] = None,
    schur: Annotated[
        str | None, _its_own("FILE", "field_split: a matrix, or diagonal, commutator or none.")
    ] = None,
    gradient: Annotated[str | None, _its_own("FILE", "For curl-curl: edges by nodes.")] = None,
    coordinates: Annotated[str | None, _its_own("FILE", "A row for each node.")] = None,
    shift: Annotated[float | None, _its_own("NUMBER", "For shifted_laplacian, or ic0.")] = None,
    mass: Annotated[str | None, _its_own("FILE", "shifted_laplacian: with k^2 in it.")] = None,
    preconditioners: Annotated[
        str | None, _its_own("NAMES", "One for each part, such as amg,jacobi.")
    ] = None,
    rtol: Annotated[
        float | None, typer.Option(help="By default 1e-8, or 1e-4 in single precision.")
    ] = None,
    atol: Annotated[float, typer.Option(help="A residual this small also counts.")] = 0.0,
    maxiter: Annotated[int | None, typer.Option(help="By default max(1000, 10 n).")] = None,
    norm: Annotated[NormName, _one_of(NormName)] = _GUARDED,
    restart: Annotated[int | None, typer.Option(help="Chooses GMRES; by default 30.")] = None,
    dtype: Annotated[TypeName | None, _one_of(TypeName)] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    seed: Annotated[int, typer.Option(min=0, help="For the random x.")] = 0,
    output: Annotated[Path | None, typer.Option(help="Write x: .npy, .mtx, .mat or .txt.")] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the residual: .png, .pdf or .svg.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace existing files.")] = False,
) -> None:
    """Solve A x = b. Exits with 0 only on convergence."""
    settings: dict[str, Any] = {"rtol": rtol, "atol": atol, "maxiter": maxiter, "norm": norm.value}
    settings |= {"solver": solver, "device": device.lower()}
    if restart is not None:
        if solver not in ("auto", "gmres"):
            raise InputError(f"--restart belongs to gmres, not to {solver}")
        settings["solver"] = partial(solvers.GMRES, restart=restart)
    own: dict[str, Any] = {
        "method": method and method.value,
        "block_size": block_size,
        "pressure": pressure,
    }
    own |= {"fields": fields, "form": form and form.value, "schur": schur, "shift": shift}
    own |= {"gradient": gradient, "coordinates": coordinates, "mass": mass}
    own |= {"preconditioners": preconditioners}
    settings |= as_keywords(preconditioner.value, own)
    outputs.check_target("--output", output, outputs.SOLUTION_WRITERS, overwrite)
    outputs.check_target("--plot", plot, FORMATS, overwrite)

    system = _posing(rhs).pose(read_system(matrix), seed)
    A = system.A
    if not as_json:
        size = f"{A.shape[0]:,} x {A.shape[1]:,}, {A.nnz:,} entries, {A.dtype}"
        print(f"{matrix}: {size}; right-hand side: {system.right_hand_side}", flush=True)
    settings["dtype"] = dtype and value_type(dtype, A.dtype)
    b = system.b_for(value_type(dtype, A.dtype))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        result = auto.solve(A, b, progress=sys.stderr.isatty(), **settings)

    error = system.error_in(result.x)
    choice = as_python(result.choice, file_readers(own))
    if as_json:
        shown = system.fields() | result_fields(result, error) | {"choice": choice}
        print(json.dumps(shown, allow_nan=False))
    else:
        print(
            f"{result}\n  choice: {choice}"
            + ("" if error is None else f"\n  error in x {error:.2e}")
        )
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)
    if output:
        outputs.write_solution(output, result.x)
    if plot:
        save_figure(result.plot, printable(matrix.name), style.figure_size([result.method]), [plot])
    raise typer.Exit(0 if result.converged else UNSOLVED)


def _posing(rhs: str | None) -> Posing:
    if rhs is None:
        return Posing()
    return Posing(rhs="ones" if rhs.lower() == "ones" else read_vector(rhs))
