"""The base of the resource kinds that answer from a table of facts."""

import asyncio
import random
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from askworld.core.errors import RequestError
from askworld.core.resource import Opinion, Request, Resource, Source
from askworld.data.labels import predicate_key

RECENT_NAMES = 1024  # one query polls the same name about many predicates


@dataclass
class FactSource(Source):
    """Looks each query's instance up in what it has derived from a table."""

    path: Path  # or in Python, a DataFrame
    field: str | None = None  # the field to look up in place of the instance
    simulated_delay: bool = False  # take about the declared seconds, to stand in for a remote service

    @abstractmethod
    def load(self) -> list[str]:
        """Open what is derived from the table, deriving it first if need be. Returns the table's predicates."""

    @abstractmethod
    async def look_up(self, request: Request) -> Opinion: ...

    async def start(self, resource: Resource) -> None:
        self._terms = resource.terms()
        self._spellings = {predicate_key(name): name for name in await asyncio.to_thread(self.load)}

    async def poll(self, request: Request) -> Opinion:
        if self.simulated_delay:
            await asyncio.sleep(self._terms.cost_of(request.predicate).seconds * random.lognormvariate(0, 0.2))
        if request.predicate is not None and (spelt := self._spellings.get(predicate_key(request.predicate))):
            request = Request(spelt, request.instance, request.fields)
        return await self.look_up(request)

    def scoring_settings(self) -> dict[str, object]:
        # Not the facts themselves: a table may grow without changing what a score means.
        return {"kind": type(self).__name__, "field": self.field}

    def name_in(self, request: Request) -> str:
        return request.instance if self.field is None else field_of(request, self.field)


def field_of(request: Request, name: str) -> str:
    try:
        return request.fields[name]
    except KeyError:
        raise RequestError(f"the query has no field {name!r}") from None


def opinion_for(request: Request, scores: Mapping[str, float]) -> Opinion:
    """The part of a name's scores, by predicate, that a poll asks for."""
    return (scores or None) if request.predicate is None else scores.get(request.predicate)
