"""MATLAB's .mat files of version 7.3."""

import gzip
import io
import re
import sys
import tomllib
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from krylovgpu.io import limits, read_matrix, read_system, read_vector
from tests.io.support import (
    MATRIX,
    RHS,
    accepted_cuts,
    assert_matrix,
    cheap_refusal,
    refusal,
    write,
)
from tests.support import ROOT

A = sp.csc_array(MATRIX)
CLASSES = {"float32": "single", "complex64": "single", "bool": "logical", "int16": "int16"}


def stored(values):
    if values.dtype.kind == "c":
        return np.rec.fromarrays([values.real, values.imag], names="real,imag")
    return values.astype(np.uint8) if values.dtype == bool else values


def add(group, name, value):
    """Store a variable as MATLAB does."""
    if isinstance(value, dict):
        node, matlab_class = group.create_group(name), "struct"
        for field in value.items():
            add(node, *field)
    elif isinstance(value, str):
        node = group.create_dataset(name, data=np.uint16([[ord(c)] for c in value]))
        matlab_class = "char"
    else:
        matlab_class = CLASSES.get(value.dtype.name, "double")
        if sp.issparse(value):
            node = group.create_group(name)
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            node["jc"] = value.indptr.astype(np.uint64)
            if value.nnz:
                node["ir"], node["data"] = value.indices.astype(np.uint64), stored(value.data)
        elif value.size:
            node = group.create_dataset(name, data=stored(np.atleast_2d(value).T), compression=3)
        else:
            node = group.create_dataset(name, data=np.uint64(value.shape))
            node.attrs["MATLAB_empty"] = np.uint8(1)
    node.attrs["MATLAB_class"] = np.bytes_(matlab_class)


def mat(variables, change=lambda file: None):
    stream = io.BytesIO()
    with h5py.File(stream, "w", userblock_size=512) as file:
        file.create_group("#refs#")
        for variable in variables.items():
            add(file, *variable)
        change(file)
    return b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + stream.getvalue()[128:]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("variables", "matrix", "b"),
    [
        ({"K": A, "title": "text", "b": np.zeros((0, 3))}, MATRIX, None),
        ({"K": A * (1 + 2j), "rhs": RHS * 1j}, MATRIX * (1 + 2j), RHS * 1j),
        ({"A": MATRIX, "b": MATRIX[:, :2], "M": A}, MATRIX, MATRIX[:, :2]),
        ({"A": A, "b": sp.csc_array(RHS[:, None])}, MATRIX, RHS),
        ({"D": np.complex64(MATRIX * 1j)}, np.complex64(MATRIX * 1j), None),
        ({"D": MATRIX.astype(np.int16)}, MATRIX.astype(int), None),
        ({"G": A != 0}, MATRIX != 0, None),
        ({"Z": sp.csc_array((2, 3))}, np.zeros((2, 3)), None),
        ({"Problem": {"name": "HB/x", "A": A, "b": RHS, "Zeros": A, "aux": {}}}, MATRIX, RHS),
    ],
)
def test_variables(tmp_path, variables, matrix, b, pack):
    system = read_system(write(tmp_path, pack(mat(variables))))
    assert_matrix(system.A, matrix)
    np.testing.assert_array_equal(system.b, b)


def test_text_is_not_a_vector(tmp_path):
    assert read_vector(write(tmp_path, mat({"f": RHS, "name": "load"}))).tolist() == RHS.tolist()
    assert "no matrix or vector" in refusal(write(tmp_path, mat({"name": "load"})), read_vector)


def test_a_file_that_matlab_wrote():
    path = Path(scipy.io.__file__).parent / "matlab/tests/data/testhdf5_7.4_GLNX86.mat"
    if not path.exists():
        pytest.skip("SciPy is installed without its test files")
    np.testing.assert_allclose(read_vector(path), np.arange(9) * np.pi / 4, rtol=1e-15)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [("ir", 4, "row index 4 is out of range"), ("jc", 600, "column 1 ends before it begins")],
)
def test_damaged_structure(tmp_path, name, value, cause):
    def damage(file):
        file["A"][name][1] = value

    assert cause in refusal(write(tmp_path, mat({"A": A}, damage)))


def test_every_cut_is_refused(tmp_path):
    assert accepted_cuts(tmp_path, mat({"A": A, "b": RHS}), step=41) == []


def test_an_array_beyond_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_physical_memory", lambda: 5e6)
    assert "GB of memory" in cheap_refusal(write(tmp_path, mat({"A": np.zeros((1000, 1000))})))


def test_without_h5py_the_error_names_an_extra_that_has_it(tmp_path, monkeypatch):
    path = write(tmp_path, mat({"A": A}))
    monkeypatch.setitem(sys.modules, "h5py", None)
    (extra,) = re.findall(r"pip install '\.\[(\w+)\]'", refusal(path, read_matrix))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert any(package.startswith("h5py") for package in project["optional-dependencies"][extra])
