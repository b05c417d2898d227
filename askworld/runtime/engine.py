"""Stepping all live queries, as one batch for each turn of the event loop."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import compress

import numpy as np

from askworld.certify.monitor import ChangeMonitor
from askworld.certify.ranges import ScoreRanges
from askworld.core.answer import OUTSIDE_RANGE, SET_ASIDE, Hindrance, PollTrace, QueryResult
from askworld.core.arrays import Floats
from askworld.core.catalog import Catalog
from askworld.core.costs import Costs
from askworld.core.episode import REASONS, Episode, draws
from askworld.core.errors import QueryError
from askworld.core.policy import Policy, Step, step
from askworld.core.query import Limits, Query
from askworld.core.resource import Request, Source
from askworld.core.status import ERROR, NOT_MADE, OK, UNAVAILABLE
from askworld.runtime.alternatives import Alternatives
from askworld.runtime.client import ResourceClient
from askworld.runtime.clock import running_clock
from askworld.runtime.cost_tracker import CostTracker
from askworld.runtime.lag import LagMonitor
from askworld.runtime.live_query import NO_ROW, LiveQuery, SharedEpisode, rows_of
from askworld.runtime.pauses import BlasThreads
from askworld.runtime.pending_poll import PendingPoll
from askworld.runtime.price_trials import PriceTrials

MOST_UNOBSERVED = 256


class Engine:
    """Steps each live query that something has happened to, and launches the polls that the policy picks."""

    def __init__(
        self,
        catalog: Catalog,
        costs: Costs,
        policy: Policy,
        clients: Mapping[str, ResourceClient],
        ranges: ScoreRanges,
        monitor: ChangeMonitor,
    ) -> None:
        self.catalog, self.clients = catalog, clients
        self._policy, self._ranges, self._monitor = policy, ranges, monitor
        self.account = next(iter(clients.values())).account
        self.loop, self.now = asyncio.get_running_loop(), running_clock()
        self.live: dict[asyncio.Future[QueryResult], LiveQuery] = {}
        self.ended = 0
        self.limited = [client for client in clients.values() if client.limiter.rate or client.limiter.slots < math.inf]
        self._client_of = [clients[poll.resource] for poll in catalog.polls]
        self._served = np.array(
            [about is None or clients[name].resource.serves(about) for name, about in catalog.polls]
        )
        self.alternatives = Alternatives(catalog, clients, self._served, monitor)
        self._quoted = [
            number for number, each in enumerate(self._client_of) if type(each.runner.source).quote is not Source.quote
        ]
        self._tracker = CostTracker(catalog, costs, clients)
        self.trials = PriceTrials(clients, self._tracker.prices)
        self._lag = LagMonitor(self.live, self._widen_margins)
        self._shared = SharedEpisode(
            Episode.begin(catalog, costs, np.zeros(0, int), np.zeros(0), Limits(), self._served)
        )
        self._blas = BlasThreads()
        self._woken: dict[LiveQuery, None] = {}  # in order, so that polls queue in the order of their queries
        self._unobserved: deque[asyncio.Future[QueryResult]] = deque()  # in order of starting
        self._turn_coming = self._closed = False
        # One timer serves every query, since nearly all of them get their response first.
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = self._rang_at = -math.inf

    def start(
        self, query: Query, limits: Limits, began: float, on_end: Callable[[], None] = lambda: None
    ) -> asyncio.Future[QueryResult]:
        """Start a query, whose deadline counts from `began`. Cancelling the future cancels its polls.

        `on_end` is called as the query ends in any way. Unlike a callback of the future, it costs the loop no work.
        """
        if self._closed:
            raise QueryError("the world has been closed")
        if asyncio.get_running_loop() is not self.loop:
            raise QueryError("a world works only on the event loop that opened it; use plain `with` for threads")
        live = LiveQuery(query, limits, began, min(limits.max_spend, self.account.left), self._lag, on_end)
        live.future.add_done_callback(self._release)
        self._lag.start(limits.deadline, began)
        self.live[live.future] = live
        self._unobserved.append(live.future)
        self._wake(live)
        return live.future

    def leave_out(self, resource: str) -> None:
        """Poll a resource no more, without counting it as unavailable."""
        self._served[self.catalog.polls_of[resource]] = False

    def close(self) -> None:
        self._closed = True
        if self._alarm is not None:
            self._alarm.cancel()
        self._fail(list(self.live.values()), QueryError("the world was closed before the answer came"))

    # When to step.

    def _wake(self, live: LiveQuery) -> None:
        self._woken[live] = None
        self._ask_for_turn()

    def _ask_for_turn(self) -> None:
        if self._woken and not self._turn_coming:
            self._turn_coming = True
            self.loop.call_soon(self._turn)

    def _turn(self) -> None:
        self._turn_coming = False
        woken, most, now = list(self._woken), self._lag.queries_per_turn(len(self._woken)), self.now()
        self._advance(woken[:most] + [live for live in woken[most:] if live.due <= now])
        self._ask_for_turn()

    def _set_alarm(self, at: float) -> None:
        if self._alarm is not None:
            if self._alarm_at <= at:
                return
            self._alarm.cancel()
        self._alarm, self._alarm_at = self.loop.call_later(at - self.now(), self._ring), at

    def _ring(self) -> None:
        # A timer may fire a hair early, so the time that it was set for counts as having come.
        self._alarm, self._rang_at = None, max(self._alarm_at, self.now())
        for live in self.live.values():
            if live.wake_at <= self._rang_at:
                self._woken[live] = None
                for number, poll in live.polls.items():
                    self._client_of[number].report_if_overdue(poll, self._rang_at)
        if later := [live.wake_at for live in self.live.values() if live not in self._woken]:
            self._set_alarm(min(later))
        self._advance([live for live in self._woken if live.due <= self._rang_at])  # these cannot wait for a turn
        self._ask_for_turn()

    def _widen_margins(self) -> None:
        now = self.now()
        for live in self.live.values():
            live.widen_margin(self._lag.margin(live.limits.deadline, now))
            if live.row != NO_ROW:
                self._shared.episode.deadline[live.row] = live.due - live.began
            self._set_alarm(live.wake_at)

    # Stepping.

    def _advance(self, due: list[LiveQuery]) -> None:
        """Step queries until each is waiting or done."""
        for live in due:
            del self._woken[live]
        due = [live for live in due if not live.future.done()]
        try:
            if new := [live for live in due if live.row == NO_ROW]:
                self._shared.add(new, self._begin(new))
            for live in new:
                if (trial := self.trials.begin(live, self._shared.episode)) is not None:
                    self._launch(live, trial, self._shared.episode, live.row)
            while due:
                due = self._step(due)
        except Exception as error:  # from a policy of the caller's own
            self._fail(due, error)

    def _begin(self, new: Sequence[LiveQuery]) -> Episode:
        now, available = self.now(), self._served
        out: dict[str, Hindrance] = {
            name: "failing" for name, each in self.clients.items() if each.breaker.resting(now)
        }
        if out or self._monitor.changed:
            available = np.tile(available, (len(new), 1))
            for live, own in zip(new, available, strict=True):
                live.unavailable = {**dict.fromkeys(self._monitor.changed, "changed"), **out}
                for name in out if self._monitor.is_probe() else live.unavailable:
                    own[self.catalog.polls_of[name]] = False
        limits = [(live.due - live.began, live.account.cap, *live.limits[2:]) for live in new]
        return Episode.begin(
            self.catalog,
            self._tracker.costs(now),
            np.array([self.catalog.predicate_number(live.query.predicate) for live in new]),
            draws([live.query[:2] for live in new]),
            limits[0] if len(new) == 1 else np.array(limits).T,
            available,
            self._quotes(new) if self._quoted else None,
        )

    def _quotes(self, new: Sequence[LiveQuery]) -> Floats:
        quotes, allowed = np.full((len(new), len(self.catalog.polls)), np.nan), self._tracker.recorded.allowed
        for own, live in zip(quotes, new, strict=True):
            may = allowed[self.catalog.predicate_number(live.query.predicate)]
            for number in self._quoted:
                if may[number] and (quote := self._client_of[number].quote(self._request(live, number))) is not None:
                    own[number] = quote
        return quotes

    def _request(self, live: LiveQuery, number: int) -> Request:
        return Request(self.catalog.polls[number].predicate, live.query.instance, live.query.fields)

    def _step(self, due: Sequence[LiveQuery]) -> list[LiveQuery]:
        """Take one decision for each query. Return those that are to take another at once."""
        self._shared.update(due, max(self.now(), self._rang_at))
        rows, episode = rows_of(due), self._shared.episode
        batch = episode if len(episode) == 1 else episode[rows]
        if len(due) == 1:
            taken = step(batch, self._policy)
        else:
            with self._blas.on_one_thread():
                taken = step(batch, self._policy)
            episode[rows] = batch
        done, again, width = taken.done.tolist(), [], len(self.catalog.polls)
        if True in done:
            self._finish(list(compress(due, done)), batch, taken)
        waiting = zip(taken.waiting.tolist(), taken.until.tolist(), taken.gather.tolist(), strict=True)
        for live, ends, (waits, until, gathers) in zip(due, done, waiting, strict=True):
            live.gathering = gathers
            if waits:
                live.wait_until(until)
                self._set_alarm(live.wake_at)
            elif not ends:
                again.append(live)
        for cell in taken.launched.ravel().nonzero()[0].tolist():
            row, number = divmod(cell, width)
            self._launch(due[row], number, batch, row)
        return again

    def _finish(self, ending: Sequence[LiveQuery], batch: Episode, taken: Step) -> None:
        beliefs = compress(zip(taken.belief.tolist(), taken.settled.tolist(), strict=True), taken.done.tolist())
        now, total_ceiling = self.now(), math.inf if self._quoted else batch.costs.total_ceiling
        identifying = self._monitor.identifying_fields
        candidates = [part.tolist() for part in taken.candidates.take(taken.done)] if taken.candidates else []
        endings = zip(ending, beliefs, taken.reasons(batch).tolist(), *candidates, strict=True)
        for live, (belief, settled), reason, *likeliest in endings:
            self._release(live.future, cancel=False)
            capped = not settled and live.met_total_cap
            result = live.result(belief, "budget" if capped else REASONS[reason], now, total_ceiling)
            if identifying and any(fields := tuple(map(live.query.fields.get, identifying))):
                result.entity = hash(fields)
            if likeliest and (question := self.catalog.questions.get(result.predicate)):
                result.candidates = live.candidates(question, *likeliest)
            result.serial = next(self._monitor.serials)
            live.future.set_result(result)
        self._show_monitor()

    def _show_monitor(self) -> None:
        """Pass results on in the order of their queries, but for any that holds up too many others."""
        waiting, results = self._unobserved, []
        while waiting and (waiting[0].done() or len(waiting) - len(self.live) > MOST_UNOBSERVED):
            if (future := waiting.popleft()).done() and not future.cancelled() and not future.exception():
                results.append(future.result())
        self._monitor.observe(results)

    def _fail(self, queries: Sequence[LiveQuery], error: Exception) -> None:
        for live in queries:
            self._release(live.future)
            if not live.future.done():
                live.future.set_exception(error)

    def _release(self, future: asyncio.Future[QueryResult], *, cancel: bool = True) -> None:
        """Give up a query's polls and its row."""
        if (live := self.live.pop(future, None)) is None:
            return
        future.remove_done_callback(self._release)
        for number, poll in live.polls.items():
            in_flight = poll.sent_at is not None
            if poll.is_overdue(self.now(), timed_out=live.expired):
                live.failed.append(poll.resource.name)
            self._client_of[number].abandon(poll, timed_out=live.expired, cancel=cancel)
            if in_flight:
                self._tracker.observe(number, poll)
        live.polls.clear()
        self._woken.pop(live, None)
        self._shared.remove(live)
        self.ended += 1
        live.on_end()

    # Polls.

    def _launch(self, live: LiveQuery, number: int, batch: Episode, row: int) -> None:
        client, usual = self._client_of[number], batch.costs.price.item(number)
        seconds, ceiling = batch.costs.each[number]
        if self._quoted:
            own = batch[row : row + 1]
            ceiling, usual = own.ceiling.item(number), own.price.item(number)
        request = self._request(live, number)
        poll = PendingPoll(live, client.resource, request, seconds, ceiling, usual, self._land, number)
        live.polls[number], poll.mean_price = poll, batch.costs.price.item(number)
        client.submit(poll)

    def _land(self, poll: PendingPoll) -> None:
        """Write the end of a poll into the query's row."""
        episode, live, number = self._shared.episode, poll.owner, poll.number
        assert isinstance(live, LiveQuery)
        del live.polls[number]
        if poll.trace is None:
            self._go_without(live, number, poll)
        else:
            self._tracker.observe(number, poll)
            if poll.trace.status == "ok":
                self._screen(live, number, poll.trace)
            elif not poll.trace.refused_request:
                live.failed.append(poll.resource.name)
                if poll.hindrance == "busy":
                    live.unavailable[poll.resource.name] = "busy"
            episode.status[live.row, number] = OK if poll.trace.status == "ok" else ERROR
        if not (live.gathering and poll.trace is not None and live.polls):
            self._wake(live)

    def _screen(self, live: LiveQuery, number: int, trace: PollTrace) -> None:
        """Write a response's scores into the query's row, unless it is no evidence."""
        scores = self._ranges.features(number, trace.scores)
        values = self._ranges.proposals(number, trace.scores) if self.catalog.value_columns else ()
        if scores is None or values is None:
            trace.status, trace.error = "error", OUTSIDE_RANGE
        elif trace.resource in self._monitor.changed:
            trace.status, trace.error = "error", SET_ASIDE
            live.unavailable[trace.resource] = "changed"
        else:
            for feature, value in scores:
                self._shared.episode.scores[live.row, feature] = value
            for column, code, text in values:
                self._shared.episode.values[live.row, column] = code
                live.proposed[code] = max(
                    live.proposed.get(code, (0, "")), (self.catalog.spelling_trust.item(column), text)
                )

    def _go_without(self, live: LiveQuery, number: int, poll: PendingPoll) -> None:
        assert poll.hindrance is not None
        status = self._shared.episode.status[live.row]
        status[number] = UNAVAILABLE
        if poll.hindrance != "total spend":  # which may still cover the resource's cheaper polls
            others = self.catalog.polls_of[poll.resource.name]
            status[others[status[others] == NOT_MADE]] = UNAVAILABLE
        live.unavailable[poll.resource.name] = poll.hindrance
