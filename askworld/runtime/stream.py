"""Running many queries: in order, in bounded memory, and no faster than the resources' declared limits can serve."""

import asyncio
import itertools
import math
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from functools import partial

from askworld.core.answer import QueryResult
from askworld.core.query import Limits, Query
from askworld.runtime.client import ResourceClient
from askworld.runtime.engine import Engine

# Answers that may wait behind a slow one, for each query that may run.
READ_AHEAD = 10
# A resource whose quota is used up for longer than this is planned around, not waited for.
LONGEST_HOLD = 90.0
LONGEST_PAUSE = 0.02


async def stream(
    engine: Engine,
    queries: AsyncIterable[Query],
    limits: Callable[[str], Limits],
    at_once: int,
    on_result: Callable[[int, QueryResult], None] | None = None,
) -> AsyncGenerator[QueryResult]:
    """Each result, under the `limits` of its predicate. An error in `queries` comes after the results before it."""
    unread: deque[asyncio.Future[QueryResult]] = deque()
    faults: list[Exception] = []
    running = 0
    # Plain counts and two events, as a queue and semaphores would do work for each query, and not for each turn.
    has_room, has_news = asyncio.Event(), asyncio.Event()

    def ended() -> None:
        nonlocal running
        running -= 1
        has_room.set()

    def report(place: int, result: asyncio.Future[QueryResult]) -> None:
        if on_result is not None and not result.cancelled() and result.exception() is None:
            try:
                on_result(place, result.result())
            except Exception as error:
                faults.append(error)

    async def feed() -> None:
        nonlocal running
        places = itertools.count()
        async for query in queries:
            while running >= at_once or len(unread) >= READ_AHEAD * at_once:
                has_room.clear()
                await has_room.wait()
                await asyncio.sleep(0)  # so that the latest results are taken in before more queries start
            while pause := _hold_off(engine, (current := limits(query.predicate)).deadline):
                await asyncio.sleep(pause)
            unread.append(result := engine.start(query, current, engine.now(), ended))
            if on_result is not None:
                result.add_done_callback(partial(report, next(places)))
            running += 1
            has_news.set()

    # A task of its own, so that answers come out while a slow input is awaited.
    feeder = asyncio.create_task(feed())
    feeder.add_done_callback(lambda _: has_news.set())
    try:
        while unread or not feeder.done():
            if not unread:
                has_news.clear()
                await has_news.wait()
                continue
            result = await unread[0]
            if faults:
                raise faults[0]
            yield result
            unread.popleft()
            has_room.set()
        await feeder
        await asyncio.sleep(0)  # for the last results' `report`
        if faults:
            raise faults[0]
    finally:
        _discard(feeder)
        for future in unread:
            _discard(future)


def _hold_off(engine: Engine, deadline: float) -> float:
    """Seconds to wait before trying to start another query, which would now have to do without a resource."""
    if _all_briefly_out(engine):
        return LONGEST_PAUSE
    if not engine.limited:
        return 0.0
    excess = max(_likely_wait(engine, client) for client in engine.limited) - deadline / 5
    return min(max(excess, 0.001), LONGEST_PAUSE) if excess > 0 else 0.0


def _all_briefly_out(engine: Engine) -> bool:
    """Whether every resource is failing or has asked for quiet, and one may soon be back.

    Then only probes start, or a moment without a network would turn all the remaining queries into "unknown".
    """
    now, soon = engine.now(), False
    for client in engine.clients.values():
        breaker, quiet = client.breaker, client.limiter.quiet_until - now
        if quiet <= 0 and not (breaker.open and (engine.live or breaker.resting(now))):
            return False
        soon |= quiet <= LONGEST_HOLD if quiet > 0 else breaker.lately_opened
    return soon


def _likely_wait(engine: Engine, client: ResourceClient) -> float:
    """How long one more query would queue, if it and each live one needed as many calls as those before them."""
    limiter, rate = client.limiter, client.limiter.rate
    if client.breaker.open or (rate is not None and rate.wait(0) > LONGEST_HOLD):
        return 0.0
    first_guess = min(len(engine.catalog.polls_of[client.resource.name]), 4)
    ahead = math.ceil((len(engine.live) + 1) * (client.calls_wanted + first_guess) / (engine.ended + 1)) - 1
    if engine.live:
        return limiter.backlog(ahead)
    # With nothing running, only the rate limit is sure to make room by itself.
    return 0.0 if rate is None else rate.wait(min(ahead // limiter.size, rate.calls - 1))


def _discard(future: asyncio.Future[QueryResult] | asyncio.Future[None]) -> None:
    if not future.cancel() and not future.cancelled():
        future.exception()  # or asyncio logs that nobody looked
