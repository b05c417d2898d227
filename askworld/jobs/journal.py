"""What a live batch or match keeps beside its output, so that a killed run goes on where it stopped."""

import asyncio
import logging
import math
import os
import sqlite3
import threading
import zlib
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO, Self

import msgspec

from askworld.core.answer import QueryResult
from askworld.core.arrays import State
from askworld.core.errors import DataError
from askworld.jobs.excess import Excess
from askworld.jobs.responses import BoughtResponses
from askworld.jobs.summary import Summary
from askworld.runtime.account import open_account
from askworld.runtime.ledger_files import RUNNING_SUFFIX

FORMAT_VERSION = 2
FILES = ("journal", "journal-wal", "excess", "ledger", f"ledger{RUNNING_SUFFIX}")
WAY_OUT = "choose another output, or replace this one with --overwrite"
TABLE = "table of queries"  # the part of a job that its total spend belongs to

log = logging.getLogger("askworld")


class Checkpoint(msgspec.Struct):
    """A batch as it stood when rows were last written."""

    job: dict[str, str]  # what must be the same to go on: the queries, the model and the budget
    ledger_start: float  # what the ledger held before this batch
    summary: Summary = msgspec.field(default_factory=Summary)
    steering: State | None = None
    size: int = 0  # of the output
    checksum: int = 0
    version: int = FORMAT_VERSION


def progress_folder(output: Path) -> Path:
    return output.with_name(f"{output.name}.progress")


def check_unpaid(output: Path) -> None:
    """Refuse to write over what a live batch paid for."""
    if output.exists() and progress_folder(output).exists():
        raise DataError(f"{output} holds answers that were paid for; {WAY_OUT}")


def discard_progress(output: Path) -> None:
    for name in FILES:
        (progress_folder(output) / name).unlink(missing_ok=True)
    with suppress(OSError):
        progress_folder(output).rmdir()


