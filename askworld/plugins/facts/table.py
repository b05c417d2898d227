"""Reading a table of facts, and the form in which names are compared."""

import os
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from askworld.core.arrays import Floats
from askworld.core.errors import DataError
from askworld.data.cells import RowBlock, yes_or_no
from askworld.data.labels import predicate_key
from askworld.data.tables import Table, TableSource, open_text
from askworld.progress import progress

MAX_FILE_BYTES = 2 << 30
# Joins a relation's subject and object in one key. It counts as white space, so no normalised name holds it.
PAIR = "\x1f"

ACCENTS = re.compile("[\u0300-\u036f]")
PLAIN_LETTERS = str.maketrans("øłđı‐–—’‘“”", "oldi---''\"\"")
PUNCTUATION = re.compile(r"""['".,_;:()\-]""")
DROPPED_PUNCTUATION = re.compile(r"""['"]|(?<=[^\W\d])\.""")
SEPARATORS = re.compile(r"[,_;:()]|\b-\b")


class FactRows(NamedTuple):
    """Some rows of a table of facts. `objects` are blank for categories, and where the predicate takes a value."""

    names: Sequence[str]
    objects: Sequence[str]
    values: Sequence[str]  # blank unless the predicate takes a value
    predicates: Sequence[str]
    scores: Floats
    block: RowBlock


def normalised(name: str) -> str:
    """A name without case, accents, spacing or most punctuation. C, C++ and C# stay apart, as do 3.5, 35 and -35."""
    if name.isascii():
        plain = name.lower()
    else:
        plain = ACCENTS.sub("", unicodedata.normalize("NFKD", name).casefold()).translate(PLAIN_LETTERS)
    if PUNCTUATION.search(plain):
        plain = SEPARATORS.sub(" ", DROPPED_PUNCTUATION.sub("", plain)).strip() or plain
    return " ".join(plain.split())


def check_file(path: Path) -> None:
    if not path.is_file():
        raise DataError(f"there is no file at {path}")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise DataError(f"{path} holds {size >> 20:,} MB; the limit is {MAX_FILE_BYTES >> 20:,} MB")


def value_fact(predicate: str, value: str) -> str:
    """The name under which a value is scored, as a category is under its own."""
    return f"{predicate}{PAIR}{value}" if value else predicate


def read_facts(source: TableSource, max_rows: int, valued: Collection[str] = ()) -> Iterator[FactRows]:
    """Stream a table of `instance,predicate` or `subject,predicate,object`, with `confidence` and `label` if any.

    `valued` has the `predicate_key` of each predicate that takes a value: its `object`, or else its `label`.
    """
    table = Table(source, ("predicate",), ("instance", "subject", "object", "confidence", "label", "split"))
    name = "subject" if "subject" in table.columns else "instance"
    if name not in table.columns:
        raise DataError(f"{table.name} needs a column 'instance', or for relations 'subject' and 'object'")
    if _count_lines(source, max_rows) > max_rows:
        raise DataError(f"{table.name} has more than {max_rows:,} rows, which is the limit")
    empty = True
    spellings: dict[str, str] = {}
    as_first_spelt = cache(lambda predicate: spellings.setdefault(predicate_key(predicate), predicate))
    with progress(None, f"Reading {Path(table.name).name}", unit=" facts") as bar:
        for block in table.blocks():
            empty = False
            predicates = list(map(as_first_spelt, block.names("predicate", required=True)))
            names = block.text(name, required=True)
            own = {each for each in set(predicates) if predicate_key(each) in valued}
            objects, values, labelled = _values(block, [each in own for each in predicates] if own else [])
            yield FactRows(names, objects, values, predicates, _scores(block, table.columns, labelled), block)
            bar.update(len(block))
    if empty:
        raise DataError(f"{table.name} has a header and no facts")


def _count_lines(source: TableSource, max_rows: int) -> int:
    """Roughly how many rows there are, so that a huge table is refused before the slow work of parsing it."""
    if not isinstance(source, str | os.PathLike):
        return len(source[source.columns[0]])
    lines = -1
    # Parsing will say what is wrong with a file that cannot be read.
    with suppress(OSError, EOFError, ValueError, zlib.error), open_text(Path(source), "r") as stream:
        while lines <= max_rows and (text := stream.read(1 << 20)):
            lines += text.count("\n")
    return lines


def _values(block: RowBlock, takes_value: list[bool]) -> tuple[list[str], list[str], list[int]]:
    """`objects`, `values`, and the rows whose label is a value."""
    objects, values, labelled = list(block.text("object")), [""] * len(block), []
    labels = block.text("label")
    for row in np.flatnonzero(takes_value).tolist():
        if not objects[row].strip():
            labelled.append(row)
        values[row], objects[row] = objects[row].strip() or labels[row].strip(), ""
    return objects, values, labelled


def _scores(block: RowBlock, columns: list[str], labelled: list[int]) -> Floats:
    scores = block.numbers("confidence") if "confidence" in columns else np.ones(len(block))
    if (outside := (scores < 0) | (scores > 1)).any():
        row = int(outside.argmax())
        raise block.error(row, f"confidence is {scores[row]:g}; it must be from 0 to 1")
    if "label" not in columns:
        return scores
    if not labelled:
        return scores * block.flags("label")
    flags = list(map(yes_or_no, block.text("label")))
    for row in labelled:
        flags[row] = True
    if None in flags:
        raise block.error(flags.index(None), "the label of a fact must be yes or no")
    return np.where(np.array(flags), scores, 0.0)
