"""What `read_matrix` reads."""

import gzip
import os
import re
from io import BytesIO, StringIO

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from krylovgpu import InputError
from krylovgpu.io import read_matrix, read_vector
from krylovgpu.io.matrix_market.fast import read_fast
from krylovgpu.io.matrix_market.header import read_header
from tests.io.support import assert_canonical

CLEAN = (
    "%%MatrixMarket matrix coordinate real general\n"
    "% a comment\n"
    "2 3 3\n"
    "2 1 -2.5e-01\n"
    "1 3 150\n"
    "1 1 .5\n"
)
SAVED_AS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(" ", "\t"),
    "padding": CLEAN.replace("\n", " \n" + " " * 200),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "comments": CLEAN.replace("150\n", "150 % größer\n% 2 2 2\n"),
    "plus": CLEAN.replace("1 3 150", "+1 3 +150"),
    "fortran": CLEAN.replace("e-01", "d-01").replace("150", "1.5D+02"),
    "real indices": CLEAN.replace("1 3 150", "1.000e+00 3.0 150"),
    "upper case": CLEAN.upper(),
    "integer banner": CLEAN.replace("real", "integer"),
    "no last newline": CLEAN.rstrip() + " ",
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content):
        path = tmp_path / "a.mtx"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_matrix(path)

    return write_and_read


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", SAVED_AS)
def test_the_way_a_file_is_saved_does_not_matter(read, form, pack):
    A = read(pack(SAVED_AS[form].encode()))
    assert_canonical(A)
    assert A.toarray().tolist() == [[0.5, 0, 150], [-0.25, 0, 0]]


def test_comments_may_be_in_any_encoding(read):
    assert read(CLEAN.replace("a comment", "Müller").encode("latin-1")).nnz == 3


@pytest.mark.parametrize("ending", ["", "% forces the careful reader\n"])
@pytest.mark.parametrize("layout", [np.array, sp.coo_array])
@pytest.mark.parametrize("dtype", [int, float, complex])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_round_trip(tmp_path, symmetry, dtype, layout, ending):
    random = np.random.default_rng(0)
    B = 9 * random.normal(size=(6, 12)).view(complex) * (random.random((6, 6)) < 0.4)
    B = B if dtype is complex else B.real.astype(dtype)
    forms = {"symmetric": B + B.T, "skew-symmetric": B - B.T, "hermitian": B + B.T.conj()}
    expected, path = forms.get(symmetry, B[:4]), tmp_path / "a.mtx"
    scipy.io.mmwrite(path, layout(expected), symmetry=symmetry)
    path.write_text(path.read_text() + ending)
    A = read_matrix(str(path))
    assert_canonical(A)
    assert A.nnz == np.count_nonzero(expected)
    np.testing.assert_array_equal(A.toarray(), expected)


@pytest.mark.parametrize(
    ("text", "expected", "stored"),
    [
        ("real general\n1 2 3\n1 2 1\n1 1 0\n1 2 2", [[0, 3]], 2),
        ("real general\n5 1 2\n2 1 7\n4 1 8", [[0], [7], [0], [8], [0]], 2),
        ("real general\n1 2 0", [[0, 0]], 0),
        ("real general\n0 0 0", [], 0),
        ("integer general\n1 1 1\n1 1 100000000000000000000", [[1e20]], 1),
        ("pattern symmetric\n2 2 3\n2 1\n1 1\n2 1", [[1, 1], [1, 0]], 3),
        ("pattern general\n1 2 1\n% note\n1 2", [[0, 1]], 1),
        ("real symmetric\n3 3 2\n1 2 4\n3 1 5", [[0, 4, 5], [4, 0, 0], [5, 0, 0]], 4),
        ("real skew-symmetric\n2 2 2\n1 1 0\n1 2 4", [[0, 4], [-4, 0]], 3),
    ],
)
def test_stored_entries(read, text, expected, stored):
    A = read("%%MatrixMarket matrix coordinate " + text)
    assert_canonical(A)
    assert (A.toarray().tolist(), A.nnz) == (expected, stored)


@pytest.mark.parametrize("ending", ["\n", "\n% forces the careful reader\n"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coordinate real symmetric\n2 2 1\n2 1 5", [[0, 5], [5, 0]]),
        ("matrix real general\n1 2 1\n1 2 5", [[0, 5]]),
        ("matrix real general\n1 2\n4\n5", [[4, 5]]),
        ("matrix coordinate general\n1 2 1\n1 2 5", [[0, 5]]),
        ("matrix coordinate general\n1 2 1\n1 2 5 6", [[0, 5 + 6j]]),
        ("matrix coordinate general\n1 2 1\n1 2", [[0, 1]]),
        ("matrix array general\n1 1\n5 6", [[5 + 6j]]),
        ("matrix coordinate real\n2 2 2\n1 2 4\n2 1 5", [[0, 4], [5, 0]]),
        ("matrix coordinate real\n2 2 2\n1 1 4\n2 2 5", [[4, 0], [0, 5]]),
        ("matrix coordinate real\n1 2 1\n1 2 5", [[0, 5]]),
        ("matrix array real\n2 2\n1\n2\n3\n4", [[1, 3], [2, 4]]),
        ("\n2 2 2\n1 2 4\n2 1 5", [[0, 4], [5, 0]]),
        ("matrix coordinate real symmetric positive definite\n2 2 1\n2 1 5", [[0, 5], [5, 0]]),
        ("matrix matrix coordinate real general\n1 2 1\n1 2 5", [[0, 5]]),
        ("matrix array real general\n2\n4\n5", [[4], [5]]),
        ("matrix array real symmetric\n2\n1\n2\n3", [[1, 2], [2, 3]]),
    ],
)
def test_a_header_with_a_word_missing_or_extra(read, text, expected, ending):
    assert read(f"%%MatrixMarket {text}{ending}").toarray().tolist() == expected


