"""What `krylovgpu.torch` and `krylovgpu.jax` run when a graph of theirs reaches a solve.

Each call brings its own matrix, so calls may come in any order; set-ups only make them faster.
"""
