"""PETSc's binary files."""

import gzip
import math
import re
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu.io import read_matrix, read_system, read_vector
from tests.io.support import (
    MATRIX,
    RHS,
    accepted_cuts,
    assert_matrix,
    cheap_refusal,
    refusal,
    write,
)

MAT, VEC, IS = 1211216, 1211214, 1211218


def record(integers, values=(), index=">i4"):
    values = np.asarray(values)
    big_endian = values.astype(values.dtype.newbyteorder(">"))
    return np.array(integers, index).tobytes() + big_endian.tobytes()


def matrix(A, index=">i4"):
    A = sp.csr_array(A)
    return record([MAT, *A.shape, A.nnz, *np.diff(A.indptr), *A.indices], A.data, index)


def vector(b, index=">i4"):
    return record([VEC, len(b)], b, index)


@pytest.mark.parametrize("vectors", [0, 1, 2])
@pytest.mark.parametrize("index", [">i4", ">i8"])
def test_every_build_of_petsc(tmp_path, dtype, index, vectors):
    random = np.random.default_rng(0)
    values = random.normal(size=(11, 24)).view(complex)
    values = (values if "complex" in dtype else values.real).astype(dtype)
    A, b, x = values[:, 2:] * (random.random((11, 10)) < 0.3), values[:, 0], values[:, 1]
    content = matrix(A, index) + b"".join(vector(v, index) for v in [b, x][:vectors])
    system = read_system(write(tmp_path, gzip.compress(content) if vectors == 2 else content))
    assert_matrix(system.A, A)
    np.testing.assert_array_equal(system.b, b if vectors else None)


def test_vectors_dense_matrices_and_index_sets(tmp_path):
    assert read_vector(write(tmp_path, vector(RHS))).tolist() == RHS.tolist()
    both = read_vector(write(tmp_path, vector(RHS) + vector(2 * RHS)))
    np.testing.assert_array_equal(both, np.outer(RHS, [1, 2]))
    content = record([IS, 2, 1, 0]) + record([MAT, 4, 3, -1], MATRIX) + vector(RHS)
    A, b = read_system(write(tmp_path, content))
    assert_matrix(A, MATRIX)
    assert b.tolist() == RHS.tolist()
    assert_matrix(read_matrix(write(tmp_path, matrix(np.zeros((2, 2))))), np.zeros((2, 2)))


def test_doubles_are_never_taken_for_complex_singles(tmp_path):
    random, stencil = np.random.default_rng(0), kg.gallery.poisson((5, 5))
    general = [kg.gallery.diffusion((5, 5), seed=seed) for seed in range(30)]
    general += [A.astype(np.float32).astype(float) for A in general[:5]]
    general += [stencil * scale for scale in (1, 0.1, 0.3, 1 / 3, 1e-30, 101**2, 2.0**-20)]
    for A in [*general, kg.gallery.elasticity((2, 2, 2))]:
        assert_matrix(read_matrix(write(tmp_path, matrix(A))), A.toarray())
    # One mantissa is too little evidence, so some of these need the name's help.
    for scale in random.random(20):
        path = write(tmp_path, matrix(stencil * scale))
        try:
            A = read_matrix(path)
        except kg.InputError:
            assert "put 'real-float64' or 'complex-float32'" in refusal(path)
            A = read_matrix(path.rename(tmp_path / "a-real-float64.dat"))
        assert_matrix(A, stencil.toarray() * scale)


@pytest.mark.parametrize("A", [kg.gallery.helmholtz((5, 5)), kg.gallery.diffusion((5, 5))])
def test_complex_singles_that_could_be_doubles(tmp_path, A):
    content = matrix(A := A.astype(np.complex64))
    assert "ambiguous" in refusal(write(tmp_path, content))
    for name in ("hpd-complex-int32-float32", "a_complex64.petsc"):
        assert_matrix(read_matrix(write(tmp_path, content, name)), A.toarray())


