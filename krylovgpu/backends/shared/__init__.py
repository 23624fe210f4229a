"""Matrices whose rows are shared out among ranks: halos, products and storage, on any back end.

Every function is collective for a matrix with a halo, and is the back end's own for any other.
"""
