"""Finding the objects in a PETSc file, and reading the matrix and the vectors among them."""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from krylovgpu.io.faults import FormatError
from krylovgpu.io.limits import check_capacity, check_size
from krylovgpu.io.petsc.scalars import decode, scalar_type, stated_type
from krylovgpu.io.source import Arrays, Source
from krylovgpu.io.structure import check_indices, check_pointers

_VECTOR, _MATRIX, _INDEX_SET = 1211214, 1211216, 1211218
_CLASSES = (_VECTOR, _MATRIX, _INDEX_SET)
_DENSE = -1
_SCALAR_WIDTHS = (2, 4, 8, 16, 32)


class _Object(NamedTuple):
    """Where an object's `integers` start; its `scalars`, of `width` bytes each, follow them."""

    kind: int
    shape: tuple[int, int]
    start: int
    integers: int
    scalars: int
    width: int = 0


def recognises(head: bytes) -> bool:
    """Say whether a file that begins with `head` begins with a PETSc object."""
    return _index_width(head) is not None


def read(source: Source) -> Arrays:
    """Read the matrix and the first vector, which is its right-hand side; or else all vectors."""
    file = _File(source.stream, source.size())
    objects = list(file.objects())
    matrices = [item for item in objects if item.kind == _MATRIX]
    vectors = [item for item in objects if item.kind == _VECTOR]
    if len(matrices) > 1:
        raise FormatError(f"the file is ambiguous, as it holds {len(matrices)} matrices")
    if not (wanted := matrices + vectors[:1] if matrices else vectors):
        raise FormatError("the file holds an index set, but no matrix or vector")
    if not matrices and len({item.shape for item in vectors}) > 1:
        raise FormatError("the file is ambiguous, as it holds vectors of several lengths")
    stated = stated_type(source.name)
    widths = {item.width for item in wanted if item.scalars}
    width = stated.itemsize if stated else max(widths, default=8)
    if widths - {width}:
        raise FormatError(
            f"the file seems truncated: it has {min(widths - {width})} bytes for each value, "
            f"where {'its name' if stated else 'another object'} calls for {width}"
        )
    raw = [file.scalar_bytes(item) for item in wanted]
    dtype = stated or scalar_type(raw, width)
    values = [decode(data, dtype) for data in raw]
    if not matrices:
        return {"b": np.column_stack(values)}
    return dict(zip("Ab", [file.matrix(matrices[0], values[0]), *values[1:]], strict=False))


def _index_width(head: bytes) -> int | None:
    return next((n for n in (4, 8) if int.from_bytes(head[:n], "big") in _CLASSES), None)


class _File:
    """Finds the objects in a file, whose first number shows the width of its integers."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream, self._size = stream, size
        self._index = np.dtype(f">i{_index_width(stream.read(8))}")

    def objects(self) -> Iterator[_Object]:
        """Yield all the objects, which must fill the file exactly."""
        position = 0
        while position < self._size:
            item = self._object_at(position)
            item = item._replace(width=self._scalar_width(item))
            check_size(item.shape, item.scalars, max(item.width, 8))
            position = self._end(item, item.width)
            yield item

    def scalar_bytes(self, item: _Object) -> NDArray[np.uint8]:
        """Read an object's values, whose type may be unknown as yet."""
        data = np.empty(item.scalars * item.width, np.uint8)
        stream: Any = self._stream
        stream.seek(self._end(item, 0))
        stream.readinto(data)
        return data

    def matrix(self, item: _Object, values: NDArray[Any]) -> Any:
        """Make the matrix that has these values."""
        if not item.integers:
            return values.reshape(item.shape)
        lengths, columns = np.split(self._integers(item.start, item.integers), item.shape[:1])
        if lengths.min() < 0 or lengths.max() > item.scalars:
            raise FormatError("the length of a row is out of range")
        pointers = np.append(0, np.cumsum(lengths, dtype=np.int64))
        check_pointers(pointers, item.scalars, "row")
        check_indices(columns, item.shape[1], "column")
        native = values.astype(values.dtype.newbyteorder("="))
        return csr_array((native, columns.astype(np.int32), pointers.astype(np.int32)), item.shape)

    def _scalar_width(self, item: _Object) -> int:
        # No header gives it, and PETSc's own samples have real vectors after complex ones.
        for width in _SCALAR_WIDTHS:
            end = self._end(item, width)
            if end == self._size or (end < self._size and self._begins_object(end)):
                return width
        claim = f"{item.scalars:,} values in {item.shape[0]:,} rows"
        check_capacity(claim, self._end(item, min(_SCALAR_WIDTHS)), self._size)
        raise FormatError(
            f"the file is truncated or damaged: in no precision do the {claim} end where the "
            "file ends or another matrix, vector or index set begins"
        )

    def _begins_object(self, position: int) -> bool:
        self._stream.seek(position)
        return int.from_bytes(self._stream.read(self._index.itemsize), "big") in _CLASSES

    def _object_at(self, position: int) -> _Object:
        kind, rows = self._integers(position, 2).tolist()
        start = position + 2 * self._index.itemsize
        if kind == _MATRIX:
            columns, entries = self._integers(start, 2).tolist()
            counts = (0, rows * columns) if entries == _DENSE else (rows + entries, entries)
            item = _Object(kind, (rows, columns), start + 2 * self._index.itemsize, *counts)
        else:
            item = _Object(kind, (rows, 1), start, *((0, rows) if kind == _VECTOR else (rows, 0)))
        if min(*item.shape, item.scalars) < 0 or (item.scalars and not rows):
            raise FormatError(f"the object at byte {position:,} has an impossible size")
        return item

    def _end(self, item: _Object, width: int) -> int:
        return item.start + item.integers * self._index.itemsize + item.scalars * width

    def _integers(self, position: int, count: int) -> NDArray[Any]:
        if position + count * self._index.itemsize > self._size:
            raise FormatError("the file is truncated within the header of an object")
        self._stream.seek(position)
        return np.frombuffer(self._stream.read(count * self._index.itemsize), self._index)
