"""Harwell-Boeing and Rutherford-Boeing files."""

import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from krylovgpu.io import read_matrix, read_system, read_vector
from tests.io.support import MATRIX, accepted_cuts, assert_matrix, cheap_refusal, refusal, write


def cards(kind, sizes, formats, body, sides="", side_lines=0):
    counts = "".join(f"{count:14}" for count in (len(body), 1, 1, 1, side_lines))
    header = ["A title".ljust(72) + "KEY", counts, kind.ljust(14) + sizes, formats]
    return "\n".join([*header, *filter(None, [sides]), *body, ""])


def row_of(form, count, *lines):
    """A 1 × count matrix with these lines of values."""
    pointers = "".join(map(str, range(1, count + 2)))
    return cards(
        "RRA", f"1 {count} {count} 0", f"(9I1) (9I1) {form}", [pointers, "1" * count, *lines]
    )


STRUCTURE = ["  1  3  4", "  1  2  2"]
VALUES = [" 0.1500D+01-0.2000D+01", " 0.4000D+02"]
FORMATS = "(16I3)          (16I3)          (2D11.4)            (3F4.1)"
CLEAN = cards("RUA", "2 2 3 0", FORMATS, STRUCTURE + VALUES)
EXPECTED = [[1.5, 0], [-2, 40]]


def with_sides(sides, *lines):
    return cards("RUA", "2 2 3 0", FORMATS, [*STRUCTURE, *VALUES, *lines], sides, len(lines))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.lower(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.replace("title", "Größe"),
        CLEAN.rstrip(),
        CLEAN + "\n\n",
        CLEAN.replace("             0\n", "\n"),
        "".join(line.ljust(80) + "\n" for line in CLEAN.splitlines()),
        CLEAN.replace(VALUES[1], VALUES[1].ljust(72) + "KEY00008"),
        CLEAN.replace("A title".ljust(72) + "KEY", ""),
        CLEAN.replace("  1  2  2", "1 2 2"),
    ],
    ids=range(12),
)
def test_the_way_a_file_is_saved_does_not_matter(tmp_path, text):
    assert_matrix(read_matrix(write(tmp_path, text)), EXPECTED)
    assert read_system(write(tmp_path, gzip.compress(text.encode()))).b is None


@pytest.mark.parametrize(
    ("form", "line", "expected"),
    [
        ("(2D9.3)", "0.150D+03-.250d-01", [150, -0.025]),
        ("(1P2E10.3)", " 1.500E+02     25.00", [150, 2.5]),
        ("(1P,2D10.3)", " 1.500D+02-2.500D-02", [150, -0.025]),
        ("(-2P2F5.1)", "  1.5   25", [150, 250]),
        ("(2F4.2)", "1234-5.5", [12.34, -5.5]),
        ("(2F3.0)", "123-45", [123, -45]),
        ("(2E10.3)", " 0.150+101-0.250-100", [1.5e100, -2.5e-101]),
        ("(2E10.3)", " 0.150E 03         0", [150, 0]),
        ("( 2 (1X, 1PE9.2) )", "  1.50E+02 -2.50E-02", [150, -0.025]),
        ("(1X,2ES10.2E3)", "  1.50E+002-2.50E-002", [150, -0.025]),
        ("(2G10.3)", " 150.     -0.250E-01", [150, -0.025]),
        ("(2I2)", "15-3", [15, -3]),
    ],
)
def test_fortran_fields(tmp_path, form, line, expected):
    assert_matrix(read_matrix(write(tmp_path, row_of(form, 2, line))), [expected])


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("RSA", [" 1. 2."], [[1, 2], [2, 0]]),
        ("RZA", [" 0. 2."], [[0, -2], [2, 0]]),
        ("iua", ["  1 -2"], [[1, 0], [-2, 0]]),
        ("CSA", [" 1. 5. 2.", " 3."], [[1 + 5j, 2 + 3j], [2 + 3j, 0]]),
        ("CHA", [" 1. 0. 2.", " 3."], [[1, 2 - 3j], [2 + 3j, 0]]),
        ("PSA", [], [[1, 1], [1, 0]]),
        ("qua", [], [[1, 0], [1, 0]]),
    ],
)
def test_types(tmp_path, kind, values, expected):
    form = "" if not values else "(3I3)" if kind == "iua" else "(3F3.0)"
    text = cards(kind, "2 2 2 0", f"(3I1) (2I1) {form}", ["133", "12", *values])
    assert_matrix(read_matrix(write(tmp_path, text)), expected)


@pytest.mark.parametrize("scale", [1, -1e-200, np.float32(1), 1000])
def test_what_scipy_writes(tmp_path, scale):
    random = np.random.default_rng(0)
    A = sp.csc_array(random.random((150, 120)) < 0.8, dtype=float)
    A.data = random.normal(size=A.nnz) * scale
    A = A.astype(int if scale == 1000 else np.float32 if type(scale) is np.float32 else float)
    scipy.io.hb_write(tmp_path / "a.hb", A)
    tolerance = 1e-7 if A.dtype == np.float32 else 0
    np.testing.assert_allclose(read_matrix(tmp_path / "a.hb").toarray(), A.toarray(), tolerance)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (with_sides("F 1 0", " 1.0 2.0"), [1, 2]),
        (with_sides("FNN 2", " 1.0 2.0 3.0", " 4.0"), [[1, 3], [2, 4]]),
        (with_sides("FGX 1", " 1.0 2.0", " 0.0 0.0", " 9.0 9.0"), [1, 2]),
        (with_sides("FGX 1", " 1.0 2.0 0.0", " 0.0 9.0 9.0"), [1, 2]),
        (with_sides("F 3", " 1.0 2.0", " 3.0 4.0", " 5.0 6.0"), [[1, 3, 5], [2, 4, 6]]),
        (with_sides("M 2 2", "  1  2  3", "  2  1", " 5.0 6.0"), [[0, 6], [5, 0]]),
        (with_sides("M X 1 1", "  1  2", "  2", " 5.0", " 9.0 9.0"), [0, 5]),
    ],
    ids=range(7),
)
def test_right_hand_sides(tmp_path, text, expected):
    A, b = read_system(path := write(tmp_path, text))
    assert_matrix(A, EXPECTED)
    assert b.tolist() == read_vector(path).tolist() == expected
    assert accepted_cuts(tmp_path, text[:-1], step=3) == []


