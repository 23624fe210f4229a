"""The `applications` suite: our AMG beside hypre's BoomerAMG and PETSc's GAMG, set-up included.

Each peer runs in processes of its own, with the best of several settings on each system.
"""
