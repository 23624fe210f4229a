"""MATLAB's .mat files, of every version."""

from krylovgpu.io.matlab.reader import read, recognises

__all__ = ["read", "recognises"]
