"""The spend account: the one place where money is counted."""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from askworld.core.episode import ROUNDING
from askworld.core.errors import DataError
from askworld.data.files import PathLike, check_writable

LEDGER_TABLE = "askworld_ledger_v1"


class SpendAccount:
    """A call reserves its ceiling before it leaves, and settles at its real price. So `spent` never passes `cap`.

    Each live query has an account for its `max_spend`, and each world or job one for its `total_spend`.
    """

    def __init__(self, cap: float = math.inf) -> None:
        self.cap = cap
        self.spent = 0.0  # with the ceilings of calls that have not settled

    @property
    def left(self) -> float:
        return max(0.0, self.cap - self.spent)

    def reserve(self, ceiling: float) -> bool:
        """Set money aside, unless that would pass the cap."""
        return not ceiling or self._add(ceiling, self.cap * ROUNDING)

    def settle(self, ceiling: float, price: float) -> None:
        """Replace a reserved ceiling by the real price."""
        if price != ceiling:
            self.charge(price - ceiling)

    def charge(self, amount: float) -> None:
        """Count money whose cap has already been checked."""
        if amount:
            self._add(amount, math.inf)

    def _add(self, amount: float, most: float) -> bool:
        fits = self.spent + amount <= most
        if fits:
            self.spent += amount
        return fits


class Ledger(SpendAccount):
    """An account in a small SQLite file. It outlives a killed process, and processes on one machine can share it."""

    def __init__(self, cap: float, database: sqlite3.Connection) -> None:
        super().__init__(cap)
        self._database = database
        self._add(0.0, math.inf)

    def _add(self, amount: float, most: float) -> bool:
        change = f"UPDATE {LEDGER_TABLE} SET spent = spent + :amount WHERE spent + :amount <= :most RETURNING spent"
        try:
            rows = self._database.execute(change, {"amount": amount, "most": most}).fetchall()
            self.spent = float((rows or self._database.execute(f"SELECT spent FROM {LEDGER_TABLE}").fetchall())[0][0])
        except sqlite3.Error:
            return False  # money that cannot be written down is not spent
        return bool(rows)


@contextmanager
def open_account(cap: float = math.inf, ledger: PathLike | None = None) -> Iterator[SpendAccount]:
    """An account in memory, or in the file `ledger`."""
    if ledger is None:
        yield SpendAccount(cap)
    else:
        with closing(_connect(ledger)) as database:
            yield Ledger(cap, database)


def _connect(path: PathLike) -> sqlite3.Connection:
    check_writable(path)
    try:
        database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        if {name for (name,) in database.execute("SELECT name FROM sqlite_master")} - {LEDGER_TABLE}:
            database.close()
            raise DataError(f"{path} is not a ledger of this version of AskWorld")
        # A charge changes one value in place, so a kill cannot tear it, and no call waits for the disk.
        database.executescript(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY;"
            f"CREATE TABLE IF NOT EXISTS {LEDGER_TABLE} AS SELECT 0.0 AS spent"
        )
    except sqlite3.Error as error:
        raise DataError(f"cannot use {path} as a ledger: {error}") from None
    return database
