"""Sparse null spaces, on the host: finding the usual ones, and making any orthonormal."""

from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.sparse.matching import on_host

ROUNDING = 4  # in units of eps: what assembly leaves of a sum that should be zero
_LARGEST_GROUP = 256
_INDEPENDENT_FROM = 1e-13  # of the largest eigenvalue of a Gram matrix


def constants_of_parts(backend: Backend, csr: Csr, dtype: DType) -> Any:
    """The indicators, as columns, of the parts on which `csr` and its adjoint annihilate them.

    A part is a connected component, such as a floating body or an empty row, or the constraints
    in one, such as the pressure in a closed cavity.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    A, eps = on_host(backend, csr), float(np.finfo(dtype).eps)
    sizes = csr_array((abs(A.data), A.indices, A.indptr), A.shape)  # abs(A) would copy the pattern
    largest = sizes.data.max(initial=0) or 1
    A.data /= largest
    sizes.data /= largest
    diagonal = A.diagonal().real
    count, labels = connected_components(sizes, directed=False)
    pairs = [(A, sizes)] + ([] if csr.found_hermitian else [(A.T, sizes.T)])

    def of_parts(terms: Array) -> Array:
        return np.bincount(labels, terms, count)

    ones = np.ones(csr.n)
    faults = [of_parts(abs(M @ ones) > ROUNDING * eps * (size @ ones)) for M, size in pairs]
    is_null = ~np.any(faults, axis=0)[labels]
    above, below = diagonal > 0, diagonal < 0
    is_constraint = ~(above if above.sum() >= below.sum() else below) & ~is_null
    if is_constraint.any():  # some rows of a divergence hold only rounding errors
        v = is_constraint.astype(float)
        fits = [of_parts(abs(M @ v)) <= eps**0.75 * of_parts(size @ v) for M, size in pairs]
        is_null |= is_constraint & np.all(fits, axis=0)[labels]
    parts, columns = np.unique(labels[is_null], return_inverse=True)
    indptr = np.append(0, is_null.cumsum())
    return csr_array((np.ones(len(columns)), columns, indptr), (csr.n, len(parts)))


def orthonormal(Q: Any) -> Any:
    """A basis of the columns' span; `None` if too many of them overlap for it to stay sparse."""
    for _ in range(2):  # a Gram matrix loses half of the digits, which a second round restores
        Q = _unit_columns(Q)
        if np.diff(Q.indptr).max(initial=0) <= 1:
            break
        if (mixing := _inverse_root_of_gram(Q)) is None:
            return None
        Q = Q @ mixing
    return Q


def _unit_columns(Q: Any) -> Any:
    Q = Q.tocsc(copy=True)
    Q.eliminate_zeros()
    Q = Q[:, np.diff(Q.indptr) > 0]
    if Q.nnz:
        starts, lengths = Q.indptr[:-1], np.diff(Q.indptr)
        Q.data /= np.repeat(np.maximum.reduceat(abs(Q.data), starts), lengths)
        Q.data /= np.repeat(np.add.reduceat(abs(Q.data) ** 2, starts) ** 0.5, lengths)
    return Q.tocsr()


def _inverse_root_of_gram(Q: Any) -> Any:
    """Columns that overlap form a group, and all groups of one size are treated at once."""
    from scipy.sparse import block_array, coo_array
    from scipy.sparse.csgraph import connected_components

    (n, k), pattern = Q.shape, Q.astype(bool)
    graph = block_array([[None, pattern.T], [pattern, coo_array((n, n), dtype=bool)]])
    groups = connected_components(graph, directed=False)[1][:k]
    sizes = np.bincount(groups)[groups]
    if sizes.max() > _LARGEST_GROUP:
        return None
    gram, triplets = (Q.conj().T @ Q).tocsr(), []
    for size in np.unique(sizes):
        chosen = np.flatnonzero(sizes == size)
        members = chosen[np.argsort(groups[chosen], kind="stable")].reshape(-1, size)
        rows, columns = (
            a.ravel() for a in np.broadcast_arrays(members[..., None], members[:, None])
        )
        values, vectors = np.linalg.eigh(gram[rows, columns].reshape(-1, size, size))
        values[values <= _INDEPENDENT_FROM * values[:, -1:]] = np.inf
        triplets.append(((vectors / np.sqrt(values)[:, None]).ravel(), rows, columns))
    data, rows, columns = map(np.concatenate, zip(*triplets, strict=True))
    return coo_array((data, (rows, columns)), (k, k)).tocsr()
