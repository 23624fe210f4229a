"""Imported first, so that a missing mpi4py is reported with the way to install it."""

from importlib.util import find_spec

if find_spec("mpi4py") is None:
    raise ModuleNotFoundError(
        "krylovgpu.distributed needs mpi4py. In the krylovgpu source folder run "
        "`pip install '.[mpi]'`, and also `pip install mpich` if the system has no MPI.",
        name="mpi4py",
    )
