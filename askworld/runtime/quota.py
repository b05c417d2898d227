"""A rate limit over hours, days or months, counted in a file so that no restart gives it back."""

import asyncio
import hashlib
import logging
import os
import sqlite3
from contextlib import suppress
from pathlib import Path

from askworld.core.resource import Resource
from askworld.runtime.backoff import LONG_WAIT, duration
from askworld.runtime.clock import wall_clock

SHORTEST_PERIOD = 90.0  # a limit over a longer period is a quota
FOLDER_VARIABLE = "ASKWORLD_STATE"
TIDY_EVERY = 1000  # calls
SETUP = """
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS calls (number INTEGER PRIMARY KEY, time REAL);
    PRAGMA busy_timeout = 0;
"""
NTH_LATEST = "SELECT time FROM calls WHERE number = (SELECT max(number) FROM calls) + 1 - :n"
# One statement, so that two processes cannot both take the last call.
CLAIM = f"INSERT INTO calls (time) SELECT :now WHERE NOT EXISTS ({NTH_LATEST} AND time > :since)"

log = logging.getLogger("askworld")


class Quota:
    """The times of a resource's calls, from every process of its project."""

    def __init__(self, resource: Resource, database: sqlite3.Connection) -> None:
        assert resource.rate_limit is not None
        self._name, self._calls, self._period = resource.name, resource.rate_limit, resource.rate_period
        self._database, self._now = database, wall_clock()
        self._announced_until = 0.0
        self._has_failed = False

    def wait(self, ahead: int) -> float:
        """Seconds until a call could go, if `ahead` others go first."""
        if ahead >= self._calls:
            return self._period
        with suppress(sqlite3.Error):
            if replaced := self._database.execute(NTH_LATEST, {"n": self._calls - ahead}).fetchall():
                return max(float(replaced[0][0]) + self._period - self._now(), 0.0)
        return 0.0

    async def await_room(self) -> None:
        while wait := self.announced_wait():
            await asyncio.sleep(min(max(wait, 0.001), 60))  # a sleeping machine's timers stand still

    def announced_wait(self) -> float:
        """The wait for the next call, which is logged once if it is long."""
        if (wait := self.wait(0)) > LONG_WAIT and self._now() > self._announced_until:
            self._announced_until = self._now() + max(wait, SHORTEST_PERIOD)
            log.warning("resource %r has used up its rate_limit, and gets no call for %s", self._name, duration(wait))
        return wait

    async def claim(self) -> None:
        """Write down one call, as soon as there is room for it."""
        while not self._try_claim():
            await asyncio.sleep(0.002)
            await self.await_room()

    def close(self) -> None:
        self._database.close()

    def _try_claim(self) -> bool:
        now = self._now()
        try:
            added = self._database.execute(CLAIM, {"n": self._calls, "now": now, "since": now - self._period})
        except sqlite3.Error as error:
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                return False
            if not self._has_failed:
                log.warning("resource %r: its calls cannot be written down (%s)", self._name, error)
            self._has_failed = True
            return True  # this process still keeps to the limit
        if added.rowcount and added.lastrowid and added.lastrowid % TIDY_EVERY == 0:
            with suppress(sqlite3.Error):
                old = added.lastrowid - self._calls, now - self._period
                self._database.execute("DELETE FROM calls WHERE number <= ? AND time < ?", old)
        return bool(added.rowcount)


def open_quota(resource: Resource) -> Quota | None:
    """The resource's quota, if it has one: in the project's folder, or in the user's if that is read-only."""
    if resource.rate_limit is None or resource.rate_period <= SHORTEST_PERIOD:
        return None
    project = resource.folder or Path.cwd()
    users = Path(os.environ.get("XDG_STATE_HOME") or Path(os.environ.get("HOME", "/"), ".local/state"), "askworld")
    for folder in Path(os.environ.get(FOLDER_VARIABLE) or project / ".askworld"), users / _digest(str(project)):
        with suppress(OSError, sqlite3.Error):
            return Quota(resource, _connect(folder / f"quota-{_digest(resource.name)}"))
    log.warning("resource %r: a restart will forget its calls; set %s to a folder", resource.name, FOLDER_VARIABLE)
    return None


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, isolation_level=None)
    try:
        while not _set_up(database):
            pass
    except sqlite3.Error:
        database.close()
        raise
    return database


def _set_up(database: sqlite3.Connection) -> bool:
    try:
        database.executescript(SETUP)
    except sqlite3.Error as error:
        # Of processes that make the file together, SQLite turns some away without waiting.
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
