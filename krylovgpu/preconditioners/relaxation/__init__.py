"""Preconditioners that invert a part of A exactly: its points, blocks or lines."""
