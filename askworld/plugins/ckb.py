"""The resource kind `ckb`: candidate facts with confidences, matched approximately."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from rapidfuzz import fuzz

from askworld.core.errors import ConfigError
from askworld.core.resource import Request
from askworld.data.tables import TableSource
from askworld.plugins.facts.cache import Arrays, Valued, cached
from askworld.plugins.facts.index import FactIndex, index_facts
from askworld.plugins.facts.source import RECENT_NAMES
from askworld.plugins.facts.table import PAIR
from askworld.plugins.facts.trigrams import TrigramIndex, index_trigrams
from askworld.plugins.kb import KnowledgeBase


@dataclass
class CandidateKnowledgeBase(KnowledgeBase):
    """Scores confidence × similarity, for the best near match. It also takes the keys of `FactSource`, such as `path`.

    Args:
        min_similarity: How alike two names must be to match, above 0 and up to 1.
    """

    min_similarity: float = 0.8

    def __post_init__(self) -> None:
        if not 0 < self.min_similarity <= 1:
            raise ConfigError(f"min_similarity must be above 0 and at most 1, not {self.min_similarity!r}")

    def load(self) -> list[str]:
        arrays = cached(self.path, "ckb", _index, self._valued)
        self._facts, self._trigrams = FactIndex(arrays), TrigramIndex(arrays)
        self._cached_scores = lru_cache(RECENT_NAMES)(self._best_scores)
        return self._facts.predicates

    async def scores(self, request: Request) -> dict[str, float]:
        scores: dict[str, float] = {}
        for key in self._keys(request):
            # In a thread, since a search takes milliseconds, and would make other queries late.
            scores |= await asyncio.to_thread(self._cached_scores, key)
        return scores

    def scoring_settings(self) -> dict[str, object]:
        return super().scoring_settings() | {"min_similarity": self.min_similarity}

    def _best_scores(self, key: str) -> dict[str, float]:
        best: dict[str, float] = {}
        for number, alike in self._matches(key):
            for predicate, confidence in self._facts.scores(number).items():
                best[predicate] = max(best.get(predicate, 0.0), round(confidence * alike, 6))
        return best

    def _matches(self, key: str) -> Iterator[tuple[int, float]]:
        least = self.min_similarity - 1e-9
        stretch = (2 - least) / least  # names whose lengths differ by more cannot be that alike
        numbers = self._trigrams.candidates(key, len(key) / stretch, len(key) * stretch)
        if (exact := self._facts.find(key)) is not None:
            numbers.append(exact)
        for number in numbers:
            if (alike := similarity(key, self._facts.key(number))) >= least:
                yield number, alike


def similarity(one: str, other: str) -> float:
    """The share of letters that two keys have in common, in any word order. A relation has that of its worse half."""
    if PAIR in one and PAIR in other:
        return min(map(similarity, one.split(PAIR), other.split(PAIR)))
    if PAIR in one or PAIR in other:
        return 0.0
    return max(fuzz.ratio(one, other), fuzz.token_sort_ratio(one, other)) / 100


def _index(table: TableSource, valued: Valued) -> Arrays:
    keys, arrays = index_facts(table, valued)
    return arrays | index_trigrams(keys)
