"""`import krylovgpu` stays quick, and each framework comes only with its own module."""

import pytest

from tests.support import run_python


def test_import_loads_no_heavy_library():
    heavy = {"cupy", "cuda", "matplotlib", "pyamg", "numba", "rich", "torch", "jax"}
    script = f"import sys, krylovgpu; print(sorted({heavy} & set(sys.modules)))"
    assert run_python("-c", script).stdout == "[]\n"


@pytest.mark.parametrize(("framework", "other"), [("torch", "jax"), ("jax", "torch")])
def test_a_module_for_gradients_loads_only_its_framework(framework, other):
    pytest.importorskip(framework)
    script = f"import sys, krylovgpu.{framework}; print({other!r} in sys.modules)"
    assert run_python("-c", script).stdout == "False\n"


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_module_for_gradients_names_its_extra(framework):
    script = f"import sys; sys.modules[{framework!r}] = None; import krylovgpu.{framework}"
    assert f"pip install '.[{framework}]'" in run_python("-c", script).stderr
