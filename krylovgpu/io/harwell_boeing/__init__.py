"""The Harwell-Boeing and Rutherford-Boeing formats: compressed columns in Fortran's fields."""

from krylovgpu.io.harwell_boeing.header import recognises
from krylovgpu.io.harwell_boeing.reader import read

__all__ = ["read", "recognises"]
