"""One poll, from its launch to the end of its last attempt."""

import asyncio
import itertools
import math
from abc import ABC, abstractmethod
from contextlib import suppress
from contextvars import copy_context

import msgspec

from askworld.core.answer import Hindrance, PollTrace
from askworld.core.resource import Request
from askworld.runtime.call import Call
from askworld.runtime.client import ResourceClient
from askworld.runtime.clock import rounded
from askworld.runtime.outcome import Outcome

FIRST_BACKOFF = 0.1
JITTER = 0.005  # seconds by which even an instant resource may be late
_numbers = itertools.count()


class Asker(ABC):
    """Whoever wants polls made by `due`. Every attempt is added to `traces`."""

    def __init__(self, began: float, due: float) -> None:
        self.began, self.due = began, due
        self.number = next(_numbers)
        self.context = copy_context()  # so that a source sees the caller's context variables
        self.traces: list[PollTrace] = []

    def stalled(self, now: float) -> float:
        """A running sum of the time for which the event loop was too busy to see a response."""
        return 0.0

    @abstractmethod
    def afford_retry(self, errand: "PendingPoll") -> bool:
        """Set aside the price of another attempt, if there is that much left."""

    @abstractmethod
    def settle(self, errand: "PendingPoll") -> None:
        """Take the end of an errand. Its `trace` is None if it was refused."""


class PendingPoll:
    """Tries a poll, and tries again after a failure that may pass, while there is time and money."""

    def __init__(
        self, asker: Asker, gate: ResourceClient, request: Request, price: float, seconds: float, poll: int = 0
    ) -> None:
        self.asker, self.gate, self.request, self.poll = asker, gate, request, poll
        self.price, self.seconds = price, seconds  # as expected of each attempt
        self.attempts, self.paid = 0, 0.0
        self.call: Call | None = None
        self.sent_at: float | None = None  # of the attempt in flight
        self.own = False  # whether the latest attempt made a call of its own, and paid for it
        self.took = 0.0  # the seconds of the latest attempt, less those that the loop lost
        self._stalled = 0.0
        self.trace: PollTrace | None = None
        self.hindrance: Hindrance | None = None
        self._timer: asyncio.TimerHandle | None = None

    def attempt(self) -> None:
        self.attempts += 1
        self.gate.submit(self)
        if self.call is not None and self.sent_at is None and self.asker.due < math.inf:
            self._timer = self.gate.loop.call_later(self.patience(self.gate.now()), self._stop_queueing)

    def patience(self, now: float) -> float:
        """How long it may queue. Not to the last moment: under load, every call would then go out too late."""
        return max(0.75 * (self.asker.due - now - self.seconds), 0.001)

    def refused(self, hindrance: Hindrance) -> None:
        self._stop_timer()
        self.call, self.hindrance = None, hindrance
        self.asker.settle(self)

    def sent(self, now: float, *, own: bool) -> None:
        self._stop_timer()
        self.sent_at, self.own, self._stalled = now, own, self.asker.stalled(now)
        started, price = rounded(now - self.asker.began), self.price * own
        self.trace = PollTrace(self.gate.resource.name, self.request.predicate, "timeout", started, 0.0, price, {})
        self.asker.traces.append(self.trace)

    def landed(self, outcome: Outcome) -> None:
        now = self.gate.now()
        trace = self._close_attempt(now, outcome.price)
        # Something may have blocked the loop, and a response after the deadline is not used.
        if now <= self.asker.due:
            trace.status = "ok" if outcome.error is None else "error"
            trace.scores, trace.error = outcome.scores, outcome.error
            if outcome.retry and self._retry(now):
                return
        self.asker.settle(self)

    def abandon(self, *, timed_out: bool, cancel: bool = False) -> None:
        """Stop without settling. An attempt that was sent stays in the trace, and stays paid."""
        self._stop_timer()
        call, now = self.call, self.gate.now()
        if self.sent_at is not None:
            if not cancel:
                self.report_if_overdue(now, timed_out=timed_out)
            self._close_attempt(now, math.inf).status = "timeout" if timed_out else "cancelled"
        if call is not None:
            self.call = None
            call.drop(self, cancel=cancel)

    def report_if_overdue(self, now: float, *, timed_out: bool = False) -> None:
        """Tell the breaker of a call that seems hung. A policy may give up on one long before the deadline."""
        if self.call is not None and self.sent_at is not None:
            overdue = 2 * self.seconds if timed_out else 4 * self.seconds + JITTER
            if self._own_seconds(now) > max(overdue, (now - self.sent_at) / 2):
                self.call.overdue(self)

    def _own_seconds(self, now: float) -> float:
        assert self.sent_at is not None
        return max(0.0, now - self.sent_at - (self.asker.stalled(now) - self._stalled))

    def _close_attempt(self, now: float, reported_price: float) -> PollTrace:
        assert self.trace is not None and self.sent_at is not None
        self.trace.seconds = rounded(now - self.sent_at)
        self.took = self._own_seconds(now)
        if reported_price < self.trace.price:
            self.trace.price = reported_price
        self.paid += self.trace.price
        self.call = self.sent_at = None
        return self.trace

    def _retry(self, now: float) -> bool:
        spare = self.asker.due - now - self.seconds
        if self.attempts > self.gate.resource.retries or spare <= 0 or not self.asker.afford_retry(self):
            return False
        backoff = min(FIRST_BACKOFF * 2 ** min(self.attempts - 1, 8), spare / 8)
        self._timer = self.gate.loop.call_later(backoff, self.attempt)
        return True

    def _stop_queueing(self) -> None:
        self.abandon(timed_out=False)
        self.refused("busy")

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None


class Patient(Asker):
    """An asker with no deadline and no cap of its own."""

    def __init__(self, now: float) -> None:
        super().__init__(now, math.inf)
        self.settled = asyncio.Event()

    def afford_retry(self, errand: PendingPoll) -> bool:
        return True

    def settle(self, errand: PendingPoll) -> None:
        self.settled.set()


async def poll_once(gate: ResourceClient, request: Request, timeout: float = 30.0) -> PollTrace | None:
    """Make one poll outside any query, however long it must queue. Each attempt gets `timeout` seconds once sent.

    Returns the last attempt, with the price of them all, or None if the purse could not pay for any.
    """
    resource, asker = gate.resource, Patient(gate.now())
    cost = resource.cost_of(request.predicate)
    errand = PendingPoll(asker, gate, request, float(cost.price), cost.seconds)
    errand.attempt()
    try:
        while not asker.settled.is_set():
            left = timeout if errand.sent_at is None else errand.sent_at + timeout - gate.now()
            if left <= 0:
                errand.abandon(timed_out=True)
                break
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await asker.settled.wait()
    finally:
        errand.abandon(timed_out=False, cancel=True)
    return errand.trace and msgspec.structs.replace(errand.trace, price=errand.paid)
