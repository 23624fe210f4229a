"""A file that is refused is read once the advice in the error has been followed."""

import io
import re
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from krylovgpu.io import limits, read_matrix, read_system, read_vector
from tests.io.support import MATRIX, RHS, assert_matrix, refusal, saved, tar, write

A = sp.csr_array(MATRIX)
SQUARE = sp.csr_array(MATRIX @ MATRIX.T)
MTX = saved(scipy.io.mmwrite, A)


def advised(pattern, message):
    found = re.search(pattern, message)
    assert found, message
    return found[1]


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for member in members.items():
            archive.writestr(*member)
    return stream.getvalue()


def test_a_pickled_matrix(tmp_path):
    message = refusal(write(tmp_path, saved(np.save, sp.csr_matrix(A))))
    save = getattr(sp, advised(r"scipy\.sparse\.(\w+)", message))
    assert_matrix(read_matrix(write(tmp_path, saved(save, A))), MATRIX)


@pytest.mark.parametrize("dense", [np.eye(2), np.eye(3), MATRIX, np.eye(5)])
def test_a_dense_matrix_as_text(tmp_path, dense):
    message = refusal(write(tmp_path, saved(np.savetxt, dense)))
    save = getattr(np, advised(r"numpy\.(\w+)", message))
    assert_matrix(read_matrix(write(tmp_path, saved(save, dense))), dense)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,1,4\n1,2,5\n2,2,6\n", [[4, 5], [0, 6]]),
        ("1,1,4,1\n2,2,6,0\n", [[4 + 1j, 0], [0, 6]]),
        ("1,1,4,1\n1,2,5,0\n2,2,6,0\n2,1,7,0\n", [[4 + 1j, 5], [7, 6]]),
    ],
)
def test_triplets_that_need_a_heading(tmp_path, text, expected):
    heading = advised("the heading '(.*?)'", refusal(write(tmp_path, text)))
    assert_matrix(read_matrix(write(tmp_path, f"{heading}\n{text}")), expected)


def test_an_index_that_needs_a_heading(tmp_path):
    text = "0,1.5\n1,-2.0\n2,0.0\n3,0.3\n"
    heading = advised("the heading '(.*?)'", refusal(write(tmp_path, text), read_vector))
    assert read_vector(write(tmp_path, f"{heading},b\n{text}")).tolist() == RHS.tolist()


def test_a_first_line_that_may_be_the_sizes(tmp_path):
    sizes, entries = "2 2 3\n", "1 1 4\n2 1 5\n1 2 6\n"
    banner = advised("'(%%.*?)'", refusal(write(tmp_path, sizes + entries)))
    assert_matrix(read_matrix(write(tmp_path, f"{banner}\n{sizes}{entries}")), [[4, 6], [5, 0]])
    assert_matrix(read_matrix(write(tmp_path, entries + sizes)), [[4, 6], [5, 3]])


def test_triplets_that_may_count_from_0_or_1(tmp_path):
    text = "row col value\n2 2 5\n"
    assert "add a zero entry in the first row" in refusal(write(tmp_path, text))
    assert_matrix(read_matrix(write(tmp_path, text + "1 1 0\n")), np.diag([0, 5]))
    assert_matrix(read_matrix(write(tmp_path, text + "0 0 0\n")), np.diag([0, 0, 5]))


def test_a_banner_without_its_symmetry(tmp_path):
    form = "%%MatrixMarket matrix coordinate complex {}\n2 2 1\n2 1 1 1\n"
    words = advised("end the banner with (.*)", refusal(write(tmp_path, form.format(""))))
    for word, above in zip(re.split(", | or ", words), [0, 1 + 1j, -1 - 1j, 1 - 1j], strict=True):
        assert_matrix(read_matrix(write(tmp_path, form.format(word))), [[0, above], [1 + 1j, 0]])


def test_both_triangles_under_a_symmetric_header(tmp_path):
    general = saved(scipy.io.mmwrite, SQUARE, symmetry="general").decode()
    message = refusal(write(tmp_path, general.replace("general", "symmetric")))
    word = advised("'(\\w+)' in Matrix Market", message)
    assert_matrix(read_matrix(write(tmp_path, general.replace("general", word))), SQUARE.toarray())
    scipy.io.hb_write(path := tmp_path / "a.rb", sp.csc_array(SQUARE))
    text = path.read_text()
    letter = advised(r"(\w) as the second", refusal(write(tmp_path, text.replace("RUA", "RSA"))))
    mended = read_matrix(write(tmp_path, text.replace("RUA", f"R{letter}A")))
    np.testing.assert_allclose(mended.toarray(), SQUARE.toarray(), rtol=1e-15)


