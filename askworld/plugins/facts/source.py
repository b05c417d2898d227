"""The base of the resource kinds that answer from a table of facts."""

import asyncio
import random
from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from askworld.core.errors import RequestError
from askworld.core.resource import Opinion, Request, Resource, Source
from askworld.data.labels import predicate_key

RECENT_NAMES = 1024  # names whose scores are remembered, as a query polls one name about many predicates


@dataclass
class FactSource(Source):
    """The base of the kinds `kb`, `ckb` and `cmc`, which look each query up in arrays derived from a table.

    Args:
        path: A table of `instance,predicate` or `subject,predicate,object`. In Python it may be a DataFrame.
        field: The query's field to look up in place of its instance.
        simulated_delay: Take about the declared seconds, to stand in for a remote service.
    """

    path: Path
    field: str | None = None
    simulated_delay: bool = False

    @abstractmethod
    def load(self) -> list[str]:
        """Open what is derived from the table, deriving it first if need be. Returns the table's predicates."""

    @abstractmethod
    async def scores(self, request: Request) -> Mapping[str, float]:
        """The scores of the request's name, by predicate."""

    async def start(self, resource: Resource) -> None:
        self._terms = resource.terms()
        self._spellings = {predicate_key(name): name for name in await asyncio.to_thread(self.load)}

    async def poll(self, request: Request) -> Opinion:
        if self.simulated_delay:
            await asyncio.sleep(self._terms.cost_of(request.predicate).seconds * random.lognormvariate(0, 0.2))
        if request.predicate is not None and (spelt := self._spellings.get(predicate_key(request.predicate))):
            request = Request(spelt, request.instance, request.fields)
        scores = await self.scores(request)
        return (scores or None) if request.predicate is None else scores.get(request.predicate)

    def scoring_settings(self) -> dict[str, object]:
        # The facts are left out, since a table may grow without changing what a score means.
        return {"kind": type(self).__name__, "field": self.field}

    def reads(self) -> Collection[str] | None:
        return ["instance" if self.field is None else self.field]

    def name_in(self, request: Request) -> str:
        return request.instance if self.field is None else field_of(request, self.field)


def field_of(request: Request, name: str) -> str:
    try:
        return request.fields[name]
    except KeyError:
        raise RequestError(f"the query has no field {name!r}") from None
