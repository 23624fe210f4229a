"""The public face that all solvers share."""

import inspect
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.commits import Commit, carry_out
from krylovgpu.backends.ranks import SharedMatrix, ranks_of
from krylovgpu.errors import InputError
from krylovgpu.inputs import options, system
from krylovgpu.inputs.matrices import CheckedMatrix, StoredMatrix, in_type
from krylovgpu.inputs.properties import require_hermitian
from krylovgpu.inputs.system import System
from krylovgpu.operators.built import Built
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.supplied import as_options, choose_backend
from krylovgpu.result import Result, join_columns
from krylovgpu.solvers.driver.advice import warn_of_failure
from krylovgpu.solvers.driver.bases import Basis, DenseBasis, SparseBasis
from krylovgpu.solvers.driver.inner import InnerSolve, inverse_operator
from krylovgpu.solvers.driver.iteration import Method
from krylovgpu.solvers.driver.limits import Limits, Norm
from krylovgpu.solvers.driver.nullspace import check_nullspace, checked_vectors, orthonormal_basis
from krylovgpu.solvers.driver.observer import Callback
from krylovgpu.solvers.driver.request import Request
from krylovgpu.solvers.driver.setup import Setup
from krylovgpu.solvers.driver.warm_start import MOST_SOLUTIONS


