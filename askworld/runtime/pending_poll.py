"""One poll, from its launch to the end of its last attempt: what each attempt costs, and whether to try again."""

import asyncio
import itertools
import math
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass

from askworld.core.answer import Hindrance, PollTrace
from askworld.core.resource import Request, Resource
from askworld.core.status import PollStatus
from askworld.runtime.account import SpendAccount
from askworld.runtime.clock import rounded
from askworld.runtime.outcome import Outcome

FIRST_BACKOFF = 0.1
MOST_ADAPTATIONS = 12  # so that a source which always claims to have adapted cannot loop for ever
MOST_WAITS = 50  # a request that is told to wait more often than this is at fault itself
JITTER = 0.005  # seconds by which even an instant resource may be late
_numbers = itertools.count()


class PollOwner:
    """Whoever wants polls made by the time `due`. Every attempt is charged to `account` and added to `traces`.

    `stalled` gives a running sum of the time for which the event loop was too busy to see a response.
    """

    longest_wait = math.inf  # for a resource that takes no calls, where there is no deadline
    insists = False  # it waits when told to, even for a resource that allows no retries

    def __init__(
        self,
        began: float,
        due: float = math.inf,
        max_spend: float = math.inf,
        stalled: Callable[[float], float] = lambda _: 0.0,
    ) -> None:
        self.began, self.due, self.stalled = began, due, stalled
        self.number = next(_numbers)
        self.context = copy_context()  # so that a source sees the caller's context variables
        self.account = SpendAccount(max_spend)
        self.traces: list[PollTrace] = []


@dataclass(slots=True, eq=False)
class PendingPoll:
    """The state of a poll while a `ResourceClient` works on it. `on_end` is called unless the poll is abandoned."""

    owner: PollOwner
    resource: Resource
    request: Request
    seconds: float  # that an attempt should take
    ceiling: float  # of each attempt
    usual_price: float  # what its owner counts for a call that it stops waiting for
    on_end: Callable[["PendingPoll"], None]
    number: int = -1  # in the catalog, if it is a query's
    fresh: bool = False  # it must be a real call

    mean_price: float = 0.0  # of such polls whatever their quotes, as planned at its launch
    trace: PollTrace | None = None  # of the latest attempt; None if none was sent
    hindrance: Hindrance | None = None  # why an attempt was not sent
    sent_at: float | None = None  # of the attempt in flight
    pays: bool = False  # whether the latest attempt made a call of its own, rather than share one
    took: float = 0.0  # the seconds of the latest attempt, less those that the loop lost
    timer: asyncio.TimerHandle | None = None  # until it retries, or stops queueing
    _attempts: int = 1
    _adaptations: int = 0
    _waits: int = 0
    _reserved: float = 0.0
    _stalled_before: float = 0.0

    def __post_init__(self) -> None:
        self._reserved = self.ceiling
        self.owner.account.charge(self.ceiling)  # the episode has checked that it fits

    def patience(self, now: float) -> float:
        """How long it may queue. Not to the last moment: under load, every call would then go out too late."""
        return max(0.75 * (self.owner.due - now - self.seconds), 0.001)

    def begin_attempt(self, now: float, *, pays: bool) -> None:
        self._stop_timer()
        self.sent_at, self.pays, self._stalled_before = now, pays, self.owner.stalled(now)
        started, price = rounded(now - self.owner.began), self.ceiling * pays
        self.trace = PollTrace(self.resource.name, self.request.predicate, "timeout", started, 0.0, price, {})
        self.owner.traces.append(self.trace)

    def end_attempt(self, now: float, status: PollStatus, real_price: float | None = None) -> None:
        """Settle the attempt: at no cost if it was never sent, and else at its real price or its ceiling."""
        self._stop_timer()
        price = 0.0
        if self.trace is not None and self.sent_at is not None:
            self.trace.status, self.trace.seconds = status, rounded(now - self.sent_at)
            if real_price is not None and self.pays:
                self.trace.price = real_price
            price = self.trace.price
            self.took = self._own_seconds(self.sent_at, now)
        self.owner.account.settle(self._reserved, price)
        self._reserved, self.sent_at = 0.0, None

    def receive(self, now: float, outcome: Outcome) -> None:
        assert self.trace is not None
        if now > self.owner.due:  # something blocked the loop, and a response after the deadline is not used
            self.end_attempt(now, "timeout", outcome.price)
        else:
            self.trace.scores, self.trace.error = outcome.scores, outcome.error
            self.trace.refused_request, self.trace.maybe_miss = outcome.refused_request, outcome.maybe_miss
            self.end_attempt(now, "ok" if outcome.error is None else "error", outcome.price)

    def retry_delay(self, now: float, outcome: Outcome, *, waits: bool) -> float | None:
        """Decide on a retry: it takes a failure that may pass, an attempt to spare, time, and money, which it reserves.

        One that `waits` as it was told to needs no attempt to spare. Returns the seconds to wait first, or None to
        give up.
        """
        adapted = outcome.adapted and self._adaptations < MOST_ADAPTATIONS
        waits = waits and self._waits < MOST_WAITS and (self.owner.insists or self.resource.retries > 0)
        if not (adapted or waits) and (not outcome.retry or self._attempts > self.resource.retries):
            return None
        spare = self.owner.due - now - self.seconds
        if spare <= 0 or not self.owner.account.reserve(self.ceiling):
            return None
        self._reserved = self.ceiling
        if adapted or waits:  # the limiter holds back one that waits
            self._adaptations, self._waits = self._adaptations + adapted, self._waits + waits
            return 0.0
        self._attempts += 1
        return min(FIRST_BACKOFF * 2.0 ** min(self._attempts - 2, 8), spare / 8)

    def is_overdue(self, now: float, *, timed_out: bool) -> bool:
        """Whether the call in flight seems hung, rather than held up by a busy loop."""
        if self.sent_at is None:
            return False
        overdue = 2 * self.seconds if timed_out else 4 * self.seconds + JITTER
        return self._own_seconds(self.sent_at, now) > max(overdue, (now - self.sent_at) / 2)

    def _own_seconds(self, sent_at: float, now: float) -> float:
        seconds = now - sent_at - (self.owner.stalled(now) - self._stalled_before)
        return seconds if seconds > 0 else 0.0

    def _stop_timer(self) -> None:
        if self.timer is not None:
            self.timer.cancel()
            self.timer = None
