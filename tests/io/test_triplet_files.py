"""Matrices as rows, columns and values in plain text."""

import gzip

import numpy as np
import pytest
import scipy.sparse as sp

from krylovgpu.io import read_matrix, read_system, read_vector
from tests.io.support import MATRIX, assert_matrix, cheap_refusal, saved, write

ENTRIES = sp.coo_array(MATRIX)


def lines(form, first=0):
    entries = zip(ENTRIES.row + first, ENTRIES.col + first, ENTRIES.data, strict=True)
    return "".join(form.format(i=i, j=j, v=v, k=k) + "\n" for k, (i, j, v) in enumerate(entries))


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    ("heading", "form"),
    [
        ("", "{i} {j} {v}"),
        ("", "{i},{j},{v}"),
        ("", "   {i:.7e}   {j:.7e}   {v:.7e}"),
        ("row,col,value\n", "{i},{j},{v}"),
        ("\ufeffStiffness\r\n\r\nRow;Column;Value\r\n", "{i};{j};{v}\r"),
        ('"i","j","x"\n', '"{i}","{j}","{v}"'),
        ("source\ttarget\tweight\n", "{i}\t{j}\t{v}"),
        ("col,row,value\n", "{j},{i},{v}"),
        ("data, row index, column index\n", "{v}, {i}, {j}"),
        ("# j i a\n", "{j} {i} {v}"),
        (",row,col,value\n", "{k},{i},{j},{v}"),
        (",0,1,2\n", "{k},{i},{j},{v}"),
    ],
)
def test_the_way_triplets_are_saved_does_not_matter(tmp_path, heading, form, first):
    text = heading + lines(form, first)
    assert_matrix(read_matrix(write(tmp_path, text)), MATRIX)
    A, b = read_system(write(tmp_path, gzip.compress(text.encode())))
    assert_matrix(A, MATRIX)
    assert b is None


def test_complex_values(tmp_path):
    expected = MATRIX * (1 + 2j)
    table = np.column_stack([ENTRIES.row, ENTRIES.col, ENTRIES.data * (1 + 2j)])
    assert_matrix(read_matrix(write(tmp_path, saved(np.savetxt, table))), expected)
    for text in (lines("{i} {j} {v} 2", 1), "row,col,imag,real\n" + lines("{i},{j},2,{v}")):
        assert_matrix(read_matrix(write(tmp_path, text)), MATRIX + 2j * (MATRIX != 0))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 1 4\n2 1 5\n1 1 3\n2 3 0\n", [[7, 0, 0], [5, 0, 0]]),
        ("2 3 0\n1 1 4\n", [[4, 0, 0], [0, 0, 0]]),
        ("2 2 4\n1 1 4\n", [[4, 0], [0, 4]]),
        ("0 0 .5\n1 1 1.5\n2 2 2.5\n3 3 3.5\n", np.diag([0.5, 1.5, 2.5, 3.5])),
        ("1 0 5\n1 1 6\n", [[0, 0], [5, 6]]),
        ("row,col,value\n1,1,4\n1,2,5\n2,2,6\n", [[4, 5], [0, 6]]),
    ],
)
def test_the_shape_and_the_first_index(tmp_path, text, expected):
    assert_matrix(read_matrix(write(tmp_path, text)), expected)


def test_the_same_table_is_three_vectors_to_read_vector(tmp_path):
    table = read_vector(write(tmp_path, "row,col,value\n" + lines("{i},{j},{v}")))
    np.testing.assert_array_equal(table.T, [ENTRIES.row, ENTRIES.col, ENTRIES.data])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 1 4\n1 2 5\n2 2 6\n", "its 3 × 3 numbers may be dense or triplets"),
        ("1 1 4 0\n1 2 5 0\n2 2 6 0\n2 1 7 0\n", "its 4 × 4 numbers may be dense or triplets"),
        ("1 1 1\n", "its 1 × 3 numbers may be dense or triplets"),
        ("2 2 3\n1 1 4\n2 1 5\n1 2 6\n", "line 1: the file is ambiguous: this line may be"),
        ("% cut short\n2 2 4\n1 1 4\n2 2 5\n1 2 6\n", "line 2: the file is ambiguous"),
        ("0,1,2\n" + lines("{i},{j},{v}"), "the headings that pandas gives"),
        (lines("{k},{i},{j},{v}"), "four columns may hold an index"),
        ("row,col,K,M\n" + lines("{i},{j},{v},1"), "or a second matrix"),
        (lines("{i} {j} {v}", 2), "no index is 0 or 1"),
        ("1 1 4\n\n1.5 2 5\n", "line 3: a row or column index is negative or not a whole"),
        ("1 1 4\n1 -2 5\n", "line 2: a row or column index is negative"),
        ("1 1 4\n1 2+1j 5\n", "line 2: a row or column index is negative or not a whole"),
        ("1 1 4\n1 2 nan\n", "line 2: 'nan' is not a finite number"),
        ("1;1;4,5\n1;2;5\n", "line 1: '4,5' has a comma"),
        ("1 1 4\n1 2\n", "line 2: the number of columns changes"),
        ("1 1 4\n1 3e9 5\n", "columns are more than the limit"),
        ("1\n2\n3\n", "holds a vector, not a sparse matrix"),
        (saved(np.savetxt, np.eye(5)), "a table of 5 columns"),
    ],
)
def test_faulty_or_ambiguous_triplets(tmp_path, text, cause):
    assert cause in cheap_refusal(write(tmp_path, text))
