"""Incomplete factorisations, with and without fill."""
