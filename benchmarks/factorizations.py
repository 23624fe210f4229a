"""ILU(0) and IC(0) by each `method`: the times of set-up and of `update`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import krylovgpu as kg
from benchmarks import systems
from benchmarks.formatting import Row, milliseconds
from benchmarks.timing import median_seconds

_METHODS = ["auto", "native", "cusparse"]
_SECONDS = 0.05
_CASES = [
    *((name, kg.CG, kg.IC0) for name in systems.DEFINITE),
    ("bordered-300", kg.CG, kg.IC0),
    ("convection-32", kg.BiCGStab, kg.ILU0),
    ("convection-128", kg.BiCGStab, kg.ILU0),
    ("elasticity-70", kg.CG, kg.BlockIC0),
    ("elasticity-70", kg.CG, kg.BlockILU0),
]
SYSTEMS = [name for name, *_ in _CASES]


def measure(matrices: dict[str, Any]) -> Iterator[Row]:
    for name, solver, options in _CASES:
        A, b = systems.resident("cuda", matrices[name])
        for ordering in ("auto", "natural"):
            row: Row = {"system": name, "method": repr(options(ordering=ordering))}
            for method in _METHODS:
                M = options(ordering=ordering, method=method)
                set_up = partial(solver, A, preconditioner=M, rtol=systems.RTOL)
                set_up().update(A)
                setup_seconds, built = median_seconds("cuda", set_up, _SECONDS)
                update_seconds, _ = median_seconds("cuda", partial(built.update, A), _SECONDS)
                row[method] = {"setup_seconds": setup_seconds, "update_seconds": update_seconds}
                if method == "auto":
                    row["residual"] = systems.true_residual(A, built.solve(b).x, b)
            yield row


def cells(row: Row) -> dict[str, str]:
    times = {f"`{name}`": " / ".join(map(milliseconds, row[name].values())) for name in _METHODS}
    return {"System": row["system"], "Preconditioner": f"`{row['method']}`", **times}
