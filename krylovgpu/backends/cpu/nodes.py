"""Matrices whose unknowns come in nodes of `size`; the twin of `nodes.cu`.

A component is the same unknown of every node. ``weights[c, i]`` is row i's entry in column c of its
node's block.
"""

import math

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import abs2, entries, quotient
from krylovgpu.backends.cpu.structure import find
from krylovgpu.backends.cpu.threads import Rows, serial


@serial
def sample_components(
    _: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    rows: int,
    sizes: int,
    count: int,
    longest: int,
    out: Array,
) -> None:
    """A row's sum within its component over its diagonal, at most 1, for a sample of the `rows`.

    The `count` bits of `sizes` stand for sizes from 1 on. Even steps through the rows could keep to
    one component, or to one face of a grid.
    """
    samples, chosen = len(out), [size for size in range(1, 64) if sizes >> (size - 1) & 1]
    for sample in range(samples):
        row = sample * rows // samples + sample * 7919 % (rows // samples)
        for which in range(count):
            total, own = values.dtype.type(0), 0.0
            for k in range(indptr[row], min(indptr[row + 1], indptr[row] + longest)):
                total += 0 if (indices[k] - row) % chosen[which] else values[k]
                own = abs(values[k]) if indices[k] == row else own
            out[sample, which] = min(1.0, abs(total) / own) if own > 0 else 1


@serial
def keep_components(
    rows: Rows,
    indptr: Array,
    indices: Array,
    size: int,
    new_indptr: Array,
    out: Array,
    positions: Array,
) -> None:
    """The columns and positions of the entries within a component; with no `new_indptr`, counts."""
    for i in range(*rows):
        at, component = new_indptr[i] if len(new_indptr) else 0, i % size
        for k in entries(indptr, i):
            if np.uint32(indices[k]) % np.uint32(size) == component:
                if len(new_indptr):
                    out[at], positions[at] = indices[k], k
                at += 1
        if not len(new_indptr):
            out[i] = at


@serial
def fill_blocks(
    rows: Rows,
    indptr: Array,
    indices: Array,
    values: Array,
    roots: Array,
    size: int,
    block_indptr: Array,
    block_indices: Array,
    blocks: Array,
    coupled: Array,
) -> None:
    """Puts rootsᵢ aᵢⱼ rootsⱼ into blocks of zeros; `coupled` sums the sizes off the diagonal."""
    for i in range(*rows):
        at, r, total = block_indptr[i // size], i % size, 0.0
        for k in entries(indptr, i):
            j = indices[k]
            while j >= (block_indices[at] + 1) * size:
                at += 1
            blocks[at, r, j - block_indices[at] * size] = value = roots[i] * values[k] * roots[j]
            total += abs(value) if j != i else 0
        coupled[i] = total


@serial
def invert_blocks(
    _: Array,
    indptr: Array,
    indices: Array,
    blocks: Array,
    size: int,
    least: float,
    roots: Array,
    diagonal: Array,
    weights: Array,
    extremes: Array,
) -> None:
    """Gauss-Jordan on each diagonal block; `extremes[0]` rises to the largest gain's root.

    An unknown whose diagonal is no more than `least` is left out. A pivot that has all but vanished
    gives way to its diagonal entry, which keeps the inverse of a semidefinite block definite.
    """
    W = np.empty((size, size), weights.dtype)
    for node in range(len(indptr) - 1):
        at, corner = find(indptr, indices, np.uint32(node), node), node * size
        for r in range(size):
            for c in range(size):
                W[r, c] = blocks[at, r, c] if at >= 0 else 0
            is_live = abs(W[r, r]) > least
            diagonal[corner + r] = W[r, r] if is_live else 0
            roots[corner + r] = 1 / math.sqrt(abs(W[r, r])) if is_live else 0
        for k in range(size):
            entry = diagonal[corner + k]
            is_sound = abs(W[k, k]) > max(least, 1e-12 * abs(entry))
            inverse = 0 if entry == 0 else 1 / (W[k, k] if is_sound else entry)
            W[k, k] = 1
            for c in range(size):
                W[k, c] *= inverse
            for r in range(size):
                if r != k:
                    factor, W[r, k] = W[r, k], 0
                    for c in range(size):
                        W[r, c] -= factor * W[k, c]
        for r in range(size):
            extremes[0] = max(extremes[0], math.sqrt(abs(W[r, r])))
            for c in range(size):
                weights[c, corner + r] = W[r, c]


@serial
def block_norms(
    rows: Rows, indptr: Array, indices: Array, blocks: Array, size: int, roots: Array, out: Array
) -> None:
    """The Frobenius norm of each block after scaling by `roots`, negated off the diagonal."""
    for i in range(*rows):
        for k in entries(indptr, i):
            total, corner = 0.0, indices[k] * size
            for r in range(size):
                for c in range(size):
                    total += abs2(roots[i * size + r] * blocks[k, r, c] * roots[corner + c])
            out[k] = math.sqrt(total) if indices[k] == i else -math.sqrt(total)


@serial
def l1_block_weights(
    rows: Rows,
    indptr: Array,
    indices: Array,
    blocks: Array,
    size: int,
    roots: Array,
    diagonal: Array,
    weights: Array,
) -> None:
    """The ℓ1 weights of the single rows, as diagonal blocks."""
    for node in range(*rows):
        for r in range(size):
            i, total = node * size + r, 0.0
            for k in entries(indptr, node):
                for c in range(size):
                    total += abs(blocks[k, r, c]) * roots[indices[k] * size + c].real
            total = max(1.0, total * roots[i].real)
            for c in range(size):
                weights[c, i] = quotient(1.0, total * diagonal[i]) if c == r else 0
