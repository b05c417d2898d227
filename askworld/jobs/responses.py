"""Every response that a batch has bought, on disk, so that it buys none twice."""

import hashlib
import sqlite3
from collections.abc import Callable

import msgspec

from askworld.core.answer import Scores
from askworld.core.resource import Resource
from askworld.runtime.identity import PollKey, Subject

LONGEST_LOG = 1024  # subjects
FILTER_SIZE = 1 << 23  # bytes
TABLES = """
    CREATE TABLE IF NOT EXISTS sources (number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, fingerprint TEXT);
    CREATE TABLE IF NOT EXISTS responses (digest INTEGER PRIMARY KEY, subject BLOB);
    CREATE TABLE IF NOT EXISTS response_log (entries BLOB);
"""

Responses = dict[tuple[int, str | None], Scores]  # about one subject, by source and predicate
LogEntry = tuple[Subject, int, str | None, Scores]

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[bytes, Responses]).decode


class BoughtResponses:
    """Tables in the journal's database. `ask_to_flush` has `write` called soon, inside a transaction.

    A response is first appended to a log, which is quick. Now and then the log is moved into a table with one row for
    each subject, since a query's polls mostly share theirs.
    """

    def __init__(self, database: sqlite3.Connection, ask_to_flush: Callable[[], None]) -> None:
        self._database, self._ask_to_flush = database, ask_to_flush
        self._recent: dict[Subject, Responses] = {}
        self._unlogged: list[LogEntry] = []
        # A flag for the digest of each subject in the table. Most are new, and this tells so without the disk.
        self._stored = bytearray(FILTER_SIZE)
        database.executescript(TABLES)
        for (digest,) in database.execute("SELECT digest FROM responses"):
            self._stored[digest % FILTER_SIZE] = 1
        for (entries,) in database.execute("SELECT entries FROM response_log ORDER BY rowid").fetchall():
            for subject, source, predicate, scores in msgspec.msgpack.decode(entries, type=list[LogEntry]):
                self.about(subject)[source, predicate] = scores

    def of(self, resource: Resource) -> "ResourceResponses":
        """The store of a started resource. If its scoring settings were edited, it starts empty."""
        return ResourceResponses(self, resource.name, resource.terms().fingerprint)

    def number(self, name: str, fingerprint: str, *, anew: bool = False) -> int:
        """What a source's responses are filed under. Numbering it `anew` puts the old ones out of reach."""
        run, source = self._database.execute, (name, fingerprint)
        if anew:
            run("DELETE FROM sources WHERE name = ?", (name,))
        known = run("SELECT number FROM sources WHERE (name, fingerprint) = (?, ?)", source).fetchall()
        return int(known[0][0] if known else run("INSERT INTO sources VALUES (NULL, ?, ?)", source).lastrowid or 0)

    def about(self, subject: Subject) -> Responses:
        if (responses := self._recent.get(subject)) is None:
            if len(self._recent) >= LONGEST_LOG:
                self._ask_to_flush()
            responses = self._recent[subject] = self._read(subject)
        return responses

    def add(self, entry: LogEntry) -> None:
        if not self._unlogged:
            self._ask_to_flush()
        self._unlogged.append(entry)
        self.about(entry[0])[entry[1], entry[2]] = entry[3]

    def write(self) -> None:
        entries, self._unlogged = self._unlogged, []
        if len(self._recent) >= LONGEST_LOG:
            self._empty_log()
        elif entries:
            self._database.execute("INSERT INTO response_log VALUES (?)", (_encode(entries),))

    def discard(self) -> None:
        self._recent, self._unlogged = {}, []
        self._database.execute("DELETE FROM responses")
        self._database.execute("DELETE FROM response_log")

    def _read(self, subject: Subject) -> Responses:
        digest, check = _digests(subject)
        if self._stored[digest % FILTER_SIZE]:
            for (row,) in self._database.execute(
                "SELECT subject FROM responses WHERE digest = ?", (digest,)
            ).fetchall():
                stored_check, responses = _decode(row)
                if stored_check == check:
                    return responses
        return {}

    def _empty_log(self) -> None:
        recent, self._recent, rows = self._recent, {}, []
        for subject, responses in recent.items():
            if responses:
                digest, check = _digests(subject)
                self._stored[digest % FILTER_SIZE] = 1
                rows.append((digest, _encode((check, responses))))
        self._database.executemany("REPLACE INTO responses VALUES (?, ?)", sorted(rows))
        self._database.execute("DELETE FROM response_log")


class ResourceResponses:
    """One resource's part of them, as a `ResponseStore`. A batch changes no scores, so none are copied."""

    def __init__(self, bought: BoughtResponses, name: str, fingerprint: str) -> None:
        self._bought, self._source = bought, (name, fingerprint)
        self._number = bought.number(name, fingerprint)

    def get(self, key: PollKey) -> Scores | None:
        return self._bought.about(key[0]).get((self._number, key[1]))

    def put(self, key: PollKey, scores: Scores) -> None:
        self._bought.add((key[0], self._number, key[1], scores))

    def clear(self) -> None:
        self._number = self._bought.number(*self._source, anew=True)


def _digests(subject: Subject) -> tuple[int, bytes]:
    """A number to file a subject under, and more of its hash, to tell it from another with that number."""
    digest = hashlib.blake2b(_encode(subject), digest_size=16).digest()
    return int.from_bytes(digest[:8], signed=True), digest[8:]
