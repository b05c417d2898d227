"""The SQLite file: opening it, connections to it, and transactions."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from askworld.core.errors import DataError
from askworld.data.files import PathLike, check_writable

from . import schema

# A writer waits this long for another, which may be importing millions of votes. Readers never wait.
WAIT_SECONDS = 600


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
        self._copy: TemporaryDirectory[str] | None = None
        self._made = None if self.path.exists() else self.path.resolve()
        with self.translating_errors(), closing(self._connect("rwc" if create else "rw")) as connection:
            if create and _is_blank(connection):
                _create(connection)
            if self._checked_version(connection) < schema.VERSION:
                self._upgrade(connection)

    @property
    def connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            self._local.connection = self._connect()
        connection: sqlite3.Connection = self._local.connection
        return connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, on disk by the time that the block ends."""
        if self._copy is not None:
            raise DataError(f"cannot change {self.path}: it is read-only")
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
        if self._copy is not None:
            self._copy.cleanup()

    def close_and_drop_if_unused(self) -> None:
        """Close the file, and delete it if it was made here, nothing was ever added, and nobody else has it open."""
        unused = False
        if self._made is not None:
            with suppress(DataError), self.reading() as connection:
                unused = connection.execute("SELECT 1 FROM sqlite_sequence").fetchone() is None
        self.close()
        # The last connection to close takes the write-ahead log with it.
        if self._made is not None and unused and not Path(f"{self._made}-wal").exists():
            self._made.unlink(missing_ok=True)

    def _connect(self, mode: str = "rw") -> sqlite3.Connection:
        if self._closed:
            raise DataError(f"{self.path} has been closed")
        connection = sqlite3.connect(
            f"{self._address}?mode={mode}", WAIT_SECONDS, uri=True, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA trusted_schema = OFF")
        return connection

    def _checked_version(self, connection: sqlite3.Connection) -> int:
        if connection.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
            raise DataError(f"{self.path} is not a yes-rate knowledge base")
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > schema.VERSION:
            raise DataError(f"{self.path} has format {version}, over this release's {schema.VERSION}; upgrade askworld")
        return version

    def _upgrade(self, original: sqlite3.Connection) -> None:
        """Migrate the file in one transaction. One that is read-only is read through a migrated copy."""
        if not os.access(self.path, os.W_OK):
            self._copy = TemporaryDirectory()
            self._address = Path(self._copy.name, "copy.kb").as_uri()
            with closing(self._connect("rwc")) as copy:
                original.backup(copy)
        with closing(self._connect()) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            if self._checked_version(connection) < schema.VERSION:  # Another process may have got here first.
                schema.migrate(connection)


def _is_blank(connection: sqlite3.Connection) -> bool:
    return connection.execute("SELECT 1 FROM sqlite_schema").fetchone() is None


def _create(connection: sqlite3.Connection) -> None:
    # Pages this large hold the priors of a few hundred attributes without spilling.
    connection.execute("PRAGMA page_size = 8192")
    connection.execute("PRAGMA journal_mode = WAL")
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if _is_blank(connection):  # Another process may have got here first.
            schema.create(connection)
