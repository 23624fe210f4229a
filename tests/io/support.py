"""Writers and checks that the tests of the file readers share."""

import io
import os
import tarfile
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

from krylovgpu import InputError
from krylovgpu.io import read_matrix

# Not square and not symmetric, so that a transposed reading shows.
MATRIX = np.array([[4.5, 0, -1], [0, 0.1, 0], [-2.25, 7, 0], [0, 0, 1e-3]])
RHS = np.array([1.5, -2, 0, 0.3])


def write(folder, content, name="a.dat"):
    path = folder / name
    path.unlink(missing_ok=True)  # overwriting makes some file systems wait for the disk
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def saved(save, *arguments, **options):
    """The bytes that a function such as `np.save` writes."""
    stream = io.BytesIO()
    save(stream, *arguments, **options)
    return stream.getvalue()


def tar(members, mode="w:gz"):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def assert_canonical(A):
    assert isinstance(A, sp.csr_array)
    assert A.dtype in (np.float64, np.complex128)
    assert A.indices.dtype == A.indptr.dtype == np.int32
    assert sp.csr_array((A.data, A.indices, A.indptr), shape=A.shape).has_canonical_format


def assert_matrix(A, expected):
    assert_canonical(A)
    np.testing.assert_array_equal(A.toarray(), expected)


def refusal(path, read=read_matrix):
    """What follows the file's name in the error that reading it must raise."""
    with pytest.raises(InputError) as caught:
        read(path)
    assert str(caught.value).startswith(str(path))
    return str(caught.value).removeprefix(str(path))


def cheap_refusal(path, read=read_matrix):
    """The same, where the refusal may not take more than a few megabytes."""
    refusal(path, read)  # imports do not count
    tracemalloc.start()
    try:
        message = refusal(path, read)
        assert tracemalloc.get_traced_memory()[1] < 4e6
    finally:
        tracemalloc.stop()
    return message


def accepted_cuts(folder, content, read=read_matrix, name="a.dat", step=1):
    """The lengths at which the start of `content` is read without an error."""
    path, accepted, messages = write(folder, content, name), [], []
    for length in range(path.stat().st_size - 1, -1, -step):
        os.truncate(path, length)
        try:
            read(path)
            accepted.append(length)
        except InputError as error:
            messages.append(str(error))
    assert all(message.startswith(str(path)) for message in messages)
    return accepted
