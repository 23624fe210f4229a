"""`spsolve_triangular`, on a plan that is used once."""

import re
from typing import Any

from krylovgpu import backends
from krylovgpu.compat.system import as_operand
from krylovgpu.errors import InputError
from krylovgpu.inputs.matrices import StoredMatrix
from krylovgpu.inputs.vectors import Vectors
from krylovgpu.triangular import TriangularPlan


def spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Any:
    """As `scipy.sparse.linalg.spsolve_triangular`: `x` has the library and shape of `b`.

    Only the triangle named by `lower` is read, and neither `A` nor `b` is ever overwritten. Each
    call analyses `A` anew; a `kg.TriangularPlan` does that once for many solves.

    Raises
    ------
    ZeroPivotError
        A `LinAlgError`, if a diagonal entry is missing or zero.
    InputError
        A `ValueError`, if the shapes do not fit or a value is not finite.

    Examples
    --------
    >>> from krylovgpu.compat import spsolve_triangular
    >>> spsolve_triangular([[2, 0], [1, 4]], [2, 9])
    array([1., 2.])
    """
    A = as_operand(A)
    given = StoredMatrix("A", A)
    home_of_b = backends.home_of(Vectors.checked("b", b, given.n).array)
    device = home_of_b if given.home == "cpu" != home_of_b else "auto"
    try:
        plan = TriangularPlan(A, bool(lower), bool(unit_diagonal), device=device)
    except InputError as error:  # a plan calls its matrix T
        raise InputError(re.sub(r"\bT\b", "A", str(error))) from None
    return plan.solve(b)
