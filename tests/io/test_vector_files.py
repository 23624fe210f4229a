"""Vectors in plain text and in Matrix Market files."""

import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from krylovgpu.io import limits, read_vector
from tests.io.support import MATRIX, RHS, accepted_cuts, cheap_refusal, refusal, saved, write

BANNER = "%%MatrixMarket "


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n-2\n300\n",
        "1.5\n-2\n300",
        "\ufeff1.5\r\n-2\r\n300\r\n\r\n",
        "1.5\r-2\r300\r",
        "  1.5   -2\t300 \n",
        "1.5\t-2\t300\n",
        "1.5,-2,300",
        "1.5, -2, 300,\n",
        "1.5;-2;300\n;;\n",
        "1.5,\n-2,\n300\n",
        '"1.5"\n"-2"\n"300"\n',
        '"1.5", "-2", "300"\n',
        "\t1.5\n\t-2\n\t300\n",
        "1.5\u00a0\n-2\n300\n",
        "[1.5, -2, 300]\n",
        "[1.5; -2; 300];",
        "[\n  1.5,\n  -2,\n  300\n]",
        "# load\n% Größe\n1.5 # first\n\n-2\n300\n",
        "Wing, loaded\n\nb (kN)\n1.5\n-2\n300\n",
        "Load vector\n1.5\n-2\n300\n",
        ",0\n0,1.5\n1,-2.0\n2,300.0\n",
        ",load 1\r\n0,1.5\r\n1,-2.0\r\n2,300.0\r\n",
        "\t0\n0\t1.5\n1\t-2.0\n2\t300.0\n",
        ";b\n0;1.5\n1;-2.0\n2;300.0\n",
        ", b\n0, 1.5\n1, -2.0\n2, 300.0\n",
        "b,\n1.5,0\n-2.0,1\n300.0,2\n",
        "index,0\n0,1.5\n1,-2.0\n2,300.0\n",
        ",Unnamed: 0,0\n0,0,1.5\n1,1,-2.0\n2,2,300.0\n",
        '"","x"\n"1",1.5\n"2",-2\n"3",300\n',
        BANNER + "matrix array real general\n3\n1.5\n-2\n300\n",
        BANNER + "vector array real\n3\n1.5\n-2\n300\n",
        BANNER + "vector real general\n3 3\n1 1.5\n2 -2\n3 300\n",
        "+0.15D+01\n−2.\n3E2\n",
        BANNER + "matrix array real general\n3 1\n1.5\n-2\n300\n",
        BANNER + "matrix array real general\n1 3\n1.5\n-2\n300\n",
        BANNER + "matrix coordinate real general\n3 1 3\n3 1 300\n1 1 1.5\n2 1 -2\n",
        BANNER + "vector array real general\n3\n1.5\n-2\n300\n",
        BANNER + "vector coordinate real general\n3 4\n3 100\n1 1.5\n2 -2\n3 200\n",
        BANNER + "vector coordinate real general\n3\n1 1.5\n2 -2\n3 300\n",
    ],
)
def test_the_way_a_vector_is_saved_does_not_matter(tmp_path, text):
    for content in (text, gzip.compress(text.encode())):
        b = read_vector(write(tmp_path, content))
        np.testing.assert_array_equal(b, np.array([1.5, -2, 300]), strict=True)


@pytest.mark.parametrize("expected", [RHS, RHS * (1 - 2j), MATRIX, MATRIX * 1j, RHS[:1]])
def test_what_numpy_and_scipy_write(tmp_path, expected):
    columns = expected.reshape(len(expected), -1)
    contents = [saved(np.savetxt, expected, delimiter=d, header="a, b") for d in " ,\t;"]
    contents += [saved(scipy.io.mmwrite, layout(columns)) for layout in (np.array, sp.coo_array)]
    for content in contents:
        np.testing.assert_array_equal(read_vector(write(tmp_path, content)), expected, strict=True)


def test_a_first_column_that_only_happens_to_count(tmp_path):
    assert read_vector(write(tmp_path, "1 4\n2 5\n3 6\n")).T.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert read_vector(write(tmp_path, "#\tloads\n0\t4\n1\t5\n")).tolist() == [[0, 4], [1, 5]]
    assert read_vector(write(tmp_path, "1.0 .5\n2.0 5\n3.0 6\n")).shape == (3, 2)


def test_an_index_beside_whole_numbers_or_several_vectors(tmp_path):
    assert read_vector(write(tmp_path, ",0\n0,4\n1,5\n")).tolist() == [4, 5]
    assert read_vector(write(tmp_path, "index,b\n0,4\n1,5\n")).tolist() == [4, 5]
    assert read_vector(write(tmp_path, ",0,1\n0,4,1\n1,5,2\n")).tolist() == [[4, 1], [5, 2]]
    assert read_vector(write(tmp_path, ",0\n0,(1+2j)\n1,3j\n")).tolist() == [1 + 2j, 3j]
    assert read_vector(write(tmp_path, "\t0\n\t1.5\n")).tolist() == [0, 1.5]


