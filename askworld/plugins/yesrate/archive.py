"""An import's tables as they were read, compressed into the file, so that they can be counted again."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from itertools import islice

import numpy as np

from .long_arrays import pieces
from .vote_table import ROW, VoteTable

NAME_LISTS = ("entities", "attributes", "voters")
ITEMS_A_PIECE = 10_000


def store(connection: sqlite3.Connection, number: int, votes: VoteTable | None, texts: dict[str, str]) -> None:
    """Keep the tables of import `number`."""
    rows = ((number, part, zlib.compress(data, 1)) for part, data in _encoded(votes, texts))
    connection.executemany("INSERT INTO import_data VALUES (?, ?, ?)", rows)


def load(connection: sqlite3.Connection, number: int) -> tuple[VoteTable, dict[str, str]]:
    """The votes and the texts of import `number`."""

    def read(part: str) -> Iterator[bytes]:
        query = "SELECT data FROM import_data WHERE import = ? AND part = ? ORDER BY rowid"
        return (zlib.decompress(data) for (data,) in connection.execute(query, (number, part)))

    packed = bytearray()
    for data in read("rows"):
        packed += np.frombuffer(data, np.uint8).reshape(ROW.itemsize, -1).T.tobytes()
    entities, attributes, voters, texts = (
        [item for data in read(part) for item in json.loads(data)] for part in (*NAME_LISTS, "texts")
    )
    return VoteTable(entities, attributes, voters, np.frombuffer(packed, ROW)), dict(texts)


def _encoded(votes: VoteTable | None, texts: dict[str, str]) -> Iterator[tuple[str, bytes]]:
    lists = {"texts": iter(texts.items())}
    if votes is not None:
        lists |= {part: iter(getattr(votes, part)) for part in NAME_LISTS}
        for piece in pieces(len(votes.rows)):
            # All the rows' first bytes, then all their second ones, and so on: like bytes together compress well.
            yield "rows", votes.rows[piece].view(np.uint8).reshape(-1, ROW.itemsize).T.tobytes()
    for part, items in lists.items():
        while some := list(islice(items, ITEMS_A_PIECE)):
            yield part, json.dumps(some).encode()
