"""Asking, from asyncio."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import Unpack

from askworld.core.answer import Answer
from askworld.core.errors import QueryError
from askworld.core.query import Budget, BudgetOptions
from askworld.data.queries import FieldValues, Queries, checked_query, each_query
from askworld.model import Model
from askworld.runtime.engine import Engine
from askworld.runtime.forks import HomeProcess
from askworld.runtime.stream import stream
from askworld.world.steering import Steering

AT_ONCE = 100


class World:
    """A model and its started resources, from `askworld.open`. Any number of tasks on one event loop may share it."""

    def __init__(self, model: Model, engine: Engine, steering: Steering) -> None:
        self.model, self.engine, self.steering = model, engine, steering
        steering.on_spare = engine.trials.offer
        self._home = HomeProcess()

    @property
    def spent(self) -> float:
        """All spending so far, with that of cancelled queries and any that the ledger held."""
        return self.engine.account.spent

    @property
    def failing(self) -> list[str]:
        """The resources that are being planned around because they keep failing."""
        return [name for name, client in self.engine.clients.items() if client.breaker.open]

    @property
    def changed_resources(self) -> list[str]:
        """The resources whose scoring settings, or whose responses, are no longer those that were recorded."""
        return [*dict.fromkeys(self.steering.verdicts.certificates.edited + self.steering.monitor.changed)]

    async def ask(
        self, predicate: str, instance: str, *, fields: FieldValues | None = None, **budget: Unpack[BudgetOptions]
    ) -> Answer:
        """Answer `predicate(instance)` by the deadline, whatever the resources do. Cancelling it cancels its polls.

        Args:
            predicate: One that the model was trained on.
            instance: What the question is about.
            fields: Named text about the instance, for resources that need more than its name.
            **budget: See `BudgetOptions`.

        Raises:
            QueryError: The query or its budget makes no sense, or the world is closed.
        """
        self._home.check()
        began, checked = self.engine.now(), Budget.of(**budget)
        query = checked_query(predicate, instance, fields)
        result = await self.engine.start(query, self.steering.limits(checked, predicate), began)
        return self.steering.answer(result, checked)

    async def ask_many(
        self, queries: Queries, *, at_once: int = AT_ONCE, **budget: Unpack[BudgetOptions]
    ) -> AsyncGenerator[Answer]:
        """Answer many queries, no faster than the resources' declared limits can serve.

        Args:
            queries: A DataFrame, a table's path, or a plain or async iterable of `Query`, tuples or dicts.
            at_once: The most queries to run together.
            **budget: See `BudgetOptions`. Each query has all of it, from when that query starts.

        Yields:
            The answers, in the order of the queries.

        Raises:
            QueryError: As for `ask`, after the answers to the queries before the bad one.
        """
        self._home.check()
        checked = Budget.of(**budget)
        if not (isinstance(at_once, int) and at_once >= 1):
            raise QueryError(f"at_once must be a whole number of at least 1, not {at_once!r}")
        results = stream(self.engine, each_query(queries), partial(self.steering.limits, checked), at_once)
        async with aclosing(results):
            async for result in results:
                yield self.steering.answer(result, checked)
                self._home.check()
