"""Reading a table of facts, and the form in which names are compared."""

import os
import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from askworld.core.arrays import Floats
from askworld.core.errors import DataError
from askworld.data.cells import RowBlock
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
    """Some rows of a table of facts. `objects` are blank for categories."""

    names: Sequence[str]
    objects: Sequence[str]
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


def read_facts(source: TableSource, max_rows: int) -> Iterator[FactRows]:
    """Stream a table of `instance,predicate` or `subject,predicate,object`, with `confidence` and `label` if any."""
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
            yield FactRows(names, block.text("object"), predicates, _scores(block, table.columns), block)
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


def _scores(block: RowBlock, columns: list[str]) -> Floats:
    scores = block.numbers("confidence") if "confidence" in columns else np.ones(len(block))
    if (outside := (scores < 0) | (scores > 1)).any():
        row = int(outside.argmax())
        raise block.error(row, f"confidence is {scores[row]:g}; it must be from 0 to 1")
    return scores * block.flags("label") if "label" in columns else scores
