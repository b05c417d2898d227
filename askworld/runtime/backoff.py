"""How long to leave a resource alone when it asks for fewer calls."""

import logging
import math
from datetime import timedelta

from askworld.runtime.outcome import Outcome

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0
LONG_WAIT = 5.0  # worth a line in the log
# Pauses in a row that use up no retry. Only a 429 is free of charge, so it earns more: a quarter of an hour.
PATIENCE, PATIENCE_WHEN_CHARGED = 20, 3

log = logging.getLogger("askworld")


class Backoff:
    """Doubles the pause for each refusal in a row. The calls that were in flight together count as one."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.in_a_row = self.total = 0
        self.guess = 0.0  # the pause, while the resource names none
        self._began = self._announced_until = -math.inf

    @property
    def exhausted(self) -> bool:
        """Whether it has refused every call for so long that this is an outage."""
        return self.in_a_row > PATIENCE

    def refused(self, outcome: Outcome, sent_at: float, now: float) -> float:
        """Take in a call that was told to wait, and return the seconds to pause for."""
        if is_news := sent_at > self._began:
            self._began, self.in_a_row, self.total = now, self.in_a_row + 1, self.total + 1
            guesses = outcome.rate_limited and not outcome.retry_after and not self.exhausted
            self.guess = min(max(2 * self.guess, FIRST_PAUSE), LONGEST_PAUSE) if guesses else 0.0
        pause = outcome.retry_after or (self.guess if is_news else 0.0)
        if pause > LONG_WAIT and now + pause > self._announced_until + LONG_WAIT:
            self._announced_until = now + pause
            log.warning("resource %r asks for fewer calls, and gets none for %s", self._name, duration(pause))
        return pause

    def is_worth_waiting(self, outcome: Outcome) -> bool:
        """Whether a call that was told to wait may be made again without using up a retry."""
        return self.in_a_row <= (PATIENCE if outcome.rate_limited else PATIENCE_WHEN_CHARGED)

    def passed(self, sent_at: float) -> bool:
        """Take in a call that was not told to wait. Returns whether that ends the backing off."""
        if is_news := sent_at > self._began:
            self.in_a_row, self.guess = 0, 0.0
        return is_news


def duration(seconds: float) -> str:
    """A wait, for the log."""
    if seconds > 1e9:
        return "good"
    return f"{seconds:.0f} s" if seconds < 120 else str(timedelta(seconds=round(seconds)))
