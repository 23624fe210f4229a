"""The public face that all solvers share."""

import inspect
import threading
import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.commits import Commit, carry_out
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.errors import InputError
from krylovgpu.inputs import options, system
from krylovgpu.inputs.matrices import CheckedMatrix, StoredMatrix, in_type
from krylovgpu.inputs.properties import require_hermitian
from krylovgpu.inputs.system import System
from krylovgpu.preconditioners.supplied import as_options, choose_backend
from krylovgpu.result import Result, join_columns
from krylovgpu.solvers.driver.base import BaseSolver
from krylovgpu.solvers.driver.bases import Basis, DenseBasis, SparseBasis
from krylovgpu.solvers.driver.iteration import Method
from krylovgpu.solvers.driver.limits import Limits, Norm
from krylovgpu.solvers.driver.nullspace import check_nullspace, checked_vectors, orthonormal_basis
from krylovgpu.solvers.driver.observer import Callback
from krylovgpu.solvers.driver.request import Request
from krylovgpu.solvers.driver.setup import Setup
from krylovgpu.solvers.driver.warm_start import MOST_SOLUTIONS
from krylovgpu.sparse.algebra import diagonal_block


class Solver(BaseSolver):
    """A Krylov method, set up for one matrix: analysis, factors and buffers are made here, once.

    Converged means ``‖b − A x‖₂ ≤ max(rtol·‖b‖₂, atol)``, recomputed from the returned `x`, and
    that a few very large rows do not hide the residual of the rest.

    Parameters
    ----------
    A : sparse matrix, dense array, LinearOperator or DistributedMatrix
        From SciPy, NumPy, CuPy, PyTorch or JAX.
    preconditioner : optional
        Options such as ``kg.IC0()``; a built preconditioner or solver, which `update` leaves
        alone; or a `LinearOperator`, callable or matrix that approximates ``A⁻¹``.
    rtol : float, optional
        The tolerance, relative to ``‖b‖₂``. By default 1e-8 in double precision and 1e-4 in single.
    atol : float
        The absolute tolerance.
    maxiter : int, optional
        The limit on steps, which for GMRES are not restarts. By default ``max(1000, 10·n)``.
    norm : {"guarded", "scaled", "unscaled"}
        Which residual must meet the tolerance. ``"unscaled"`` is the test above and no more.
        ``"scaled"`` divides each row by its largest magnitude. ``"guarded"`` goes on to that test
        if the first one passes with a scaled residual of over 1000 times the tolerance.
    nullspace : array of shape (n,) or (n, k), "constant" or "auto", optional
        Spans the null space of both `A` and ``Aᴴ``, and may be sparse. `x` is orthogonal to it, and
        is the least-squares solution if `b` is inconsistent. ``"auto"`` looks for a constant on
        each connected component, and on the pressure of a closed cavity.
    warm_start : int
        How many past solutions to keep, up to 100. A solve starts from their best combination.
    dtype : optional
        float32, float64, complex64 or complex128; by default that of `A`.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        By default the GPU if `A` is there or is large, and otherwise the CPU.
    check : bool
        Whether to test that a stored `A` is Hermitian, where the method or preconditioner needs it,
        and that `nullspace` is one.

    Attributes
    ----------
    shape : tuple of int
        That of `A`.
    dtype : numpy.dtype
        The value type in which it solves.
    device : str
        ``"cpu"`` or ``"cuda:N"``.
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
        with ranks.agreeing():
            self._check_own_options(self._own_options)
            given = system.read(A)
            self._rows, self.shape = given.n, (system.size_of(given),) * 2
            self.dtype = options.value_type(dtype, given.dtype or np.dtype(np.float64))
            self._limits = Limits.default_for(self.shape[0]).overridden(rtol, atol, maxiter, norm)
            self._has_rows, self._home = isinstance(given, StoredMatrix), given.home
            self._limits.require_rows(self._has_rows)
            self._warm_start = options.count("warm_start", warm_start, 0, MOST_SOLUTIONS)
            self._preconditioner = as_options(preconditioner)
            self._borrowed, self._check = (
                self._preconditioner._borrowed,
                options.flag("check", check),
            )
            self._backend = choose_backend(device, given, self._preconditioner)
            self.device, self._lock = self._backend.name, threading.RLock()
            self._setups: dict[DType, Setup] = {}
            methods = type(self).__name__, type(self._preconditioner).__name__
            self._backend.expect(methods, given.n, self.dtype)
            with self._exclusive():
                self._set_up(given, nullspace, began)

    def _solve(
        self,
        b: Any,
        x0: Any = None,
        callback: Callback | None = None,
        progress: bool = False,
        transpose: str = "N",
        **changes: Any,
    ) -> Result:
        began = time.perf_counter()
        with self._ranks.agreeing():
            limits = self._limits.overridden(**changes)
            limits.require_rows(self._has_rows)
            request = Request.checked(self._rows, self.dtype, b, x0, limits, transpose, callback)
        request = request.agreed(self._ranks)
        with self._exclusive():
            with self._ranks.agreeing():
                if request.dtype not in self._setups:
                    now = time.perf_counter()
                    began += self._add_setup(self._system(), request.dtype, now).seconds
                setup = self._setups[request.dtype]
                if transpose != "N":
                    setup = setup.adjoint(self._borrowed._updates if self._borrowed else 0)
                setup.follow_operators()
            with self._solving():
                columns = request.solve(setup, progress, self._description(setup), self._warm_start)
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
        A = self._ranks.shared_alike(A)
        with self._exclusive():
            with self._ranks.agreeing():
                old = self._system(with_values=False)
                commit = self._stage(system.updated(self._backend, old, A, self.dtype))
            self._updates += 1
            commit()
        for setup in self._setups.values():
            setup.seconds = time.perf_counter() - began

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
        return partial(carry_out, *(c for setup in self._setups.values() for c in setup.stage(new)))

    def _set_up(self, given: system.Given, nullspace: Any, began: float) -> None:
        """Not in the constructor, whose frame an error would keep alive with all its arrays."""
        backend, ranks, vectors = self._backend, self._ranks, None
        A = system.on_backend(backend, given)
        if nullspace is not None:
            vectors = checked_vectors(backend, nullspace, A, self.dtype)
        checks = (self._check, bool(self._who_needs_hermitian()), self._warm_start)
        ranks.require_alike(
            "the method, its options, the kind of preconditioner or the number of vectors in "
            "nullspace",
            (self._label(), self.dtype, checks, None if vectors is None else len(vectors)),
        )
        self._nullspace: Basis = DenseBasis(backend, ranks, [])
        if vectors is not None:
            self._nullspace = orthonormal_basis(backend, ranks, vectors)
        self._add_setup(self._checked(A), self.dtype, began)

    def _who_needs_hermitian(self) -> str:
        users = [user for user in (self, self._preconditioner) if user._needs_hermitian]
        return type(users[0]).__name__ if users else ""

    def _checked(self, A: System) -> System:
        backend, user = self._backend, self._who_needs_hermitian()
        if self._check and user and isinstance(A, Csr):
            if A.halo and not self._needs_hermitian:  # the preconditioner sees no more than this
                require_hermitian(backend, "A", diagonal_block(backend, A), user)
            else:
                A = require_hermitian(backend, "A", A, user)
        if self._check and self._nullspace:
            check_nullspace(backend, self._ranks, self._nullspace, A, self.dtype)
        if isinstance(self._nullspace, SparseBasis) and isinstance(A, Csr):
            A = self._nullspace.with_pivots(A)
        return A

    def _add_setup(self, given: System, dtype: DType, began: float) -> Setup:
        backend, method = self._backend, self._method()
        chosen = self._preconditioner._for_method(self._label(), method.needs_hermitian)
        A = in_type(backend, "A", given, dtype) if isinstance(given, Csr) else given
        may_reduce = method.may_reduce and not self._nullspace  # which is of whole vectors
        M = chosen._operator_for(backend, A, dtype, may_reduce)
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

    def _recipe(self) -> Callable[[], Any]:
        A, limits, basis = self._system(), self._limits, self._nullspace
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
