"""The one way to a resource, for every query in a process."""

import asyncio
import logging
import math
from collections.abc import Callable

from msgspec.structs import replace

from askworld.core.answer import Hindrance, PollTrace
from askworld.core.episode import ROUNDING
from askworld.core.errors import ConfigError
from askworld.core.resource import Request, Resource
from askworld.runtime.account import SpendAccount
from askworld.runtime.backoff import Backoff
from askworld.runtime.batching import BatchLimiter
from askworld.runtime.breaker import Breaker
from askworld.runtime.call import Call
from askworld.runtime.clock import running_clock, wait_at_most
from askworld.runtime.identity import PollKey, key_maker
from askworld.runtime.limiter import Limiter, RateLimit
from askworld.runtime.memory import ResponseMemory
from askworld.runtime.outcome import Outcome, copied
from askworld.runtime.pending_poll import PendingPoll, PollOwner
from askworld.runtime.runner import SourceRunner, SourceTask
from askworld.runtime.unawaited import UnawaitedCalls

THREADS = 64  # for a plain function that declares no `max_concurrency`

log = logging.getLogger("askworld")


class ResourceClient:
    """Answers a poll from memory, merges it with its twin, sends it in its turn, or refuses it."""

    def __init__(self, resource: Resource, account: SpendAccount, share: float) -> None:
        self.resource, self.account, self.runner = resource, account, SourceRunner(resource)
        self.loop, self.now = asyncio.get_running_loop(), running_clock()
        rate, slots = _shared(resource, "rate_limit", share), _shared(resource, "max_concurrency", share)
        # Unlike a declared cap, which is the server's, this one only guards the process.
        guard = self.runner.source.defaults().get("max_concurrency", THREADS if self.runner.threads else math.inf)
        limits = slots or guard, RateLimit(rate, resource.rate_period) if rate else None
        self._batches = BatchLimiter(*limits, self.runner, self._send) if resource.batch_size > 1 else None
        self.limiter = self._batches or Limiter(*limits, resource.seconds, self._send)
        self.breaker, self.backoff = Breaker(resource.name), Backoff(resource.name)
        self.memory = ResponseMemory(resource)
        self.unawaited = UnawaitedCalls(
            self.runner.source, holds_slots=bool(slots), in_thread=self.runner.threads is not None
        )
        self.key_of = key_maker(None)  # until the source has started, and can say what it reads
        # Whether a poll's query can do without it, given the wait and the time.
        self.has_alternative: Callable[[PendingPoll, float, float], bool] = lambda *_: False
        self.overrun = 1.0  # the factor by which calls have cost more than was declared or quoted, at most
        self.least_ceiling = 0.0  # what a call that was said to be free has cost
        self.calls_wanted = 0  # made or not
        self._joinable: dict[PollKey, Call] = {}
        self._call_of: dict[PendingPoll, Call] = {}
        self._overloaded_until = -math.inf

    def quote(self, request: Request) -> float | None:
        """The source's own bound on the request's price, if it gives a usable one."""
        try:
            quote = self.runner.source.quote(request)
            return float(quote) if quote is not None and 0 <= quote < math.inf else None
        except Exception:  # the poll itself will say what is wrong
            return None

    def stated_price(self, request: Request) -> float:
        """The most that a request is said to cost: its quote, or else the declared price."""
        quote = self.quote(request)
        return self.resource.cost_of(request.predicate).price if quote is None else quote

    def ceiling(self, request: Request) -> float:
        """What to reserve for a request."""
        return max(self.stated_price(request) * self.overrun, self.least_ceiling)

    def submit(self, poll: PendingPoll) -> None:
        """Make one attempt at a poll."""
        request, now = poll.request, self.now()
        key = self.key_of(request)
        if self.memory.store and not poll.fresh and (known := self.memory.recall(key, request.predicate)):
            poll.begin_attempt(now, pays=False)
            self._deliver(poll, known, now, waits=False)
            return
        call = self._joinable.get(key)
        if hindrance := self._hindrance(poll, call, now):
            self._refuse(poll, hindrance)
            return
        if call is None:
            call = self._joinable[key] = self._call_of[poll] = Call(key, request, poll.ceiling, [poll], self._end)
            self.limiter.enter(call, now)
        else:
            self._call_of[poll] = call
            call.polls.append(poll)
            if not call.queued:
                poll.begin_attempt(now, pays=False)
        if call.queued and poll.owner.due < math.inf:
            poll.timer = self.loop.call_later(poll.patience(now), self._refuse, poll, "busy")

    def abandon(self, poll: PendingPoll, *, timed_out: bool = False, cancel: bool = False) -> None:
        """Stop waiting for a poll, which stays paid if it was sent. `cancel` stops even a call that holds a slot."""
        now = self.now()
        if not cancel:
            self.report_if_overdue(poll, now, timed_out=timed_out)
        poll.end_attempt(now, "timeout" if timed_out else "cancelled", poll.usual_price)
        if (call := self._call_of.pop(poll, None)) is None:
            return
        call.polls.remove(poll)
        if not (call.queued and call.polls):
            self._close(call)  # or a steady stream of twins could keep a hung call alive
        if call.polls:
            return
        if call.queued:
            self.limiter.withdraw(call)
        else:
            self.unawaited.stop(call, now, cancel=cancel)

    def report_if_overdue(self, poll: PendingPoll, now: float, *, timed_out: bool = False) -> None:
        """Count a call that seems hung as one failure. A policy may give up on it long before the deadline."""
        if poll.is_overdue(now, timed_out=timed_out) and self._close(call := self._call_of[poll]):
            self.breaker.failed(call.blamed(poll), "no response in time", call.sent_at, now, len(self._joinable))

    async def poll_once(
        self,
        request: Request,
        timeout: float = 30.0,
        *,
        fresh: bool = False,
        longest_wait: float | None = None,
        attempts: list[PollTrace] | None = None,
    ) -> PollTrace | None:
        """Make one poll outside any query, however long it must queue. Each attempt gets `timeout` seconds once sent.

        Returns the last attempt, or None if the account could not pay for any. A `fresh`
        poll is not answered from memory. Given a `longest_wait`, it sits out the resource's pauses up to that length,
        whatever its `retries`. Every attempt is added to `attempts`.
        """
        owner, ended = PollOwner(self.now()), asyncio.Event()
        if attempts is not None:
            owner.traces = attempts
        if longest_wait is not None:
            owner.insists, owner.longest_wait = True, longest_wait
        seconds, ceiling = self.resource.cost_of(request.predicate).seconds, self.ceiling(request)
        poll = PendingPoll(owner, self.resource, request, seconds, ceiling, ceiling, lambda _: ended.set(), fresh=fresh)
        self.submit(poll)
        try:
            while not ended.is_set():
                left = timeout if poll.sent_at is None else poll.sent_at + timeout - self.now()
                if left <= 0:
                    self.abandon(poll, timed_out=True)
                    break
                await wait_at_most(left, ended)
        finally:
            self.abandon(poll, cancel=True)
        return poll.trace

    def _hindrance(self, poll: PendingPoll, twin: Call | None, now: float) -> Hindrance | None:
        """Why the poll cannot join its `twin`, or without one have a call of its own, if it cannot."""
        if twin is not None:
            return "busy" if twin.queued and self._skips_pause(poll, now) else None
        self.calls_wanted += 1
        if self.breaker.resting(now) and poll.owner.due < math.inf:
            return "failing"
        if self.limiter.has_room(now):
            return None
        if self._skips_pause(poll, now):
            return "busy"
        # While more is wanted than it can serve, a long queue serves no more, and eats every query's time.
        patience = poll.patience(now)
        if self.limiter.wait(now) <= (patience / 3 if now < self._overloaded_until else patience):
            return None
        self._overloaded_until = now + patience
        return "busy"

    def _skips_pause(self, poll: PendingPoll, now: float) -> bool:
        """Whether the resource takes no calls for a while, and the poll is not to sit that out."""
        pause = self.limiter.pause(now)
        return pause > poll.owner.longest_wait or (pause > 0 and self.has_alternative(poll, pause, now))

    def _send(self, call: Call, now: float) -> None:
        """Reserve the call's ceiling in the total account, and start it. The limiter calls this when there is room."""
        call.queued, call.sent_at = False, now
        if not self.account.reserve(call.ceiling):
            for poll in self._release(call, now):
                self._refuse(poll, "total spend")
            return
        self.runner.unsettled.add(call.ceiling)
        payer = call.polls[0]
        for poll in call.polls:
            poll.begin_attempt(now, pays=poll is payer)
        if rate := self.limiter.rate:
            call.in_transit = self.loop.call_later(rate.transit, self._presume_arrived, call, rate)
        if self._batches is None:
            call.task = SourceTask(self.runner, call.request, payer.owner.context.copy(), call.end)
        else:
            self._batches.filling.add(call)
        call.is_probe = self.breaker.open
        if call.is_probe and call.leader in (None, payer):
            self.breaker.probed(now)

    def _end(self, call: Call, result: object) -> None:
        """Settle the call at its real price, and take in what it showed, whether or not a poll still waits for it."""
        now, outcome = self.now(), Outcome.of(result, call.request, self.resource)
        if not (polls := self._release(call, now)):
            self.unawaited.ended(call)
        if outcome.rate_limited and outcome.price is None:
            outcome = replace(outcome, price=0.0)  # nobody bills a call that was turned away
        self.runner.unsettled.settle(call.ceiling, outcome.price)
        if outcome.price is not None:
            self.unawaited.has_seen_price |= outcome.error is None
            self.account.settle(call.ceiling, outcome.price)
            if outcome.price > call.ceiling * ROUNDING:
                self._raise_ceiling(call, outcome.price)
        if self.limiter.rate and call.in_transit is not None and polls:  # a cancelled call may still be on its way
            call.in_transit.cancel()
            self.limiter.rate.allow_for(now - call.sent_at)
        turned_away = outcome.rate_limited and outcome.retry  # waiting does not fill an empty account
        if outcome.error is None:
            self.breaker.succeeded(call.sent_at)
            if self.memory.store:
                self.memory.keep(call.key, outcome.scores, call.sent_at)
        elif polls and not outcome.refused_request and (not turned_away or self.backoff.exhausted):
            self.breaker.failed(call.blamed(polls[0]), outcome.error, call.sent_at, now, len(self._joinable))
        waits = False
        if turned_away or outcome.retry_after is not None:
            self._back_off(call, outcome, now)
            waits = self.backoff.is_worth_waiting(outcome)
        elif self.backoff.in_a_row and self.backoff.passed(call.sent_at):
            self.limiter.keep_quiet(0.0)
        for poll in polls:
            own = outcome if poll is polls[0] else replace(outcome, scores=copied(outcome.scores))
            self._deliver(poll, own, now, waits)

    def _back_off(self, call: Call, outcome: Outcome, now: float) -> None:
        before, pause = self.limiter.quiet_until, self.backoff.refused(outcome, call.sent_at, now)
        self.limiter.keep_quiet(pause, spacing=self.backoff.guess)
        if self.limiter.quiet_until > before + 0.1:
            for poll in [poll for poll, its_call in self._call_of.items() if its_call.queued]:
                if self._skips_pause(poll, now):
                    self._refuse(poll, "busy")

    def _raise_ceiling(self, call: Call, price: float) -> None:
        if self.overrun == 1 and not self.least_ceiling:
            log.warning("resource %r: a call cost %g, over its ceiling of %g", self.resource.name, price, call.ceiling)
        if said := self.stated_price(call.request):
            self.overrun = max(self.overrun, price / said)
        else:
            self.least_ceiling = max(self.least_ceiling, price)

    def _deliver(self, poll: PendingPoll, outcome: Outcome, now: float, waits: bool) -> None:
        poll.receive(now, outcome)
        if outcome.error is None or (delay := poll.retry_delay(now, outcome, waits=waits)) is None:
            if waits:
                poll.hindrance = "busy"
            poll.on_end(poll)
        else:
            poll.timer = self.loop.call_later(delay, self.submit, poll)

    def _refuse(self, poll: PendingPoll, hindrance: Hindrance) -> None:
        self.abandon(poll)
        poll.hindrance = hindrance
        poll.on_end(poll)

    def _close(self, call: Call) -> bool:
        """Let no more polls join the call. Returns whether any could until now."""
        was_open = self._joinable.get(call.key) is call
        if was_open:
            del self._joinable[call.key]
        return was_open

    def _release(self, call: Call, now: float) -> list[PendingPoll]:
        """Give back the call's slot, and hand over its polls."""
        self._close(call)
        self.limiter.leave(now - call.sent_at)
        polls, call.polls, call.task = call.polls, [], None
        for poll in polls:
            del self._call_of[poll]
        return polls

    def _presume_arrived(self, call: Call, rate: RateLimit) -> None:
        rate.allow_for(self.now() - call.sent_at)
        held = call.task is not None and self.runner.source.still_holds(call.request)
        call.in_transit = self.loop.call_later(rate.transit, self._presume_arrived, call, rate) if held else None


def _shared(resource: Resource, key: str, share: float) -> int | None:
    declared = getattr(resource, key)
    if declared is None:
        return None
    if (part := int(declared * share * ROUNDING)) < 1:
        raise ConfigError(f"resource {resource.name!r}: a share of {share:g} of {key} = {declared} is under one call")
    return part
