"""What the coupled preconditioners share: matrices derived from A, and an operator for each.

A preconditioner says how to derive its pieces, and how to compose their operators. An update
derives them again, on the same patterns, and refreshes each operator in place.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit, carry_out
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.errors import FIRST_ROW, InputError, ZeroPivotError
from krylovgpu.inputs import options as checks
from krylovgpu.inputs.matrices import in_type
from krylovgpu.inputs.properties import require_hermitian, zero_pivot
from krylovgpu.operators.given import Stored
from krylovgpu.operators.operator import Composition, Operator
from krylovgpu.preconditioners.options import Options

Part: TypeAlias = Options | Literal["auto"]
Parts: TypeAlias = Sequence[Part] | Literal["auto"]


class Piece(NamedTuple):
    """A matrix that is inverted approximately by `options` or, with none, is multiplied by."""

    matrix: Csr
    options: Options | None = None
    rows: Array = None  # those of A that its own stand for, if any


Pieces: TypeAlias = dict[str, Piece]
Operators: TypeAlias = dict[str, Any]  # a `Stored` for each piece that has no options


class Coupled(Composition):
    """`settings` are the options with their choices filled in."""

    def __init__(
        self,
        backend: Backend,
        A: Csr,
        settings: Options,
        derive: Callable[[Csr], Pieces],
        compose: Callable[[Operators], Operator],
        choices: tuple[str, ...] = (),
    ) -> None:
        self.backend, self.dtype, self._derive, self._choices = backend, A.dtype, derive, choices
        self._user, pieces = type(settings).__name__, derive(A)
        self._operators: Operators = {}
        for name in list(pieces):
            with self._matrix_of(name, piece := pieces.pop(name)) as matrix:
                self._operators[name] = (
                    piece.options._operator_for(backend, matrix, A.dtype)
                    if piece.options
                    else Stored(backend, matrix)
                )
        super().__init__(A.n, A.dtype, compose(self._operators))
        self.label = repr(settings)

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        named = self._operators.items()
        return self._choices + tuple(f"{name}: {note}" for name, op in named for note in op.notes)

    def bind(self, width: int = 1) -> Apply:
        return self.parts[0].bind(width)

    def adjoint(self) -> Operator:
        mirrored = self.parts[0].adjoint()
        mirrored.label = self.label
        return mirrored

    def stage(self, csr: Csr) -> Commit:
        commits = []
        for name, piece in self._derive(csr).items():
            with self._matrix_of(name, piece) as matrix:
                commits.append(self._operators[name].stage(matrix))
        return partial(carry_out, *commits)

    @contextmanager
    def _matrix_of(self, name: str, piece: Piece) -> Iterator[Csr]:
        """Errors name the piece, and a row of A where there is one."""
        try:
            matrix = in_type(self.backend, "its matrix", piece.matrix, self.dtype)
            if piece.options and piece.options._needs_hermitian:
                require_hermitian(self.backend, "M", matrix, type(piece.options).__name__)
            yield matrix
        except ZeroPivotError as error:
            user, row = f"{self._user}, {name}", error.row - FIRST_ROW.get()
            if piece.rows is None or not 0 <= row < len(piece.rows):  # or it has changed ranks
                raise ZeroPivotError(f"{user}: {error}", error.row, error.kind) from None
            remedy = (
                f"{piece.options!r} does not suit this part of A; check the hints, or try LU()."
            )
            raise zero_pivot(user, int(piece.rows[row]), error.kind, remedy) from None
        except InputError as error:
            raise InputError(f"{self._user}, {name}: {error}") from None


def checked_part(name: str, given: Any) -> Part:
    """A name becomes the default options of that name."""
    from krylovgpu.preconditioners import BY_NAME  # which lists the classes that call this

    if isinstance(given, str):
        word = checks.choice(name, given.lower(), ["auto", *BY_NAME])
        return "auto" if word == "auto" else BY_NAME[word]()
    if not isinstance(given, Options):
        raise InputError(
            f"{name} must be options such as kg.AMG() or kg.Krylov(...), or 'auto', not {given!r}"
        )
    return given


def checked_parts(given: Any) -> Parts:
    if isinstance(given, str) and given == "auto":
        return "auto"
    if not isinstance(given, list | tuple):
        raise InputError(f"preconditioners must be a list of options, or 'auto', not {given!r}")
    return tuple(checked_part(f"preconditioners[{k}]", each) for k, each in enumerate(given))


def parts_for(given: Parts, purposes: Sequence[str]) -> list[Options | None]:
    """One for each purpose, and `None` where the choice is ours."""
    if isinstance(given, str):
        return [None] * len(purposes)
    if len(given) != len(purposes):
        raise InputError(
            f"preconditioners has {len(given)} entries, but needs one for each of: "
            f"{', '.join(purposes)}"
        )
    return [part if isinstance(part, Options) else None for part in given]


def parts_for_method(given: Parts, name: str, needs_definite: bool) -> Parts:
    if isinstance(given, str):
        return given
    return tuple(
        part._for_method(name, needs_definite) if isinstance(part, Options) else part
        for part in given
    )


def not_definite(method: str, cause: str) -> InputError:
    return InputError(
        f"{method} needs a Hermitian definite preconditioner, but {cause} is not one. Use GMRES."
    )
