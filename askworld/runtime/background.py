"""An event loop on a thread of its own, for callers that block."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import AbstractAsyncContextManager, suppress
from typing import Generic, Self, TypeVar

from askworld.core.errors import QueryError
from askworld.runtime.forks import HomeProcess

Value = TypeVar("Value")
Result = TypeVar("Result")
Work = Callable[[], Coroutine[object, object, Result]]


class BackgroundLoop(Generic[Value]):
    """Keeps an async context manager entered until `close`. It works inside a running loop, as a notebook has."""

    def __init__(self, opening: AbstractAsyncContextManager[Value]) -> None:
        self.home = HomeProcess()  # a forked child has no copy of the thread
        self._closing = asyncio.Event()
        self._closed: Future[None] = Future()
        opened: Future[Value] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._hold(opening, opened)), name="askworld", daemon=True
        )
        self._thread.start()
        self.value = opened.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, work: Work[Result]) -> Future[Result]:
        """Start the coroutine that `work` makes."""
        self._check()
        return asyncio.run_coroutine_threadsafe(work(), self._loop)

    def call_soon(self, callback: Callable[[], object]) -> None:
        """Have the loop call it, unless the loop has closed."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(callback)

    def wait(self, work: Work[Result]) -> Result:
        """The result of the coroutine that `work` makes. Ctrl-C cancels it."""
        running = self.submit(work)
        try:
            return self.result(running)
        finally:
            running.cancel()

    def result(self, running: Future[Result]) -> Result:
        """Wait for what was submitted. Raises `QueryError` if closing cut it short."""
        try:
            return running.result()
        except CancelledError:
            self._check()
            raise

    def close(self) -> None:
        if not self.home.is_current:
            return
        self.call_soon(self._closing.set)
        self._closed.result()
        self._thread.join(0.1)  # longer means that a poll is ignoring its cancel

    def _check(self) -> None:
        self.home.check()
        if self._closing.is_set():
            raise QueryError("the world has been closed")

    async def _hold(self, opening: AbstractAsyncContextManager[Value], opened: Future[Value]) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            async with opening as value:
                opened.set_result(value)
                await self._closing.wait()
        except BaseException as error:
            (self._closed if opened.done() else opened).set_exception(error)
        else:
            self._closed.set_result(None)
