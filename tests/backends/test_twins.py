"""CUDA takes arguments by position and checks none, so its kernels are held against the CPU's."""

import ast
import inspect
import re
from importlib import import_module

import pytest

from krylovgpu.backends import kernels
from tests.backends.cuda_text import FILES, Kernel, kernels_in, text_of
from tests.support import ROOT

FAMILIES = {
    kernels.file_of(family): family
    for _, family in inspect.getmembers(kernels, inspect.isclass)
    if family.__module__ == kernels.__name__
}
CUDA_ONLY = {"flag_non_finite"}  # the CPU's finite test is written with NumPy
CPU_HELPERS = {"chunk_dots", "priority"}


def in_python(function):
    """Its first parameter, which the launcher fills in, and the names and kinds of the others."""
    (definition,) = ast.parse(inspect.cleandoc("\n" + inspect.getsource(function))).body
    first, *others = definition.args.args
    return first.arg, [(each.arg, ast.unparse(each.annotation)) for each in others]


def declared(file):
    methods = inspect.getmembers(FAMILIES[file], inspect.isfunction)
    return {name: in_python(method)[1] for name, method in methods}


def on_the_cpu(file):
    module, found = import_module(f"krylovgpu.backends.cpu.{file}"), {}
    for name, kernel in vars(module).items():
        function = getattr(kernel, "py_func", kernel)
        is_own = inspect.isfunction(function) and function.__module__ == module.__name__
        if is_own and not name.startswith("_") and name not in CPU_HELPERS:
            first, parameters = in_python(function)
            found[name] = Kernel(first == "rows", parameters)
    return found


def disagreements(file, text):
    cuda, cpu = kernels_in(text), on_the_cpu(file)
    names = (cuda.keys() | cpu.keys()) - CUDA_ONLY
    return {
        name: (cuda.get(name), cpu.get(name)) for name in names if cuda.get(name) != cpu.get(name)
    }


@pytest.mark.parametrize("file", FAMILIES)
def test_cuda_kernels_take_what_their_cpu_twins_take(file):
    assert disagreements(file, text_of(file)) == {}


@pytest.mark.parametrize("file", FAMILIES)
def test_the_typed_signatures_are_those_of_the_kernels(file):
    assert declared(file) == {name: twin.parameters for name, twin in on_the_cpu(file).items()}


@pytest.mark.parametrize(
    ("file", "right", "wrong", "kernel"),
    [
        (
            "cg",
            "Scalars rho, Scalars previous",
            "Scalars previous, Scalars rho",
            "update_residual",
        ),
        ("strength", "double least", "Index least", "invert_diagonal"),
        ("strength", "double least", "float least", "invert_diagonal"),
        ("strength", "ROW_KERNEL(weigh_rows", "KERNEL(weigh_rows", "weigh_rows"),
        ("strength", "KERNEL(weigh_rows", "KERNEL(weights", "weigh_rows"),
        ("strength", "define PATTERN", "define PATTERN Index rows,", "weigh_rows"),
    ],
    ids=["swapped pair", "integer", "narrow float", "not by rows", "renamed", "in a macro"],
)
def test_a_mistake_in_a_cuda_kernel_is_caught(file, right, wrong, kernel):
    text = text_of(file)
    assert right in text
    assert kernel in disagreements(file, text.replace(right, wrong))


def test_the_parser_misses_no_kernel():
    for file in FILES:
        named = re.findall(r"^[^#\n]*KERNEL\(\s*(\w+)", text_of(file), re.MULTILINE)
        assert set(kernels_in(text_of(file))) == set(named) != set()


def test_the_cuda_back_end_launches_only_kernels_that_exist_and_all_of_them():
    """A launch is an attribute of whatever is named as holding kernels, such as `_kernels[x]`."""
    holder = re.compile(
        r"(self\.)?_?(\w*[kK]ernels|summing|per_segment|per_row|by_rows|rule|whole)"
    )
    launched = set()
    for path in (ROOT / "krylovgpu/backends/cuda").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Attribute):
                owner = re.split(r"[(\[]", ast.unparse(node.value))[0]
                if holder.fullmatch(owner):
                    launched.add(node.attr)
    defined = {name for file in FILES if file not in FAMILIES for name in kernels_in(text_of(file))}
    assert launched - {"most_blocks", "at_half_occupancy"} == defined | CUDA_ONLY
