"""What a solver and `Auto` have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Literal

from krylovgpu.backends.ranks import Ranks
from krylovgpu.errors import InputError
from krylovgpu.operators.built import Built
from krylovgpu.operators.operator import Operator
from krylovgpu.result import Result
from krylovgpu.solvers.driver.advice import warn_of_failure
from krylovgpu.solvers.driver.inner import InnerSolve, inverse_operator
from krylovgpu.solvers.driver.limits import Norm
from krylovgpu.solvers.driver.observer import Callback


class BaseSolver(Built):
    _ranks: Ranks
    _rows: int  # on this rank
    _is_solving = False
    _borrowed: Built | None = None  # a preconditioner whose buffers it uses too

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
            The right-hand side, or several as columns, each of which stops on its own. `x` comes
            back in its array library and shape.
        x0 : array, optional
            The starting guess.
        rtol, atol, maxiter, norm : optional
            Replaces the solver's own setting, for this call alone.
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

    def as_operator(self) -> Any:
        """``A⁻¹`` as a SciPy `LinearOperator`, which also takes arrays of other libraries.

        Each product is a solve, and follows `update`; `rmatvec` solves with ``Aᴴ``.
        """
        return inverse_operator(self)

    @abstractmethod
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

    @abstractmethod
    def _description(self) -> str: ...

    @property
    @abstractmethod
    def _notes(self) -> tuple[str, ...]: ...

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Threads take turns with the buffers; a call from inside a solve would ruin them."""
        with self._lock, self._borrowed._lock if self._borrowed else nullcontext():
            if self._is_solving:
                raise InputError("a solver cannot be used from inside its own solve; make another")
            with self._backend.active():
                yield

    @contextmanager
    def _solving(self) -> Iterator[None]:
        try:
            self._is_solving = True
            yield
        finally:
            self._is_solving = False

    def _as_preconditioner(self) -> Operator:
        return InnerSolve(self)

    def __repr__(self) -> str:
        return f"<{self._description()} for {self.shape[0]:,} rows, {self.dtype}, on {self.device}>"