def test_a_complex_right_hand_side(tmp_path):
    body = ["12", "1", "1.2.", "3.4."]
    text = cards("CUA", "1 1 1 0", "(2I1) (1I1) (2F2.0) (2F2.0)", body, "F 1", 1)
    assert read_vector(write(tmp_path, text)).tolist() == [3 + 4j]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("RUA", "RSE"), "line 3: type RSE holds unassembled elements"),
        (CLEAN.replace("RUA", "RZA"), "entry (1, 1) is not zero"),
        (CLEAN.replace("RUA", "PUA"), "line 7: '0.1500D+01-0.2000D+01' follows all"),
        (CLEAN.replace("RUA", "RSA").replace("2 2 3", "3 2 3"), "must be square"),
        (CLEAN.replace("2 2 3", "2 -2 3"), "line 3: expected 3 or 4 sizes"),
        (CLEAN.replace("(2D11.4)", "(2A11)"), "line 4: the format '(2A11)'"),
        (CLEAN.replace("(16I3)", "(16F3.0)"), "line 4: pointers and indices need I formats"),
        (CLEAN.replace("  1  3  4", "  0  2  3"), "must run from 1 to 4"),
        (CLEAN.replace("  1  3  4", "  1  5  4"), "column 2 ends before it begins"),
        (CLEAN.replace("  1  2  2", "  1  3  2"), "row index 3 is out of range"),
        (CLEAN.replace("  1  2  2", "  0  1  1"), "indices start at 1"),
        (CLEAN.replace("  1  2  2", "  11.5  2"), "line 6: '1.5' is not a whole number"),
        (CLEAN.replace("  1  2  2", "  1  2  2  2"), "line 6: expected 3 of the row indices"),
        (CLEAN.replace(" 0.4000D+02", "        NaN"), "line 8: 'NaN' is not a finite"),
        (CLEAN.replace(" 0.4000D+02", "***********"), "is not a finite"),
        (CLEAN.replace(" 0.4000D+02", " 0.400D+999"), "is not a finite"),
        (CLEAN.replace(" 0.4000D+02", " 0,4000D+02"), "is not a finite"),
        (CLEAN.replace(" 0.4000D+02", "         40"), "line 8: '40' is ambiguous"),
        (CLEAN.replace(" 0.4000D+02", " 0.4000"), "line 8: the file seems truncated"),
        (CLEAN.replace(" 0.1500D+01", " " * 11), "line 7: '' is not a finite"),
        (CLEAN + CLEAN, "several matrices"),
        (with_sides("Y 1", " 1.0 2.0"), "line 5: line 2 announces right-hand sides"),
        (with_sides("FG 3", *[" 1.0 2.0"] * 6), "their order is unknown"),
        (cards("RSA", "2 2 2", "(3I1) (2I1) (2I1)", ["123", "21", "55"]), "both given"),
    ],
    ids=range(24),
)
def test_a_faulty_file(tmp_path, text, cause):
    assert cause in refusal(write(tmp_path, text))


def test_a_matrix_is_not_taken_for_vectors(tmp_path):
    scipy.io.hb_write(tmp_path / "a.hb", sp.csc_array(MATRIX))
    assert "no vector or right-hand side" in refusal(tmp_path / "a.hb", read_vector)


def test_a_last_line_that_may_be_whole_is_told_its_remedy(tmp_path):
    scipy.io.hb_write(tmp_path / "a.hb", sp.csc_array(MATRIX))
    path = write(tmp_path, (tmp_path / "a.hb").read_text().rstrip())
    assert "if it is whole, end it with a newline" in refusal(path)


def test_every_cut_is_refused(tmp_path):
    scipy.io.hb_write(tmp_path / "a.hb", sp.csc_array(MATRIX * 1e100))
    pattern = cards("PUA", "12 1 1", "(2I3) (1I3)", ["  1  2", " 12"])
    for text in (CLEAN, pattern, (tmp_path / "a.hb").read_text()):
        assert accepted_cuts(tmp_path, text[:-1]) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("2 2 3", "2 2 2000000000"), "more than the file can hold"),
        (CLEAN.replace("2 2 3", "2 2000000000 3"), "more than the file can hold"),
        (CLEAN.replace("2 2 3", "3000000000 2 3"), "rows are more than the limit"),
        (with_sides("F 1000000000", " 1.0 2.0"), "more than the file can hold"),
        (with_sides("M 1 1000000000", " 1.0 2.0"), "more than the file can hold"),
    ],
    ids=range(5),
)
def test_a_header_that_claims_too_much(tmp_path, text, cause):
    assert cause in cheap_refusal(write(tmp_path, text))
