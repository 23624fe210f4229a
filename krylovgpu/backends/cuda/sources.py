"""The text that NVRTC compiles. This module needs no GPU and no CuPy."""

import re
from importlib.resources import files
from typing import Any

from krylovgpu.backends.arrays import DType
from krylovgpu.backends.kernels import SHARES_AT_ONCE
from krylovgpu.backends.protocol import Outcome

THREADS = 256
MONITOR_WORDS = 3072  # the stop rule's state for one column, with the records of a burst
OPTIONS = ("--std=c++17", "--ftz=true")  # subnormal singles are 0, as in CuPy's kernels
KERNEL_FILES = files(__package__) / "kernels"
SLICED_LAYOUTS: dict[str, dict[str, Any]] = {
    "diagonals": {"BY_DIAGONALS": 1},
    "short": {"BY_DIAGONALS": 0, "OFFSET": "short"},
    "int": {"BY_DIAGONALS": 0, "OFFSET": "int"},
}


def source(family: str, dtype: DType, **defines: object) -> str:
    """One kernel file for one value type, in a single string, which the store hashes."""
    defines = {
        "REAL": "float" if dtype.char in "fF" else "double",
        "IS_COMPLEX": int(dtype.kind == "c"),
        "THREADS": THREADS,
        "MONITOR_WORDS": MONITOR_WORDS,
        "SHARES_AT_ONCE": SHARES_AT_ONCE,
        "WIDTH": 1,
        **defines,
    }
    parts = [f"#define {name} {value}" for name, value in defines.items()]
    parts.append(f"enum Outcome {{ {', '.join(f'{o.name} = {o.value}' for o in Outcome)} }};")
    return "\n".join([*parts, _code("common.cuh"), _code(f"{family}.cu")])


def _code(name: str) -> str:
    # Without its comments the text is ASCII, which NVRTC reads in any locale.
    code = re.sub("//.*", "", (KERNEL_FILES / name).read_text("utf-8"))
    return re.sub('#include "(.*)"', lambda match: _code(match[1]), code)
