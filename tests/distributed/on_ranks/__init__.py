"""Tests that every MPI rank runs at once; `tests/distributed/test_distributed.py` starts them."""
