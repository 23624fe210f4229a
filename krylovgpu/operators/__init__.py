"""The one operator type, which matrices, preconditioners and solvers share, and compositions."""
