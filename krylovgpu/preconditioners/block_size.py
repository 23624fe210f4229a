"""The `block_size` option."""

from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.sparse.blocks import detect_block_size
from krylovgpu.sparse.sampling import total_rows


def check_block_size(given: int | None, largest: int, least: int = 1) -> None:
    if given is not None:
        options.count("block_size", given, least, largest)


def settle_block_size(
    backend: Backend, csr: Csr, given: int | None, largest: int
) -> tuple[int, tuple[str, ...]]:
    """The size to use, and a note if it was chosen for the user."""
    if given is not None:
        return int(given), ()
    size = detect_block_size(backend, csr, largest)
    return size, (f"found {size}×{size} blocks" if size > 1 else "found no blocks; used size 1",)


def require_whole_blocks(csr: Csr, size: int) -> None:
    if (n := total_rows(csr)) % size:
        raise InputError(f"block_size={size} does not divide the {n} rows of A")
