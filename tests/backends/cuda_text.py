"""The kernels' parameters, read from the text that NVRTC compiles. This needs no GPU."""

import re
from typing import NamedTuple

import numpy as np

from krylovgpu.backends.cuda import sources

FILES = sorted(
    file.name.removesuffix(".cu")
    for file in sources.KERNEL_FILES.iterdir()
    if file.name.endswith(".cu")
)
# Python's integers and floats arrive in 64 bits. The two structs each hold one pointer.
_KINDS = {"Index": "int", "double": "float", "Scalars": "Array", "Monitor": "Array"}


class Kernel(NamedTuple):
    by_rows: bool
    parameters: list[tuple[str, str]]  # names and kinds, without those that the launcher adds


def text_of(file):
    return sources.source(file, np.dtype(float))


def kernels_in(text):
    text = text.replace("\\\n", " ")
    macros = dict(re.findall(r"^#define (\w+) (.*)", text, re.MULTILINE))
    found = {}
    for row, name, listed in re.findall(r"^(ROW_)?KERNEL\((\w+),([^)]*)\)", text, re.MULTILINE):
        expanded = re.sub(r"\w+", lambda word: macros.get(word[0], word[0]), listed)
        kernel = Kernel(bool(row), [_parameter(part) for part in expanded.split(",")])
        assert found.setdefault(name, kernel) == kernel, f"the forms of {name} differ"
    return found


def _parameter(declaration):
    *words, name = re.findall(r"\w+", declaration)
    return name, "Array" if "*" in declaration else _KINDS.get(words[-1], f"C's {words[-1]}")
