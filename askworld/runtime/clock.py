"""The time."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

Clock = Callable[[], float]


def running_clock() -> Clock:
    """The system's clock, unless a test has given the loop a virtual one. uvloop's stands still during a turn."""
    loop = asyncio.get_running_loop()
    virtual = isinstance(loop, asyncio.BaseEventLoop) and type(loop).time is not asyncio.BaseEventLoop.time
    return loop.time if virtual else time.monotonic


def wall_clock() -> Clock:
    """Seconds since 1970, which mean the same to another process. They follow a test's virtual clock too."""
    if (clock := running_clock()) is time.monotonic:
        return time.time
    offset = time.time() - clock()
    return lambda: offset + clock()


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    """Return when the event is set, or the time is up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def rounded(seconds: float) -> float:
    """To the microsecond, in a fifth of the time that `round` takes."""
    return (seconds * 1e6 + 0.5) // 1 / 1e6
