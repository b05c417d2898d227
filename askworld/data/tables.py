"""The one reader and writer of tables: CSV as people save it, plain or gzipped, and DataFrames."""

import csv
import gzip
import io
import math
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import IO, Any, Literal, Protocol

from askworld.core.errors import DataError, listed
from askworld.data.cells import RowBlock, TableFormat, column_key, escape, unescape
from askworld.data.files import PathLike, replacing

BLOCK_ROWS = 512  # small blocks stay in the processor's cache, and read a quarter faster
MAX_TITLE_LINES = 30
MAX_LINE_CHARS = 4 << 20
MAX_COLUMNS = 1_000
SHEET_COLUMNS = 16_384  # a spreadsheet may pad its rows with blank cells this far
MAX_KEPT_CELLS = 50_000_000  # of a table whose text is all held in memory
DELIMITERS = ",;\t|"
LINE_BREAK = re.compile(r"\r\n|\r|\n")

csv.field_size_limit(max(csv.field_size_limit(), 1 << 20))


class Frame(Protocol):
    """A pandas or Polars DataFrame."""

    @property
    def columns(self) -> Any: ...
    def __getitem__(self, column: Any, /) -> Any: ...


TableSource = PathLike | Frame


class Table:
    """A table whose header is the first line that holds every `required` column. Rows stream in blocks.

    Required and `optional` columns match whatever their case and spacing. The rest are `extras`, as they were spelt.
    """

    def __init__(self, source: TableSource, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        self._source = source
        self._header_line, self._delimiter, self._spaced = 0, ",", False
        if isinstance(source, str | os.PathLike):
            self.name = str(source)
            header = self._find_header(Path(source), required)
        elif hasattr(source, "columns"):
            self.name = "the DataFrame"
            header = [str(column) for column in source.columns]
            self._check_header(header, required)
        else:
            raise DataError(f"a table is a path or a DataFrame, not a {type(source).__name__}")
        if (width := len(header)) > MAX_COLUMNS and (
            any(map(str.strip, header[MAX_COLUMNS:])) or width > SHEET_COLUMNS
        ):
            raise DataError(f"{self.name} has {width:,} columns; the limit is {MAX_COLUMNS:,}")
        known = {*required, *optional}
        self._names = [column_key(name) if column_key(name) in known else name.strip() for name in header]
        self.columns = [name for name in self._names if name]
        self.extras = [name for name in self.columns if name not in known]
        if repeats := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise DataError(f"{self.name} has more than one column named {repeats[0]!r}")

    def blocks(self, size: int = BLOCK_ROWS, *, lenient: bool = False) -> Iterator[RowBlock]:
        """The rows that are not blank. A malformed row raises, or if `lenient` is listed in `RowBlock.faults`."""
        if isinstance(self._source, str | os.PathLike):
            found = self._file_blocks(Path(self._source), size)
        else:
            found = self._frame_blocks(self._source, size)
        for block in found:
            if block.faults and not lenient:
                raise block.error(*next(iter(block.faults.items())))
            if len(block):
                yield block

    def kept_blocks(self) -> Iterator[RowBlock]:
        """`blocks`, for a caller that keeps every row. A table too large for that is refused before any is kept."""
        rows, most = 0, MAX_KEPT_CELLS // len(self.columns)
        if isinstance(self._source, str | os.PathLike):
            with _reading(Path(self._source)) as lines, suppress(csv.Error):  # `blocks` reports that with its line
                filled = filter(None, self._reader(islice(lines, self._header_line, None), strict=False))
                rows = sum(1 for _ in islice(filled, most + 1))
        else:
            rows = len(self._source[self._source.columns[0]])
        if rows > most:
            raise DataError(
                f"{self.name} has over {most:,} rows of {len(self.columns):,} columns;"
                f" the limit is {MAX_KEPT_CELLS:,} cells"
            )
        return self.blocks()

    def _find_header(self, path: Path, required: Sequence[str]) -> list[str]:
        with _reading(path) as stream:
            lines = list(islice(stream, MAX_TITLE_LINES))
            candidates = [
                (number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
                for number, line in enumerate(lines, start=1)
                for delimiter in DELIMITERS
                if line.strip()
            ]
            if not candidates:
                raise DataError(f"{path} is empty; it needs the columns {listed(required)}")
            self._header_line, self._delimiter, header = max(
                candidates, key=lambda found: len(set(required).intersection(map(column_key, found[2])))
            )
            self._check_header(header, required)
            # Where the header is typed as `a, b`, the spaces after a delimiter are layout, and not text.
            lines = lines[self._header_line - 1 :]
            _, *typed = next(self._reader(lines[:1], strict=False))
            self._spaced = any(cell.startswith(" ") and cell.strip() for cell in typed)
            # A quoted heading may wrap onto further lines.
            return [unescape(name) for name in next(self._reader(chain(lines, stream), strict=False))]

    def _reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        return csv.reader(lines, delimiter=self._delimiter, skipinitialspace=self._spaced, strict=strict)

    def _check_header(self, header: list[str], required: Sequence[str]) -> None:
        if missing := [name for name in required if name not in map(column_key, header)]:
            where = f"line {self._header_line} has" if self._header_line else "it has"
            found = listed(name[:40] for name in header)
            raise DataError(
                f"{self.name} has no column {missing[0]!r}; it needs {listed(required)}, and {where} {found}"
            )

    def _file_blocks(self, path: Path, size: int) -> Iterator[RowBlock]:
        table_format = TableFormat(self.name, self._names, self._delimiter, {})
        with _reading(path) as stream:
            lines = islice(stream, self._header_line - 1, None)
            next(header := self._reader(lines, strict=False))
            start, reader = self._header_line + header.line_num, self._reader(lines)
            while True:
                first, fault = start + reader.line_num, ""
                rows: list[list[str]] = []
                try:
                    rows.extend(islice(reader, size))
                except csv.Error as error:
                    fault = f"{error}; check its quotes"
                after = start + reader.line_num
                if after - first == len(rows) and not fault:
                    numbers: Sequence[int] = range(first, after)
                else:
                    *numbers, broken = _starting_lines(rows, first)
                if rows:
                    yield RowBlock(table_format, rows, numbers)
                if fault:
                    block = RowBlock.unreadable(table_format, broken, fault)
                    if after > broken + 1:  # an unclosed quote took in later rows, which cannot be recovered
                        raise block.error(0, fault)
                    yield block
                elif not rows:
                    return

    def _frame_blocks(self, frame: Frame, size: int) -> Iterator[RowBlock]:
        table_format = TableFormat(self.name, self._names, None, {})
        columns = [frame[column] for column in frame.columns]
        for first in range(0, len(columns[0]), size):
            cells = [_texts(getattr(column, "iloc", column)[first : first + size]) for column in columns]
            rows = list(zip(*cells, strict=True))
            yield RowBlock(table_format, rows, range(first + 1, first + 1 + len(rows)))


def open_text(path: Path, mode: Literal["r", "w", "a"]) -> IO[str]:
    """Open a UTF-8 table, gzipped if its name says so."""
    encoding = "utf-8-sig" if mode == "r" else "utf-8"
    if path.suffix.lower() == ".gz":
        return io.TextIOWrapper(gzip.GzipFile(path, mode, compresslevel=3), encoding, newline="")
    return path.open(mode, encoding=encoding, newline="")


def write_rows(stream: IO[str], rows: Iterable[Iterable[object]]) -> None:
    """Write rows so that no text becomes a spreadsheet formula, and `Table` reads all of it back as it was."""
    csv.writer(stream).writerows([escape(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def write_table(path: PathLike, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a whole table atomically."""
    with replacing(path) as scratch, open_text(scratch, "w") as stream:
        write_rows(stream, chain([header], rows))


@contextmanager
def _reading(path: Path) -> Iterator[Iterator[str]]:
    def pieces(stream: IO[str]) -> Iterator[IO[str]]:
        """Runs of whole lines, so that one endless line cannot fill the memory."""
        while start := stream.read(1 << 15):
            if len(rest := stream.readline(MAX_LINE_CHARS)) == MAX_LINE_CHARS:
                raise DataError(f"{path} has a line of over {MAX_LINE_CHARS:,} characters")
            yield io.StringIO(start + rest, newline="")

    if path.exists() and not path.is_file():
        raise DataError(f"cannot read {path}: a table must be a file, not a folder or a pipe")
    try:
        with open_text(path, "r") as stream:
            yield chain.from_iterable(pieces(stream))
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20]
        raise DataError(f"{path} is not UTF-8 text, near {near!r}; save it as 'CSV UTF-8'") from None
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _starting_lines(rows: list[list[str]], first: int) -> list[int]:
    """The line on which each row starts, then the line after them, where quoted cells may span lines."""
    return list(accumulate((1 + len(LINE_BREAK.findall(",".join(row))) for row in rows), initial=first))


def _texts(column: Any) -> list[str]:
    missing = column.isna() if hasattr(column, "isna") else column.is_null()
    cells = zip(column.to_list(), missing.to_list(), strict=True)
    return ["" if gone or (isinstance(value, float) and math.isnan(value)) else str(value) for value, gone in cells]
