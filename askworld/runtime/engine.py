"""Stepping all live queries, as one batch for each turn of the event loop."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from itertools import compress, product

import numpy as np

from askworld.core.answer import Answer
from askworld.core.arrays import Ints
from askworld.core.catalog import Catalog
from askworld.core.costs import Costs
from askworld.core.episode import REASONS, Episode, Limits, draws
from askworld.core.errors import QueryError
from askworld.core.policy import Policy, Step, step
from askworld.core.query import Query
from askworld.core.resource import Request
from askworld.runtime.account import SpendAccount
from askworld.runtime.client import ResourceClient
from askworld.runtime.clock import running_clock
from askworld.runtime.lag import LagMonitor
from askworld.runtime.latency import Outlook
from askworld.runtime.live_query import NO_ROW, Live
from askworld.runtime.pauses import Blas
from askworld.runtime.pending_poll import PendingPoll


class Engine:
    """Keeps a row of one episode for each live query, and steps those that something has happened to."""

    def __init__(
        self, catalog: Catalog, costs: Costs, policy: Policy, gates: Mapping[str, ResourceClient], purse: SpendAccount
    ) -> None:
        self.catalog, self.policy, self.gates, self.purse = catalog, policy, gates, purse
        self.loop, self.now = asyncio.get_running_loop(), running_clock()
        self.outlook = Outlook(catalog, costs, gates)
        self.episode = self._blank(0)
        self.live: dict[Live, None] = {}
        self.pulse = LagMonitor(self.live, self._hasten)
        self.ended = 0
        self._blas = Blas()
        self._free: list[int] = []
        self._woken: dict[Live, None] = {}  # in order, so that polls queue in the order of their queries
        self._turn_coming = self._closed = False
        # One timer serves every query, since nearly all of them get their response first.
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = self._rang_at = -math.inf

    def start(self, query: Query, limits: Limits, began: float) -> asyncio.Future[Answer]:
        """Start a query, whose deadline counts from `began`. Cancelling the future cancels its polls."""
        if self._closed:
            raise QueryError("the world has been closed")
        if asyncio.get_running_loop() is not self.loop:
            raise QueryError("a world works only on the event loop that opened it; use plain `with` for threads")
        deadline = float(limits.deadline)
        live = Live(self, query, limits, began, began + deadline - self.pulse.margin(deadline, began))
        self.pulse.start(deadline, began)
        self.live[live] = None
        self.wake(live)
        return live.answer

    def wake(self, live: Live) -> None:
        self._woken[live] = None
        self._ask_for_turn()

    def forget(self, live: Live) -> None:
        if live in self.live:
            del self.live[live]
            self._woken.pop(live, None)
            self.ended += 1
            if live.row != NO_ROW:
                self._free.append(live.row)

    def close(self) -> None:
        self._closed = True
        if self._alarm is not None:
            self._alarm.cancel()
        for live in list(self.live):
            live.fail(QueryError("the world was closed before the answer came"))

    def _hasten(self) -> None:
        """Bring the live queries' ends forward, now that the loop is slower than when they began."""
        now = self.now()
        for live in self.live:
            self._set_alarm(live.hasten(self.pulse.margin(float(live.limits.deadline), now)))

    def _set_alarm(self, at: float) -> None:
        if self._alarm is not None:
            if self._alarm_at <= at:
                return
            self._alarm.cancel()
        self._alarm, self._alarm_at = self.loop.call_later(at - self.now(), self._ring), at

    def _ring(self) -> None:
        # A timer may fire a hair early, so the time that it was set for counts as having come.
        self._alarm, self._rang_at = None, max(self._alarm_at, self.now())
        for live in self.live:
            if live.until <= self._rang_at:
                self._woken[live] = None
                for errand in live.errands.values():
                    errand.report_if_overdue(self._rang_at)
        if later := [live.until for live in self.live if live not in self._woken]:
            self._set_alarm(min(later))
        self._advance([live for live in self._woken if live.due <= self._rang_at])  # these cannot wait for a turn
        self._ask_for_turn()

    def _ask_for_turn(self) -> None:
        if self._woken and not self._turn_coming:
            self._turn_coming = True
            self.loop.call_soon(self._turn)

    def _turn(self) -> None:
        self._turn_coming = False
        woken, rows, now = list(self._woken), self.pulse.rows(len(self._woken)), self.now()
        self._advance(woken[:rows] + [live for live in woken[rows:] if live.due <= now])
        self._ask_for_turn()

    def _advance(self, due: list[Live]) -> None:
        """Step queries until each is waiting or done."""
        for live in due:
            del self._woken[live]
        due = [live for live in due if not live.answer.done()]
        try:
            if new := [live for live in due if live.row == NO_ROW]:
                self._seat(new)
            while due:
                due = self._step(due)
        except Exception as error:  # from a policy of the caller's own
            for live in due:
                live.fail(error)

    def _seat(self, new: Sequence[Live]) -> None:
        begun = self._begin(new)
        if len(self._free) == len(self.episode):  # no other query has a row, so nothing need be copied
            self.episode, self._free = begun, []
            for row, live in enumerate(new):
                live.row = row
            return
        if len(new) > len(self._free):
            self._grow(len(new))
        for live in new:
            live.row = self._free.pop()
        self.episode[_rows(new)], self.episode.costs = begun, begun.costs

    def _begin(self, new: Sequence[Live]) -> Episode:
        now, left = self.now(), self.purse.left
        self.outlook.review(now)
        resting = [gate for gate in self.gates.values() if gate.breaker.resting(now)]
        for gate, live in product(resting, new):
            live.unavailable[gate.resource.name] = "failing"
        numbers = [(live.due - live.began, min(live.limits[1], left), *live.limits[2:]) for live in new]
        return Episode.begin(
            self.catalog,
            self.outlook.costs,
            np.array([live.predicate for live in new]),
            draws([live.query[:2] for live in new]),
            Limits(*(numbers[0] if len(new) == 1 else np.array(numbers).T)),
            self.outlook.available(resting),
        )

    def _step(self, due: Sequence[Live]) -> list[Live]:
        """Take one decision for each query. Return those that are to take another at once."""
        now, rows = max(self.now(), self._rang_at), _rows(due)
        self.episode.clock[rows] = [live.clock(now) for live in due]
        batch = self.episode if len(self.episode) == 1 else self.episode[rows]
        if len(due) == 1:
            taken = step(batch, self.policy)
        else:
            with self._blas.on_one_thread():
                taken = step(batch, self.policy)
            self.episode[rows] = batch
        done, again = taken.done.tolist(), []
        if True in done:
            self._finish(list(compress(due, done)), batch, taken)
        waiting = zip(taken.waiting.tolist(), taken.until.tolist(), taken.gather.tolist(), strict=True)
        for live, ends, (waits, until, gathers) in zip(due, done, waiting, strict=True):
            live.gathering = gathers
            if waits:
                self._set_alarm(live.wait(until))
            elif not ends:
                again.append(live)
        for place in taken.launched.ravel().nonzero()[0].tolist():
            at, poll = divmod(place, len(self.catalog.polls))
            self._launch(due[at], poll)
        return again

    def _launch(self, live: Live, poll: int) -> None:
        costs, gate, query = self.episode.costs, self.outlook.gate_of[poll], live.query
        request = Request(self.catalog.polls[poll].predicate, query.instance, query.fields)
        live.errands[poll] = errand = PendingPoll(
            live, gate, request, costs.price.item(poll), costs.seconds.item(poll), poll
        )
        errand.attempt()

    def _finish(self, ending: Sequence[Live], batch: Episode, taken: Step) -> None:
        beliefs = compress(zip(taken.belief.tolist(), taken.settled.tolist(), strict=True), taken.done.tolist())
        for live, (belief, settled), reason in zip(ending, beliefs, taken.reasons(batch).tolist(), strict=True):
            live.finish(belief, REASONS[reason], settled)

    def _grow(self, extra: int) -> None:
        old = self.episode
        self.episode = self._blank(2 * len(old) + extra)
        self.episode[: len(old)] = old
        self._free[:0] = reversed(range(len(old), len(self.episode)))

    def _blank(self, rows: int) -> Episode:
        predicate, available = np.zeros(rows, dtype=np.intp), self.outlook.available([])
        return Episode.begin(self.catalog, self.outlook.costs, predicate, np.zeros(rows), Limits(), available)


def _rows(queries: Sequence[Live]) -> slice | Ints:
    """Their rows. One query's is a slice, which makes its episode a view."""
    if len(queries) == 1:
        return slice(queries[0].row, queries[0].row + 1)
    return np.array([live.row for live in queries])
