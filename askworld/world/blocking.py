"""Asking, from scripts and notebooks."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, aclosing
from functools import partial
from queue import SimpleQueue
from typing import Unpack

from askworld.core.answer import Answer
from askworld.core.query import BudgetOptions
from askworld.data.queries import FieldValues, QueryLike, each_item
from askworld.data.tables import TableSource
from askworld.runtime.background import BackgroundLoop
from askworld.runtime.stream import READ_AHEAD
from askworld.world.world import AT_ONCE, World

END: QueryLike = []  # known by its identity


class BlockingWorld:
    """A `World` whose methods block. It has a loop and a thread of its own, so any thread may call it."""

    def __init__(self, opening: AbstractAsyncContextManager[World]) -> None:
        self._background = BackgroundLoop(opening)
        self._world = self._background.value
        self.model = self._world.model

    @property
    def spent(self) -> float:
        """See `World.spent`."""
        return self._world.spent

    @property
    def failing(self) -> list[str]:
        """See `World.failing`."""
        return self._world.failing

    @property
    def changed_resources(self) -> list[str]:
        """See `World.changed_resources`."""
        return self._world.changed_resources

    def ask(
        self, predicate: str, instance: str, *, fields: FieldValues | None = None, **budget: Unpack[BudgetOptions]
    ) -> Answer:
        """See `World.ask`."""
        return self._background.wait(lambda: self._world.ask(predicate, instance, fields=fields, **budget))

    def ask_many(
        self, queries: Iterable[QueryLike] | TableSource, *, at_once: int = AT_ONCE, **budget: Unpack[BudgetOptions]
    ) -> Iterator[Answer]:
        """See `World.ask_many`."""
        inbox: asyncio.Queue[QueryLike] = asyncio.Queue()
        outbox: SimpleQueue[Answer | None] = SimpleQueue()
        faults: list[Exception] = []

        def read() -> Iterator[QueryLike]:
            try:
                yield from each_item(queries)
            except Exception as error:  # it must wait for the answers before it, which are paid for
                faults.append(error)
            yield END

        async def items() -> AsyncIterator[QueryLike]:
            while (item := await inbox.get()) is not END:
                yield item

        async def relay() -> None:
            async with aclosing(self._world.ask_many(items(), at_once=at_once, **budget)) as answers:
                async for answer in answers:
                    outbox.put(answer)

        running = self._background.submit(relay)
        running.add_done_callback(lambda _: outbox.put(None))
        try:
            # The input is read on this thread: it may block, or be a database cursor that no other thread may use.
            ahead = 0
            for item in read():
                self._background.call_soon(partial(inbox.put_nowait, item))
                ahead += 1
                while item is END or ahead > READ_AHEAD * at_once or not outbox.empty():
                    if (answer := outbox.get()) is None:
                        self._background.result(running)
                        if faults:
                            raise faults[0]
                        return
                    ahead -= 1
                    yield answer
                    self._background.home.check()
        finally:
            if self._background.home.is_current:
                running.cancel()

    def close(self) -> None:
        """Stop the resources. Queries that are still running raise `QueryError`."""
        self._background.close()
