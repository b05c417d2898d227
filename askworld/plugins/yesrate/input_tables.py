"""Users' tables of votes, side text and gold labels, checked and held in memory."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from askworld.core.errors import DataError
from askworld.data.cells import FLAGS, RowBlock
from askworld.data.tables import Table, TableSource

from .beliefs import Values
from .settings import MAX_ATTRIBUTES, MAX_COUNT, MAX_ENTITIES, MAX_NAME, MAX_ROWS

ABSTENTIONS = ("", "abstain", "abstained", "abstention", "skip", "skipped", "unsure", "not sure", "unknown", "?")
COUNTS = {word: (int(flag), int(not flag)) for word, flag in FLAGS.items()} | dict.fromkeys(ABSTENTIONS, (0, 0))


@dataclass(frozen=True)
class VoteTable:
    """`rows` has five columns: places in `entities` and `attributes`, yes, no, and a checksum of any other cells."""

    entities: list[str]
    attributes: list[str]
    rows: Values


class NameIndex(dict[str, int]):
    """Numbers names as they first appear."""

    def __init__(self, column: str, limit: int) -> None:
        self._column, self._limit = column, limit

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]

    def number(self, block: RowBlock, cells: Sequence[str]) -> Values:
        if max(map(len, cells)) > MAX_NAME:
            row = next(row for row, cell in enumerate(cells) if len(cell) > MAX_NAME)
            raise block.error(row, f"{self._column} is over {MAX_NAME:,} characters long")
        numbers = np.fromiter(map(self.__getitem__, cells), np.int32)
        if len(self) > self._limit:
            row = int(np.argmax(numbers >= self._limit))
            raise block.error(row, f"over the limit of {self._limit:,} different values of {self._column}")
        return numbers


def read_votes(source: TableSource) -> VoteTable:
    """Either `entity,attribute,yes,no` counts, or one `entity,attribute,vote` a row."""
    table = Table(source, ["entity", "attribute"], ["yes", "no", "vote"])
    if {"yes", "no", "vote"}.intersection(table.columns) not in ({"yes", "no"}, {"vote"}):
        raise DataError(f"{table.name} needs either the columns yes and no, or the column vote")
    entities, attributes = NameIndex("entity", MAX_ENTITIES), NameIndex("attribute", MAX_ATTRIBUTES)
    parts, rows = [np.empty((0, 5), np.int32)], 0
    for block in table.blocks():
        if (rows := rows + len(block)) > MAX_ROWS:
            raise DataError(f"{table.name} has over {MAX_ROWS:,} rows; add it in parts")
        columns = [
            entities.number(block, block.text("entity", required=True)),
            attributes.number(block, block.names("attribute", required=True)),
            *(_single_votes(block) if "vote" in table.columns else (_counts(block, "yes"), _counts(block, "no"))),
            _checksums(block, table.extras),
        ]
        parts.append(np.column_stack(columns).astype(np.int32))
    return VoteTable(list(entities), list(attributes), np.concatenate(parts))


def read_texts(source: TableSource) -> dict[str, str]:
    """`entity,text`. An entity with several rows gets all their text."""
    entities = NameIndex("entity", MAX_ENTITIES)
    texts: dict[str, str] = {}
    for block in Table(source, ["entity", "text"]).blocks():
        names = block.text("entity", required=True)
        entities.number(block, names)
        for name, text in zip(names, block.names("text"), strict=True):
            texts[name] = f"{texts[name]}\n{text}" if texts.get(name) else text
    return texts


def read_gold(source: TableSource) -> dict[tuple[str, str], bool]:
    """`entity,attribute,label`, with at most one label for a pair."""
    labels: dict[tuple[str, str], bool] = {}
    for block in Table(source, ["entity", "attribute", "label"]).blocks():
        pairs = zip(block.text("entity", required=True), block.names("attribute", required=True), strict=True)
        for row, (pair, label) in enumerate(zip(pairs, block.flags("label").tolist(), strict=True)):
            if labels.setdefault(pair, label) != label:
                raise block.error(row, f"{pair[0]!r} is labelled both yes and no for {pair[1]!r}")
    return labels


def _single_votes(block: RowBlock) -> Values:
    cells = block.names("vote")
    counts = [COUNTS.get(cell.casefold()) for cell in cells]
    if None in counts:
        row = counts.index(None)
        raise block.error(row, f"vote is {cells[row]!r}; write yes or no, true or false, 1 or 0, or abstain")
    return np.array(counts).T


def _counts(block: RowBlock, column: str) -> Values:
    counts = block.numbers(column, blank=0)
    if (wrong := (counts < 0) | (counts > MAX_COUNT) | (counts % 1 != 0)).any():
        row = int(wrong.argmax())
        raise block.error(row, f"{column} is {counts[row]:g}, but counts are whole numbers from 0 to {MAX_COUNT:,}")
    return counts


def _checksums(block: RowBlock, columns: list[str]) -> Values:
    """Other columns, such as a voter or a time, are not kept, but they do tell two tables apart."""
    if not columns:
        return np.zeros(len(block), int)
    rows = zip(*map(block.names, sorted(columns)), strict=True)
    return np.array([zlib.crc32("\0".join(row).encode(errors="replace")) >> 1 for row in rows])
