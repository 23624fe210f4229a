"""`import krylovgpu` stays quick."""

from tests.support import run_python


def test_import_loads_no_heavy_library():
    heavy = {"cupy", "cuda", "matplotlib", "pyamg", "numba", "rich"}
    script = f"import sys, krylovgpu; print(sorted({heavy} & set(sys.modules)))"
    assert run_python("-c", script).stdout == "[]\n"
