"""The public face that all solvers share."""

import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from krylovgpu.backends.arrays import Csr, DType
from krylovgpu.backends.commits import carry_out
from krylovgpu.backends.ranks import SharedMatrix, ranks_of
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.inputs.matrices import StoredMatrix
from krylovgpu.inputs.properties import require_hermitian
from krylovgpu.preconditioners.supplied import interpret
from krylovgpu.result import Result, join_columns
from krylovgpu.solvers.driver import system
from krylovgpu.solvers.driver.advice import warn_of_failure
from krylovgpu.solvers.driver.iteration import Iteration, Workspace
from krylovgpu.solvers.driver.limits import Limits, Norm
from krylovgpu.solvers.driver.nullspace import check_nullspace, checked_vectors, orthonormal_basis
from krylovgpu.solvers.driver.observer import Callback
from krylovgpu.solvers.driver.request import Request
from krylovgpu.solvers.driver.setup import Setup
from krylovgpu.solvers.driver.system import System


class Solver(ABC):
    """A Krylov method, set up for one matrix: analysis, factors and buffers are made here, once.

    Converged means ``‖b − A x‖₂ ≤ max(rtol·‖b‖₂, atol)``, recomputed from the returned `x`, and
    that no few large rows hide the residual of the rest.

    Parameters
    ----------
    A : sparse matrix, dense array, LinearOperator or DistributedMatrix
        From SciPy, NumPy, CuPy, PyTorch or JAX.
    preconditioner : optional
        Options such as ``kg.IC0()``; a built preconditioner, which `update` leaves alone; or a
        `LinearOperator`, callable or matrix that approximates ``A⁻¹``.
    rtol : float, optional
        By default 1e-8 in double precision and 1e-4 in single.
    atol : float
    maxiter : int, optional
        Inner steps; by default ``max(1000, 10·n)``.
    norm : {"guarded", "scaled", "unscaled"}
        Which residual must meet the tolerance. ``"unscaled"`` is the test above and no more.
        ``"scaled"`` divides each row by its largest magnitude. ``"guarded"`` goes on to that test
        if the first one passes with a scaled residual of over 1000 times the tolerance.
    nullspace : array of shape (n,) or (n, k), or "constant", optional
        Spans the null space of both `A` and ``Aᴴ``. `x` is orthogonal to it, and is the
        least-squares solution if `b` is inconsistent.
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
    # Condensing may raise the residual once, which a method that minimises it must not do.
    _may_condense: ClassVar[bool] = False

    def __init__(
        self,
        A: Any,
        *,
        preconditioner: Any = None,
        rtol: float | None = None,
        atol: float = 0.0,
        maxiter: int | None = None,
        norm: Norm = "guarded",
        nullspace: ArrayLike | Literal["constant"] | None = None,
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
            self._has_rows = isinstance(given, StoredMatrix)
            self._limits.require_rows(self._has_rows)
            self._preconditioner = interpret(preconditioner, given.n, self.dtype)
            self._check = options.flag("check", check)
            self._backend = backend = system.choose_backend(device, given, self._preconditioner)
        self.device = backend.name
        self._lock, self._busy = threading.RLock(), False
        self._setups: dict[DType, Setup] = {}
        with self._exclusive():
            setup = self._first_setup(A, given, nullspace)
        setup.seconds = time.perf_counter() - began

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
        """
        result = self._solve(
            b,
            x0,
            rtol=rtol,
            atol=atol,
            maxiter=maxiter,
            norm=norm,
            callback=callback,
            progress=progress,
        )
        warn_of_failure(result, stacklevel=2)
        return result

    def _solve(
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
        never_worse: bool = False,
        tripped: frozenset[int] = frozenset(),
    ) -> Result:
        """`solve`, with no warning. The last two are for a solve in several parts."""
        began = time.perf_counter()
        with self._ranks.agreeing():
            limits = self._limits.overridden(rtol, atol, maxiter, norm)
            limits.require_rows(self._has_rows)
            request = Request.checked(self._rows, self.dtype, b, x0, limits, callback)
        if never_worse or tripped:
            limits = replace(limits, never_worse=never_worse)
            request = replace(request, limits=limits, tripped=tripped)
        request = request.agreed(self._ranks)
        with self._exclusive():
            if request.dtype not in self._setups:
                promoting = time.perf_counter()
                setup = self._add_setup(self._setups[self.dtype].arranged.system(), request.dtype)
                setup.seconds = time.perf_counter() - promoting
                began += setup.seconds
            setup = self._setups[request.dtype]
            setup.follow_preconditioner()
            columns = request.solve(
                setup, progress, self._method(setup), partial(self._notes, setup)
            )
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
                old = self._setups[self.dtype].arranged.pattern()
                new = old.with_values_of(self._backend, A, self.dtype)
            self._checked(new)
            with self._ranks.agreeing():
                commits = [setup.arranged.stage(new) for setup in self._setups.values()]
            carry_out(*commits)
        for setup in self._setups.values():
            setup.seconds = time.perf_counter() - began

    @abstractmethod
    def _iteration(self, space: Workspace) -> Iteration: ...

    def _label(self) -> str:
        return type(self).__name__

    def _method(self, setup: Setup) -> str:
        return " + ".join(filter(None, [self._label(), setup.arranged.M.label]))

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Threads take turns with the buffers; a call from inside a solve would ruin them."""
        with self._lock, self._preconditioner.lock:
            if self._busy:
                raise InputError("a solver cannot be used from inside its own solve; make another")
            try:
                self._busy = True
                with self._backend.active():
                    yield
            finally:
                self._busy = False

    def _notes(self, setup: Setup) -> tuple[str, ...]:
        notes = setup.notes
        if self._ranks.size > 1 and not setup.arranged.M.pointwise:
            notes += (f"preconditioned the diagonal block of each of {self._ranks.size} ranks",)
        if setup.dtype != self.dtype:
            notes += (f"promoted the set-up from {self.dtype} to {setup.dtype} to hold b and x0",)
        return notes

    def _first_setup(self, A: Any, given: system.Given, nullspace: Any) -> Setup:
        backend, ranks, vectors = self._backend, self._ranks, None
        with ranks.agreeing():
            first = System.of(backend, A, given)
            if nullspace is not None:
                vectors = checked_vectors(backend, nullspace, given.n, self.dtype)
        count = None if vectors is None else len(vectors)
        checks = (self._check, bool(self._who_needs_hermitian()))
        settings = (self._label(), self.dtype, checks, count)
        if len(set(ranks.gather(settings))) > 1:
            raise InputError(
                "the ranks differ in the method, its options, the kind of preconditioner or the "
                "number of vectors in nullspace"
            )
        self._nullspace = [] if vectors is None else orthonormal_basis(backend, ranks, vectors)
        return self._add_setup(self._checked(first), self.dtype)

    def _who_needs_hermitian(self) -> str:
        return self._label() if self._needs_hermitian else self._preconditioner.needs_hermitian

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
        return given

    def _add_setup(self, given: System, dtype: DType) -> Setup:
        # A bound method would make a cycle, and device memory would wait for the collector.
        new_iteration = partial(type(self)._iteration, weakref.proxy(self))
        method = (new_iteration, self._may_condense, self._needs_hermitian)
        parts = (self._preconditioner, self._nullspace, *method)
        self._setups[dtype] = Setup(self._backend, self._ranks, given, dtype, *parts)
        return self._setups[dtype]

    def __repr__(self) -> str:
        method = self._method(self._setups[self.dtype])
        return f"<{method} for {self.shape[0]:,} rows, {self.dtype}, on {self.device}>"
