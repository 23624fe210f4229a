"""SuiteSparse matrices: their files, and iteration counts against those of PETSc 3.25."""

import csv
import gzip
import re

import numpy as np
import pytest
import scipy.io

import krylovgpu as kg
from krylovgpu.io import read_system, read_vector
from tests.io.support import assert_canonical
from tests.support import PRECONDITIONERS, residual, solve_quietly

# The column of index.csv: the solver, the preconditioner, and the share by which counts may differ.
COLUMNS = {
    "cg_jacobi": (kg.CG, "jacobi", 0.1),
    "cg_ic0": (kg.CG, "ic0", 0.1),
    "bicgstab_ilu0": (kg.BiCGStab, "ilu0", 0.3),
    "gmres30_ilu0": (kg.GMRES, "ilu0", 0.1),
}


@pytest.fixture(scope="module")
def systems(test_data):
    folder = test_data / "matrices"
    with open(folder / "index.csv", encoding="utf-8") as index:
        rows = list(csv.DictReader(index))
    return [(row, kg.read_matrix(folder / row["file"])) for row in rows]


def test_every_file_matches_the_index(test_data, systems):
    for row, A in systems:
        assert_canonical(A)
        assert (A.shape, A.count_nonzero()) == ((int(row["n"]),) * 2, int(row["nnz"])), row["file"]
        assert np.linalg.norm(A.data) == pytest.approx(float(row["frobenius"]), rel=1e-9)
    matrices = {row["file"]: A for row, A in systems}
    # The norm would not show a transposed reading.
    assert (matrices["west0479.rb.gz"] != matrices["west0479.mtx.gz"]).nnz == 0
    others = {path.name for path in (test_data / "matrices").iterdir()} - set(matrices)
    assert {name for name in others if not name.endswith(".petsc")} == {
        "DK01R_b.mtx.gz",
        "README.md",
        "index.csv",
    }


def test_the_samples_of_petsc(test_data):
    paths = list((test_data / "matrices").glob("*.petsc"))
    assert len(paths) == 3
    for path in paths:
        A, b = read_system(path)
        assert (A.shape, A.nnz, A.dtype == complex) == ((12, 12), 46, "complex" in path.name)
        assert (abs(A - A.T.conj()).max() == 0) == ("pd-" in path.name)
        assert b.shape == (12,)
        if "spd" in path.name:
            np.testing.assert_array_equal(b, A @ np.ones(12))


def test_the_files_own_right_hand_sides(test_data):
    folder = test_data / "matrices"
    stored = scipy.io.loadmat(folder / "sherman2.mat", simplify_cells=True)["Problem"]
    np.testing.assert_array_equal(read_vector(folder / "sherman2.mat"), stored["b"])
    assert read_system(folder / "orsreg_1.mat").b is None

    def last_reals(name, count):
        text = gzip.decompress((folder / name).read_bytes()).decode().replace("D", "E")
        return [float(word) for word in re.findall(r"-?\d?\.\d+E[+-]\d\d", text)[-count:]]

    assert read_vector(folder / "utm300.rua.gz").tolist() == last_reals("utm300.rua.gz", 300)
    sparse = read_vector(folder / "mahindas.rua.gz")
    assert sparse.shape == (1258, 55)
    assert sorted(sparse[sparse != 0]) == sorted(last_reals("mahindas.rua.gz", 162))


@pytest.mark.parametrize("column", COLUMNS)
def test_counts_agree_with_petsc(systems, column, device):
    method, name, share = COLUMNS[column]
    compared = []
    for row, A in systems:
        if row[column] in ("", "zero pivot"):
            continue
        b = A @ np.ones(A.shape[0])
        solver = method(A, preconditioner=PRECONDITIONERS[name], maxiter=10_000, device=device)
        result = solve_quietly(solver, b)
        print(row["file"], row[column], result.iterations, result.status, result.notes)
        if row[column] != "fails":
            petsc = int(row[column])
            assert result.converged, row["file"]
            assert abs(result.iterations - petsc) <= max(2, share * petsc), row["file"]
            compared.append(row["file"])
        rounding = np.finfo(float).eps * np.linalg.norm(abs(A) @ abs(result.x)) / np.linalg.norm(b)
        assert residual(A, result.x, b) == pytest.approx(result.residual, abs=rounding), row["file"]
    assert len(compared) >= 5


def test_zero_pivots_agree_with_petsc(systems, device):
    singular = {row["file"]: A for row, A in systems if row["gmres30_ilu0"] == "zero pivot"}
    assert {"mahindas.rua.gz", "west0479.rb.gz"} < set(singular)
    for A in singular.values():
        with pytest.raises(kg.ZeroPivotError) as caught:
            kg.ILU0().build(A, device)
        assert A[caught.value.row, caught.value.row] == 0


def test_complex_matrices_are_solved(systems, device):
    matrices = [A for row, A in systems if row["kind"] == "complex"]
    assert matrices
    for A in matrices:
        b = A @ np.ones(A.shape[0])
        result = kg.GMRES(A, restart=300, preconditioner=kg.Jacobi(), device=device).solve(b)
        assert residual(A, result.x, b) <= 1e-8


@pytest.mark.parametrize("ordering", ["auto", "multicolor", "rcm"])
def test_ic0_solves_every_positive_definite_matrix(systems, ordering, device):
    matrices = {row["file"]: A for row, A in systems if row["kind"] == "spd"}
    assert len(matrices) == 13
    for name, A in matrices.items():
        b = A @ np.random.default_rng(0).standard_normal(A.shape[0])
        result = kg.CG(A, preconditioner=kg.IC0(ordering=ordering), device=device).solve(b)
        assert residual(A, result.x, b) <= 1e-8, name


@pytest.mark.parametrize("block_size", [7, None])
def test_block_ilu0_solves_dk01r(test_data, block_size, device):
    A = kg.read_matrix(test_data / "matrices" / "DK01R.mtx.gz")
    b = read_vector(test_data / "matrices" / "DK01R_b.mtx.gz")
    result = kg.GMRES(A, preconditioner=kg.BlockILU0(block_size), device=device).solve(b)
    assert residual(A, result.x, b) <= 1e-8
    assert "block_size=7" in result.method