class Solver(Built):
    """A Krylov method, set up for one matrix: analysis, factors and buffers are made here, once.

    Converged means ``‖b − A x‖₂ ≤ max(rtol·‖b‖₂, atol)``, recomputed from the returned `x`, and
    that no few large rows hide the residual of the rest.

    Parameters
    ----------
    A : sparse matrix, dense array, LinearOperator or DistributedMatrix
        From SciPy, NumPy, CuPy, PyTorch or JAX.
    preconditioner : optional
        Options such as ``kg.IC0()``; a built preconditioner or solver, which `update` leaves
        alone; or a `LinearOperator`, callable or matrix that approximates ``A⁻¹``.
    rtol : float, optional
        By default 1e-8 in double precision and 1e-4 in single.
    atol : float
    maxiter : int, optional
        Inner steps; by default ``max(1000, 10·n)``.
    norm : {"guarded", "scaled", "unscaled"}
        Which residual must meet the tolerance. ``"unscaled"`` is the test above and no more.
        ``"scaled"`` divides each row by its largest magnitude. ``"guarded"`` goes on to that test
        if the first one passes with a scaled residual of over 1000 times the tolerance.
    nullspace : array of shape (n,) or (n, k), "constant" or "auto", optional
        Spans the null space of both `A` and ``Aᴴ``, and may be sparse. `x` is orthogonal to it, and
        is the least-squares solution if `b` is inconsistent. ``"auto"`` looks for a constant on
        each connected component, and on the pressure of a closed cavity.
    warm_start : int
        Start from the best combination of so many last solutions, at most 100.
    dtype : optional
        float32, float64, complex64 or complex128; by default that of `A`.
    device : {"auto", "cpu", "cuda", "cuda:N"}
    check : bool
        Whether to test that a stored `A` is Hermitian, where the method or preconditioner needs it,
        and that `nullspace` is one.

    Attributes
    ----------
    shape, dtype, device
    """

    _needs_hermitian: ClassVar[bool] = False
    _own_options: dict[str, Any] = {}  # noqa: RUF012

    def __init__(
        self,
        A: Any,
        *,
        preconditioner: Any = None,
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
        began = time.perf_counter()
        self._ranks = ranks = ranks_of(A)
        self._shared = A if isinstance(A, SharedMatrix) else None
        with ranks.agreeing():
            given = system.read(A)
            self._rows, self.shape = given.n, A.shape if self._shared else (given.n, given.n)
            self.dtype = options.value_type(dtype, given.dtype or np.dtype(np.float64))
            self._limits = Limits.default_for(self.shape[0]).overridden(rtol, atol, maxiter, norm)
            self._has_rows, self._home = isinstance(given, StoredMatrix), given.home
            self._limits.require_rows(self._has_rows)
            self._warm_start = options.count("warm_start", warm_start, 0, MOST_SOLUTIONS)
            self._preconditioner, self._check = (
                as_options(preconditioner),
                options.flag("check", check),
            )
            self._backend = choose_backend(device, given, self._preconditioner)
        self.device, self._lock, self._is_solving = self._backend.name, threading.RLock(), False
        self._setups: dict[DType, Setup] = {}
        with self._exclusive():
            self._set_up(A, given, nullspace, began)

    def solve(
        self,
        b: Any,
        x0: Any = None,
        *,
        rtol: float | None = None,
        atol: float | None = None,
        maxiter: int | None = None,
        norm: Norm | None = None,
        callback: Callback | None = None,
        progress: bool = False,
        transpose: Literal["N", "T", "C"] = "N",
    ) -> Result:
        """Solve ``A x = b``. A failure is a status and a `ConvergenceWarning`, not an error.

        Parameters
        ----------
        b : array of shape (n,) or (n, k)
            `x` comes back in its array library and shape. Each column has its own stop.
        x0 : array, optional
            The starting guess.
        rtol, atol, maxiter, norm : optional
            For this call alone.
        callback : callable, optional
            Gets an object with `iteration`, `residual` and `x` after each step, and may return
            `True` to stop. A GPU then reports back after every step, which slows small systems.
        progress : bool
            Draw a progress bar on standard error, at full speed.
        transpose : {"N", "T", "C"}
            Solve with `A`, its transpose or its conjugate transpose. The same set-up serves.
        """
        limits = {"rtol": rtol, "atol": atol, "maxiter": maxiter, "norm": norm}
        result = self._solve(b, x0, callback, progress, transpose, **limits)
        warn_of_failure(result, stacklevel=2)
        return result

    def _solve(
        self,
        b: Any,
        x0: Any = None,
        callback: Callback | None = None,
        progress: bool = False,
        transpose: str = "N",
        **changes: Any,
    ) -> Result:
        """`solve`, with no warning, and with any `changes` to the `Limits`."""
        began = time.perf_counter()
        with self._ranks.agreeing():
            limits = self._limits.overridden(**changes)
            limits.require_rows(self._has_rows)
            request = Request.checked(self._rows, self.dtype, b, x0, limits, transpose, callback)
        request = request.agreed(self._ranks)
        with self._exclusive():
            if request.dtype not in self._setups:
                began += self._add_setup(self._system(), request.dtype, time.perf_counter()).seconds
            setup, borrowed = self._setups[request.dtype], self._preconditioner._borrowed
            if transpose != "N":
                setup = setup.adjoint(borrowed._updates if borrowed else 0)
            setup.follow_operators()
            try:
                self._is_solving = True
                columns = request.solve(setup, progress, self._description(setup), self._warm_start)
            finally:
                self._is_solving = False
            solutions = [column.x for column in columns]
            block = self._backend.xp.stack(solutions) if len(columns) > 1 else solutions[0]
            x = request.rhs.like(self._backend, block)
        seconds = time.perf_counter() - began
        if len(columns) > 1:
            return join_columns(columns, x, seconds)
        return replace(columns[0], x=x, solve_seconds=seconds)

    def update(self, A: Any) -> None:
        """Take new values on the same pattern, or a part of it, with no new analysis.

        A preconditioner that this solver built is refreshed. After an error, nothing has changed;
        after Ctrl-C, the solver has the old values or the new ones throughout.
        """
        began = time.perf_counter()
        A = self._shared._like(A) if self._shared else A
        with self._exclusive():
            with self._ranks.agreeing():
                new = self._system(with_values=False).with_values_of(self._backend, A, self.dtype)
            carry_out(self._stage(new), partial(setattr, self, "_shared", self._shared and A))
        for setup in self._setups.values():
            setup.seconds = time.perf_counter() - began

    def as_operator(self) -> Any:
        """``A⁻¹`` as a SciPy `LinearOperator`, which also takes arrays of other libraries.

        Each product is a solve, and follows `update`; `rmatvec` solves with ``Aᴴ``.
        """
        return inverse_operator(self)

    @abstractmethod
    def _method(self) -> Method: ...

    def _label(self) -> str:
        return type(self).__name__

    def _description(self, setup: Setup | None = None) -> str:
        M = (setup or self._setups[self.dtype]).M
        return " + ".join(filter(None, [self._label(), M.label]))

    @property
    def _notes(self) -> tuple[str, ...]:
        return self._setups[self.dtype].notes

    @property
    def _can_go_stale(self) -> bool:
        return self._setups[self.dtype].M.can_go_stale and self._preconditioner._follows_updates

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Threads take turns with the buffers; a call from inside a solve would ruin them."""
        borrowed = self._preconditioner._borrowed
        with self._lock, borrowed._lock if borrowed else nullcontext():
            if self._is_solving:
                raise InputError("a solver cannot be used from inside its own solve; make another")
            with self._backend.active():
                yield

    def _system(self, with_values: bool = True) -> System:
        return self._setups[self.dtype].matrix.system(with_values)

    def _recent_solutions(self) -> list[Array]:
        """Those of `warm_start`, for `_remember` in a solver that takes this one's place."""
        setup = self._setups[self.dtype]
        with self._exclusive():
            kept = setup.recent(self._warm_start).solutions() if self._warm_start else []
            return [setup.matrix.outward(x) for x in kept]

    def _remember(self, solutions: list[Array]) -> None:
        setup = self._setups[self.dtype]
        with self._exclusive():
            for x in solutions:
                setup.recent(self._warm_start).add(setup.matrix.inward(x.astype(widened(x.dtype))))

    def _stage(self, new: System) -> Commit:
        new = self._checked(new)
        with self._ranks.agreeing():
            commits = [commit for setup in self._setups.values() for commit in setup.stage(new)]
        return partial(carry_out, *commits)

    def _set_up(self, A: Any, given: system.Given, nullspace: Any, began: float) -> None:
        """Not in the constructor, whose frame an error would keep alive with all its arrays."""
        backend, ranks, vectors = self._backend, self._ranks, None
        with ranks.agreeing():
            first = System.of(backend, A, given)
            if nullspace is not None:
                vectors = checked_vectors(backend, nullspace, first, self.dtype)
        count = None if vectors is None else len(vectors)
        checks = (self._check, bool(self._who_needs_hermitian()), self._warm_start)
        if len(set(ranks.gather((self._label(), self.dtype, checks, count)))) > 1:
            raise InputError(
                "the ranks differ in the method, its options, the kind of preconditioner or the "
                "number of vectors in nullspace"
            )
        self._nullspace: Basis = DenseBasis(backend, ranks, [])
        if vectors is not None:
            self._nullspace = orthonormal_basis(backend, ranks, vectors)
        self._add_setup(self._checked(first), self.dtype, began)

    def _who_needs_hermitian(self) -> str:
        users = [user for user in (self, self._preconditioner) if user._needs_hermitian]
        return type(users[0]).__name__ if users else ""

    def _checked(self, given: System) -> System:
        backend, user = self._backend, self._who_needs_hermitian()
        if self._check and user and isinstance(given.local, Csr):
            with self._ranks.agreeing():
                block = require_hermitian(backend, "A", given.local, user)
            if given.coupling and self._needs_hermitian:
                given.coupling.require_hermitian(backend, block, user)
            given = replace(given, local=block)
        if self._check and self._nullspace:
            check_nullspace(backend, self._ranks, self._nullspace, given, self.dtype)
        if isinstance(self._nullspace, SparseBasis) and isinstance(given.local, Csr):
            given = System(self._nullspace.with_pivots(given.local))
        return given

    def _add_setup(self, given: System, dtype: DType, began: float) -> Setup:
        backend, A, method = self._backend, given.local, self._method()
        with self._ranks.agreeing():
            chosen = self._preconditioner._for_method(self._label(), method.needs_hermitian)
            A = in_type(backend, "A", A, dtype) if isinstance(A, Csr) else A
            # Projections, and the coupling to other ranks, work on whole vectors.
            may_reduce = method.may_reduce and not self._nullspace and given.coupling is None
            M = chosen._operator(backend, A, dtype, may_reduce)
            if not (M.is_fixed or method.is_flexible):
                raise InputError(
                    f"{self._label()} needs a fixed preconditioner, but an inner solve varies from "
                    "step to step. Use GMRES, which allows for that."
                )
        setup = Setup(self._ranks, given, M, chosen._follows_updates, method, self._nullspace)
        if dtype != self.dtype:
            setup.choices += (f"promoted the set-up from {self.dtype} to {dtype} to hold b and x0",)
        self._setups[dtype], setup.seconds = setup, time.perf_counter() - began
        return setup

    def _as_preconditioner(self) -> Operator:
        return InnerSolve(self)

    def _recipe(self) -> Callable[[], Any]:
        A, limits, basis = self._shared or self._system().local, self._limits, self._nullspace
        if isinstance(basis, SparseBasis) and isinstance(A, Csr):
            A = basis.with_pivots(A, undo=True)
        return partial(
            type(self),
            CheckedMatrix(A.copy(), self._home) if isinstance(A, Csr) else A,
            **self._own_options,
            **{name: getattr(limits, name) for name in ("rtol", "atol", "maxiter", "norm")},
            preconditioner=self._preconditioner,
            nullspace=basis.as_given() if basis else None,
            warm_start=self._warm_start,
            dtype=self.dtype,
            device=self.device,
            check=self._check,
        )

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        """Of the keywords of this class, but for `preconditioner`."""
        parameters = (
            p for kind in (cls, Solver) for p in inspect.signature(kind).parameters.values()
        )
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        return {name: value for name, value in defaults.items() if name != "preconditioner"}

    @staticmethod
    def _check_own_options(given: dict[str, Any]) -> None:
        """Those of the method, such as `restart`."""
        return

    def __repr__(self) -> str:
        return f"<{self._description()} for {self.shape[0]:,} rows, {self.dtype}, on {self.device}>"
