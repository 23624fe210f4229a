"""Bare text, such as CSV: a table of numbers, which holds vectors or the triplets of a matrix."""