def test_the_parts_of_a_hypre_matrix(tmp_path):
    parts = []
    for first, last in [(0, 1), (2, 3)]:
        block = SQUARE[first : last + 1].tocoo()
        entries = zip(block.row + first, block.col, block.data, strict=True)
        lines = [f"{i} {j} {value:.14e}\n" for i, j, value in entries]
        parts.append([f"{first} {last} {first} {last}\n", *lines])
        message = refusal(write(tmp_path, "".join(parts[-1])))
        assert re.search("hypre's IJ format.*join the parts without their first lines", message)
    joined = read_matrix(write(tmp_path, "".join(parts[0][1:] + parts[1][1:])))
    np.testing.assert_allclose(joined.toarray(), SQUARE.toarray(), rtol=1e-14)


def test_the_parts_of_a_hypre_vector(tmp_path):
    lines = [f"{i} {value:.14e}\n" for i, value in enumerate(RHS)]
    for part in (["0 1\n", *lines[:2]], ["2 3\n", *lines[2:]], ["0 3\n", *lines]):
        message = refusal(write(tmp_path, "".join(part)), read_vector)
        heading = advised("hypre's IJ format.*the heading '(.*?)'", message)
    assert read_vector(write(tmp_path, "".join([heading + "\n", *lines]))).tolist() == RHS.tolist()


def test_a_zip_archive(tmp_path):
    path = write(tmp_path, zipped({"a.mtx": MTX}))
    assert "zip archive, but not NumPy's .npz; unpack it" in refusal(path)
    with zipfile.ZipFile(path) as archive:
        assert_matrix(read_matrix(archive.extract("a.mtx", tmp_path)), MATRIX)


@pytest.mark.parametrize("read", [read_matrix, read_vector])
@pytest.mark.parametrize(
    ("content", "name"),
    [
        (zipped({"[Content_Types].xml": "", "xl/workbook.xml": ""}), "Excel"),
        (zipped({"mimetype": "", "content.xml": ""}), "OpenDocument"),
        (bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504), ".xls"),
    ],
    ids=["xlsx", "ods", "xls"],
)
def test_a_workbook(tmp_path, content, name, read):
    assert re.search(f"{name}.*save the sheet as CSV", refusal(write(tmp_path, content), read))


def test_an_hdf5_file_that_is_not_from_matlab(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["A"] = MATRIX
    assert "save it as .mat or .npz" in refusal(path)
    for content in (saved(scipy.io.savemat, {"A": MATRIX}), saved(np.savez, A=MATRIX)):
        assert_matrix(read_matrix(write(tmp_path, content)), MATRIX)


@pytest.mark.parametrize(
    ("read", "advice"), [(read_matrix, "as A beside a b"), (read_vector, "name it b")]
)
def test_several_candidates(tmp_path, read, advice):
    others = {"M": np.eye(4), "u": 2 * RHS}
    assert advice in refusal(write(tmp_path, saved(np.savez, K=np.eye(4), f=RHS, **others)), read)
    matrix, b = read_system(write(tmp_path, saved(np.savez, A=MATRIX, b=RHS, **others)))
    assert_matrix(matrix, MATRIX)
    assert b.tolist() == RHS.tolist()


def test_an_archive_whose_right_hand_side_is_sparse_and_square(tmp_path, monkeypatch):
    path = write(tmp_path, tar({"a/a.mtx": MTX, "a/a_b.mtx": saved(scipy.io.mmwrite, SQUARE)}))
    assert_matrix(read_matrix(path), MATRIX)
    for b in (read_system(path).b, read_vector(path)):
        np.testing.assert_array_equal(b, SQUARE.toarray())
    monkeypatch.setattr(limits, "_physical_memory", lambda: 5e6)
    large = saved(scipy.io.mmwrite, sp.eye_array(1000))
    path = write(tmp_path, tar({"a.mtx": large, "a_b.mtx": large}))
    assert re.search("right-hand side.*GB of memory.*read_matrix", refusal(path, read_system))
    assert read_matrix(path).nnz == 1000
