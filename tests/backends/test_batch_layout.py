"""Where the GPU's kernel for batches keeps a member. This needs no GPU."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.batch import Batch
from krylovgpu.backends.cuda.batch_layout import layout_of, slices_of
from krylovgpu.batched.rules import rules_of
from tests.support import arrow, random_values


def _csr(A):
    return Csr(A.indptr, A.indices, A.data)


@pytest.mark.parametrize("A", [arrow(70), sp.eye_array(70, k=40, format="csr")])
def test_a_product_over_the_slices_is_that_of_the_matrix(A):
    (starts, columns), x = slices_of(_csr(A)), random_values(70, float)
    for i, expected in enumerate(A @ x):
        slots = np.arange(starts[i // 32] + i % 32, starts[i // 32 + 1], 32)
        values = np.pad(A[[i]].data, (0, len(slots) - A[[i]].nnz))
        assert values @ x[columns[slots]] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("side", "threads", "shared_parts"), [(3, 32, 4), (33, 256, 3), (70, 512, 1), (101, 512, 0)]
)
def test_parts_leave_shared_memory_as_members_grow(side, threads, shared_parts):
    A, dtype, limit = kg.gallery.poisson((side, side)), np.dtype(float), 220 * 1024
    rules = rules_of(kg.Krylov("gmres"), side**2, dtype, dtype)
    batch = Batch(_csr(A), None, None, None, np.ones((1, side**2)), None, "gmres", rules)
    layout = layout_of(batch, len(slices_of(batch.pattern)[1]), limit)
    assert (layout.threads, layout.shared_parts) == (threads, shared_parts)
    assert layout.shared_bytes <= limit
    assert all(offset % 16 == 0 for offset in [*layout.offsets, layout.spilled_bytes])
