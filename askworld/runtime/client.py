"""The one way to a resource, for every query in a process."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Hashable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from numbers import Real

from cachetools import TTLCache
from msgspec.structs import replace

from askworld.core.answer import Hindrance, PollTrace
from askworld.core.episode import ROUNDING
from askworld.core.errors import ConfigError
from askworld.core.resource import Cost, Request, Resource
from askworld.runtime.account import SpendAccount
from askworld.runtime.breaker import Breaker
from askworld.runtime.clock import running_clock
from askworld.runtime.forks import closed_by_parent
from askworld.runtime.limiter import Limiter, RateLimit, Send
from askworld.runtime.outcome import Outcome
from askworld.runtime.pending_poll import PendingPoll, PollOwner
from askworld.runtime.runner import SourceRunner, SourceTask

THREADS = 64  # for a plain function that declares no `max_concurrency`
LONGEST_PROBE = 10.0

log = logging.getLogger("askworld")


@dataclass(slots=True, eq=False)
class Call:
    """One call to a source, shared by the `polls` that ask the same thing while it is out. The first of them pays."""

    key: Hashable
    request: Request
    ceiling: float
    polls: list[PendingPoll]
    queued: Send | None = None  # its place in the limiter's queue
    task: SourceTask | None = None
    sent_at: float = math.inf
    is_probe: bool = False  # it tests whether a failing resource is back
    in_transit: asyncio.TimerHandle | None = None


class ResourceClient:
    """Answers a poll from the cache, merges it with its twin, sends it in its turn, or refuses it."""

    def __init__(self, resource: Resource, account: SpendAccount, share: float) -> None:
        self.resource, self.account, self.runner = resource, account, SourceRunner(resource)
        self.loop, self.now = asyncio.get_running_loop(), running_clock()
        rate, slots = _shared(resource, "rate_limit", share), _shared(resource, "max_concurrency", share)
        # Unlike a declared cap, which is the server's, this one only guards the process.
        guard = self.runner.source.defaults().get("max_concurrency", THREADS if self.runner.threads else math.inf)
        self.limiter = Limiter(
            slots or guard, RateLimit(rate, resource.rate_period) if rate else None, resource.seconds
        )
        self.breaker = Breaker(resource.name)
        self.overrun = 1.0  # the factor by which calls have cost more than was declared or quoted, at most
        self.least_ceiling = 0.0  # what a call that was said to be free has cost
        self.calls_wanted = 0  # made or not
        # A server goes on with a cancelled call, so only the response shows that its slot is free again.
        self._lets_calls_finish = bool(slots) and self.runner.source.outlives_cancel
        self._joinable: dict[Hashable, Call] = {}
        self._call_of: dict[PendingPoll, Call] = {}
        self._overloaded_until = -math.inf
        self._cache = TTLCache[Hashable, Outcome, float](resource.cache_size, resource.cache_seconds, self.now)

    def quote(self, request: Request) -> float | None:
        """The source's own bound on the request's price, if it gives a usable one."""
        try:
            quote = self.runner.source.quote(request)
            return float(quote) if quote is not None and 0 <= quote < math.inf else None
        except Exception:  # the poll itself will say what is wrong
            return None

    def ceiling(self, request: Request) -> float:
        """What to reserve for a request."""
        return max(self._said(request) * self.overrun, self.least_ceiling)

    def submit(self, poll: PendingPoll) -> None:
        """Make one attempt at a poll."""
        request, now = poll.request, self.now()
        key = _key(request)
        if self.resource.cache_size and (cached := self._cache.get(key)) is not None:
            poll.begin_attempt(now, pays=False)
            self._deliver(poll, cached.copy(), now)
            return
        if (call := self._joinable.get(key)) is not None:
            self._call_of[poll] = call
            call.polls.append(poll)
            if call.task is not None:
                poll.begin_attempt(now, pays=False)
        elif hindrance := self._hindrance(poll, now):
            self._refuse(poll, hindrance)
        else:
            call = self._joinable[key] = self._call_of[poll] = Call(key, request, poll.ceiling, [poll])
            call.queued = partial(self._send, call)
            self.limiter.enter(call.queued, now)
        if call is not None and call.queued is not None and poll.owner.due < math.inf:
            poll.timer = self.loop.call_later(poll.patience(now), self._refuse, poll, "busy")

    def abandon(self, poll: PendingPoll, *, timed_out: bool = False, cancel: bool = False) -> None:
        """Stop waiting for a poll, which stays paid if it was sent. `cancel` stops even a call that holds a slot."""
        now = self.now()
        if not cancel:
            self.report_if_overdue(poll, now, timed_out=timed_out)
        poll.end_attempt(now, "timeout" if timed_out else "cancelled")
        if (call := self._call_of.pop(poll, None)) is None:
            return
        call.polls.remove(poll)
        if call.task is not None or not call.polls:
            self._close(call)  # or a steady stream of twins could keep a hung call alive
        if not call.polls:
            self._stop(call, cancel=cancel)

    def report_if_overdue(self, poll: PendingPoll, now: float, *, timed_out: bool = False) -> None:
        """Count a call that seems hung as one failure. A policy may give up on it long before the deadline."""
        if poll.is_overdue(now, timed_out=timed_out) and self._close(call := self._call_of[poll]):
            self.breaker.failed(poll.owner.number, "no response in time", call.sent_at, now, len(self._joinable))

    async def poll_once(self, request: Request, timeout: float = 30.0, *, fresh: bool = False) -> PollTrace | None:
        """Make one poll outside any query, however long it must queue. Each attempt gets `timeout` seconds once sent.

        Returns the last attempt, with the price of them all, or None if the account could not pay for any. A `fresh`
        poll is not answered from the cache.
        """
        if fresh:
            self._cache.pop(_key(request), None)
        owner, ended = PollOwner(self.now()), asyncio.Event()
        cost = Cost(self.resource.cost_of(request.predicate).seconds, self.ceiling(request))
        self.submit(poll := PendingPoll(owner, self.resource, request, cost, ended.set))
        try:
            while not ended.is_set():
                left = timeout if poll.sent_at is None else poll.sent_at + timeout - self.now()
                if left <= 0:
                    self.abandon(poll, timed_out=True)
                    break
                with suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        await ended.wait()
        finally:
            self.abandon(poll, cancel=True)
        return poll.trace and replace(poll.trace, price=owner.account.spent)

    def _hindrance(self, poll: PendingPoll, now: float) -> Hindrance | None:
        """Why no new call can be made for the poll, if none can."""
        self.calls_wanted += 1
        if self.breaker.resting(now) and poll.owner.due < math.inf:
            return "failing"
        if self.limiter.has_room(now):
            return None
        # While more is wanted than it can serve, a long queue serves no more, and eats every query's time.
        patience = poll.patience(now)
        if self.limiter.wait(now) <= (patience / 3 if now < self._overloaded_until else patience):
            return None
        self._overloaded_until = now + patience
        return "busy"

    def _send(self, call: Call) -> None:
        """Reserve the call's ceiling in the total account, and start it. The limiter calls this when there is room."""
        call.queued, call.sent_at = None, self.now()
        if not self.account.reserve(call.ceiling):
            for poll in self._release(call, call.sent_at):
                self._refuse(poll, "total spend")
            return
        for poll in call.polls:
            poll.begin_attempt(call.sent_at, pays=poll is call.polls[0])
        if rate := self.limiter.rate:
            call.in_transit = self.loop.call_later(rate.transit, self._presume_arrived, call, rate)
        call.is_probe = self.breaker.open
        self.breaker.sending(call.sent_at)
        call.task = SourceTask(self.runner, call.request, call.polls[0].owner.context.copy(), partial(self._end, call))

    def _end(self, call: Call, outcome: Outcome) -> None:
        """Settle the call at its real price, and take in what it showed, whether or not a poll still waits for it."""
        now = self.now()
        polls = self._release(call, now)
        if outcome.price is not None:
            self.account.settle(call.ceiling, outcome.price)
            if outcome.price > call.ceiling * ROUNDING:
                self._raise_ceiling(call, outcome.price)
        if self.limiter.rate and call.in_transit is not None and polls:  # a cancelled call may still be on its way
            call.in_transit.cancel()
            self.limiter.rate.allow_for(now - call.sent_at)
        if outcome.error is None:
            self.breaker.succeeded(call.sent_at)
            if self.resource.cache_size:
                self._cache[call.key] = outcome.copy()
        elif polls and not outcome.refused_request:
            self.breaker.failed(polls[0].owner.number, outcome.error, call.sent_at, now, len(self._joinable))
        if outcome.retry_after is not None:
            self.limiter.keep_quiet(outcome.retry_after)
        for poll in polls:
            self._deliver(poll, outcome if poll is polls[0] else outcome.copy(), now)

    def _said(self, request: Request) -> float:
        quote = self.quote(request)
        return self.resource.cost_of(request.predicate).price if quote is None else quote

    def _raise_ceiling(self, call: Call, price: float) -> None:
        if self.overrun == 1 and not self.least_ceiling:
            log.warning("resource %r: a call cost %g, over its ceiling of %g", self.resource.name, price, call.ceiling)
        if said := self._said(call.request):
            self.overrun = max(self.overrun, price / said)
        else:
            self.least_ceiling = max(self.least_ceiling, price)

    def _deliver(self, poll: PendingPoll, outcome: Outcome, now: float) -> None:
        poll.receive(now, outcome)
        if (delay := poll.retry_delay(now, outcome)) is None:
            poll.on_end()
        else:
            poll.timer = self.loop.call_later(delay, self.submit, poll)

    def _refuse(self, poll: PendingPoll, hindrance: Hindrance) -> None:
        self.abandon(poll)
        poll.hindrance = hindrance
        poll.on_end()

    def _stop(self, call: Call, *, cancel: bool) -> None:
        """End a call that no poll waits for any more."""
        if call.task is None:
            assert call.queued is not None
            self.limiter.withdraw(call.queued)
        elif call.is_probe and not cancel:  # only its response can show that the resource is slow rather than down
            call.task.cancel_later(LONGEST_PROBE)
        elif self._lets_calls_finish and not cancel:
            call.task.cancel_later()
        else:
            call.task.cancel()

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


@asynccontextmanager
async def open_clients(
    resources: Sequence[Resource], account: SpendAccount | None = None, share: float = 1.0
) -> AsyncIterator[dict[str, ResourceClient]]:
    """Start resources, and stop them afterwards. `share` is this process's part of their declared limits."""
    if not (isinstance(share, Real) and 0 < share <= 1):
        raise ConfigError(f"share must be above 0 and at most 1, such as 0.25 for one of four processes, not {share!r}")
    account = account or SpendAccount()
    clients = {resource.name: ResourceClient(resource, account, share) for resource in resources}
    async with AsyncExitStack() as started:
        started.enter_context(closed_by_parent(started))
        for client in clients.values():
            await started.enter_async_context(client.runner)
            started.callback(client.limiter.close)
        yield clients


def _key(request: Request) -> Hashable:
    return request.predicate, request.instance, *request.fields.items()


def _shared(resource: Resource, key: str, share: float) -> int | None:
    declared = getattr(resource, key)
    if declared is None:
        return None
    if (part := int(declared * share * ROUNDING)) < 1:
        raise ConfigError(f"resource {resource.name!r}: a share of {share:g} of {key} = {declared} is under one call")
    return part
