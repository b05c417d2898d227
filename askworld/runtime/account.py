"""The spend account: the one place where money is counted."""

import logging
import math
from collections.abc import Iterator
from contextlib import closing, contextmanager

from askworld.core.episode import ROUNDING
from askworld.data.files import PathLike
from askworld.runtime.ledger_files import LedgerFiles

TRIES = 3  # two accounts that reach for the last of a cap together may both step back

log = logging.getLogger("askworld")


class SpendAccount:
    """A call reserves its ceiling before it leaves, and settles at its real price. So `spent` never passes `cap`.

    Each live query has an account for its `max_spend`, and each world or job one for its `total_spend`.
    """

    def __init__(self, cap: float = math.inf) -> None:
        self.cap = cap
        self.spent = 0.0  # with the ceilings of calls that have not settled
        self.fault: str | None = None  # why money could not be written down, if that has ever happened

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
    """An account on disk. It outlives a killed process, and processes on one machine can share it."""

    def __init__(self, cap: float, files: LedgerFiles) -> None:
        super().__init__(cap)
        self._files, self._own, self.spent = files, 0.0, files.total()

    def _add(self, amount: float, most: float) -> bool:
        try:
            return any(self._claim(amount, most) for _ in range(TRIES))
        except OSError as error:
            fault = f"cannot write the ledger {self._files.path}: {error.strerror or error}"
            if fault != self.fault:
                log.warning("%s", fault)
            self.fault = fault
            return False  # money that cannot be written down is not spent

    def _claim(self, amount: float, most: float) -> bool:
        """Write first and then look. Of two accounts that do so at once, at least one sees the other's claim."""
        self.spent = self._files.total()
        if self.spent + amount > most:
            return False
        self._files.write(self._own + amount)
        if (total := self._files.total()) > most:
            self._files.write(self._own)
            return False
        self._own, self.spent = self._own + amount, total
        return True


@contextmanager
def open_account(cap: float = math.inf, ledger: PathLike | None = None) -> Iterator[SpendAccount]:
    """An account in memory, or in the file `ledger`."""
    if ledger is None:
        yield SpendAccount(cap)
    else:
        with closing(LedgerFiles(ledger)) as files:
            yield Ledger(cap, files)
