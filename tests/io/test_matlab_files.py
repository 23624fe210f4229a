"""MATLAB's .mat files."""

import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from krylovgpu import InputError
from krylovgpu.io import limits, read_matrix, read_system, read_vector
from tests.io.support import (
    MATRIX,
    RHS,
    accepted_cuts,
    assert_canonical,
    assert_matrix,
    cheap_refusal,
    refusal,
    saved,
    write,
)

A = sp.csc_array(MATRIX)
PROBLEM = {"name": "HB/x", "A": A, "b": RHS[:, None], "aux": {"M": A, "list": ["a", [1, 2]]}}
PROBLEM["aux"]["list"] = np.array(PROBLEM["aux"]["list"], object)


def mat(variables, **options):
    return saved(scipy.io.savemat, variables, **options)


def replaced(content, old, new):
    """Change one run of 32-bit integers."""
    old, new = (np.array(numbers, "<i4").tobytes() for numbers in (old, new))
    assert old in content
    return content.replace(old, new, 1)


def compressed(content):
    """Compress the only variable of a file, as version 7 does."""
    packed = zlib.compress(content[128:])
    return content[:128] + struct.pack("<2I", 15, len(packed)) + packed


@pytest.mark.parametrize("options", [{}, {"do_compression": True}, {"format": "4"}])
@pytest.mark.parametrize(
    ("variables", "matrix", "b"),
    [
        ({"K": A, "n": 4, "title": "text", "x": RHS}, MATRIX, None),
        ({"K": A * 1j, "rhs": RHS * 1j}, MATRIX * 1j, RHS * 1j),
        ({"A": MATRIX, "b": MATRIX[:, :2], "M": A}, MATRIX, MATRIX[:, :2]),
        ({"A": A, "b": sp.csc_array(RHS[:, None])}, MATRIX, RHS),
        ({"D": MATRIX.astype(np.int16)}, MATRIX.astype(int), None),
        ({"K": A, "coordinates": np.ones((4, 2))}, MATRIX, None),
    ],
)
def test_plain_variables(tmp_path, variables, matrix, b, options):
    system = read_system(write(tmp_path, mat(variables, **options)))
    assert_matrix(system.A, matrix)
    np.testing.assert_array_equal(system.b, b)


@pytest.mark.parametrize("do_compression", [False, True])
def test_the_problem_struct(tmp_path, do_compression):
    content = mat({"Problem": PROBLEM}, do_compression=do_compression)
    assert_matrix(read_matrix(path := write(tmp_path, content)), MATRIX)
    assert read_vector(path).tolist() == read_system(path).b.tolist() == RHS.tolist()
    assert accepted_cuts(tmp_path, content, step=3) == []


def test_a_logical_matrix_and_a_lone_vector(tmp_path):
    assert_matrix(read_matrix(write(tmp_path, mat({"G": A != 0}))), MATRIX != 0)
    assert read_vector(write(tmp_path, mat({"f": RHS, "n": 4}))).tolist() == RHS.tolist()


@pytest.mark.parametrize(
    ("variables", "read", "cause"),
    [
        ({"K": A, "M": A}, read_matrix, "several matrices: K (4, 3), M (4, 3)"),
        ({"A": A, "B": A}, read_matrix, "several matrices"),
        ({"A": np.eye(2), "M": A}, read_matrix, "several matrices"),
        ({"K": A, "f": RHS, "u": RHS}, read_vector, "several vectors: f (1, 4), u (1, 4)"),
        ({"A": A, "b": RHS, "rhs": RHS}, read_system, "several right-hand sides"),
        ({"A": A, "b": RHS[:3]}, read_system, "4 rows, but its right-hand side has 3"),
        ({"Problem": {"A": A}}, read_vector, "no vector or right-hand side"),
        ({"f": RHS}, read_matrix, "a vector, not a matrix"),
        ({"S": {"K": A}, "T": np.ones((2, 2, 2))}, read_matrix, "no matrix or vector"),
        ({"A": A * np.nan}, read_matrix, "entry (1, 1), counted from 1, is nan"),
    ],
)
def test_unusable_variables(tmp_path, variables, read, cause):
    assert cause in refusal(write(tmp_path, mat(variables)), read)


def test_a_variable_given_twice(tmp_path):
    content = mat({"A": A})
    assert "one name" in refusal(write(tmp_path, content + content[128:]))


@pytest.mark.parametrize("options", [{}, {"do_compression": True}, {"format": "4"}])
def test_only_a_cut_between_variables_passes(tmp_path, options):
    whole, first = mat({"A": A, "b": RHS}, **options), mat({"A": A}, **options)
    assert accepted_cuts(tmp_path, whole) == [len(first)]


@pytest.mark.parametrize("pack", [bytes, compressed])
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ([0, 2, 1, 2, 0, 3], [0, 2, 1, 2, 0, 4], "row index 4 is out of range"),
        ([0, 2, 1, 2, 0, 3], [0, -2, 1, 2, 0, 3], "row index -2 is out of range"),
        ([0, 2, 4, 6], [0, 2_000_000_000, 4, 6], "column 1 ends before it begins"),
        ([0, 2, 4, 6], [0, 2, 4, 600], "damaged"),
        ([9, 48], [8, 48], "unexpected type 8"),
        ([9, 48], [9, 2_000_000_000], "more than the file can hold"),
        ([8, 4, 3], [8, 4, 2_000_000_000], "damaged"),
        ([8, 1, 1], [8, 40_000, 40_000], "more than the file can hold"),
    ],
)
def test_damaged_structure(tmp_path, pack, old, new, cause):
    content = pack(replaced(mat({"Problem": {"A": A}}), old, new))
    assert cause in cheap_refusal(write(tmp_path, content))


def test_sizes_beyond_the_file_or_the_computer(tmp_path, monkeypatch):
    for options in ({}, {"format": "4"}):
        content = replaced(mat({"A": MATRIX}, **options), [4, 3], [40_000, 30_000])
        assert "more than the file can hold" in cheap_refusal(write(tmp_path, content))
    monkeypatch.setattr(limits, "_physical_memory", lambda: 5e6)
    tall = replaced(mat({"A": A}), [8, 4, 3], [8, 2_000_000_000, 3])
    for content in (tall, mat({"A": np.zeros((1000, 1000))}, do_compression=True)):
        assert "GB of memory" in cheap_refusal(write(tmp_path, content))


def test_no_damaged_byte_gets_past_as_another_error(tmp_path):
    content, random, read = mat({"Problem": PROBLEM}), np.random.default_rng(0), 0
    for position in range(128, len(content), 4):
        damaged = bytearray(content)
        damaged[position + random.choice([0, 0, 1, 3])] = random.choice([0, 8, 14, 127, 255])
        with suppress(InputError):
            assert_canonical(read_system(write(tmp_path, bytes(damaged))).A)
            read += 1
    assert read


@pytest.mark.parametrize("name", ["testsparse", "testsparsecomplex", "testmatrix"])
def test_files_that_matlab_wrote(name):
    paths = list((Path(scipy.io.__file__).parent / "matlab/tests/data").glob(f"{name}_*.mat"))
    if not paths:
        pytest.skip("SciPy is installed without its test files")
    expected = np.zeros((3, 5), complex)
    expected[0], expected[:, 0] = range(1, 6), range(1, 4)
    expected[0, 0] += 1j * ("complex" in name)
    for path in paths:
        assert_matrix(read_matrix(path), expected)
