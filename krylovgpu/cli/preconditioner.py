"""The flags of `krylovgpu solve` that are hints, or options of its preconditioner."""

from collections.abc import Mapping
from typing import Any

from krylovgpu.auto import AUTO
from krylovgpu.errors import InputError
from krylovgpu.experiments.config.methods import HINTS
from krylovgpu.experiments.config.options import Option, options_of
from krylovgpu.io import read_matrix, read_vector
from krylovgpu.preconditioners import BY_NAME


def as_keywords(name: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    """For `kg.solve`: the options of that name with the flags that were given, or else hints."""
    given = {key: value for key, value in flags.items() if value is not None}
    takers = {each: set(options_of(kind)) for each, kind in BY_NAME.items()}
    takers["amg"].add("coordinates")
    for key in given:
        owners = [each for each in takers if key in takers[each]]
        if name not in owners and not (name == AUTO and key in HINTS):
            listed = " and ".join(filter(None, [", ".join(owners[:-1]), owners[-1]]))
            otherwise = "; with no --preconditioner, it is a hint" if key in HINTS else ""
            raise InputError(
                f"--{key.replace('_', '-')} belongs to {listed}, not to {name}{otherwise}"
            )
    own = options_of(BY_NAME[name]) if name in BY_NAME else {}
    values = {key: _value(own.get(key) or HINTS[key], given[key]) for key in given}
    settings = {key: values.pop(key) for key in given if key in own}
    return {"preconditioner": BY_NAME[name](**settings) if settings else name, **values}


def file_readers(flags: Mapping[str, Any]) -> dict[str, str]:
    """For each flag that names a file, the Python that reads it."""
    readers = dict.fromkeys(["fields", "coordinates"], "kg.read_vector")
    readers |= dict.fromkeys(["schur", "gradient", "mass"], "kg.read_matrix")
    return {key: f"{reader}({flags[key]!r})" for key, reader in readers.items() if flags[key]}


def _value(option: Option, given: Any) -> Any:
    if option.name == "preconditioners":
        return [name.strip() for name in given.split(",")]
    if not option.takes_file:
        return given
    if option.is_word(given):
        return None if given.casefold() == "none" else given.casefold()
    return (read_matrix if option.takes_matrix else read_vector)(given)
