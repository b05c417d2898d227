"""How late the event loop is running, and what to do about it so that no answer is late."""

import asyncio
from collections.abc import Callable, Sized

from askworld.runtime.clock import running_clock

TICK = 0.005
TIMER_SLACK = 0.002  # even an idle loop's timers are about this late
SECONDS_PER_ANSWER = 20e-6  # to hand back each of the queries that may end together
LAG_HALF_LIFE = 2.0
TURN_SHARE = 0.04  # of a deadline, that one turn of the loop may take
FEWEST_PER_TURN = 12


class LagMonitor:
    """A timer that ticks while queries are live, notes how late it fires, and calls `slowed` if that grows."""

    def __init__(self, live: Sized, slowed: Callable[[], None]) -> None:
        self._live, self._slowed, self._now = live, slowed, running_clock()
        self._next: float | None = None
        self._stalled = self._lag = self._lag_seen = self._deadline = 0.0
        self._per_turn, self._crowded = FEWEST_PER_TURN, False

    def start(self, deadline: float, now: float) -> None:
        """Note a new query."""
        self._deadline = deadline
        if self._next is None:
            self._schedule_tick(now)

    def margin(self, deadline: float, now: float) -> float:
        """How long before its deadline a query must stop waiting: a turn to notice, and one to hand the answer back."""
        usual = TIMER_SLACK + min(0.03 * deadline, 0.05) + len(self._live) * SECONDS_PER_ANSWER
        return min(usual + 2 * self._recent_lag(now), deadline / 2)

    def stalled(self, now: float) -> float:
        """A running sum of the time for which the loop could not have seen a response. That is no resource's fault."""
        if self._next is None or now < self._next + TIMER_SLACK:
            return self._stalled
        return self._stalled + now - self._next + TICK / 2

    def queries_per_turn(self, waiting: int) -> int:
        """How many of the `waiting` queries to step in this turn. No timer fires while their polls go out."""
        self._crowded |= waiting > self._per_turn
        return self._per_turn

    def _tick(self) -> None:
        assert self._next is not None
        now = self._now()
        self._stalled, lag = self.stalled(now), now - self._next
        if lag > self._recent_lag(now):
            self._lag, self._lag_seen = lag, now
            if lag > TIMER_SLACK:
                self._slowed()
        if lag > max(TURN_SHARE * self._deadline, TIMER_SLACK):
            self._per_turn = max(self._per_turn // 2, FEWEST_PER_TURN)
        elif self._crowded:
            self._per_turn += self._per_turn // 4
        self._next, self._crowded = None, False
        if self._live:
            self._schedule_tick(now)

    def _schedule_tick(self, now: float) -> None:
        self._next = now + TICK
        asyncio.get_running_loop().call_later(TICK, self._tick)

    def _recent_lag(self, now: float) -> float:
        return self._lag and float(self._lag * 0.5 ** ((now - self._lag_seen) / LAG_HALF_LIFE))
