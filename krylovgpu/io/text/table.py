"""From bare text to a table of numbers and its headings."""

import re
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from krylovgpu.io.faults import FormatError, quoted
from krylovgpu.io.numerals import check_last_number, number_fault
from krylovgpu.io.source import Source

# Fortran's exponents, MATLAB's imaginary unit and a word processor's minus, in NumPy's spelling.
_RESPELLED = str.maketrans("dDi−", "eej-")
# A spreadsheet's #N/A or #DIV/0!, the 1.#INF of old C libraries, and 5 % are not comments.
_COMMENT = re.compile(r"(?m)(?<!\S)#(?!N/A|[A-Z/0]+[!?]).*|^[ \t]*%.*")
_NUMBER_OR_GAP = re.compile(
    r"[(\[+−.-]*([0-9].*|.*\.[0-9].*|nan?|inf(inity)?|n/a|null|none|)", re.I
)
# NumPy sees an opening quote only at the very start of a cell.
_BEFORE_QUOTE = re.compile(r'(?<![^,;\n]) +(?=")')
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+([eE][+-]?[0-9]+)?")
_THOUSANDS_COMMA = re.compile(r"[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+\.[0-9]+")
# NumPy would split a number at the no-break or thin space that groups its digits.
_THOUSANDS_SPACE = re.compile("[0-9][\u00a0\u2009\u202f][0-9]{3}")
# pandas and R leave an index's heading empty, and pandas numbers the columns that have no name.
_EMPTY_FIRST_HEADING = re.compile(r'(?:"")?([,;\t]) *(?:"?0"?(?:\1 *"?[0-9]+"?)*|"?[^\W\d].*)')
_INDEX_HEADING = re.compile(r"|index|unnamed: 0(\.[0-9]+)?")
_HYPRE_MATRIX = re.compile(r"([0-9]+ ){3}[0-9]+\n([0-9]+ ){2}\S+( , \S+)?\n")


class Table(NamedTuple):
    """Numbers, and apart from them any columns that are headed as an index.

    `headings` is in lower case, and empty unless each column of `values` has one.
    """

    values: NDArray[Any]
    index_columns: NDArray[Any]
    headings: list[str]
    lines: list[int]
    last_row: str


def read_table(source: Source) -> Table:
    """Read numbers between blanks, commas or semicolons, under any lines of headings."""
    with source.text() as file:
        original = file.read()
    if _HYPRE_MATRIX.match(original):
        raise FormatError(
            "this is a matrix in hypre's IJ format, of which each process writes a part; "
            "join the parts without their first lines, and they are read as triplets"
        )
    text = _COMMENT.sub("", original)
    # Spreadsheets fill out their rows with separators.
    rows = {
        number: row
        for number, line in enumerate(_without_brackets(text).split("\n"), 1)
        if (row := line.rstrip(" \t,;")).strip()
    }
    for number in list(takewhile(lambda number: _is_heading(rows[number]), rows)):
        del rows[number]
    if not rows:
        raise FormatError("the file holds no numbers")
    _refuse_what_numpy_misreads(rows)
    if separator := _separator_after_empty_heading(rows):
        del rows[min(rows)]
    headings = _headings(text, min(rows))
    separator = separator or _separator(rows, headings[:1] == ["index"] and any(headings[1:]))
    values = _parse(list(rows.values()), separator)
    if values is None:
        raise _first_fault(rows, separator)
    if text[-1] not in "\n]":
        check_last_number(re.findall(r"[^\s,;]+", text[-2000:])[len(text) > 2000 :])
    index = _index_positions(_fitted(headings, values.shape[1]), values)
    # numpy.savetxt writes its headings as a comment. No column is dropped on a comment's word.
    headings = _fitted(headings or _headings(original, min(rows)), values.shape[1])
    kept = [heading for k, heading in enumerate(headings) if k not in index]
    return Table(np.delete(values, index, 1), values[:, index], kept, list(rows), rows[max(rows)])


def counts_rows(column: NDArray[Any]) -> bool:
    """Say whether a column counts up from 0 or 1."""
    return bool(column[0] in (0, 1) and (np.diff(column) == 1).all())


def _without_brackets(text: str) -> str:
    # A list, as Python, MATLAB or JSON writes it.
    if found := re.fullmatch(r"(\s*)\[([^][]*)\];?\s*", text):
        return found[1] + found[2]
    return text


