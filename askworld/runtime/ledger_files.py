"""A ledger's two files: a running sum that needs no lock, and a SQLite file that gets a copy of it on closing."""

import math
import os
import shutil
import sqlite3
import struct
from array import array
from contextlib import closing, suppress
from pathlib import Path

from askworld.core.errors import DataError
from askworld.data.files import PathLike, check_writable, replacing
from askworld.runtime.forks import HomeProcess

TABLE = "askworld_ledger_v1"
RUNNING_SUFFIX = "-running"
CELL = struct.Struct("d")
SETUP_SECONDS = 5.0


class LedgerFiles:
    """The running sum is a row of cells. Each account that spends appends one, and is the only one to write it.

    So nobody waits for anybody, and a kill cannot tear a charge, which changes eight bytes in place.
    """

    def __init__(self, path: PathLike) -> None:
        check_writable(path)
        self.path, self._home = Path(path).resolve(), HomeProcess()
        self._running = self.path.with_name(self.path.name + RUNNING_SUFFIX)
        self._cell: int | None = None
        try:
            self._set_up()
            self._stream = self._running.open("rb+", buffering=0)
        except (sqlite3.Error, OSError) as error:
            raise DataError(f"cannot use {path} as a ledger: {error}") from None

    def total(self) -> float:
        """What all accounts have spent."""
        self._stream.seek(0)
        return _sum(self._stream.readall())

    def write(self, own: float) -> None:
        """Set what this account has spent."""
        if self._cell is None:
            self._cell = self._append(0.0)
        self._stream.seek(self._cell)
        self._stream.write(CELL.pack(own))

    def close(self) -> None:
        # The copy is for whoever reads or moves the SQLite file. If that is locked, the next to close brings it up.
        with self._stream, suppress(sqlite3.Error, OSError):
            if self._home.is_current and self._running.exists():
                with closing(self._connect("rw", wait=0)) as database:
                    database.execute(f"UPDATE {TABLE} SET spent = :sum WHERE spent != :sum", {"sum": self.total()})

    def _append(self, amount: float) -> int:
        with self._running.open("ab", buffering=0) as stream:
            stream.write(CELL.pack(amount))
            if (end := stream.tell()) % CELL.size:
                os.truncate(self._running, end - end % CELL.size)
                raise OSError("there is no room for it to grow")
        return end - CELL.size

    def _set_up(self) -> None:
        """Start the running sum, or raise it to a larger copy. SQLite's lock lets one process at a time do so."""
        in_use = self._running.exists() and self.path.exists() and self.path.stat().st_size > 0
        try:
            with closing(self._connect("rwc", wait=0 if in_use else SETUP_SECONDS)) as database:
                database.execute("BEGIN IMMEDIATE")
                tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
                if tables - {TABLE}:
                    raise DataError(f"{self.path} is not a ledger of this version of AskWorld")
                database.execute(f"CREATE TABLE IF NOT EXISTS {TABLE} AS SELECT 0.0 AS spent")
                (copy,) = database.execute(f"SELECT coalesce(max(spent), 0.0) FROM {TABLE}").fetchone()
                if not (tables and self._running.exists()):  # so deleting the ledger starts again from zero
                    with replacing(self._running) as scratch:
                        scratch.write_bytes(CELL.pack(copy))
                        shutil.copymode(self.path, scratch)
                elif (missed := copy - _sum(self._running.read_bytes())) > 0:
                    self._append(missed)
                database.execute("ROLLBACK" if tables else "COMMIT")
        except sqlite3.Error as error:
            if not (in_use and error.sqlite_errorcode == sqlite3.SQLITE_BUSY):
                raise

    def _connect(self, mode: str, wait: float) -> sqlite3.Connection:
        return sqlite3.connect(f"{self.path.as_uri()}?mode={mode}", wait, uri=True, isolation_level=None)


def _sum(cells: bytes) -> float:
    return math.fsum(array("d", cells[: len(cells) - len(cells) % CELL.size]))
