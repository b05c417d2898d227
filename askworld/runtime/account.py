"""The cap on all spending together."""

import sqlite3
from typing import Self

from askworld.core.episode import ROUNDING
from askworld.core.errors import DataError
from askworld.core.query import spending_cap
from askworld.data.files import PathLike, check_writable

LEDGER_TABLE = "askworld_ledger_v1"


class SpendAccount:
    """Pays for each call just before it is sent.

    With a `ledger`, a small SQLite file, the sum outlives a killed process, and processes on one machine can share it.
    """

    def __init__(self, cap: float | None = None, ledger: PathLike | None = None) -> None:
        self.cap = spending_cap("total_spend", cap)
        self.spent = 0.0
        self._ledger = None if ledger is None else _open_ledger(ledger)
        self._add(0.0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._ledger is not None:
            self._ledger.close()

    @property
    def left(self) -> float:
        return max(0.0, self.cap - self.spent)

    def pay(self, price: float) -> bool:
        """Take `price`, unless that would pass the cap."""
        return not price or self._add(price)

    def refund(self, amount: float) -> None:
        self._add(-amount)

    def _add(self, amount: float) -> bool:
        most = self.cap * ROUNDING
        if self._ledger is None:
            fits = amount <= 0 or self.spent + amount <= most
            self.spent += amount * fits
            return fits
        change = f"UPDATE {LEDGER_TABLE} SET spent = spent + :amount WHERE :amount <= 0 OR spent + :amount <= :most"
        try:
            rows = self._ledger.execute(f"{change} RETURNING spent", {"amount": amount, "most": most}).fetchall()
            self.spent = float((rows or self._ledger.execute(f"SELECT spent FROM {LEDGER_TABLE}").fetchall())[0][0])
        except sqlite3.Error:
            return False  # money that cannot be written down is not spent
        return bool(rows)


def _open_ledger(path: PathLike) -> sqlite3.Connection:
    check_writable(path)
    try:
        ledger = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        if {name for (name,) in ledger.execute("SELECT name FROM sqlite_master")} - {LEDGER_TABLE}:
            ledger.close()
            raise DataError(f"{path} is not a ledger of this version of AskWorld")
        # A charge changes one value in place, so a kill cannot tear it, and no call waits for the disk.
        ledger.executescript(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY;"
            f"CREATE TABLE IF NOT EXISTS {LEDGER_TABLE} AS SELECT 0.0 AS spent"
        )
    except sqlite3.Error as error:
        raise DataError(f"cannot use {path} as a ledger: {error}") from None
    return ledger