def test_headings_and_matlab_complex_numbers(tmp_path):
    b = read_vector(write(tmp_path, "b1,b2\n1+2i,3\n-0.5i,4\n"))
    assert b.tolist() == [[1 + 2j, 3], [-0.5j, 4]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,5\n2\n-3,25\n", "line 1: '1,5' is ambiguous"),
        ("1,234.5\n2,000.0\n", "line 1: '1,234.5' is ambiguous"),
        ('"1,234"\n"2,500"\n', "line 1: '1,234' has a comma"),
        ('7,2\n"1,234.5",3\n', "line 2: '1,234.5' has a comma"),
        ("1\u00a0234.5\n2\u00a0000.5\n", "line 1: '1\\xa0234.5' is ambiguous"),
        ("b\n1\u202f234.5\n", "line 2: '1\\u202f234.5' is ambiguous"),
        ('"1.5\n2\n', """line 1: '"1.5' has a quote that is not closed"""),
        ("1,5;2,5\n", "line 1: '1,5' has a comma"),
        ("1,5\t2,5\n", "line 1: "),
        ("1 2\n3 4\n5\n", "line 3: the number of columns changes from 2 in line 1 to 1"),
        ("1.0,,2\n", "line 1: '1.0,,2' has an empty cell"),
        ("1\t\t2\n\t3\t4\n", "empty cell"),
        (",b\n1,1.5\n0,2.5\n", "the index column does not count the rows"),
        (",0\n0,1.5\n1,\n", "line 3: the number of columns changes"),
        (",7\n0,1.5\n1,2.5\n", "line 1: ',7' has an empty cell"),
        ("nan\n1\n", "line 1: 'nan' is not a finite number"),
        ("NA\n1\n", "line 1: 'NA' is not a finite number"),
        ("1\n#N/A\n2\n", "line 2: '#N/A' is not a finite number"),
        ("1\n#DIV/0!\n2\n", "line 2: '#DIV/0!' is not a finite number"),
        ("1\n1.#INF\n", "line 2: '1.#INF' is not a finite number"),
        ("1\n5 %\n", "line 2: '%' is not a finite number"),
        ("1\n1e999\n", "line 2: '1e999' is not a finite number"),
        ("1\n1_000\n", "line 2: '1_000' is not a finite number"),
        ("O.5\n2\n", "line 1: 'O.5' is not a finite number"),
        ("~1\n2\n", "line 1: '~1' is not a finite number"),
        ("i,b\n0,1.5\n1,2\n2,7\n", "its first column counts the rows"),
        ("1x\n2\n", "line 1: '1x' is not a finite number"),
        ("b = 1\n2\n", "line 1: 'b' is not a finite number"),
        ("[1, 2, 3", "line 1: '[1' is not a finite number"),
        ("# nothing\n", "no numbers"),
        (" \n", "empty"),
        ("1\n2\n".encode("utf-16"), "saved as ASCII or UTF-8"),
        ("# Created by Octave 9\n# type: sparse matrix\n1 1 2\n", "Octave's text format"),
        (bytes(range(256)), "none of the formats"),
        ("% a note\n" + BANNER + "matrix array real general\n2 1\n1\n2\n", "must come first"),
        (BANNER + "matrix coordinate real general\n2 2 1\n1 1 1\n", "a matrix, but no vector"),
        (BANNER + "vector coordinate real general\n2 1\n3 1\n", "line 3: the row index 3"),
        (BANNER + "vector coordinate real general\n3\n1 1\n", "ends after 1 of the 3"),
    ],
)
def test_a_faulty_or_ambiguous_vector(tmp_path, text, cause):
    assert cause in refusal(write(tmp_path, text), read_vector)


@pytest.mark.parametrize("form", ["%.18e", "%f"])
def test_a_cut_inside_the_last_number(tmp_path, form):
    content = saved(np.savetxt, RHS, form)
    last_line = content.rindex(b"\n", 0, -1) + 1
    cuts = accepted_cuts(tmp_path, content, read_vector)
    assert [length for length in cuts if length > last_line] == [len(content) - 1]


def test_a_sparse_vector_beyond_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_physical_memory", lambda: 8e9)
    for sizes in (
        "vector coordinate real general\n2000000000",
        "matrix coordinate real general\n1000000 10000",
    ):
        path = write(tmp_path, f"{BANNER}{sizes} 0\n")
        assert "GB of memory" in refusal(path, read_vector)
    path = write(tmp_path, f"{BANNER}vector array real general\n1000000000\n1\n")
    assert "more than the file can hold" in cheap_refusal(path, read_vector)
