"""The CUDA back end: CuPy arrays, our own kernels, CUDA graphs and cuSPARSE."""
