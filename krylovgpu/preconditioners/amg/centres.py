"""Rigid-body modes that each rank has made of its own nodes, and so about a centre of its own.

Their rotations jump by a translation from rank to rank, which would lock the solid there. The
jumps are those that leave no force in the rows along the borders, by least squares.
"""

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.shared.halo import with_ghosts
from krylovgpu.backends.shared.rows import positions_in, spans_of

_AXES = {3: 2, 6: 3}  # by the number of modes
_CENTRED = 1e-5  # of the largest entry; modes may have been in single precision
_LEAST_FORCE, _RIDGE = 1e-4, 1e-12


def with_one_centre(backend: Backend, A: Csr, modes: Array) -> Array:
    """`modes` has one in each row. Any others come back as they are."""
    halo, axes = A.halo, _AXES.get(len(modes))
    if not (halo and axes and np.count_nonzero(np.diff(halo.bounds)) > 1):
        return modes
    if halo.ranks.any(not _is_about_own_centre(backend, modes, axes)):
        return modes
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    parts = halo.ranks.gather(_normal_equations(backend, A, modes.real, axes))
    gram, forces = (sum(each[1:], each[0]) for each in zip(*parts, strict=True))
    ridge = _RIDGE * (gram.diagonal().max() or 1) * eye_array(gram.shape[0])
    shifts = splu((gram + ridge).tocsc()).solve(-forces.toarray())
    mine = backend.adopt(shifts[halo.ranks.rank * axes :][:axes].T)
    return backend.xp.concatenate([modes[:axes], modes[axes:] + backend.xp.tile(mine, A.n // axes)])


def _is_about_own_centre(backend: Backend, modes: Array, axes: int) -> bool:
    nodes, rest = divmod(modes.shape[1], axes)
    if rest or not nodes:
        return not rest
    by_nodes = modes.reshape(-1, nodes, axes)
    shifts, turns = by_nodes[:axes], by_nodes[axes:]
    is_centred = abs(turns.mean(axis=1)).max() <= _CENTRED * abs(turns).max()
    return bool(is_centred and (shifts == backend.xp.eye(axes)[:, None]).all())


def _normal_equations(backend: Backend, A: Csr, modes: Array, axes: int) -> tuple[Array, Array]:
    """This rank's terms, as sparse matrices with a row for each axis of each rank."""
    from scipy.sparse import coo_array, csr_array

    assert A.halo
    halo, crossing = A.halo, backend.xp.flatnonzero(A.indices >= A.n)
    rows = np.unique(backend.to_host(backend.xp.searchsorted(A.indptr, crossing, "right"))) - 1
    starts, lengths = spans_of(backend, A, rows)
    at, owners = backend.adopt(positions_in(starts, lengths)), np.arange(len(rows)).repeat(lengths)
    values, columns = (
        backend.to_host(A.values[at].real),
        halo.to_global(backend.to_host(A.indices[at])),
    )
    there = backend.to_host(with_ghosts(backend, A, modes.T)[A.indices[at]])
    summing = coo_array((values, (owners, np.arange(len(at)))), (len(rows), len(at))).tocsr()
    forces, sizes = summing @ there, abs(summing).sum(axis=1)
    # A row beside a fixed node, or with much mass, resists a translation too, and says little.
    weights = 1 / (abs(forces[:, :axes]).sum(axis=1) + _LEAST_FORCE * sizes + 1e-300)
    ranks, count = np.searchsorted(halo.bounds, columns, "right") - 1, halo.ranks.size * axes
    terms = values * (ranks != halo.ranks.rank) * weights[owners]
    places = [each * axes + columns % axes for each in (ranks, halo.ranks.rank)]
    jumps = csr_array(
        (np.append(terms, -terms), (np.tile(owners, 2), np.concatenate(places))), (len(rows), count)
    )
    return jumps.T @ jumps, csr_array(jumps.T @ (weights[:, None] * forces[:, axes:]))
