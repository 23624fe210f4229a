"""A back end's questions about arrays, against NumPy."""

import numpy as np
import pytest

from krylovgpu import backends


@pytest.mark.parametrize("size", [0, 1, 255, 257, 1_000_003])
def test_first_true_and_are_equal_agree_with_numpy(device, size):
    backend, rng = backends.get(device), np.random.default_rng(size)
    with backend.active():
        for share in (0, 3 / max(size, 3), 1):
            mask = rng.random(size) < share
            expected = next(iter(np.flatnonzero(mask)), None)
            assert backends.first_true(backend.adopt(mask)) == expected
            for ours, theirs in [
                ("i4", "i4"),
                ("i4", "i8"),
                ("u1", "u1"),
                ("f4", "f4"),
                ("c16", "c16"),
            ]:
                pair = backend.adopt(np.ones(size, ours)), backend.adopt((1 + mask).astype(theirs))
                assert backend.are_equal((pair[0], pair[0]), pair) == (expected is None)
                assert backend.are_equal((pair[0][::2], pair[1][::2])) == (not mask[::2].any())
        assert not backend.are_equal((backend.xp.ones(size), backend.xp.ones(size + 1)))


@pytest.mark.parametrize("shape", [(0,), (1,), (2, 7), (100_001,)])
def test_fetch_agrees_with_indexing(device, shape):
    backend, rng = backends.get(device), np.random.default_rng(0)
    arrays = [rng.integers(1000, size=50).astype(kind) for kind in ("i4", "f4", "f8", "c8", "c16")]
    positions = rng.integers(50, size=shape)
    with backend.active():
        fetched = backend.fetch(positions, *map(backend.adopt, arrays))
    for found, array in zip(fetched, arrays, strict=True):
        np.testing.assert_array_equal(found, array[positions], strict=True)
