"""Keeping a forked child away from the threads, connections and event loop that belong to its parent."""

import asyncio
import os
import select
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager

from askworld.core.errors import QueryError

_started: dict[AsyncExitStack, asyncio.AbstractEventLoop] = {}
_inherited: list[AsyncExitStack] = []  # held, so that no finalizer closes what the parent still uses


class HomeProcess:
    """The process in which something was opened."""

    def __init__(self) -> None:
        self._id = os.getpid()

    @property
    def is_current(self) -> bool:
        return self._id == os.getpid()

    def check(self) -> None:
        if not self.is_current:
            raise QueryError("this world was opened before a fork, and works only in the parent; open one in the child")


@contextmanager
def closed_by_parent(started: AsyncExitStack) -> Iterator[None]:
    """In a child that is forked meanwhile, leaving `started` closes nothing."""
    _started[started] = asyncio.get_running_loop()
    try:
        yield
    finally:
        _started.pop(started, None)


def _leave_to_parent() -> None:
    while _started:
        started, loop = _started.popitem()
        _inherited.append(started.pop_all())
        # Parent and child share one epoll set, so a loop that closed here would leave the parent deaf to its sockets.
        selector = getattr(loop, "_selector", None)
        if sys.platform == "linux" and selector is not None and hasattr(selector, "fileno"):
            with select.epoll() as empty:
                os.dup2(empty.fileno(), selector.fileno(), inheritable=False)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_to_parent)
