"""SciPy's .npz, and NumPy's .npz and .npy."""

import gzip
import os
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp

from krylovgpu.io import limits, read_matrix, read_system, read_vector
from tests.io.support import (
    MATRIX,
    RHS,
    accepted_cuts,
    assert_matrix,
    cheap_refusal,
    refusal,
    saved,
    write,
)

CSR = {"format": "csr", "shape": [2, 2], "data": [1.0, 2], "indices": [0, 1], "indptr": [0, 1, 2]}
COO = {"format": "coo", "shape": [2, 2], "data": [1.0, 2], "row": [0, 1], "col": [0, 1]}


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, np.longdouble, np.complex64])
@pytest.mark.parametrize(
    "kind", [sp.csr_matrix, sp.csc_array, sp.coo_array, sp.bsr_array, sp.dia_array]
)
def test_sparse_formats(tmp_path, kind, dtype):
    expected = MATRIX.astype(dtype)
    A, b = read_system(write(tmp_path, saved(sp.save_npz, kind(expected))))
    assert_matrix(A, expected)
    assert b is None


def test_unsorted_duplicates_are_summed_in_double_precision(tmp_path):
    fields = {"data": np.int8([100, 1, 100]), "indices": [1, 0, 1], "indptr": [0, 3, 3]}
    content = saved(np.savez, **CSR | fields)
    assert_matrix(read_matrix(write(tmp_path, content)), [[1, 200], [0, 0]])


def test_dense_arrays(tmp_path):
    A, b = read_system(write(tmp_path, saved(np.savez, A=MATRIX, b=RHS, x=RHS[:3], note="text")))
    assert_matrix(A, MATRIX)
    assert b.tolist() == RHS.tolist()
    assert_matrix(read_matrix(write(tmp_path, saved(np.save, MATRIX))), MATRIX)
    assert read_vector(write(tmp_path, saved(np.savez, RHS))).tolist() == RHS.tolist()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (RHS, RHS),
        (RHS[:, None], RHS),
        (RHS[None].astype(">f8"), RHS),
        (np.asfortranarray(MATRIX), MATRIX),
        (np.arange(3), np.arange(3.0)),
        (np.complex64([1j, 2]), np.array([1j, 2])),
    ],
)
def test_vectors(tmp_path, stored, expected, pack):
    b = read_vector(write(tmp_path, pack(saved(np.save, stored))))
    np.testing.assert_array_equal(b, expected, strict=True)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (CSR | {"indices": [0, 2]}, "column index 2 is out of range"),
        (CSR | {"indices": [-1, 1]}, "column index -1 is out of range"),
        (CSR | {"indices": [0, 2**32]}, "column index 4,294,967,296 is out of range"),
        (CSR | {"indices": [0, 1.5]}, "not whole numbers"),
        (CSR | {"format": "csc", "indices": [0, 9]}, "row index 9 is out of range"),
        (CSR | {"indptr": [0, 10**9, 2]}, "row 1 ends before it begins"),
        (CSR | {"indptr": [0, 10**9, 0]}, "row 1 ends before it begins"),
        (CSR | {"indptr": [0, 1, 3]}, "damaged"),
        (CSR | {"format": "bsr", "data": np.ones((2, 1, 2))}, "block column index 1"),
        (CSR | {"format": "lil"}, "damaged"),
        (CSR | {"data": [1, np.inf]}, "entry (2, 2), counted from 1, is inf"),
        (COO | {"row": [0, 2]}, "damaged"),
        (COO | {"shape": [2**40, 2]}, "rows are more than the limit"),
        ({"format": "dia", "shape": [2, 2], "data": [[1, 2]], "offsets": [2**32]}, "offset"),
        ({"K": np.eye(2), "M": np.eye(2)}, "several matrices"),
        ({"data": [1, 2], "indices": [0, 1]}, "no matrix, only data (2,), indices (2,)"),
        ({}, "no NumPy array"),
    ],
)
def test_a_faulty_archive(tmp_path, fields, cause):
    assert cause in cheap_refusal(write(tmp_path, saved(np.savez, **fields)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (saved(np.save, np.ones((2, 2, 2))), "3 dimensions"),
        (saved(np.save, ["1", "2"]), "not numbers"),
        (saved(np.save, []), "empty"),
        (saved(np.save, [1, np.nan]), "value 2, counted from 1, is nan"),
        (saved(np.save, RHS) * 2, "holds more than an array"),
        (saved(sp.save_npz, sp.csr_array(np.eye(2))), "no vector or right-hand side"),
    ],
    ids=range(6),
)
def test_a_faulty_vector(tmp_path, content, cause):
    assert cause in refusal(write(tmp_path, content), read_vector)


def test_nothing_is_unpickled(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    objects = np.array([MakesFolder()])
    for content in (saved(np.save, objects), saved(np.savez, **CSR | {"data": objects})):
        assert "pickled" in refusal(write(tmp_path, content), read_vector)
    assert not (tmp_path / "ran").exists()


def test_every_cut_is_refused(tmp_path):
    assert accepted_cuts(tmp_path, saved(np.save, RHS), read_vector) == []
    assert accepted_cuts(tmp_path, saved(sp.save_npz, sp.csr_array(MATRIX)), step=3) == []


def test_a_damaged_value_fails_the_checksum(tmp_path):
    content = saved(np.savez, b=np.arange(5000.0))
    damaged = content.replace(np.float64(4999).tobytes(), np.float64(5).tobytes())
    assert "damaged" in refusal(write(tmp_path, damaged), read_vector)


def test_sizes_beyond_the_file_or_the_computer(tmp_path, monkeypatch):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
    path = write(tmp_path, saved(np.lib.format.write_array_header_1_0, header) + bytes(80))
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(path, "b.npy")
    for claiming in (path, tmp_path / "a.npz"):
        assert "more than the file can hold" in cheap_refusal(claiming, read_vector)
    monkeypatch.setattr(limits, "_physical_memory", lambda: 5e6)
    tall = saved(np.savez, **COO | {"shape": [10**9, 2]})
    for content in (tall, saved(np.savez_compressed, np.zeros((1000, 1000)))):
        for read in (read_matrix, read_vector):
            assert "GB of memory" in cheap_refusal(write(tmp_path, content), read)
