"""Asking, from asyncio."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Unpack

from askworld.core.answer import Answer
from askworld.core.episode import Limits
from askworld.core.errors import QueryError
from askworld.core.query import Budget, BudgetOptions, Query
from askworld.core.resource import Terms
from askworld.data.queries import FieldValues, Queries, checked_query, each_query
from askworld.model import Model
from askworld.runtime import Engine
from askworld.runtime.stream import stream
from askworld.world.steering import Steering

AT_ONCE = 100


class World:
    """A model and its started resources. Any number of tasks on one event loop may share it."""

    def __init__(self, model: Model, engine: Engine, terms: Mapping[str, Terms]) -> None:
        self.model, self.terms = model, terms
        self.changed_resources = model.catalog.edited_resources(terms)  # in their scoring settings, since recording
        self._engine = engine
        self._steering = Steering(model, terms)

    @property
    def spent(self) -> float:
        """All spending so far, with that of cancelled queries and any that the ledger held."""
        return self._engine.purse.spent

    @property
    def failing(self) -> list[str]:
        """The resources that are being planned around because they keep failing."""
        return [name for name, gate in self._engine.gates.items() if gate.failing]

    async def ask(
        self, predicate: str, instance: str, *, fields: FieldValues | None = None, **budget: Unpack[BudgetOptions]
    ) -> Answer:
        """Answer `predicate(instance)` by the deadline, whatever the resources do. Cancelling it cancels its polls.

        The budget is any of `deadline`, `max_spend`, `mean_spend`, `concurrency`, `precision` and `base_rate`.
        """
        began, checked = self._engine.now(), Budget.of(**budget)
        limits = self._steering.limits(checked)
        answer = await self._engine.start(checked_query(predicate, instance, fields), limits, began)
        self._steering.conclude([answer], checked, limits)
        return answer

    async def ask_many(
        self, queries: Queries, *, at_once: int = AT_ONCE, **budget: Unpack[BudgetOptions]
    ) -> AsyncGenerator[Answer]:
        """Answer queries in order, running up to `at_once` together. Each has the whole budget from when it starts.

        `queries` is a DataFrame, a table's path, or a plain or async iterable of `Query`, tuples or dicts.
        """
        checked = Budget.of(**budget)
        if not (isinstance(at_once, int) and at_once >= 1):
            raise QueryError(f"at_once must be a whole number of at least 1, not {at_once!r}")
        answers = stream(self._engine, each_query(queries), lambda: self._steering.limits(checked), at_once)
        async with aclosing(answers):
            async for answer, limits in answers:
                self._steering.conclude([answer], checked, limits)
                yield answer

    async def run(
        self, queries: Sequence[Query], limits: Limits, on_answer: Callable[[int, Answer], None] | None = None
    ) -> list[Answer]:
        """Answer queries under fixed limits, for a driver with a `Steering` of its own.

        `on_answer` hears of each answer as soon as it exists, with its place in `queries`.
        """
        async with aclosing(stream(self._engine, each_query(queries), lambda: limits, AT_ONCE, on_answer)) as answers:
            return [answer async for answer, _ in answers]
