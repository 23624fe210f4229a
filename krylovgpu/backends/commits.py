"""The second phase of an update, which must not be left half done."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

# It only writes what the first phase has prepared, so running it again does no harm.
Commit: TypeAlias = Callable[[], None]


def carry_out(*commits: Commit) -> None:
    """After Ctrl-C, or an exception from another signal's handler, finish before passing it on."""
    try:
        for commit in commits:
            commit()
    except BaseException:
        while True:
            with suppress(KeyboardInterrupt):
                for commit in commits:
                    commit()
                break
        raise
