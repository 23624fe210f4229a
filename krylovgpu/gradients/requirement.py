"""The message for a framework that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def requiring(extra: str) -> Iterator[None]:
    """Around the import of the package that has the same name as its extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != extra:
            raise
        raise ModuleNotFoundError(
            f"krylovgpu.{extra} needs {extra}. In the krylovgpu source folder run "
            f"`pip install '.[{extra}]'`.",
            name=extra,
        ) from None