class Journal:
    """Holds the last checkpoint, each result since, and the responses bought. Nothing changes until `begin`."""

    def __init__(self, output: Path, job: dict[str, str], overwrite: bool, *, keeps_results: bool = False) -> None:
        """A job that `keeps_results`, even once they are written, can go on without its output."""
        self._output, self._job, self._overwrite, self._keeps_results = output, job, overwrite, keeps_results
        self._stream: IO[bytes]
        self._size = self._checksum = 0
        self._unnoted: list[tuple[int, bytes]] = []
        self._flush_coming = False
        self._lock_on_writes = threading.RLock()  # a late response may land while rows are written
        self._fault: DataError | None = None
        self._open_files = ExitStack()
        self.ledger = progress_folder(output) / "ledger"

    def __enter__(self) -> Self:
        self._database = self._lock()
        try:
            earlier = None if self._overwrite or not self._output.exists() else self._earlier()
            self._moved = None if earlier or self._overwrite else self._of_moved_output()
            if self._keeps_results and self._moved and self._moved.job == self._job:
                earlier, self._moved = msgspec.structs.replace(self._moved, size=0, checksum=0), None
            with open_account(ledger=self.ledger) as account:
                start = account.spent if self._moved is None else self._moved.ledger_start
                self.checkpoint = earlier or Checkpoint(self._job, start)
                if spent := self._moved and account.spent - start:
                    log.warning(
                        "%s is gone, but the %g spent on it still counts; --overwrite resets it", self._output, spent
                    )
            self.responses = BoughtResponses(self._database, self._ask_to_flush)
        except BaseException:
            self.__exit__()
            raise
        self._fresh = earlier is None
        return self

    def __exit__(self, *_: object) -> None:
        self._open_files.close()
        begun = self._database.execute("SELECT 1 FROM checkpoint").fetchone()
        self._database.close()
        if not begun:
            discard_progress(self._output)

    def begin(self, header: bytes) -> IO[bytes]:
        """Cut the output back to the checkpoint, and return it for the caller to close."""
        self._size, self._checksum = self.checkpoint.size, self.checkpoint.checksum
        excess = Excess(self.ledger.with_name("excess"), keep=not self._fresh or self._moved is not None)
        self.excess = self._open_files.enter_context(closing(excess))
        if self._fresh and self._moved is None:
            self.responses.discard()
        self._save(math.inf if self._fresh else 0)
        self._stream = self._output.open("ab")
        self._stream.truncate(self._size)
        self.write(b"" if self._size else header)
        return self._stream

    def noted(self, first: int = 0, end: float = math.inf) -> dict[int, QueryResult]:
        """The results that no checkpoint has replaced, by the number of their query."""
        rows = self._execute("SELECT number, result FROM results WHERE number >= ? AND number < ?", first, end)
        return {number: msgspec.msgpack.decode(result, type=QueryResult) for number, result in rows}

    def count_noted(self) -> int:
        return 0 if self._fresh else len(self.noted())

    def note(self, number: int, result: QueryResult) -> None:
        """Keep a result, from the end of this turn of the event loop."""
        if self._fault is not None:
            raise self._fault
        self._unnoted.append((number, msgspec.msgpack.encode(result)))
        self._ask_to_flush()

    def flush(self) -> None:
        """Write the results and responses that have come in. One transaction for a turn costs less than one each."""
        with self._lock_on_writes:
            results, self._unnoted, self._flush_coming = self._unnoted, [], False
            try:
                with self._database:
                    self._database.execute("BEGIN")
                    self.responses.write()
                    self._database.executemany("REPLACE INTO results VALUES (?, ?)", results)
            except sqlite3.Error as error:
                self._fault = self._unwritable(error)

    def revise(self, revised: Callable[[QueryResult], QueryResult]) -> None:
        """Change every result that is kept."""
        decode = msgspec.msgpack.Decoder(QueryResult).decode
        self._database.create_function("revised", 1, lambda result: msgspec.msgpack.encode(revised(decode(result))))
        self._execute("UPDATE results SET result = revised(result)")

    def forget(self, numbers: list[int]) -> None:
        self._execute("DELETE FROM results WHERE number IN (SELECT value FROM json_each(?))", str(numbers))

    def write(self, data: bytes) -> None:
        try:
            self._stream.write(data)
            self._stream.flush()
        except OSError as error:
            raise self._unwritable(error.strerror) from None
        self._size, self._checksum = self._size + len(data), zlib.crc32(data, self._checksum)

    def commit(self, steering: State, done: int) -> None:
        """Set a checkpoint, now that `done` queries are written and counted in its summary."""
        os.fsync(self._stream.fileno())
        self.checkpoint.steering, self.checkpoint.size, self.checkpoint.checksum = steering, self._size, self._checksum
        self._save(done)

    def rewind(self, header: bytes) -> None:
        """Empty the output, to write it anew. The results are kept."""
        self._size = self._checksum = self.checkpoint.size = self.checkpoint.checksum = 0
        self._save(0)
        self._stream.truncate(0)
        self.write(header)

    def _save(self, done: float) -> None:
        if self._fault is not None:
            raise self._fault
        with self._lock_on_writes:
            self._execute("BEGIN")
            self._execute("DELETE FROM results WHERE number < ?", done)
            self._execute("REPLACE INTO checkpoint VALUES (1, ?)", msgspec.msgpack.encode(self.checkpoint))
            self._execute("COMMIT")

    def _ask_to_flush(self) -> None:
        if not self._flush_coming:
            self._flush_coming = True
            asyncio.get_running_loop().call_soon(self.flush)

    def _execute(self, statement: str, *values: object) -> sqlite3.Cursor:
        try:
            with self._lock_on_writes:
                return self._database.execute(statement, values)
        except sqlite3.Error as error:
            raise self._unwritable(error) from None

    def _unwritable(self, cause: object) -> DataError:
        return DataError(f"cannot write {self._output} ({cause}); is the disk full? Run the batch again to go on")

    def _lock(self) -> sqlite3.Connection:
        folder = progress_folder(self._output)
        folder.mkdir(exist_ok=True)
        # The world's thread notes the answers, and the one that opened the journal sets the checkpoints.
        database = sqlite3.connect(folder / "journal", timeout=0, isolation_level=None, check_same_thread=False)
        try:
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA auto_vacuum = FULL;"
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS checkpoint (one INTEGER PRIMARY KEY, state BLOB);"
                "CREATE TABLE IF NOT EXISTS results (number INTEGER PRIMARY KEY, result BLOB);"
            )
        except sqlite3.Error as error:
            database.close()
            busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            raise DataError(f"another batch is writing {self._output}" if busy else f"{folder}: {error}") from None
        return database

    def _of_moved_output(self) -> Checkpoint | None:
        """The checkpoint of a batch on the same queries, whose output has been moved or deleted."""
        saved = self._database.execute("SELECT state FROM checkpoint").fetchone()
        if saved is None or msgspec.msgpack.decode(saved[0])["version"] != FORMAT_VERSION:
            return None
        checkpoint = msgspec.msgpack.decode(saved[0], type=Checkpoint)
        return checkpoint if checkpoint.job[TABLE] == self._job[TABLE] else None

    def _earlier(self) -> Checkpoint | None:
        """The checkpoint to go on from. An output that this batch did not write is refused."""
        saved = self._database.execute("SELECT state FROM checkpoint").fetchone()
        if saved is None:
            if self._output.stat().st_size:
                raise DataError(f"{self._output} already exists; {WAY_OUT}")
            return None
        if msgspec.msgpack.decode(saved[0])["version"] != FORMAT_VERSION:
            raise DataError(
                f"{self._output} was begun by another version of AskWorld; finish it with that one, or {WAY_OUT}"
            )
        checkpoint = msgspec.msgpack.decode(saved[0], type=Checkpoint)
        for part, value in self._job.items():
            if checkpoint.job.get(part) != value:
                raise DataError(f"{self._output} holds answers that were paid for with a different {part}; {WAY_OUT}")
        if _checksum(self._output, checkpoint.size) != checkpoint.checksum:
            raise DataError(f"{self._output} was changed after the batch wrote it; {WAY_OUT}")
        return checkpoint


def _checksum(path: Path, size: int) -> int:
    """Of the first `size` bytes."""
    checksum = 0
    with path.open("rb") as stream:
        while data := stream.read(min(1 << 20, size - stream.tell())):
            checksum = zlib.crc32(data, checksum)
    return checksum
