"""The resource kind `kb`: exact lookup of normalised names in a table of facts."""

from collections.abc import Collection
from dataclasses import dataclass

from askworld.core.resource import Request
from askworld.plugins.facts.cache import cached
from askworld.plugins.facts.index import FactIndex, index_facts
from askworld.plugins.facts.keys import fact_key
from askworld.plugins.facts.source import FactSource, field_of


@dataclass
class KnowledgeBase(FactSource):
    """Scores a listed fact 1, or its confidence, and has no opinion of any other. Its keys are `FactSource`'s.

    About a choice or an open value, it proposes the objects that are listed for a name, or the name's categories.
    """

    def load(self) -> list[str]:
        self._facts = FactIndex(cached(self.path, "kb", lambda *table: index_facts(*table)[1], self._valued))
        return self._facts.predicates

    async def scores(self, request: Request) -> dict[str, float]:
        # It runs on the loop, since a lookup takes less time than handing it to a thread would.
        scores: dict[str, float] = {}
        for key in self._keys(request):
            if (number := self._facts.find(key)) is not None:
                scores |= self._facts.scores(number)
        return scores

    def reads(self) -> Collection[str] | None:
        return [*(super().reads() or ()), *(("subject", "object") if self._facts.relations else ())]

    def _keys(self, request: Request) -> list[str]:
        """What to look up: the name for a category, the fields `subject` and `object` for a relation, or both."""

        def pair() -> str:
            return fact_key(field_of(request, "subject"), field_of(request, "object"))

        if request.predicate in self._facts.relations:
            return [pair()]
        name = fact_key(self.name_in(request))
        if request.predicate is not None or not self._facts.relations:
            return [name]
        return [name, pair()] if {"subject", "object"} <= {*map(str.lower, request.fields)} else [name]
