"""Faults in a file's content, and their wording."""

from collections.abc import Iterator
from contextlib import contextmanager


class FormatError(Exception):
    """A fault in a file's content; `open_source` turns it into an `InputError`."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line

    def within(self, name: str) -> str:
        """The whole message, for a fault in the file `name`."""
        return f"{name}: {self}" if self.line is None else f"{name}, line {self.line}: {self}"


def quoted(text: str) -> str:
    """Quote a piece of a file, cut to a length that suits a message."""
    text = text.strip()
    return repr(text if len(text) <= 60 else text[:60] + "...")


@contextmanager
def blaming_the_file(kind: str) -> Iterator[None]:
    """Wrap another library's reader, which may raise anything at a damaged file."""
    try:
        yield
    except (FormatError, MemoryError):
        raise
    except Exception as error:
        raise FormatError(f"the {kind} is truncated or damaged ({error})") from None