def quadruples(values, scale=1):
    """IEEE binary128 by exact arithmetic, so that a scale such as 1/3 fills all 112 bits."""
    content = b""
    for value in np.ravel(values).view(float):
        exact, bits = abs(Fraction(value) * scale), 0
        if exact:
            exponent = math.frexp(exact)[1] - 1
            mantissa = round((exact / Fraction(2) ** exponent - 1) * 2**112)
            bits = int(value < 0) << 127 | (exponent + 16383) << 112 | mantissa
        content += bits.to_bytes(16, "big")
    return content


def quadruple_objects(A, b, scale=1, index=">i4"):
    A = sp.csr_array(A)
    structure = record([MAT, *A.shape, A.nnz, *np.diff(A.indptr), *A.indices], index=index)
    length = record([VEC, len(b)], index=index)
    return structure + quadruples(A.data, scale), length + quadruples(b, scale)


def advised_names(message):
    return re.findall(r"(?:real|complex)(?:-float)?[0-9]+", message)


STENCIL = np.array([[4.0, -1, 0], [-1, 4, -1], [0, -1, 4]])
NOISE = np.random.default_rng(0).normal(size=(3, 3))


def test_the_quadruples_of_these_tests_are_the_standard_ones():
    assert quadruples([-2.0]).hex() == "c000" + "0" * 28
    assert quadruples([1.0], Fraction(1, 3)).hex() == "3ffd" + "5" * 28


@pytest.mark.parametrize("index", [">i4", ">i8"])
@pytest.mark.parametrize("scale", [1, Fraction(1, 10), Fraction(1, 9), 101**2, 2**18, 2**-10])
@pytest.mark.parametrize(
    "A",
    [
        STENCIL,
        np.eye(3),
        np.diag([1e20, 4, 1]),
        np.diag([4, 1, 2**-18]),
        NOISE,
        NOISE.astype(np.float32).astype(float),
    ],
    ids=["stencil", "identity", "penalty", "unit row", "doubles", "singles"],
)
def test_real_quadruples_are_read_only_by_name(tmp_path, A, scale, index):
    first, second = quadruple_objects(A, A[0], Fraction(scale), index)
    for content in (first, second, first + second):
        message = refusal(write(tmp_path, content), read_vector)
        assert "quadruple precision" in message
    expected = [[float(Fraction(value) * Fraction(scale)) for value in row] for row in A]
    system = read_system(write(tmp_path, first + second, advised_names(message)[0]))
    assert_matrix(system.A, expected)
    assert system.b.tolist() == expected[0]


@pytest.mark.parametrize("index", [">i4", ">i8"])
@pytest.mark.parametrize("A", [STENCIL + 0j, NOISE + 1j * NOISE.T])
def test_complex_quadruples(tmp_path, A, index):
    first, second = quadruple_objects(A, A[0], index=index)
    assert_matrix(read_matrix(write(tmp_path, first)), A)
    for content in (second, first + second):
        np.testing.assert_array_equal(read_vector(write(tmp_path, content)), A[0], strict=True)


def test_a_quadruple_beyond_double_precision(tmp_path):
    first, _ = quadruple_objects([[1.0]], [])
    content = first.replace(b"\x3f\xff", b"\x50\x00")
    assert "not a finite number" in refusal(write(tmp_path, content, "real-float128"))


def test_complex_doubles_are_not_taken_for_quadruples(tmp_path):
    shifts = [0, 0.1, 0.5, 1j, 2j, 1e-9j, -np.pi / 10 + 1e-5j / 3]
    general = [STENCIL + shift * np.eye(3) for shift in shifts]
    general += [STENCIL * scale for scale in (1j, 0.25, 0.1, 101**2, 1e-12, np.exp(0.7j))]
    general += [NOISE, NOISE.astype(np.float32), NOISE + 1e-17j * NOISE.T, np.eye(3)]
    for A in [*general, kg.gallery.helmholtz((5, 5)).toarray()]:
        assert_matrix(read_matrix(write(tmp_path, matrix(A.astype(complex)))), A)
    # These are the very bytes of the quadruples 4 and -1.
    content = vector(np.array([2.125, -1.9375], complex))
    name = advised_names(refusal(write(tmp_path, content), read_vector))[1]
    assert read_vector(write(tmp_path, content, name)).tolist() == [2.125, -1.9375]


