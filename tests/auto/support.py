"""Ways to make a matrix awkward."""

import numpy as np
import scipy.sparse as sp

import krylovgpu as kg


def shuffled(A):
    return sp.csr_array(A[np.random.default_rng(0).permutation(A.shape[0])])


def rescaled(A, decades, hermitian=False):
    left, right = 10 ** np.random.default_rng(0).uniform(-decades, decades, (2, A.shape[0]))
    return sp.csr_array(sp.diags_array(left) @ A @ sp.diags_array(left if hermitian else right))


def stokes(m):
    """On a staggered grid of m × m cells, with one pressure held at zero."""
    difference = sp.eye_array(m - 1, m) - sp.eye_array(m - 1, m, k=1)
    parts = [sp.kron(difference, sp.eye_array(m)), sp.kron(sp.eye_array(m), difference)]
    gradient = sp.vstack(parts, format="csc")[:, 1:] / m
    viscous = sp.block_diag([kg.gallery.poisson((m - 1, m)), kg.gallery.poisson((m, m - 1))])
    return sp.block_array([[viscous, gradient], [gradient.T, None]], format="csr")


def candidates(result):
    return [note for note in result.notes if note.startswith("candidate ")]


def by_components(A, size):
    """Numbered one component after another; and the old number of each row."""
    order = np.arange(A.shape[0]).reshape(-1, size).T.ravel()
    return sp.csr_array(A)[order][:, order], order
