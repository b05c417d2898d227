"""The tables of the file, as docs/yes-rate-kb.md describes them, and the migration from version 1."""

import sqlite3

import numpy as np

from . import archive
from .history import begin_import
from .loading import attribute_names, number_rows
from .names import note_odd_names
from .settings import MAX_COUNT
from .vote_table import ROW, VoteTable

APPLICATION_ID = int.from_bytes(b"AskW")
VERSION = 2

_SINCE_VERSION_1 = (
    "CREATE TABLE entities (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE attributes (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE texts (entity INTEGER PRIMARY KEY, text TEXT NOT NULL)",
    "CREATE TABLE fits (id INTEGER PRIMARY KEY AUTOINCREMENT, summary TEXT, changes INTEGER NOT NULL DEFAULT 0)",
    """CREATE TABLE priors (fit INTEGER, entity INTEGER, packed BLOB NOT NULL,
        PRIMARY KEY (fit, entity)) WITHOUT ROWID""",
    f"PRAGMA application_id = {APPLICATION_ID}",
)
_SINCE_VERSION_2 = (
    "ALTER TABLE fits ADD COLUMN last_import INTEGER NOT NULL DEFAULT 1",
    "CREATE TABLE odd_names (entity INTEGER PRIMARY KEY, looks TEXT NOT NULL)",
    "CREATE INDEX odd_names_looks ON odd_names (looks)",
    """CREATE TABLE voters (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, weight NUMERIC NOT NULL DEFAULT 1,
        removed INTEGER NOT NULL DEFAULT 0, kind TEXT, expected_yes REAL, agreement REAL, expected_agreement REAL,
        evidence REAL)""",
    "INSERT INTO voters (id, name) VALUES (0, '')",
    """CREATE TABLE votes (entity INTEGER, attribute INTEGER, voter INTEGER, key INTEGER,
        yes INTEGER NOT NULL, no INTEGER NOT NULL, time REAL NOT NULL,
        PRIMARY KEY (entity, attribute, voter, key)) WITHOUT ROWID""",
    """CREATE TABLE imports (id INTEGER PRIMARY KEY AUTOINCREMENT, added TEXT NOT NULL, kind TEXT NOT NULL,
        source TEXT NOT NULL DEFAULT '', path TEXT, doubt TEXT, rows INTEGER NOT NULL,
        texts INTEGER NOT NULL DEFAULT 0, changes INTEGER NOT NULL DEFAULT 0)""",
    "CREATE TABLE import_data (import INTEGER NOT NULL, part TEXT NOT NULL, data BLOB NOT NULL)",
    "CREATE INDEX import_data_parts ON import_data (import, part)",
    """CREATE TABLE single_votes (import INTEGER NOT NULL, entity TEXT NOT NULL, attribute TEXT NOT NULL,
        voter TEXT NOT NULL, vote INTEGER, time REAL NOT NULL)""",
    "CREATE INDEX single_votes_imports ON single_votes (import)",
    "CREATE TABLE seen_rows (hashes BLOB NOT NULL)",
    """CREATE TABLE digests (import INTEGER NOT NULL, part TEXT NOT NULL, rows INTEGER NOT NULL,
        digest INTEGER NOT NULL, path TEXT)""",
    f"PRAGMA user_version = {VERSION}",
)


def create(connection: sqlite3.Connection) -> None:
    """Make the tables of a blank file."""
    for statement in *_SINCE_VERSION_1, *_SINCE_VERSION_2:
        connection.execute(statement)


def migrate(connection: sqlite3.Connection) -> None:
    """Bring a version 1 file up to date. All that it holds becomes import 1, and its votes anonymous counts."""
    for table in "votes", "imports":
        connection.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    for statement in _SINCE_VERSION_2:
        connection.execute(statement)
    texts = dict(
        connection.execute("SELECT name, ifnull(text, '') FROM entities LEFT JOIN texts ON entity = id ORDER BY id")
    )
    if texts:
        votes = VoteTable(list(texts), attribute_names(connection), [""], _old_rows(connection))
        rows, described = len(votes.rows), sum(map(bool, texts.values()))
        number = begin_import(connection, "version 1", doubt="again", rows=rows, changes=rows, texts=described)
        archive.store(connection, number, votes, texts)
        note_odd_names(connection, enumerate(texts))
        connection.execute("INSERT INTO votes SELECT entity, attribute, 0, 0, yes, no, 0 FROM old_votes")
        connection.execute("INSERT INTO digests SELECT ?, 'all', rows, digest, path FROM old_imports", (number,))
    for table in "votes", "imports":
        connection.execute(f"DROP TABLE old_{table}")


def _old_rows(connection: sqlite3.Connection) -> np.ndarray:
    """The old votes as rows of a table. A sum that is over the limit for one row takes several."""
    cursor = connection.execute(
        """WITH RECURSIVE rest AS (SELECT * FROM old_votes WHERE max(yes, no) > :most UNION ALL
               SELECT entity, attribute, max(0, yes - :most), max(0, no - :most) FROM rest WHERE max(yes, no) > :most)
           SELECT * FROM old_votes WHERE max(yes, no) <= :most
           UNION ALL SELECT entity, attribute, min(yes, :most), min(no, :most) FROM rest""",
        {"most": MAX_COUNT},
    )
    old = number_rows(cursor)
    rows = np.zeros(len(old), ROW)
    rows["entity"], rows["attribute"], rows["yes"], rows["no"] = old.T
    return rows
