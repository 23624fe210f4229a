"""Telling from an array's class which library it belongs to."""

import sys
from collections.abc import Callable
from functools import lru_cache
from types import ModuleType

from krylovgpu.inputs.foreign.jax_arrays import Jax
from krylovgpu.inputs.foreign.library import Library
from krylovgpu.inputs.foreign.torch_tensors import Torch

_CLASSES: list[tuple[str, str, Callable[[ModuleType], Library]]] = [
    ("torch", "Tensor", Torch),
    ("jax", "Array", Jax),
    ("jax.core", "Tracer", Jax),
    ("jax.experimental.sparse", "JAXSparse", Jax),
]


@lru_cache
def library_of(kind: type) -> Library | None:
    for module, name, library in _CLASSES:
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return library(sys.modules[module.partition(".")[0]])
    return None
