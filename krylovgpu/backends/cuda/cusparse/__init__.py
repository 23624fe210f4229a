"""The cuSPARSE layer: the only code that calls cuSPARSE."""
