"""`Auto`: a solver that chooses its own method, and keeps the choice for as long as it serves."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from krylovgpu.auto.account import Account
from krylovgpu.auto.chooser import Chooser
from krylovgpu.auto.fallback import Attempts
from krylovgpu.auto.fixed import Fixed
from krylovgpu.auto.hints import Hints
from krylovgpu.backends.arrays import Csr, DType
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.errors import InputError
from krylovgpu.inputs import options, system
from krylovgpu.inputs.functions import UserFunction
from krylovgpu.inputs.held import Matrix, held, is_sparse
from krylovgpu.inputs.matrices import CheckedMatrix, StoredMatrix
from krylovgpu.inputs.vectors import as_array, copied
from krylovgpu.preconditioners.supplied import as_options, choose_backend
from krylovgpu.result import Result
from krylovgpu.solvers import Solver
from krylovgpu.solvers.driver.base import BaseSolver
from krylovgpu.solvers.driver.limits import Limits, Norm
from krylovgpu.solvers.driver.observer import Callback
from krylovgpu.solvers.driver.request import Request
from krylovgpu.solvers.driver.warm_start import MOST_SOLUTIONS


class Auto(BaseSolver):
    """A solver that chooses its method at the first solve, and changes it only when that pays.

    Every hint is optional. `Result.choice` is the method that gave `x`, and `Result.notes` tells
    what was tried and why. The choice may differ in a later release. `Result.setup_seconds`
    counts from the solve before. Arguments that are not listed here are those of a solver, such
    as `kg.CG`.

    Parameters
    ----------
    A : sparse matrix, dense array, LinearOperator or DistributedMatrix
    coordinates : array of shape (nodes, 2) or (nodes, 3), optional
        Of a solid's nodes, or with `gradient` those of an edge-element mesh.
    block_size : int, optional
        The unknowns of a node or a cell.
    fields : array of n labels, optional
        The field of each row, as for `FieldSplit`.
    gradient : sparse matrix of shape (edges, nodes), optional
        The discrete gradient, as for `AMS`.
    solver : class, str or Krylov, optional
        Fixes the method: ``kg.CG``, ``"gmres"``, or ``functools.partial(kg.GMRES, restart=50)``. A
        `Krylov` fixes the preconditioner too, and keywords given here replace its own.
    preconditioner : optional
        Fixes the preconditioner: whatever a solver takes, `None` included, or a name such as
        ``"ilu0"``.
    maxiter : int, optional
        For all the methods of one solve together.

    Examples
    --------
    >>> import numpy as np, krylovgpu as kg
    >>> A = kg.gallery.poisson((300, 300))
    >>> solver = kg.Auto(A, device="cpu")
    >>> solver.solve(np.ones(90_000)).choice
    Krylov('cg', AMG(), device='cpu')
    >>> solver.update(2 * A)
    """

    _is_kept = True  # beyond the call that gave it A, which it must then copy

    def __init__(
        self,
        A: Any,
        *,
        coordinates: ArrayLike | None = None,
        block_size: int | None = None,
        fields: ArrayLike | None = None,
        gradient: Matrix | None = None,
        solver: Any = None,
        preconditioner: Any = "auto",
        rtol: float | None = None,
        atol: float = 0.0,
        maxiter: int | None = None,
        norm: Norm = "guarded",
        nullspace: ArrayLike | Literal["constant", "auto"] | None = None,
        warm_start: int = 0,
        dtype: Any = None,
        device: str = "auto",
        check: bool = True,
    ) -> None:
        began, self._ranks = time.perf_counter(), ranks_of(A)
        with self._ranks.agreeing():
            self._fixed = Fixed.read(solver, preconditioner)
            self._hints = Hints(coordinates, block_size, fields, gradient)
            self._fixed.require_alike(self._ranks, self._hints.given)
            own = {"rtol": rtol, "atol": atol, "maxiter": maxiter, "norm": norm, "dtype": dtype}
            own |= {"nullspace": _held(nullspace), "warm_start": warm_start}
            self._settings = self._fixed.settings(own | {"device": device, "check": check})
            self._hold(system.read(A), Solver._defaults() | self._settings)
        self._unreported_seconds = time.perf_counter() - began

    def _hold(self, given: system.Given, settings: dict[str, Any]) -> None:
        self._rows, self.shape = given.n, (system.size_of(given),) * 2
        self.dtype = options.value_type(settings["dtype"], given.dtype or np.dtype(np.float64))
        limits = (settings[name] for name in ("rtol", "atol", "maxiter", "norm"))
        self._limits = Limits.default_for(self.shape[0]).overridden(*limits)
        self._limits.require_rows(isinstance(given, StoredMatrix))
        options.flag("check", settings["check"])
        options.count("warm_start", settings["warm_start"], 0, MOST_SOLUTIONS)
        alike = self._settings.keys() - {"device"}, self.dtype, settings["warm_start"]
        self._ranks.require_alike("the options", alike)
        M = as_options(self._fixed.preconditioner)
        self._backend, self._home = choose_backend(settings["device"], given, M), given.home
        self.device, self._lock = self._backend.name, threading.RLock()
        self._chooser: Chooser | None = None
        self._backend.expect((), given.n, self.dtype)
        with self._exclusive():
            self._A = self._read(given)
            if isinstance(self._A, Csr):
                self._hints.check(self._backend, self._A)

    def update(self, A: Any) -> None:
        """Take a new matrix of the same size. After an error, nothing has changed.

        The set-up is refreshed while it serves. It is made anew at the next solve if the pattern
        has grown, if the matrix is of another kind, or if the steps lost have cost more than that.
        """
        began, A = time.perf_counter(), self._ranks.shared_alike(A)
        with self._exclusive():
            with self._ranks.agreeing():
                given, old = system.read(A), self._chooser
                if isinstance(given, StoredMatrix) != isinstance(self._A, Csr):
                    raise InputError("update cannot swap a stored matrix and a LinearOperator")
                if given.n != self._rows:
                    raise InputError(f"A has {given.n} rows, but the set-up has {self._rows}")
                options.refuse_complex("A", given.dtype or self.dtype, self.dtype)
                new = self._read(given)
                chooser = self._new_chooser(new, old.dtype if old else self.dtype)
            self._A, self._chooser = new, chooser if old else None
            self._updates += 1
            if old:
                chooser.take_over(old)
        self._unreported_seconds += time.perf_counter() - began

    def _solve(
        self,
        b: Any,
        x0: Any = None,
        callback: Callback | None = None,
        progress: bool = False,
        transpose: str = "N",
        **changes: Any,
    ) -> Result:
        began, ranks = time.perf_counter(), self._ranks
        has_maxiter = changes.get("maxiter") is not None or "maxiter" in self._settings
        with ranks.agreeing():
            limits = self._limits.overridden(**changes)
            request = Request.checked(self._rows, self.dtype, b, x0, limits, transpose, callback)
            request, has_maxiter = request.agreed(ranks), ranks.any(has_maxiter)
        with self._exclusive():
            account = Account(x0, began - self._unreported_seconds)
            with ranks.agreeing():
                chooser = self._chooser or self._new_chooser(self._A, request.dtype)
            self._chooser, self._unreported_seconds = chooser, 0.0
            with self._solving():
                return Attempts(chooser, request, account, has_maxiter, progress).run()

    def _read(self, given: system.Given) -> Csr | UserFunction:
        if isinstance(given, UserFunction):
            return given
        csr = given.to_csr(self._backend)
        may_be_users = given.home == self._backend.name and not csr.halo
        return csr.copy() if self._is_kept and may_be_users else csr

    def _new_chooser(self, A: Csr | UserFunction, dtype: DType) -> Chooser:
        hints, fixed = self._hints, self._fixed
        return Chooser(self._backend, A, self._home, dtype, hints, fixed, self._settings)

    @property
    def _notes(self) -> tuple[str, ...]:
        standing = self._chooser and self._chooser.standing
        return standing.solver._notes if standing else ()

    def _description(self) -> str:
        standing = self._chooser and self._chooser.standing
        return f"Auto, now {standing.solver._description()}" if standing else "Auto"

    def _recipe(self) -> Callable[[], Any]:
        A = CheckedMatrix(self._A, self._home) if isinstance(self._A, Csr) else self._A
        keywords = self._hints.given | self._fixed.keywords() | self._settings
        keywords |= {"device": self.device, "dtype": self.dtype}
        return partial(Auto, A, **keywords)


def _held(nullspace: Any) -> Any:
    """A copy, since the set-up that reads it comes later."""
    if nullspace is None or isinstance(nullspace, str) or is_sparse(nullspace):
        return held("nullspace", nullspace)
    return copied(as_array("nullspace", nullspace))
