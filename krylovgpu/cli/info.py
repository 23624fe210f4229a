"""`krylovgpu info`."""

import time
import warnings
from typing import Annotated

import numpy as np
import typer

from krylovgpu import backends
from krylovgpu.cli.rehearsal import rehearsals
from krylovgpu.cli.solve import TypeName
from krylovgpu.errors import ConvergenceWarning, InputError
from krylovgpu.experiments import environment


def info(
    fill_cache: Annotated[
        bool,
        typer.Option(
            "--compile", help="Compile the kernels of the usual methods now, and keep them."
        ),
    ] = False,
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="To compile for. By default the CPU, and a GPU if any."),
    ] = None,
    dtype: Annotated[
        list[TypeName] | None,
        typer.Option(metavar="NAME", help="To compile for; float64 by default. May be repeated."),
    ] = None,
) -> None:
    """Show versions and devices, and why a GPU cannot be used."""
    if (device or dtype) and not fill_cache:
        raise InputError("--device and --dtype say what to compile for, so they need --compile")
    for name, fact in (environment.versions() | environment.hardware()).items():
        print(f"{name:<15} {fact}")
    if fill_cache:
        usable = ["cpu", "cuda"] if "cuda:0" in backends.describe_devices() else ["cpu"]
        for each in [device] if device else usable:
            _compile(each, list(map(str, dtype or [])) or ["float64"])


def _compile(device: str, dtypes: list[str]) -> None:
    began, backend = time.perf_counter(), backends.get(device)
    store = backend.kernel_store()
    if not store.is_writable():
        raise InputError(
            f"kernels cannot be kept in {store.folder or 'a home folder, as there is none'}. "
            "Set KRYLOVGPU_CACHE to a folder that can be written."
        )
    for dtype in map(np.dtype, dtypes):
        for rehearsal in rehearsals():
            print(f"{backend.name}, {dtype}: {rehearsal}", flush=True)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                rehearsal.run(device, dtype)
    seconds = time.perf_counter() - began
    print(f"The kernels for {backend.name} are in {store.folder}. That took {seconds:.0f} s.")
