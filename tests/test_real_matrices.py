"""Iteration counts on SuiteSparse matrices, against those of PETSc 3.25."""

import csv
import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import krylovgpu as kg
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
        rows = [row for row in csv.DictReader(index) if row["file"].endswith(".mtx.gz")]
    return [(row, kg.read_matrix(folder / row["file"])) for row in rows]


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
    singular = [A for row, A in systems if row["gmres30_ilu0"] == "zero pivot"]
    assert singular
    for A in singular:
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
def test_ic0_solves_every_positive_definite_matrix(test_data, systems, ordering, device):
    matrices = {row["file"]: A for row, A in systems if row["kind"] == "spd"}
    for name in ("bodyy5.mat", "shallow_water1.mat"):
        stored = scipy.io.loadmat(test_data / "matrices" / name, simplify_cells=True)
        matrices[name] = stored["Problem"]["A"]
    matrices["lund_a"] = read_packed_triangle(test_data / "matrices" / "lund_a.rsa.gz")
    for name, A in matrices.items():
        b = A @ np.random.default_rng(0).standard_normal(A.shape[0])
        result = kg.CG(A, preconditioner=kg.IC0(ordering=ordering), device=device).solve(b)
        assert residual(A, result.x, b) <= 1e-8, name


def read_packed_triangle(path):
    """A symmetric Harwell-Boeing file whose numbers stand apart."""
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    n, _, nnz = map(int, lines[2].split()[1:4])
    indptr, rows, values = np.split(
        np.array(" ".join(lines[4:]).split(), float), [n + 1, n + 1 + nnz]
    )
    lower = sp.csc_array((values, rows.astype(int) - 1, indptr.astype(int) - 1))
    return lower + sp.tril(lower, -1).T


@pytest.mark.parametrize("block_size", [7, None])
def test_block_ilu0_solves_dk01r(test_data, block_size, device):
    A = kg.read_matrix(test_data / "matrices" / "DK01R.mtx.gz")
    b = kg.read_matrix(test_data / "matrices" / "DK01R_b.mtx.gz").toarray().ravel()
    result = kg.GMRES(A, preconditioner=kg.BlockILU0(block_size), device=device).solve(b)
    assert residual(A, result.x, b) <= 1e-8
    assert "block_size=7" in result.method