def _is_heading(row: str) -> bool:
    # Strict, so that a mistyped or missing first value is reported and not skipped.
    words = [word.strip('"') for word in re.split(r"\s*[,;\t]\s*|\s+", row.strip())]
    if len(words) > 1 and words[0].lower() in ("index", "unnamed:"):
        return True
    return words[0][:1].isalpha() and not any(map(_NUMBER_OR_GAP.fullmatch, words))


def _separator_after_empty_heading(rows: dict[int, str]) -> str | None:
    first, *others = rows.values()
    if not others or not (found := _EMPTY_FIRST_HEADING.fullmatch(first)):
        return None
    cells = _cells(others[0], found[1])
    return found[1] if cells[0] and len(cells) == len(_cells(first, found[1])) else None


def _headings(text: str, first_row: int) -> list[str]:
    lines = (line.lstrip("#% ").lower() for line in text.split("\n", first_row - 1)[-2::-1])
    line = next((line for line in lines if re.search(r"[^\s,;]", line)), "")
    separator = next((mark for mark in ";,\t" if mark in line), None)
    return [] if line.count('"') % 2 else _cells(line, separator)


def _fitted(headings: list[str], width: int) -> list[str]:
    return headings[:width] if len(headings) >= width and not any(headings[width:]) else []


def _index_positions(headings: list[str], values: NDArray[Any]) -> list[int]:
    found = [k for k, heading in enumerate(headings) if _INDEX_HEADING.fullmatch(heading)]
    # A title that a spreadsheet has filled out with separators leaves headings empty too.
    moved = len(found) == 1 and len(values) > 2 and counts_rows(values[:, found[0]])
    index = found if moved else [k for position, k in enumerate(found) if k == position]
    return index if len(index) < len(headings) else []


def _refuse_what_numpy_misreads(rows: dict[int, str]) -> None:
    for line, row in rows.items():
        # NumPy would join the next line to the number.
        if row.count('"') % 2:
            raise FormatError(f"{quoted(row)} has a quote that is not closed", line)
        if not row.isascii() and _THOUSANDS_SPACE.search(row):
            raise FormatError(
                f"{quoted(row)} is ambiguous: its no-break or thin space may be inside one number "
                "or between two; write numbers without thousands separators",
                line,
            )


def _separator(rows: dict[int, str], indexed: bool) -> str | None:
    if any(";" in row for row in rows.values()):
        return ";"
    with_comma = {line: row.strip() for line, row in rows.items() if "," in row}
    if not with_comma:
        # Of all blanks, only a tab between cells can mark an empty one.
        tabbed = all("\t" in row.lstrip() and " " not in row for row in rows.values())
        return "\t" if tabbed else None
    for doubtful in (_DECIMAL_COMMA, _THOUSANDS_COMMA):
        if not indexed and all(map(doubtful.fullmatch, with_comma.values())):
            line = min(with_comma)
            raise FormatError(
                f"{quoted(with_comma[line])} is ambiguous: its comma may be inside one number or "
                "between two; write decimal points, and a space after each comma between numbers",
                line,
            )
    return ","


def _parse(rows: list[str], separator: str | None) -> NDArray[Any] | None:
    text = "\n".join(rows).translate(_RESPELLED)
    if '"' in text:
        text = _BEFORE_QUOTE.sub("", text)
    dtype = complex if "j" in text else float
    try:
        table = np.loadtxt(text.split("\n"), dtype, None, separator, ndmin=2, quotechar='"')
    except ValueError:
        return None
    return table if np.isfinite(table).all() else None


def _first_fault(rows: dict[int, str], separator: str | None) -> FormatError:
    first = min(rows)
    columns = len(_cells(rows[first], separator))
    for line, row in rows.items():
        words = _cells(row, separator)
        for word in words:
            if not word:
                return FormatError(f"{quoted(row)} has an empty cell", line)
            if (cause := number_fault(word)) and _parse([word], ";") is None:
                return FormatError(cause, line)
        if len(words) != columns:
            return FormatError(
                f"the number of columns changes from {columns} in line {first} to {len(words)}",
                line,
            )
    return FormatError("the text cannot be read as numbers")


def _cells(row: str, separator: str | None) -> list[str]:
    if '"' not in row:
        return [cell.strip() for cell in row.split(separator)]
    # As `_parse` splits it: the comma of "1,234" stays in its cell.
    row = _BEFORE_QUOTE.sub("", row)
    cells = np.loadtxt([row], object, None, separator, ndmin=1, quotechar='"')
    return [cell.strip() for cell in cells]
