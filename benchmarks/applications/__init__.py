"""Linear systems from applications, each with the right-hand side that its physics gives.

`SUITE[name](large=False)` has 40 to 150 thousand unknowns, and `large=True` about a million.
Prescribed unknowns are eliminated. Needs scikit-fem, NetworkX and PyAMG.
"""

from benchmarks.applications.problem import Problem
from benchmarks.applications.sizes import SUITE

__all__ = ["SUITE", "Problem"]
