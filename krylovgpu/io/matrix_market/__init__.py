"""The Matrix Market format: a header, then entries, which are assembled into a matrix."""

import math
from io import TextIOWrapper

from scipy.sparse import csr_array

from krylovgpu.io.files import Source
from krylovgpu.io.matrix_market.assembly import assemble
from krylovgpu.io.matrix_market.careful import read_carefully
from krylovgpu.io.matrix_market.fast import read_fast
from krylovgpu.io.matrix_market.header import read_header


def read_matrix_market(source: Source) -> csr_array:
    """Read a whole Matrix Market file."""
    # Comments come in any encoding; a replaced byte anywhere else is reported as a fault.
    with TextIOWrapper(source.stream, encoding="utf-8-sig", errors="replace") as text:
        header = read_header(text, source.capacity)
        # A pipe cannot be read twice, so it gets the reader that never gives up.
        if math.isfinite(source.capacity):
            body = text.tell()
            if entries := read_fast(text, header):
                return assemble(header, entries)
            text.seek(body)
        return assemble(header, read_carefully(text, header))
