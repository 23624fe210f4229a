"""Reading a whole file: fast where its lines are plain, and carefully otherwise."""

from krylovgpu.io.matrix_market.assembly import assemble
from krylovgpu.io.matrix_market.careful import read_carefully
from krylovgpu.io.matrix_market.fast import read_fast
from krylovgpu.io.matrix_market.header import read_header
from krylovgpu.io.source import Arrays, Source


def read(source: Source) -> Arrays:
    """Read a whole Matrix Market file."""
    with source.text() as text:
        header = read_header(text, source.capacity)
    entries = read_fast(source.stream, header)
    if entries is None:
        with source.text() as text:
            entries = read_carefully(text, read_header(text, source.capacity))
    return {"": assemble(header, entries)}
