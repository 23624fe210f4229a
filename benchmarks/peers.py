"""The same methods as a careful user of CuPy or SciPy would write them."""

import itertools
from collections.abc import Callable
from importlib import import_module
from typing import Any

from benchmarks.systems import RTOL
from krylovgpu import backends
from krylovgpu.backends.protocol import Csr
from krylovgpu.triangular.triangle import Triangle

RESTART = 30


class Peer:
    """CuPy's solver on a GPU and SciPy's on the CPU, with its preconditioner set up."""

    def __init__(self, device: str, A: Any, solver: str, preconditioner: str) -> None:
        self.name = "SciPy" if device == "cpu" else "CuPy"
        library = import_module(f"{'scipy' if device == 'cpu' else 'cupyx.scipy'}.sparse.linalg")
        apply = _jacobi(A) if preconditioner == "jacobi" else _stock_recipe(A, preconditioner)
        self._A, self._solve = A, getattr(library, solver)
        self._options = {"M": library.LinearOperator(A.shape, apply, dtype=A.dtype), "rtol": RTOL}
        self._counting: dict[str, Any] = {}
        self._steps_per_call = 1
        if solver == "gmres":
            self._options["restart"] = RESTART
            self._counting["callback_type"] = "pr_norm"
            self._steps_per_call = 1 if device == "cpu" else RESTART  # CuPy reports at restarts

    def solve(self, b: Any) -> Any:
        return self._solve(self._A, b, **self._options)[0]

    def count_iterations(self, b: Any) -> int:
        calls = itertools.count()
        self._solve(self._A, b, callback=lambda _: next(calls), **self._options, **self._counting)
        return next(calls) * self._steps_per_call


def _jacobi(A: Any) -> Callable[[Any], Any]:
    inverse = 1 / A.diagonal()
    return lambda r: inverse * r


def _stock_recipe(A: Any, kind: str) -> Callable[[Any], Any]:
    """`csric02` or `csrilu02` in natural order and SpSV analysed once, with no checks.

    CuPy does not bind SpSV, so the calls go through krylovgpu's thin cuSPARSE layer.
    """
    from krylovgpu.backends.cuda.cusparse.factorization import CusparseFactorizer
    from krylovgpu.backends.cuda.cusparse.triangular import SpSV

    backend, csr = backends.get("cuda"), Csr(A.indptr, A.indices, A.data.copy())
    if kind == "ic0":
        csr = Triangle.of(backend, csr, lower=True).cut(csr.values)
    CusparseFactorizer(kind, csr).factorize(csr.values)
    lower = Triangle.of(backend, csr, lower=True, unit=kind == "ilu0")
    upper = lower.transposed(backend, True) if kind == "ic0" else Triangle.of(backend, csr, False)
    forward, backward = (SpSV(t.cut(csr.values), t.lower, t.unit) for t in (lower, upper))
    between = backend.xp.empty(csr.n)

    def apply(r: Any) -> Any:
        z = backend.xp.empty_like(between)
        forward.solve(backend.xp.ascontiguousarray(r), between)
        backward.solve(between, z)
        return z

    return apply
