"""Set-up kernels that search a sparsity pattern; the twin of `structure.cu`."""

from krylovgpu.backends.cpu.threads import serial
from krylovgpu.backends.protocol import Array


@serial
def find(indptr: Array, indices: Array, row: int, column: int) -> int:
    """Where (row, column) is stored, or −1."""
    low, high = indptr[row], indptr[row + 1]
    while low < high:
        middle = (low + high) // 2
        if indices[middle] < column:
            low = middle + 1
        else:
            high = middle
    return low if low < indptr[row + 1] and indices[low] == column else -1


@serial
def locate(indptr: Array, indices: Array, rows: Array, columns: Array, positions: Array) -> None:
    for k in range(len(rows)):
        positions[k] = find(indptr, indices, rows[k], columns[k])


@serial
def first_asymmetry(
    indptr: Array, indices: Array, values: Array, roots: Array, tolerance: float
) -> int:
    for row in range(len(indptr) - 1):
        for k in range(indptr[row], indptr[row + 1]):
            column = indices[k]
            mirror = find(indptr, indices, column, row)
            gap = abs(values[k] - values[mirror].conjugate() if mirror >= 0 else values[k])
            if gap > tolerance * max(abs(values[k]), roots[row] * roots[column]):
                return k
    return -1
