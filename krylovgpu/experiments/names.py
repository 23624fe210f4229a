"""Users' names: suggesting the right one, telling like ones apart, and making file names."""

import difflib
import os
import re
import sys
import unicodedata
from collections.abc import Iterable

_LONGEST_STEM = 55  # of at most four bytes each; file systems allow 255


def suggestion(given: str, valid: Iterable[str]) -> str:
    """A question that offers the nearest valid name, or nothing if none is near enough."""
    by_folded = {name.casefold(): name for name in valid}
    nearest = difflib.get_close_matches(given.casefold()[:200], by_folded, 1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def printable(text: str) -> str:
    """One line, without the control characters that terminals and XML would act on."""
    unprintable = ("Cc", "Cs", "Zl", "Zp")
    return "".join(" " if unicodedata.category(c) in unprintable else c for c in text)


def file_stem(name: str) -> str:
    """Letters and digits of any script, which no file system or shell gives a meaning."""
    spelt = unicodedata.normalize("NFC", name).encode(sys.getfilesystemencoding(), "ignore")
    words = re.findall(r"\w+(?:\.\w+)*", os.fsdecode(spelt))
    return "-".join(words)[:_LONGEST_STEM].rstrip("-.") or "unnamed"


class Distinct:
    """Numbers a name that it has seen before, in any letter case."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._uses: dict[str, int] = {}

    def __call__(self, name: str) -> str:
        uses = self._uses[name.casefold()] = self._uses.get(name.casefold(), 0) + 1
        return name if uses == 1 else self(self._pattern.format(name, uses))
