"""Writing votes and side text into the file. Each function runs inside its caller's transaction."""

import sqlite3
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from askworld.core.errors import DataError
from askworld.data.cells import column_key

from .beliefs import Values
from .input_tables import VoteTable
from .loading import attribute_names, read_shape
from .settings import MAX_ATTRIBUTES, MAX_ENTITIES, MAX_PAIRS

# A table that begins with all of an earlier one is that table, grown, if they share a path or at least this many rows.
MIN_SHARED_ROWS = 20
_CHUNK = 50_000
_ADD = """INSERT INTO votes VALUES (?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET yes = yes + excluded.yes, no = no + excluded.no"""


@dataclass(frozen=True)
class ImportCounts:
    """How much an import added. `repeated` counts the rows that were left out as imported before."""

    votes: int = 0
    abstentions: int = 0
    repeated: int = 0
    entities: int = 0
    attributes: int = 0


def add_tables(
    connection: sqlite3.Connection, votes: VoteTable | None, texts: dict[str, str], path: str | None, again: bool
) -> ImportCounts:
    before = read_shape(connection)
    described = zip(register(connection, "entities", texts).tolist(), texts.values(), strict=True)
    connection.executemany("INSERT OR REPLACE INTO texts VALUES (?, ?)", (row for row in described if row[1]))
    counted, repeated = np.empty((0, 2), int), 0
    if votes is not None and len(votes.rows):
        rows = votes.rows
        rows[:, 0] = register(connection, "entities", votes.entities)[rows[:, 0]]
        rows[:, 1] = register(connection, "attributes", votes.attributes)[rows[:, 1]]
        repeated = _note_import(connection, rows, path, again)
        _add_rows(connection, rows[repeated:, :4])
        counted = rows[repeated:, 2:4]
    entities, attributes = np.subtract(read_shape(connection), before).tolist()
    return ImportCounts(int(counted.sum()), int((~counted.any(axis=1)).sum()), repeated, entities, attributes)


def add_vote(connection: sqlite3.Connection, entity: str, attribute: str, yes: int, no: int) -> None:
    pair = register(connection, "entities", [entity])[0], register(connection, "attributes", [attribute])[0]
    _add_rows(connection, np.array([[*pair, yes, no]]))


def register(connection: sqlite3.Connection, table: str, names: Iterable[str]) -> Values:
    """The ids of distinct names, which are added if they are new. Ids count from 0, with no gaps."""
    size = dict(zip(("entities", "attributes"), read_shape(connection), strict=True))
    ids, new = [], []
    for name in names:
        found = connection.execute(f"SELECT id FROM {table} WHERE name = ?", (name,)).fetchone()
        if found is None:
            new.append(found := (size[table], name))
            size[table] += 1
        ids.append(found[0])
    _check_size(**size)
    connection.executemany(f"INSERT INTO {table} VALUES (?, ?)", new)
    if new and table == "attributes":
        _check_spelling(attribute_names(connection))
    return np.array(ids, int)


def _check_spelling(attributes: list[str]) -> None:
    """Two spellings of one attribute would silently split its votes."""
    first: dict[str, str] = {}
    for name in attributes:
        other = first.setdefault(column_key(unicodedata.normalize("NFKC", name)).rstrip("."), name)
        if other != name:
            raise DataError(f"the attributes {other!a} and {name!a} look like the same one; spell them alike")


def _check_size(entities: int, attributes: int) -> None:
    for what, count, limit in (
        ("entities", entities, MAX_ENTITIES),
        ("attributes", attributes, MAX_ATTRIBUTES),
        ("entity-attribute pairs", entities * attributes, MAX_PAIRS),
    ):
        if count > limit:
            raise DataError(f"that would make {count:,} {what}, and a knowledge base holds at most {limit:,}")


def _add_rows(connection: sqlite3.Connection, rows: Values) -> None:
    connection.execute("UPDATE fits SET changes = changes + ?", (int(rows[:, 2:].any(axis=1).sum()),))
    # In key order, each page of the table is written once.
    order = np.argsort(rows[:, 0].astype(np.int64) * MAX_ATTRIBUTES + rows[:, 1], kind="stable")
    for start in range(0, len(rows), _CHUNK):
        chunk = rows[order[start : start + _CHUNK]]
        connection.executemany(_ADD, zip(*chunk[chunk[:, 2:].any(axis=1)].T.tolist(), strict=True))


def _note_import(connection: sqlite3.Connection, rows: Values, path: str | None, again: bool) -> int:
    """Remember this table, and return how many of its first rows an earlier import brought."""
    digests = _running_digests(rows)
    earlier = connection.execute(
        "SELECT rows, digest FROM imports WHERE rows <= :rows AND (rows = :rows OR rows >= :shared OR path = :path)",
        {"rows": len(rows), "shared": MIN_SHARED_ROWS, "path": path},
    )
    repeated: int = max((count for count, digest in earlier if digests[count - 1] == digest), default=0)
    connection.execute("INSERT INTO imports VALUES (?, ?, ?)", (int(digests[-1]), len(rows), path))
    return 0 if again else repeated


def _running_digests(rows: Values) -> Values:
    """For each n, a 64-bit hash of the first n rows that ignores their order. It is part of the file format."""
    mixed = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        mixed += column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for multiplier in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
            mixed *= np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(31)
    return mixed.cumsum().view(np.int64)
