"""Multigrid's smoother by itself, as a part of other preconditioners."""

from copy import copy
from dataclasses import dataclass
from functools import partial

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit, carry_out
from krylovgpu.backends.protocol import Apply, Backend, Relaxation
from krylovgpu.inputs.properties import take_diagonal
from krylovgpu.operators.diagonal import Diagonal
from krylovgpu.operators.given import Stored
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.amg.smoothers import chebyshev
from krylovgpu.preconditioners.options import Preconditioner
from krylovgpu.sparse import algebra


@dataclass(frozen=True, repr=False)
class Chebyshev(Preconditioner):
    """So many sweeps from zero, with the weights of ℓ1-Jacobi."""

    sweeps: int

    def _set_up(self, backend: Backend, csr: Csr) -> Operator:
        return _Polynomial(backend, csr, self.sweeps)


class _Polynomial(Operator):
    def __init__(self, backend: Backend, csr: Csr, sweeps: int) -> None:
        super().__init__(backend, csr.n, csr.dtype)
        first, *self._sweeps = chebyshev(sweeps)
        self._step, self._matrix = first.step, Stored(backend, csr)
        self._weights = self._weights_of(csr)

    def _weights_of(self, csr: Csr) -> Array:
        """They include the step of the first sweep, which is then one multiplication."""
        backend = self.backend
        inverses = algebra.reciprocals(backend, take_diagonal(backend, csr))
        roots = backend.xp.sqrt(abs(inverses))
        sums = roots * algebra.times_vector(backend, csr.with_values(abs(csr.values)), roots)
        return self._step * inverses * algebra.reciprocals(backend, sums)

    def bind(self, width: int = 1) -> Apply:
        start, spare = Diagonal(self.backend, self._weights).bind(width), self.operand(width)

        def apply(b: Array, result: Array) -> None:
            x, other = (spare, result) if len(self._sweeps) % 2 else (result, spare)
            start(b, x)
            for k, (step, keep, back) in enumerate(self._sweeps):
                how = Relaxation(b, self._weights, None, step / self._step, keep, back * (k > 0))
                self._matrix.storage.relax(x, other, how)
                x, other = other, x

        return apply

    def adjoint(self) -> Operator:
        mirrored = copy(self)
        mirrored._matrix, mirrored._weights = self._matrix.adjoint(), self._weights.conj()
        return mirrored

    def stage(self, csr: Csr) -> Commit:
        keep_weights = partial(self.backend.xp.copyto, self._weights, self._weights_of(csr))
        return partial(carry_out, self._matrix.stage(csr), keep_weights)
