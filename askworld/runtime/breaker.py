"""A circuit breaker: stop paying a resource that only fails, and try it again now and then."""

import logging
import math
from collections import Counter

FAILED_QUERIES = 8
FIRST_REST, LONGEST_REST = 0.5, 30.0

log = logging.getLogger("askworld")


class Breaker:
    """Opens when several queries in a row meet only failures. Then one call goes through after each, longer, rest."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._failed: Counter[int] = Counter()  # calls since the last success, by query
        self._last_good = -math.inf  # when the latest call that succeeded was sent
        self._rest = self._rest_until = 0.0

    @property
    def open(self) -> bool:
        return self._rest > 0

    @property
    def lately_opened(self) -> bool:
        """Whether it has been open for only a few seconds, so that this may be no more than a blip."""
        return 0 < self._rest <= 8 * FIRST_REST

    def resting(self, now: float) -> bool:
        return self._rest > 0 and now < self._rest_until

    def probed(self, now: float) -> None:
        """Note that a call went through while it was open, and rest for longer."""
        self._rest = min(2 * self._rest, LONGEST_REST)
        self._rest_until = now + self._rest

    def succeeded(self, sent: float) -> None:
        if sent > self._last_good:
            self._last_good = sent
        self._failed.clear()
        if self._rest:
            self._rest = 0.0
            log.warning("resource %r is back", self._name)

    def failed(self, query: int, error: str, sent: float, now: float, pending: int) -> None:
        """Count a failure. It takes several queries, since one bad instance may fail all of its polls."""
        if self._rest or sent <= self._last_good:
            return
        self._failed[query] += 1
        # Failures tend to come back first, so they prove little while more calls than that are still out.
        if len(self._failed) >= FAILED_QUERIES and self._failed.total() >= pending:
            self._rest, self._rest_until = FIRST_REST, now + FIRST_REST
            log.warning("resource %r keeps failing (%s)", self._name, error)
