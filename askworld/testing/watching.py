"""Seeing what a source does while the runtime drives it."""

import asyncio
import inspect
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from askworld.core.resource import Priced, Request, Resource, Source
from askworld.runtime.outcome import describe


class SourceMonitor(Source):
    """Wraps a source to note what the runtime would hide: the prices it reports, and an error in `stop`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.prices: list[tuple[Request, float]] = []
        self.stop_error: str | None = None

    async def start(self, resource: Resource) -> None:
        await self.source.start(resource)

    async def stop(self) -> None:
        try:
            await self.source.stop()
        except Exception as error:
            self.stop_error = describe(error)

    def defaults(self) -> Mapping[str, Any]:
        return self.source.defaults()

    def quote(self, request: Request) -> float | None:
        return self.source.quote(request)

    def poll(self, request: Request) -> Any:
        return self._noted(request, self.source.poll(request))

    def poll_many(self, requests: Sequence[Request]) -> Any:
        return self.source.poll_many(requests)

    def _noted(self, request: Request, opinion: object) -> object:
        if isinstance(opinion, Priced) and isinstance(opinion.price, float | int):
            self.prices.append((request, opinion.price))
        return opinion


class AsyncSourceMonitor(SourceMonitor):
    """Runs each poll as a task of its own, so that it can be cancelled and seen to end."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.task: asyncio.Future[object] | None = None
        self.began = asyncio.Event()

    async def poll(self, request: Request) -> Any:
        self.task = asyncio.ensure_future(self.source.poll(request))  # type: ignore[arg-type]
        self.began.set()
        return self._noted(request, await self.task)

    async def poll_many(self, requests: Sequence[Request]) -> Any:
        self.task = asyncio.ensure_future(self.source.poll_many(requests))  # type: ignore[arg-type]
        self.began.set()
        return await self.task


def watch(source: Source, *, batched: bool = False) -> SourceMonitor:
    is_async = inspect.iscoroutinefunction(source.poll_many if batched else source.poll)
    return AsyncSourceMonitor(source) if is_async else SourceMonitor(source)


@contextmanager
def stalls(longer_than: float) -> Iterator[list[float]]:
    """Collect the seconds of each step that holds the loop for too long, as asyncio's debug mode times them.

    Unlike a heartbeat, this seldom mistakes a busy machine for a blocking call.
    """
    found: list[float] = []

    def collect(record: logging.LogRecord) -> bool:
        if is_stall := str(record.msg).startswith("Executing %s took"):
            found.append(float(record.args[-1]))  # type: ignore[arg-type,index]
        return not is_stall

    loop, log = asyncio.get_running_loop(), logging.getLogger("asyncio")
    debug, limit, level = loop.get_debug(), loop.slow_callback_duration, log.level
    loop.set_debug(True)
    loop.slow_callback_duration = longer_than
    log.setLevel(logging.WARNING)
    log.addFilter(collect)
    try:
        yield found
    finally:
        log.removeFilter(collect)
        log.setLevel(level)
        loop.slow_callback_duration = limit
        loop.set_debug(debug)
