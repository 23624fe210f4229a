"""The flags of `krylovgpu solve` that are options of its preconditioner."""

from collections.abc import Mapping
from typing import Any

from krylovgpu.errors import InputError
from krylovgpu.experiments.config.options import Option, options_of
from krylovgpu.io import read_matrix, read_vector
from krylovgpu.preconditioners import BY_NAME


def with_options(name: str, flags: Mapping[str, Any]) -> Any:
    """The options of that name with the flags that were given, or else just the name."""
    given = {key: value for key, value in flags.items() if value is not None}
    for key in given:
        if name not in (owners := [each for each in BY_NAME if key in options_of(BY_NAME[each])]):
            listed = " and ".join(filter(None, [", ".join(owners[:-1]), owners[-1]]))
            raise InputError(f"--{key.replace('_', '-')} belongs to {listed}, not to {name}")
    if not given:
        return name
    options = options_of(BY_NAME[name])
    return BY_NAME[name](**{key: _value(options[key], value) for key, value in given.items()})


def _value(option: Option, given: Any) -> Any:
    if option.name == "preconditioners":
        return [name.strip() for name in given.split(",")]
    if not option.takes_file:
        return given
    if option.is_word(given):
        return None if given.casefold() == "none" else given.casefold()
    return (read_matrix if option.takes_matrix else read_vector)(given)
