"""Running one resource's source, on the loop or in threads, so that nothing it does can reach the caller."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context, copy_context
from functools import partial
from typing import Any, Self

from askworld.core.departure import on_departure
from askworld.core.errors import ConfigError, PollError
from askworld.core.resource import Request, Resource, Source
from askworld.runtime.outcome import describe
from askworld.runtime.threads import DaemonThreads
from askworld.runtime.unsettled import UnsettledCalls

# How long a call that nobody waits for may go on before it is cancelled, or cancelled again.
GRACE = 2.0

log = logging.getLogger("askworld")


class SourceRunner:
    """Starts a source on entry and stops it on exit. It applies no limits, prices or retries."""

    def __init__(self, resource: Resource) -> None:
        assert isinstance(resource.source, Source)
        self.resource, self.source = resource, resource.source
        self.name = f"askworld-{resource.name}"  # of its tasks and threads
        self.loop = asyncio.get_running_loop()
        self.call: Callable[[Any], Any] = self.source.poll_many if resource.batch_size > 1 else self.source.poll
        self.threads = None if inspect.iscoroutinefunction(self.call) else DaemonThreads(self.name)
        self.tasks: set[asyncio.Task[None]] = set()
        self.unsettled = UnsettledCalls(tells_departure=self.source.tells_departure)

    async def __aenter__(self) -> Self:
        try:
            await self.source.start(self.resource)
        except Exception as error:
            name = f"resource {self.resource.name!r}: "
            raise ConfigError(name + describe(error).removeprefix(name)) from None
        if self.threads is not None:
            self.threads.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        for _attempt in range(5):  # a source may swallow a cancel, but cannot hold up closing for long
            if self.tasks:
                for task in self.tasks:
                    self.loop.call_soon(task.cancel)
                await asyncio.wait(self.tasks, timeout=0.05)
        if self.threads is not None:
            self.threads.close()
        try:
            await self.source.stop()
        except Exception as error:
            log.warning("resource %r did not stop cleanly: %s", self.resource.name, describe(error))

    async def result_of(self, request: Request | Sequence[Request]) -> object:
        """What the source returns or raises."""
        ended: asyncio.Queue[object] = asyncio.Queue()
        run = SourceTask(self, request, copy_context(), ended.put_nowait)
        try:
            return await ended.get()
        finally:
            run.cancel()


class SourceTask:
    """One call to a source. `done` gets what it returns or raises, which may be long after `cancel`."""

    __slots__ = ("_away", "_context", "_done", "_reaper", "_request", "_runner", "_task")

    def __init__(
        self,
        runner: SourceRunner,
        request: Request | Sequence[Request],
        context: Context,
        done: Callable[[object], None],
    ) -> None:
        self._runner, self._request, self._context = runner, request, context
        self._done: Callable[[object], None] | None = done
        self._task: asyncio.Task[None] | None = None
        self._reaper: asyncio.TimerHandle | None = None
        self._away = 0  # its requests, once the source has said that they left
        if runner.source.tells_departure:
            context.run(on_departure.set, self._depart)
        if runner.threads is None:
            self._continue(None)
        else:
            runner.threads.run(partial(context.run, runner.call, request), self._returned)

    def cancel(self) -> None:
        if self._task is not None:
            # In the next turn, by which time the task has begun and will see the cancel.
            self._runner.loop.call_soon(self._task.cancel)
        self.cancel_later()

    def cancel_later(self, seconds: float = GRACE) -> None:
        if self._done is not None:
            self._reaper = self._runner.loop.call_later(seconds, self.cancel)

    def _depart(self) -> None:
        if not self._away and self._done is not None:
            self._away = 1 if isinstance(self._request, Request) else len(self._request)
            self._runner.unsettled.count_away(self._away)

    def _returned(self, result: object) -> None:
        if inspect.isawaitable(result):  # such as a lambda's
            self._continue(result)
        else:
            self._end(result)

    def _continue(self, begun: Awaitable[object] | None) -> None:
        runner = self._runner
        self._task = runner.loop.create_task(self._await(begun), name=runner.name, context=self._context)
        runner.tasks.add(self._task)

    async def _await(self, begun: Awaitable[object] | None) -> None:
        try:
            result = await (begun or self._runner.call(self._request))
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            self._end(error)
        else:
            self._end(result)

    def _end(self, result: object) -> None:
        assert self._done is not None
        if self._away:
            self._runner.unsettled.count_away(-self._away)
        elif self._runner.source.tells_departure and isinstance(result, asyncio.CancelledError):
            result = PollError("the call was cancelled before it left", price=0.0)
        if self._task is not None:
            self._runner.tasks.remove(self._task)
        if self._reaper is not None:
            self._reaper.cancel()
        done, self._done, self._task = self._done, None, None
        done(result)
