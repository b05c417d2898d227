"""Sending many requests in one call, to a source that takes them so."""

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from askworld.core.errors import PollError
from askworld.core.resource import Priced, Request, Resource
from askworld.runtime.limiter import Limiter, RateLimit, Send
from askworld.runtime.outcome import Outcome
from askworld.runtime.pending_poll import PendingPoll
from askworld.runtime.runner import GRACE, SourceRunner, SourceTask


class BatchItem:
    """One request of a `BatchCall`. It is cancelled like a `SourceTask`, but the call goes on for the others."""

    def __init__(self, call: "BatchCall", request: Request, ceiling: float, done: Callable[[object], None]) -> None:
        self.call, self.request, self.ceiling, self.done = call, request, ceiling, done

    def cancel(self) -> None:
        self.call.give_up(self, 0.0)

    def cancel_later(self, seconds: float = GRACE) -> None:
        self.call.give_up(self, seconds)


class BatchCall:
    """Requests that leave together. `on_end` is called before any of them is handed its outcome."""

    def __init__(self, runner: SourceRunner, on_end: Callable[[], None]) -> None:
        self._runner, self._on_end = runner, on_end
        self.items: list[BatchItem] = []
        self.leader: PendingPoll  # the first, whose query answers for the call
        self._given_up: dict[BatchItem, float] = {}  # with how long each may still go on

    def add(self, poll: PendingPoll, ceiling: float, done: Callable[[object], None]) -> BatchItem:
        if not self.items:
            self.leader = poll
        self.items.append(item := BatchItem(self, poll.request, ceiling, done))
        return item

    def launch(self) -> None:
        if self.items:
            context = self.leader.owner.context.copy()
            self._task = SourceTask(self._runner, [item.request for item in self.items], context, self._end)
        else:
            self._on_end()

    def give_up(self, item: BatchItem, seconds: float) -> None:
        self._given_up[item] = seconds
        if len(self._given_up) == len(self.items):
            self._task.cancel_later(max(self._given_up.values()))

    def _end(self, result: object) -> None:
        self._on_end()
        requests, ceilings = [item.request for item in self.items], [item.ceiling for item in self.items]
        for item, outcome in zip(self.items, outcomes(result, requests, self._runner.resource, ceilings), strict=True):
            item.done(outcome)


class BatchLimiter(Limiter):
    """Queues requests, and counts calls. A call is filled as it leaves, so a wait for a limit makes it fuller."""

    def __init__(self, slots: float, rate: RateLimit | None, runner: SourceRunner) -> None:
        super().__init__(slots, rate, runner.resource.seconds)
        self.size, self._runner = runner.resource.batch_size, runner
        self.filling: BatchCall
        self._send_by = math.inf
        self._alone: set[Send] = set()

    def has_room(self, now: float) -> bool:
        return False

    def enter_for(self, send: Send, poll: PendingPoll, now: float) -> None:
        """Queue the request of a poll, whose deadline limits how long it waits for company."""
        # A small part of its patience, so that the rest is left for the limits.
        linger = min(self._runner.resource.batch_wait, poll.patience(now) / 4)
        self._send_by = min(self._send_by if self._queue else math.inf, now + linger)
        if poll.trace is not None and poll.trace.refused_request:
            self._alone.add(send)
        self.enter(send, now)
        self._freed.set()

    def withdraw(self, send: Send) -> None:
        self._alone.discard(send)
        super().withdraw(send)

    def leave(self, seconds: float) -> None:
        """A request holds no slot of its own."""

    async def _gather(self) -> None:
        while len(self._queue) < self.size and (left := self._send_by - self._now()) > 0.001:
            self._freed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._freed.wait()

    def _send_next(self) -> None:
        first, began = next(iter(self._queue)), self._now()
        together = (send for send in self._queue if send not in self._alone)
        sends = [first] if first in self._alone else list(islice(together, self.size))
        self._alone.discard(first)
        self.filling = BatchCall(self._runner, lambda: Limiter.leave(self, self._now() - began))

        def fill() -> None:
            for send in sends:
                del self._queue[send]
                send()
            self.filling.launch()

        self._send(fill)


def outcomes(
    result: object, requests: Sequence[Request], resource: Resource, ceilings: Sequence[float]
) -> list[Outcome]:
    """An outcome for each request, from what `poll_many` returned or raised. A call's price is split by `ceilings`."""
    whole = Outcome.of(Priced(None, result.price), requests[0], resource) if isinstance(result, Priced) else None
    opinions = _listed(result.opinion if isinstance(result, Priced) else result, len(requests))
    if whole is not None and whole.error is not None:
        return [whole] * len(requests)
    if isinstance(opinions, BaseException):
        failure = Outcome.of(opinions, requests[0], resource)
        # One request may have spoilt the call for all, so each is tried again in a call of its own.
        found = [replace(failure, retry=True) if failure.refused_request and len(requests) > 1 else failure]
        found, whole = found * len(requests), whole or failure
    else:
        found = [Outcome.of(opinion, request, resource) for opinion, request in zip(opinions, requests, strict=True)]
    if whole is None or whole.price is None:
        return found
    weights = ceilings if any(ceilings) else [1.0] * len(requests)
    unit = whole.price / sum(weights)
    return [replace(outcome, price=unit * weight) for outcome, weight in zip(found, weights, strict=True)]


def _listed(result: object, count: int) -> list[object] | BaseException:
    if isinstance(result, BaseException):
        return result
    if not isinstance(result, Iterable) or isinstance(result, str | bytes | Mapping):
        return PollError(f"a batch needs a list with an opinion for each request, not a {type(result).__name__}")
    try:
        opinions = list(result)
    except Exception as error:
        return error
    return opinions if len(opinions) == count else PollError(f"{len(opinions)} opinions came for {count} requests")
