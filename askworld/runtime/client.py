"""The one way to a resource, for every query in a process."""

import asyncio
import math
from collections.abc import AsyncIterator, Hashable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from numbers import Real
from typing import TYPE_CHECKING

from askworld.core.episode import ROUNDING
from askworld.core.errors import ConfigError
from askworld.core.resource import Resource
from askworld.runtime.account import SpendAccount
from askworld.runtime.breaker import Breaker
from askworld.runtime.cache import Cache
from askworld.runtime.call import Call
from askworld.runtime.clock import running_clock
from askworld.runtime.limiter import Limiter, Window
from askworld.runtime.outcome import Outcome
from askworld.runtime.runner import Runner

if TYPE_CHECKING:
    from askworld.runtime.pending_poll import PendingPoll

THREADS = 64  # for a plain function that declares no `max_concurrency`


class ResourceClient:
    """Answers a poll from the cache, merges it with its twin, sends it in its turn, or refuses it."""

    def __init__(self, resource: Resource, purse: SpendAccount, share: float) -> None:
        self.resource, self.purse, self.runner = resource, purse, Runner(resource)
        self.loop, self.now = asyncio.get_running_loop(), running_clock()
        rate, slots = _shared(resource, "rate_limit", share), _shared(resource, "max_concurrency", share)
        # Unlike a declared cap, which is the server's, this one only guards the process.
        guard = self.runner.source.defaults().get("max_concurrency", THREADS if self.runner.threads else math.inf)
        window = Window(rate, resource.rate_period) if rate else None
        self.limiter = Limiter(slots or guard, window, resource.seconds)
        # A server goes on with a cancelled call, so only the response shows that its slot is free again.
        self.lets_calls_finish = bool(slots) and self.runner.source.outlives_cancel
        self.breaker = Breaker(resource.name)
        self.calls: dict[Hashable, Call] = {}  # those that a twin may still join
        self.wanted = 0  # calls that polls have needed so far, made or not
        self._overloaded_until = -math.inf
        self._cache = Cache(resource.cache_size, resource.cache_seconds) if resource.cache_size else None

    @property
    def failing(self) -> bool:
        """Whether its circuit breaker is open."""
        return self.breaker.open

    def submit(self, errand: "PendingPoll") -> None:
        """Make one attempt. The errand hears of it through `refused`, or through `sent` and then `landed`."""
        request, now = errand.request, self.now()
        key = request.predicate, request.instance, *request.fields.items()
        if self._cache is not None and (scores := self._cache.get(key, now)) is not None:
            errand.sent(now, own=False)
            errand.landed(Outcome(scores))
        elif (call := self.calls.get(key)) is not None:
            errand.call = call
            call.riders.append(errand)
            if call.sent is not None:
                errand.sent(now, own=False)
        else:
            self._call(key, errand, now)

    def learn(self, call: Call, outcome: Outcome, riders: Sequence["PendingPoll"]) -> None:
        """Take in what a call showed, whether or not anyone still waits for it."""
        assert call.sent is not None
        if outcome.error is None:
            self.breaker.succeeded(call.sent)
            if self._cache is not None:
                self._cache.put(call.key, outcome.scores, self.now())
        elif riders and outcome.sent:
            self.blame(call, riders[0], outcome.error)
        if outcome.price < call.price:
            self.purse.refund(call.price - outcome.price)
        if outcome.retry_after is not None:
            self.limiter.keep_quiet(outcome.retry_after)

    def blame(self, call: Call, rider: "PendingPoll", error: str) -> None:
        assert call.sent is not None
        self.breaker.failed(rider.asker.number, error, call.sent, self.now(), len(self.calls))

    def _call(self, key: Hashable, errand: "PendingPoll", now: float) -> None:
        self.wanted += 1
        if self.breaker.resting(now) and errand.asker.due < math.inf:
            errand.refused("failing")
        elif not (self.limiter.has_room(now) or self._worth_queueing(errand, now)):
            errand.refused("busy")
        else:
            errand.call = self.calls[key] = Call(self, key, errand)
            self.limiter.enter(errand.call.send, now)

    def _worth_queueing(self, errand: "PendingPoll", now: float) -> bool:
        patience = errand.patience(now)
        # While more is wanted than it can serve, a long queue serves no more, and eats every query's time.
        if self.limiter.wait(now) <= (patience / 3 if now < self._overloaded_until else patience):
            return True
        self._overloaded_until = now + patience
        return False


@asynccontextmanager
async def open_clients(
    resources: Sequence[Resource], purse: SpendAccount | None = None, share: float = 1.0
) -> AsyncIterator[dict[str, ResourceClient]]:
    """Start resources, and stop them afterwards. `share` is this process's part of their declared limits."""
    if not (isinstance(share, Real) and 0 < share <= 1):
        raise ConfigError(f"share must be above 0 and at most 1, such as 0.25 for one of four processes, not {share!r}")
    purse = purse or SpendAccount()
    gates = {resource.name: ResourceClient(resource, purse, share) for resource in resources}
    async with AsyncExitStack() as started:
        for gate in gates.values():
            await started.enter_async_context(gate.runner)
            started.callback(gate.limiter.close)
        yield gates


def _shared(resource: Resource, key: str, share: float) -> int | None:
    declared = getattr(resource, key)
    if declared is None:
        return None
    if (part := int(declared * share * ROUNDING)) < 1:
        raise ConfigError(f"resource {resource.name!r}: a share of {share:g} of {key} = {declared} is under one call")
    return part
