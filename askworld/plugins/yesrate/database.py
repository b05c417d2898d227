"""The SQLite file: its schema and version, connections to it, and transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from askworld.core.errors import DataError
from askworld.data.files import PathLike, check_writable

APPLICATION_ID = int.from_bytes(b"AskW")
VERSION = 1
# A writer waits this long for another, which may be importing millions of votes. Readers never wait.
WAIT_SECONDS = 600

SCHEMA = (
    "CREATE TABLE entities (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE attributes (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE texts (entity INTEGER PRIMARY KEY, text TEXT NOT NULL)",
    """CREATE TABLE votes (entity INTEGER, attribute INTEGER, yes INTEGER NOT NULL, no INTEGER NOT NULL,
        PRIMARY KEY (entity, attribute)) WITHOUT ROWID""",
    "CREATE TABLE imports (digest INTEGER NOT NULL, rows INTEGER NOT NULL, path TEXT)",
    "CREATE TABLE fits (id INTEGER PRIMARY KEY AUTOINCREMENT, summary TEXT, changes INTEGER NOT NULL DEFAULT 0)",
    """CREATE TABLE priors (fit INTEGER, entity INTEGER, packed BLOB NOT NULL,
        PRIMARY KEY (fit, entity)) WITHOUT ROWID""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)


class KBDatabase:
    """Each thread gets a connection of its own, so that none sees another's unfinished work."""

    def __init__(self, path: PathLike, *, create: bool) -> None:
        self.path = Path(path)
        if create:
            check_writable(path)
        elif not self.path.is_file():
            raise DataError(f"there is no knowledge base at {path}; `askworld votes add` or create=True makes one")
        self._address = self.path.resolve().as_uri()
        self._local = threading.local()
        self._closed = False
        with self.translating_errors(), closing(self._connect("rwc" if create else "rw")) as connection:
            if create and _is_blank(connection):
                _create(connection)
            self._check_format(connection)

    @property
    def connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            self._local.connection = self._connect()
        connection: sqlite3.Connection = self._local.connection
        return connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, on disk by the time that the block ends."""
        with self.translating_errors(), self.connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A view of one moment, which later votes and fits do not change."""
        with self.translating_errors(), closing(self._connect()) as connection:
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeEncodeError) as error:
            raise DataError(f"cannot use {self.path} as a yes-rate knowledge base: {error}") from None

    def close(self) -> None:
        self._closed = True
        if hasattr(self._local, "connection"):
            self._local.connection.close()
        self._local = threading.local()  # Other threads' connections close as they are dropped.

    def _connect(self, mode: str = "rw") -> sqlite3.Connection:
        if self._closed:
            raise DataError(f"{self.path} has been closed")
        connection = sqlite3.connect(
            f"{self._address}?mode={mode}", WAIT_SECONDS, uri=True, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA trusted_schema = OFF")
        return connection

    def _check_format(self, connection: sqlite3.Connection) -> None:
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise DataError(f"{self.path} is not a yes-rate knowledge base")
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise DataError(f"{self.path} has format {version}, and this release reads {VERSION}; upgrade askworld")


def _is_blank(connection: sqlite3.Connection) -> bool:
    return connection.execute("SELECT 1 FROM sqlite_schema").fetchone() is None


def _create(connection: sqlite3.Connection) -> None:
    # Pages this large hold the priors of a few hundred attributes without spilling.
    connection.execute("PRAGMA page_size = 8192")
    connection.execute("PRAGMA journal_mode = WAL")
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if _is_blank(connection):  # Another process may have got here first.
            for statement in SCHEMA:
                connection.execute(statement)
