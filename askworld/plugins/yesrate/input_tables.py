"""Users' tables of side text and gold labels, checked and held in memory."""

from collections.abc import Sequence

import numpy as np

from askworld.data.cells import RowBlock
from askworld.data.tables import Table, TableSource

from .beliefs import Values
from .settings import MAX_ENTITIES, MAX_NAME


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
