"""Compile every CUDA kernel in every value type with NVRTC, which needs no GPU."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

from krylovgpu.backends.arrays import VALUE_TYPES, DType
from krylovgpu.backends.batch import WORK_VECTORS
from krylovgpu.backends.cuda import batch_layout, compiler, sources

# The oldest GPUs that CUDA 13 supports, and the H100.
ARCHITECTURES = [75, 90]
# A file is built with every combination of the switches that it mentions.
SWITCHES = {
    "VECTOR": ["T", "Wide"],
    "BY_DIAGONALS": [0, 1],
    "OFFSET": ["short", "int"],
    "HAS_WHILE_NODES": [0, 1],
    "WIDTH": [1, 16],
    "BLOCK": [1, 3],
    "WITH_VALUES": [0, 1],
    "BSR_ROWS": [3],
    "BSR_COLUMNS": [6],
    "BSR_WIDTH": [6, 32],
    "GROUPED": [0, 1],
    "STRIPS_AT_ONCE": [4],
    "WEIGHT_REAL": ["float", "REAL"],
}
# For batches: the threads of a block, its parts in shared memory, and whether the values are wide.
BATCH_SHAPES = [(32, 4, False), (512, 0, True)]

Build = tuple[str, DType, dict[str, object], int]


def builds() -> list[Build]:
    found = []
    for file in sources.KERNEL_FILES.iterdir():
        if file.name == "batch.cu":
            for dtype, architecture, method, shape in itertools.product(
                VALUE_TYPES, ARCHITECTURES, WORK_VECTORS, BATCH_SHAPES
            ):
                defines = batch_layout.defines_for(method, *shape)
                found.append(("batch", dtype, defines, architecture))
        elif file.name.endswith(".cu"):
            used = [name for name in SWITCHES if name in file.read_text("utf-8")]
            for dtype, architecture, *values in itertools.product(
                VALUE_TYPES, ARCHITECTURES, *(SWITCHES[name] for name in used)
            ):
                defines = dict(zip(used, values, strict=True))
                found.append((file.name.removesuffix(".cu"), dtype, defines, architecture))
    return found


def complaint(build: Build) -> str:
    """The compiler's errors and warnings."""
    family, dtype, defines, architecture = build
    code, text = compiler.compile_now(
        compiler.Build(sources.source(family, dtype, **defines), architecture)
    )
    return f"{build}:\n{text}" if text or not code else ""


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        complaints = list(pool.map(complaint, builds()))
    failures = list(filter(None, complaints))
    print(
        *failures,
        f"{len(complaints) - len(failures)} of {len(complaints)} builds are clean",
        sep="\n",
    )
    sys.exit(bool(failures) or not complaints)