@pytest.mark.parametrize("last", ["7", "0.7D1"])
def test_a_file_of_many_blocks(read, last):
    n = 100_000
    body = "".join(f"{i} {i} {i}.5\r\n" for i in range(1, n))
    A = read(f"%%MatrixMarket matrix coordinate real general\r\n{n} {n} {n}\r\n{body}1 2 {last}")
    assert A[0, 1] == 7
    np.testing.assert_array_equal(A.diagonal()[:-1], np.arange(1, n) + 0.5)


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="pipes have no file names here")
def test_a_pipe():
    output, entrance = os.pipe()
    with open(entrance, "wb") as pipe:
        pipe.write(gzip.compress(SAVED_AS["fortran"].encode()))
    with open(output):
        assert read_matrix(f"/dev/fd/{output}")[0, 2] == 150


def fast_entries(text):
    header = read_header(StringIO(text.removeprefix("\ufeff")), len(text))
    return read_fast(BytesIO(text.encode()), header)


@pytest.mark.parametrize(
    "form", ["clean", "crlf", "byte-order mark", "tabs", "upper case", "no last newline"]
)
@pytest.mark.parametrize("ending", ["", "\n\n"])
def test_ordinary_files_take_the_fast_reader(form, ending):
    assert fast_entries(SAVED_AS[form] + ending).values.tolist() == [-0.25, 150, 0.5]


PLAIN_NUMBER = r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
NEAR_NUMBERS = st.sampled_from(["1", "20", "-.5", "3.e+07"]) | st.text("019.eE+-D, \t", max_size=5)


@pytest.mark.parametrize(("field", "values"), [("pattern", 0), ("real", 1), ("complex", 2)])
def test_the_fast_reader_takes_just_the_plain_lines(field, values):
    grammar = re.compile(rf"\s*[0-9]+\s+[0-9]+(\s+{PLAIN_NUMBER}){{{values}}}\s*")
    filler, random, taken = "1 2" + " 3.5" * values + "\n", np.random.default_rng(0), 0
    for _ in range(300):
        # A plain line, with one or two characters changed, dropped or added.
        line = list(" ".join(["1", "21", *random.choice(["7", "-.5", "3.e+07", "1.5E-1"], values)]))
        for position in random.integers(len(line), size=random.integers(1, 3)):
            line[position] = random.choice(["", line[position]]) + random.choice(
                ["", *"1.eE+-D,x \t"]
            )
        line, before = "".join(line), random.integers(1, 12)
        banner = f"%%MatrixMarket matrix coordinate {field} general\n9999 9999 {before + 2}\n"
        entries = fast_entries(f"{banner}{filler * before}{line}\n{filler}")
        numbers = [float(word) for word in line.split()] if grammar.fullmatch(line) else [np.inf]
        assert (entries is not None) == np.isfinite(numbers).all(), line
        if entries:
            parts = entries.values[before : before + 1].view(float)[:values]
            assert [*(index[before] + 1 for index in entries.indices), *parts] == numbers, line
            taken += 1
    assert taken > 30


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(word=st.from_regex(PLAIN_NUMBER, fullmatch=True) | st.floats().map(repr) | NEAR_NUMBERS)
def test_a_value_is_read_exactly_or_refused(tmp_path_factory, word):
    path = tmp_path_factory.getbasetemp() / "value.mtx"
    path.write_text(f"%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 {word}\n")
    try:
        expected = float(word.replace("D", "e"))
    except ValueError:
        expected = np.nan
    if np.isfinite(expected):
        assert read_matrix(path).data.tolist() == [expected]
    else:
        with pytest.raises(InputError, match="line 3"):
            read_matrix(path)


def test_files_of_other_programs(test_data):
    read_as = {
        "fortran_D_exponent": [[150, 0], [-0.25, 4]],
        "integer_banner_real_values": np.diag([2.75, 1000]),
        "leading_plus": np.diag([2, 3]),
        "cr_only_newlines": np.eye(3),
    }
    refused = {
        "hermitian_both_triangles": "both triangles",
        "zero_based": "indices start at 1",
        "lis_vector": "holds a vector",
        "vector_coordinate_duplicates": "holds a vector",
    }
    paths = sorted((test_data / "formats").glob("*.mtx"))
    assert {*read_as, *refused} < {path.stem for path in paths}
    for path in paths:
        if path.stem in refused:
            with pytest.raises(InputError, match=refused[path.stem]):
                read_matrix(path)
            continue
        expected = read_as.get(path.stem)
        if expected is None:
            banner, body = path.read_text().replace(" +", " ").split("\n", 1)
            uncommented = banner + "\n" + re.sub(r"(?m)^ *%.*\n", "", body)
            expected = sp.coo_array(scipy.io.mmread(StringIO(uncommented))).toarray()
        np.testing.assert_array_equal(read_matrix(path).toarray(), expected, err_msg=path.name)
    vectors = test_data / "formats"
    assert read_vector(vectors / "vector_coordinate_duplicates.mtx").tolist() == [101, 202, 0, 404]
    listed = np.loadtxt(vectors / "lis_vector.mtx", skiprows=2, usecols=1)
    assert (len(listed), listed.tolist()) == (100, read_vector(vectors / "lis_vector.mtx").tolist())
