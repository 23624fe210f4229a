"""MAT-files of version 7.3, which are HDF5 files. h5py loads them."""

from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from krylovgpu.io.faults import FormatError
from krylovgpu.io.limits import check_memory
from krylovgpu.io.source import Arrays

# Text and objects are stored as integers too: only the class tells them from numbers.
_NUMERIC_CLASSES = ("double", "single", "logical", "int", "uint")


def load_variables(stream: IO[bytes]) -> Arrays:
    """Load A and b of the `Problem` struct, or else all the numeric variables."""
    try:
        import h5py
    except ImportError:
        raise FormatError(
            "this is a MATLAB 7.3 file, which needs h5py from the extra 'matlab'; "
            "in the krylovgpu source folder, run `pip install '.[matlab]'`"
        ) from None

    with h5py.File(stream, "r") as file:
        variables = dict(file)
        if isinstance(problem := variables.get("Problem"), h5py.Group) and "A" in problem:
            variables = {name: problem[name] for name in ("A", "b") if name in problem}
        return {name: _load(node) for name, node in variables.items() if _is_numeric(node)}


def _is_numeric(node: Any) -> bool:
    matlab_class = np.asarray(node.attrs.get("MATLAB_class", ""), str).item()
    # An empty array stores its shape in place of its values.
    return matlab_class.startswith(_NUMERIC_CLASSES) and not node.attrs.get("MATLAB_empty")


def _load(node: Any) -> Any:
    if "MATLAB_sparse" not in node.attrs:
        return _values(node).T
    # A matrix of zeros has only its pointers.
    values, rows = (_values(node[name]) if name in node else np.zeros(0) for name in ("data", "ir"))
    pointers = _values(node["jc"])
    shape = node.attrs["MATLAB_sparse"].item(), len(pointers) - 1
    return csc_array((values, rows.astype(np.int64), pointers.astype(np.int64)), shape)


def _values(dataset: Any) -> NDArray[Any]:
    check_memory(f"the array {dataset.name}", dataset.nbytes)
    values = dataset[...]
    if values.dtype.names:
        return values.astype([("real", float), ("imag", float)]).view(complex)
    return values
