"""Provoking a message, and running the code in it."""

import re

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.support import assert_close


def refusal(attempt, *arguments, **keywords):
    """The text of the error that the call raises."""
    with pytest.raises(kg.KrylovError) as caught:
        attempt(*arguments, **keywords)
    return str(caught.value)


def quoted(message, pattern):
    found = re.search(pattern, message)
    assert found, f"{pattern!r} is not in {message!r}"
    return found[found.lastindex or 0]


def advised(message, pattern, **names):
    """The value of the code that `pattern` finds. It may leave `kg.` out."""
    return eval(quoted(message, pattern), {"kg": kg, **vars(kg), **names})


def advised_keywords(message, pattern, **names):
    return eval(f"dict({quoted(message, pattern)})", {"kg": kg, **names})


def assert_solves(solver, A, tolerance=1e-6):
    """Against a dense solve."""
    dense = A.toarray() if sp.issparse(A) else np.asarray(A)
    b = 2 + np.sin(np.arange(len(dense)))
    answer = solver.solve(b)
    assert_close(getattr(answer, "x", answer), np.linalg.solve(dense, b), tolerance)
