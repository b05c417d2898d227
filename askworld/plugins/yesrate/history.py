"""The imports: making one, listing them, and undoing one.

Every import is kept as it was read. The tables that answer questions are only what those add up to, so an undo
empties them and counts the other imports again. Each function runs inside its caller's transaction.
"""

import sqlite3
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from askworld.core.errors import DataError
from askworld.progress import progress

from . import archive
from .importing import ImportCounts, write_table, write_texts, write_vote
from .loading import read_shape
from .names import check_spelling
from .overlap import Doubt
from .vote_table import VoteTable
from .voters import drop_fits, prune_voters


class Import(NamedTuple):
    """One entry in a knowledge base's history.

    Attributes:
        number: What `YesRateKB.remove_import` takes. A number is never used twice.
        added: When it began, in UTC.
        kind: "table"; "single votes", for a run of calls to `YesRateKB.vote`; or "version 1", for all that a file
            held in that format.
        source: The table of votes, or else that of entities.
        rows: Its rows of votes.
        new_rows: Those that added or changed a vote.
        texts: Its rows of entities.
    """

    number: int
    added: str
    kind: str
    source: str
    rows: int
    new_rows: int
    texts: int


def list_imports(connection: sqlite3.Connection) -> list[Import]:
    query = "SELECT id, added, kind, source, rows, changes, texts FROM imports ORDER BY id"
    return list(map(Import._make, connection.execute(query)))


def add_tables(
    connection: sqlite3.Connection,
    votes: VoteTable | None,
    texts: dict[str, str],
    *,
    source: str,
    path: str | None,
    doubt: Doubt,
) -> ImportCounts:
    check_spelling(connection, [] if votes is None else votes.attributes)
    rows = 0 if votes is None else len(votes.rows)
    number = begin_import(connection, "table", source=source, path=path, doubt=doubt, rows=rows, texts=len(texts))
    archive.store(connection, number, votes, texts)
    return _count_tables(connection, number, votes, texts, path, doubt)


def add_vote(connection: sqlite3.Connection, entity: str, attribute: str, voter: str, vote: bool | None) -> None:
    """Single votes share an import until a table or a fit comes between them."""
    if connection.execute("SELECT 1 FROM attributes WHERE name = ?", (attribute,)).fetchone() is None:
        check_spelling(connection, [attribute])
    ongoing = connection.execute(
        """UPDATE imports SET rows = rows + 1 WHERE id = (SELECT max(id) FROM imports) AND kind = 'single votes'
           AND id > (SELECT ifnull(max(last_import), 0) FROM fits) RETURNING id"""
    ).fetchall()
    number = ongoing[0][0] if ongoing else begin_import(connection, "single votes", rows=1)
    cast = number, entity, attribute, voter, vote, time.time()
    connection.execute("INSERT INTO single_votes VALUES (?, ?, ?, ?, ?, ?)", cast)
    write_vote(connection, *cast)


def begin_import(connection: sqlite3.Connection, kind: str, **details: Any) -> int:
    """List a new import, with `details` for other columns, and return its number."""
    columns = {"kind": kind, "added": f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}", **details}
    statement = f"INSERT INTO imports ({', '.join(columns)}) VALUES (:{', :'.join(columns)}) RETURNING id"
    ((number,),) = connection.execute(statement, columns)
    return int(number)


def remove_import(connection: sqlite3.Connection, number: int) -> int:
    """Leave the file as if import `number` had never been made, and return how many fewer votes it holds."""
    if not isinstance(number, int) or number not in (each.number for each in list_imports(connection)):
        raise DataError(f"there is no import {number!r}; `askworld votes imports` lists them")
    before = _count_votes(connection)
    drop_fits(connection, "last_import >= ?", number)
    # A fit that stays was made from imports before this one. They give their names the same ids again.
    connection.execute(
        "UPDATE fits SET changes = changes - (SELECT total(changes) FROM imports WHERE id > last_import)"
    )
    connection.execute("DELETE FROM imports WHERE id = ?", (number,))
    for table in "import_data", "single_votes":
        connection.execute(f"DELETE FROM {table} WHERE import = ?", (number,))
    _count_again(connection)
    prune_voters(connection)
    return before - _count_votes(connection)


def _count_again(connection: sqlite3.Connection) -> None:
    for table in "entities", "odd_names", "attributes", "texts", "votes", "seen_rows":
        connection.execute(f"DELETE FROM {table}")
    connection.execute("DELETE FROM digests WHERE import NOT IN (SELECT id FROM imports WHERE kind = 'version 1')")
    connection.execute("UPDATE imports SET changes = 0")
    imports = connection.execute("SELECT id, kind, path, doubt FROM imports ORDER BY id").fetchall()
    for number, kind, path, doubt in progress(imports, "Counting again", unit="import"):
        if kind == "single votes":
            for cast in connection.execute("SELECT * FROM single_votes WHERE import = ? ORDER BY rowid", (number,)):
                write_vote(connection, *cast)
        else:
            # Nobody can be asked now, and votes counted twice would do more harm than a few left out.
            answer: Doubt = "guess" if doubt == "ask" else doubt
            _count_tables(connection, number, *archive.load(connection, number), path, answer)


def _count_tables(
    connection: sqlite3.Connection,
    number: int,
    votes: VoteTable | None,
    texts: dict[str, str],
    path: str | None,
    doubt: Doubt,
) -> ImportCounts:
    entities_before, counts = read_shape(connection)[0], ImportCounts()
    write_texts(connection, texts)
    texts.clear()  # They can take as much memory as the votes, whose turn it is.
    if votes is not None and len(votes.rows):
        counts = write_table(connection, number, votes, path, doubt)
    return replace(counts, entities=read_shape(connection)[0] - entities_before)


def _count_votes(connection: sqlite3.Connection) -> int:
    return int(connection.execute("SELECT total(yes + no) FROM votes").fetchone()[0])
