"""The base of the resource kinds that answer from a table of facts."""

import asyncio
import dataclasses
import random
from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from askworld.core.errors import RequestError
from askworld.core.resource import Opinion, Request, Resource, Source
from askworld.data.labels import predicate_key
from askworld.plugins.facts.cache import Valued
from askworld.plugins.facts.values import FactValues

RECENT_NAMES = 1024  # names whose scores are remembered, as a query polls one name about many predicates


@dataclass
class FactSource(Source):
    """The base of the kinds `kb`, `ckb` and `cmc`, which look each query up in arrays derived from a table.

    Args:
        path: A table of `instance,predicate` or `subject,predicate,object`. In Python it may be a DataFrame.
        field: The query's field to look up in place of its instance.
        simulated_delay: Take about the declared seconds, to stand in for a remote service.
        category: An open predicate whose value is a name's category. A choice among the categories needs no key.
    """

    path: Path
    field: str | None = None
    simulated_delay: bool = False
    _: KW_ONLY
    category: str | None = None
    _valued: Valued = dataclasses.field(default_factory=dict, init=False, repr=False)

    @abstractmethod
    def load(self) -> list[str]:
        """Open what is derived from the table, deriving it first if need be. Returns the table's predicates."""

    @abstractmethod
    async def scores(self, request: Request) -> Mapping[str, float]:
        """The scores of the request's name, by predicate or by `value_fact`."""

    async def start(self, resource: Resource) -> None:
        self._terms = resource.terms()
        self._questions = resource.questions
        self._valued = {predicate_key(name): bool(each.choices) for name, each in resource.questions.items()}
        listed = await asyncio.to_thread(self.load)
        self._spellings = {predicate_key(name): name for name in listed}
        self._values = FactValues(resource, listed, self.category)

    async def poll(self, request: Request) -> Opinion:
        if self.simulated_delay:
            await asyncio.sleep(self._terms.cost_of(request.predicate).seconds * random.lognormvariate(0, 0.2))
        if request.predicate and request.predicate in self._questions:
            scores = await self.scores(request) if self._values.knows(request.predicate) else {}
            return self._values.proposals(request.predicate, scores)
        if request.predicate is not None and (spelt := self._spellings.get(predicate_key(request.predicate))):
            request = Request(spelt, request.instance, request.fields)
        scores = await self.scores(request)
        return (self._values.opinions(scores) or None) if request.predicate is None else scores.get(request.predicate)

    def scoring_settings(self) -> dict[str, object]:
        # The facts are left out, since a table may grow without changing what a score means.
        settings: dict[str, object] = {"kind": type(self).__name__, "field": self.field}
        return settings if self.category is None else settings | {"category": self.category}

    def reads(self) -> Collection[str] | None:
        return ["instance" if self.field is None else self.field]

    def name_in(self, request: Request) -> str:
        return request.instance if self.field is None else field_of(request, self.field)


def field_of(request: Request, name: str) -> str:
    try:
        return request.fields[name]
    except KeyError:
        raise RequestError(f"the query has no field {name!r}") from None
