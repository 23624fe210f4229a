"""How a result reads and plots."""

import pickle

import numpy as np
from matplotlib import pyplot

import krylovgpu as kg
from tests.support import solve_quietly, tridiagonal

SOLVER = kg.CG(tridiagonal(20), preconditioner=kg.Jacobi())


def test_repr_tells_method_status_and_notes():
    result = SOLVER.solve(1j * np.ones(20))
    first, _, note = repr(result).splitlines()
    assert first == f"CG + Jacobi() on cpu: converged after {result.iterations} iterations"
    assert note.startswith("  note: promoted")
    assert result.columns == (result,)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_plot_shows_each_history_and_marks_failure():
    good, bad = SOLVER.solve(np.ones(20)), solve_quietly(SOLVER, np.ones(20), maxiter=3)
    ax = good.plot()
    assert kg.plot_convergence([bad], ax=ax) is ax
    assert np.array_equal(ax.lines[1].get_ydata(), bad.history)
    assert [line.get_marker() for line in ax.lines] == ["o", "X"]
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["CG + Jacobi()", "CG + Jacobi() (max_iterations)"]
    pyplot.close(ax.figure)
