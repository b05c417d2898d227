"""A block of a table's rows, and the reading of its cells as text, numbers and yes/no."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from askworld.core.arrays import Bools, Floats
from askworld.core.errors import DataError

FLAGS = dict.fromkeys(("1", "1.0", "yes", "y", "true", "t"), True) | dict.fromkeys(
    ("0", "0.0", "no", "n", "false", "f"), False
)
# Text that a spreadsheet would run as a formula, after any escaping apostrophes. A negative number is not one.
FORMULA = re.compile(r"'*+(?!-[0-9]+(\.[0-9]+)?\Z)(\s*[-=+@－＝＋＠]|[\t\r])")
THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


def column_key(name: str) -> str:
    return "_".join(name.casefold().split())


def appearance(text: str) -> str:
    """The same for two texts that differ only in their spaces, or in how their accents are encoded."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    return f"'{text}" if FORMULA.match(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text, 1) else text


class Fields(dict[str, str]):
    """An instance's named text. `fields["name"]` also finds a column headed `Name`."""

    def __missing__(self, name: str) -> str:
        for key, value in self.items():
            if column_key(key) == column_key(name):
                return value
        raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or (isinstance(name, str) and column_key(name) in map(column_key, self))

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


class TableFormat(NamedTuple):
    """How one table is written, which all its blocks share."""

    table: str
    names: list[str]
    delimiter: str | None  # None for a DataFrame, whose text was never escaped
    decimal_marks: dict[str, str]  # by column, once a number has shown it


class RowBlock:
    """Some rows of a table, by column. A column that the table lacks reads as blank."""

    def __init__(self, table_format: TableFormat, rows: Sequence[Sequence[str]], lines: Sequence[int]) -> None:
        self._table, names, self._delimiter, self._decimal_marks = table_format
        self.lines = lines
        self.faults: dict[int, str] = {}
        if set(map(len, rows)) != {len(names)} or not all(map(str.strip, map(itemgetter(0), rows))):
            rows = self._tidied(rows, len(names))
        self._columns: dict[str, Sequence[str]] = dict(zip(names, zip(*rows, strict=True), strict=False))

    @classmethod
    def unreadable(cls, table_format: TableFormat, line: int, fault: str) -> Self:
        """One row that could not be split into cells."""
        block = cls(table_format, [], [])
        block.lines, block.faults = [line], {0: fault}
        return block

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        return f"{'line' if self._delimiter else 'row'} {self.lines[row]}"

    def error(self, row: int, problem: str) -> DataError:
        return DataError(f"{self._table}, {self.place(row)}: {problem}")

    def text(self, column: str, *, required: bool = False) -> Sequence[str]:
        """The cells exactly as they were typed."""
        cells = self._columns.get(column) or [""] * len(self)
        if required and not all(map(str.strip, cells)):
            raise self.error(list(map(str.strip, cells)).index(""), f"{column} is blank")
        if self._delimiter and "\n'" in "\n" + "\n".join(cells):
            return list(map(unescape, cells))
        return cells

    def names(self, column: str, *, required: bool = False) -> list[str]:
        """The cells without surrounding spaces."""
        return list(map(str.strip, self.text(column, required=required)))

    def fields(self, columns: Sequence[str]) -> list[Fields]:
        """For each row, those columns by name."""
        cells = [self.text(column) for column in columns]
        return [Fields(zip(columns, row, strict=True)) for _, *row in zip(self.lines, *cells, strict=True)]

    def flags(self, column: str) -> Bools:
        """Cells such as yes, no, true, false, 1 and 0."""
        cells = self.names(column, required=True)
        found = list(map(yes_or_no, cells))
        if None in found:
            row = found.index(None)
            raise self.error(row, f"{column} is {cells[row]!r}; write yes or no, true or false, 1 or 0")
        return np.array(found, dtype=bool)

    def numbers(self, column: str, *, blank: float | None = None) -> Floats:
        """Finite numbers, with a decimal point or comma. A blank cell is refused unless `blank` stands for it."""
        cells = self._columns.get(column) or [""] * len(self)
        if blank is not None and not any(cells):
            return np.full(len(self), blank)
        self._check_decimal_mark(column, cells)
        try:
            values = np.array(list(map(float, cells)))
            if np.isfinite(values).all():
                return values
        except ValueError:
            pass
        cells = self.names(column, required=blank is None)
        values = np.array(list(map(_number, cells)))
        given = np.array(list(map(bool, cells)))
        for row in np.flatnonzero(given & ~np.isfinite(values)).tolist():
            raise self.error(row, f"{column} is {cells[row]!r}, which is not a plain, finite number")
        return values if blank is None else np.where(given, values, blank)

    def _check_decimal_mark(self, column: str, cells: Sequence[str]) -> None:
        """Refuse 1,200 or 1.200 where neither the delimiter nor the rest of the column says what it means."""
        usual = "," if self._delimiter == ";" else "."
        text = "".join(cells)
        for mark in usual, ".,".replace(usual, ""):
            if mark not in text or self._decimal_marks.get(column) == mark:
                continue
            marked = [row for row, cell in enumerate(cells) if mark in cell]
            doubtful = mark != usual and all(THOUSANDS_OR_DECIMAL.fullmatch(cells[row].strip()) for row in marked)
            if doubtful or column in self._decimal_marks:
                raise self.error(
                    marked[0],
                    f"{column} is {cells[marked[0]]!r}, where {mark!r} could mark decimals or thousands;"
                    " write no thousands marks, and one kind of decimal mark",
                )
            self._decimal_marks[column] = mark

    def _tidied(self, rows: Sequence[Sequence[str]], width: int) -> list[list[str]]:
        """Drop blank rows, pad short ones, and note the ones that are too long."""
        kept = [(line, row) for line, row in zip(self.lines, rows, strict=True) if "".join(row).strip()]
        self.lines = [line for line, _ in kept]
        for index, (_, row) in enumerate(kept):
            if "".join(row[width:]).strip():
                self.faults[index] = (
                    f"{len(row)} cells under {width} headings; quote text that holds {self._delimiter!r}"
                )
        return [[*row[:width], *[""] * (width - len(row))] for _, row in kept]


@lru_cache(256)
def yes_or_no(cell: str) -> bool | None:
    """The meaning of a cell such as yes, no, true, false, 1 or 0."""
    return {0.0: False, 1.0: True}.get(_number(cell.strip()))


def _number(cell: str) -> float:
    """A number or a yes/no as a float, else NaN."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return float(FLAGS.get(cell.casefold(), math.nan))
