"""Incomplete LU factorisation with no fill."""

from dataclasses import dataclass

from krylovgpu.backends.protocol import Array, Backend, Csr
from krylovgpu.inputs.properties import require_diagonal, zero_pivot
from krylovgpu.preconditioners.factorization import Factorization, Factors, first_failed_row
from krylovgpu.triangular.triangle import Triangle

_REMEDY = "Permute large entries onto the diagonal, or build from a matrix with a shifted diagonal."


@dataclass(frozen=True, repr=False, kw_only=True)
class ILU0(Factorization):
    """``L U = A`` on the pattern of `A`, with a unit diagonal in `L`; on CUDA, by `csrilu02`.

    Parameters
    ----------
    ordering : {"auto", "natural"}
        ``"natural"`` gives the textbook factors on every device.

    Examples
    --------
    >>> import krylovgpu as kg
    >>> kg.ILU0(ordering="natural").build([[2, 1], [1, 4]]).U.toarray()
    array([[2. , 1. ],
           [0. , 3.5]])
    """

    def _set_up(self, backend: Backend, csr: Csr) -> Factors:
        return _LuFactors(self, backend, csr)


class _LuFactors(Factors):
    def __init__(self, settings: ILU0, backend: Backend, csr: Csr) -> None:
        self._pivots = require_diagonal(backend, csr, "ILU0", _REMEDY)
        self._factorizer = backend.factorizer("ilu0", csr.copy())
        lower = Triangle.of(backend, csr, lower=True, unit=True)
        super().__init__(settings, backend, csr, lower, Triangle.of(backend, csr, lower=False))

    def _factorize(self, csr: Csr) -> tuple[Array, tuple[str, ...]]:
        factors = csr.with_values(csr.values.copy())
        reported = self._factorizer.factorize(factors.values)
        row = first_failed_row(self._backend, factors, self._pivots, reported)
        if row is not None:
            raise zero_pivot("ILU0", row, "numerical", _REMEDY)
        return factors.values, ()