@pytest.mark.parametrize("index", [">i4", ">i8"])
def test_half_precision_is_read_only_by_name(tmp_path, index):
    # With 32-bit indices, the vector takes just the room that would make the matrix one of singles.
    first = record([MAT, 3, 3, 7, 2, 3, 2, 0, 1, 0, 1, 2, 1, 2], index=index)
    first += STENCIL[STENCIL != 0].astype(">f2").tobytes()
    for content in (first, first + vector(np.float16([1, 2, 3]), index)):
        message = refusal(write(tmp_path, content))
        assert "half precision" in message
        assert_matrix(read_matrix(write(tmp_path, content, *advised_names(message))), STENCIL)


def test_singles_that_look_like_half_of_some_doubles(tmp_path):
    content = vector(b := np.float32([2, 0, 2, 0]))
    (name,) = advised_names(refusal(write(tmp_path, content), read_vector))
    assert read_vector(write(tmp_path, content, name)).tolist() == b.tolist()


def test_only_a_cut_between_objects_passes(tmp_path):
    whole = matrix(MATRIX) + vector(RHS)
    assert accepted_cuts(tmp_path, whole) == [len(matrix(MATRIX))]
    assert accepted_cuts(tmp_path, vector(RHS), read_vector) == []
    first = matrix(MATRIX * (1 + 2j), ">i8")
    whole = first + vector(RHS * 1j, ">i8")
    assert accepted_cuts(tmp_path, whole, name="complex128.dat") == [len(first)]
    # Half of the complex values are as many real ones, unless the name tells.
    assert accepted_cuts(tmp_path, whole) == [len(first), len(first) - 6 * 8]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (record([MAT, 2, 2, 2, 1, 1, 0, 2], [1.0, 2]), "column index 2 is out of range"),
        (record([MAT, 2, 2, 2, 1, 1, 0, -1], [1.0, 2]), "column index -1 is out of range"),
        (record([MAT, 1, 2, 1, 1, 2**32], [1.0], ">i8"), "index 4,294,967,296 is out of range"),
        (record([MAT, 2, 2, 2, 3, -1, 0, 1], [1.0, 2]), "length of a row is out of range"),
        (record([MAT, 2, 2, 2, 1, 0, 0, 1], [1.0, 2]), "must run from 0 to 2"),
        (record([MAT, -2, 2, 0]), "impossible size"),
        (record([MAT, 2, 2, 2_000_000_000, 1, 1]), "more than the file can hold"),
        (record([MAT, 2_000_000_000, 2, 0]), "more than the file can hold"),
        (record([MAT, 2**40, 2**40, -1], index=">i8"), "more than the file can hold"),
        (record([MAT, 1, 2**40, 0, 0], index=">i8"), "columns are more than the limit"),
        (record([VEC, 2_000_000_000], RHS), "more than the file can hold"),
        (matrix(MATRIX) * 2, "2 matrices"),
        (matrix(MATRIX) + b"x", "truncated or damaged"),
        (matrix(MATRIX * np.nan), "not a finite number"),
        (matrix([[2 + 1e200j]]), "quadruple precision"),
        (vector(RHS), "a vector, not a matrix"),
        (vector(RHS) + vector(RHS[:2]), "several lengths"),
    ],
    ids=range(17),
)
def test_a_faulty_file(tmp_path, content, cause):
    assert cause in cheap_refusal(write(tmp_path, content))
