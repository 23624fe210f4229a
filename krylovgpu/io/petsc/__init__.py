"""PETSc's binary format: big-endian matrices and vectors, one after another."""

from krylovgpu.io.petsc.reader import read, recognises

__all__ = ["read", "recognises"]
