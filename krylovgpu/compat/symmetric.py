"""What is particular to SciPy's `minres`: `shift`, `check`, and its notion of success."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.arrays import Array, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.compat.system import System
from krylovgpu.errors import InputError
from krylovgpu.inputs.functions import UserFunction, is_function
from krylovgpu.inputs.matrices import StoredMatrix
from krylovgpu.result import Result, Status

_POWER_STEPS = 5


def shifted(A: Any, shift: float, dtype: DType) -> Any:
    """``A − shift·I``, stored if `A` is."""
    if is_function(A):
        function = UserFunction("A", A)

        def matvec(x: Array) -> Array:
            backend = backends.get(backends.home_of(x))
            y = backend.xp.empty_like(x)
            function.apply(backend, x, y, x.dtype)
            return y - shift * x

        return SimpleNamespace(shape=A.shape, dtype=dtype, matvec=matvec)
    given = StoredMatrix("A", A)
    backend = backends.get(given.home)
    with backend.active():
        xp, csr = backend.xp, given.to_csr(backend)
        diagonal = xp.arange(csr.n, dtype=np.int32)
        rows = xp.concatenate([backend.entry_rows(csr.indptr, csr.nnz), diagonal])
        columns = xp.concatenate([csr.indices, diagonal])
        values = xp.concatenate([csr.values, xp.full(csr.n, -shift, dtype)])
        return backend.to_sparse(backend.from_triplets(csr.n, rows, columns, values))


def require_symmetry(system: System, backend: Backend) -> None:
    """By products alone, and as leniently as SciPy: ``‖B b‖² = bᴴB B b``."""
    with backend.active():
        b = backend.adopt(system.b, system.dtype)
        for name, role in [("A", "matrix"), ("M", "preconditioner")]:
            multiply = system.product(name, backend)
            once = multiply(b)
            square, mixed = backend.xp.vdot(once, once), backend.xp.vdot(b, multiply(once))
            if abs(square - mixed) > np.finfo(system.dtype).eps ** (1 / 3) * abs(square):
                raise InputError(f"non-symmetric {role}: minres needs a symmetric {name}")


def passes_scipys_test(system: System, result: Result) -> bool:
    """A least-squares solution passes, and so does ``‖r‖ ≤ rtol·‖A‖·‖x‖``."""
    if result.status is Status.BREAKDOWN:  # A is singular, and the residual is as small as can be
        return True
    backend = backends.get(result.device)
    with backend.active(), np.errstate(all="ignore"):
        xp, multiply = backend.xp, system.product("A", backend)
        b, x = (backend.adopt(vector, system.dtype) for vector in (system.b, result.x))
        probe = xp.cos(xp.arange(system.n, dtype=float) ** 2).astype(system.dtype)
        for _ in range(_POWER_STEPS):  # its norm rises towards that of A
            probe = multiply(probe / xp.linalg.norm(probe))
        size = xp.linalg.norm(probe) * xp.linalg.norm(x) / xp.linalg.norm(b)
        return bool(result.residual <= system.rtol * size < np.inf)
