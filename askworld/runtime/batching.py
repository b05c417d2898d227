"""Sending many requests in one call, to a source that takes them so."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from askworld.core.errors import PollError
from askworld.core.resource import Priced, Request, Resource
from askworld.runtime.call import Call
from askworld.runtime.clock import wait_at_most
from askworld.runtime.limiter import Limiter, RateLimit, Send
from askworld.runtime.outcome import Outcome
from askworld.runtime.runner import SourceRunner, SourceTask


class Batch:
    """Calls that leave as one. `on_end` is called before any of them is handed its outcome."""

    def __init__(self, runner: SourceRunner, on_end: Callable[[], None]) -> None:
        self._runner, self._on_end = runner, on_end
        self._calls: list[Call] = []
        self._given_up: list[float] = []  # for each call that nobody waits for, how long it may still go on

    def add(self, call: Call) -> None:
        self._calls.append(call)
        call.task, call.leader = self, self._calls[0].polls[0]

    def launch(self) -> None:
        if self._calls:
            context = self._calls[0].polls[0].owner.context.copy()
            self._task = SourceTask(self._runner, [call.request for call in self._calls], context, self._end)
        else:
            self._on_end()

    def cancel(self) -> None:
        self.cancel_later(0.0)

    def cancel_later(self, seconds: float) -> None:
        """Give up one of the calls. The batch goes on for as long as any other is wanted."""
        self._given_up.append(seconds)
        if len(self._given_up) == len(self._calls):
            self._task.cancel_later(max(self._given_up))

    def _end(self, result: object) -> None:
        self._on_end()
        requests, ceilings = [call.request for call in self._calls], [call.ceiling for call in self._calls]
        for call, outcome in zip(self._calls, outcomes(result, requests, self._runner.resource, ceilings), strict=True):
            call.end(outcome)


class BatchLimiter(Limiter):
    """Queues calls, and counts batches. A batch is filled as it leaves, so a wait for a limit makes it fuller."""

    def __init__(self, slots: float, rate: RateLimit | None, runner: SourceRunner, send: Send) -> None:
        super().__init__(slots, rate, runner.resource.seconds, send)
        self.size, self._runner = runner.resource.batch_size, runner
        self.filling: Batch
        self._send_by = math.inf
        self._alone: set[Call] = set()

    def has_room(self, now: float) -> bool:
        return False

    def enter(self, call: Call, now: float) -> None:
        """Queue the call. Its poll's deadline limits how long it waits for company."""
        poll = call.polls[0]
        # A small part of its patience, so that the rest is left for the limits.
        linger = min(self._runner.resource.batch_wait, poll.patience(now) / 4)
        self._send_by = min(self._send_by if self._queue else math.inf, now + linger)
        if poll.trace is not None and poll.trace.refused_request:
            self._alone.add(call)
        super().enter(call, now)
        self._freed.set()

    def withdraw(self, call: Call) -> None:
        self._alone.discard(call)
        super().withdraw(call)

    def leave(self, seconds: float) -> None:
        """A call holds no slot of its own."""

    async def _gather(self) -> None:
        while len(self._queue) < self.size and (left := self._send_by - self._now()) > 0.001:
            self._freed.clear()
            await wait_at_most(left, self._freed)

    def _send_next(self, now: float) -> None:
        first = next(iter(self._queue))
        together = (call for call in self._queue if call not in self._alone)
        calls = [first] if first in self._alone else list(islice(together, self.size))
        self._alone.discard(first)
        self.filling = Batch(self._runner, lambda: Limiter.leave(self, self._now() - now))
        for call in calls:
            del self._queue[call]
            self._send(call, now)
        self.filling.launch()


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
