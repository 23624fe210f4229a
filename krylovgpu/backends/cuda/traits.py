"""What the choice of an ordering asks of a matrix, in one launch each; see `traits.cu`."""

from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.cuda.launch import NO_VALUES, Kernels, RowKernels, lanes_for
from krylovgpu.backends.cuda.report import Report
from krylovgpu.backends.protocol import DiagonalTraits


def bandwidth(csr: Csr) -> int:
    kernels = Kernels("traits", csr.n, NO_VALUES)
    report = Report(kernels.most_blocks)
    kernels.measure_band(csr.indptr, csr.indices, report.pointer)
    return int(report.read().max())


def diagonal_traits(csr: Csr, share: float) -> DiagonalTraits:
    kernels = RowKernels("traits", csr.n, csr.dtype, lanes_for(csr.mean_length / 4))
    report = Report(kernels.most_blocks, 3)
    kernels.weigh_diagonal(csr.indptr, csr.indices, csr.values, float(share), report.pointer)
    is_low, is_high, is_weak = report.read().any(axis=0).tolist()
    return DiagonalTraits(not (is_low and is_high), not is_weak)
