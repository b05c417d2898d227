"""A table of queries, streamed as rows that each can be asked or has a fault."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count, islice, repeat
from pathlib import Path

import msgspec
from msgspec.json import encode

from askworld.core.answer import Answer
from askworld.core.errors import DataError, QueryError
from askworld.core.query import Query
from askworld.data.cells import Fields, RowBlock
from askworld.data.labels import LABEL_COLUMNS
from askworld.data.tables import Table, TableSource

QUERY_COLUMNS = ("instance", "predicate")
FAULTS_LOGGED = 10

log = logging.getLogger("askworld")

Lookup = Callable[[str], object]


class Row(msgspec.Struct, gc=False, array_like=True):
    instance: str
    predicate: str
    others: Sequence[str]  # the cells under `QueryTable.others`
    fault: str | None

    def refusal(self) -> Answer:
        """What stands in the output for a row that cannot be asked."""
        return Answer(self.instance, self.predicate, "unknown", None, 0.5, "bad row", 0.0, 0.0, [], note=self.fault)


class QueryTable:
    """Reads the table through once, into a temporary file.

    So nothing is spent on a table that is broken further down, and saving it again does not disturb the batch.
    `find_predicate` and `find_instance` raise `QueryError` for a name that cannot be asked about.

    Attributes:
        digest: The same however the table was saved.
    """

    def __init__(self, source: TableSource, copy: Path, find_predicate: Lookup, find_instance: Lookup = str) -> None:
        self._table, self._copy = Table(source, QUERY_COLUMNS, LABEL_COLUMNS), copy
        self._find_predicate, self._find_instance = find_predicate, find_instance
        self.others = [name for name in self._table.columns if name not in QUERY_COLUMNS]
        self.predicates: set[str] = set()
        self.count = self.askable = 0
        self.digest = hashlib.sha256(repr(self.others).encode())
        try:
            self._survey()
        except OSError as error:
            raise DataError(f"cannot copy the queries to {copy.parent}: {error.strerror}") from None

    def __iter__(self) -> Iterator[Row]:
        with self._copy.open("rb") as stream:
            yield from chain.from_iterable(map(msgspec.json.Decoder(list[Row]).decode, stream))

    def query(self, row: Row) -> Query:
        cells = zip(self.others, row.others, strict=True)
        return Query(row.predicate, row.instance, Fields(cell for cell in cells if cell[0] not in LABEL_COLUMNS))

    def _faults(self, block: RowBlock) -> dict[int, str]:
        """By row, in order."""
        found = _name_faults("instance", block.text("instance"), self._find_instance)
        found |= _name_faults("predicate", block.names("predicate"), self._find_predicate) | block.faults
        return {row: f"{block.place(row)}: {found[row]}" for row in sorted(found)}

    def _survey(self) -> None:
        """Copy and count the rows, and report the bad ones."""
        first_faults: list[str] = []
        with self._copy.open("wb") as stream:
            for block in self._table.blocks(lenient=True):
                faults = self._faults(block)
                others = zip(*map(block.text, self.others), strict=True) if self.others else repeat(())
                rows = list(
                    map(Row, block.text("instance"), block.names("predicate"), others, map(faults.get, count()))
                )
                stream.write(encode(rows) + b"\n")
                self.digest.update(
                    encode([(row.instance, row.predicate, row.others, not row.fault) for row in rows])[1:-1] + b","
                )
                self.predicates.update(row.predicate for row in rows if not row.fault)
                self.count += len(block)
                self.askable += len(block) - len(faults)
                first_faults += islice(faults.values(), FAULTS_LOGGED - len(first_faults))
        if not self.askable:
            raise DataError(
                f"{self._table.name}, {first_faults[0]}" if self.count else f"{self._table.name} has no rows"
            )
        for fault in first_faults:
            log.warning("%s, %s", self._table.name, fault)
        if more := self.count - self.askable - len(first_faults):
            log.warning("and %s more bad rows, each with its note in the output", f"{more:,}")


def _name_faults(what: str, names: Sequence[str], find: Lookup) -> dict[int, str]:
    faults = {}
    for name in set(names):
        try:
            if name.strip():
                find(name)
            else:
                faults[name] = f"{what} is blank"
        except QueryError as error:
            faults[name] = str(error)
    return {row: faults[name] for row, name in enumerate(names) if name in faults} if faults else {}
