"""Facts filed by key, in flat arrays."""

import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

import numpy as np

from askworld.core.arrays import Ints
from askworld.data.tables import TableSource
from askworld.plugins.facts.cache import Arrays
from askworld.plugins.facts.keys import fact_key
from askworld.plugins.facts.table import read_facts

MAX_FACTS = 20_000_000


class FactIndex:
    """Finds a key by its hash, and gives its facts: predicates with scores. Keys are numbered by length."""

    def __init__(self, arrays: Arrays) -> None:
        self.predicates: list[str] = arrays["predicates"].tolist()
        related = arrays["related"].tolist()
        self.relations = {name for name, relation in zip(self.predicates, related, strict=True) if relation}
        # Reading one item is several times faster from a memoryview than from an array.
        self._text, self._text_starts = arrays["text"].data, arrays["text_starts"].data
        self._hashes, self._by_hash = arrays["hashes"].data, arrays["by_hash"].data
        self._fact_starts = arrays["fact_starts"].data
        self._predicate, self._score = arrays["predicate"].data, arrays["score"].data

    def key(self, number: int) -> str:
        return str(self._text[self._text_starts[number] : self._text_starts[number + 1]], "utf-8")

    def find(self, key: str) -> int | None:
        """The number of exactly this key."""
        wanted = name_hash(key)
        place = bisect_left(self._hashes, wanted)
        while place < len(self._hashes) and self._hashes[place] == wanted:
            if self.key(self._by_hash[place]) == key:
                return self._by_hash[place]
            place += 1
        return None

    def scores(self, number: int) -> dict[str, float]:
        """By predicate. A fact that is listed twice has its higher score."""
        facts = range(self._fact_starts[number], self._fact_starts[number + 1])
        return {self.predicates[self._predicate[fact]]: self._score[fact] for fact in facts}


def name_hash(key: str) -> int:
    """The same in every process, unlike `hash`."""
    return zlib.crc32(key.encode(errors="replace"))


def index_facts(source: TableSource) -> tuple[list[str], Arrays]:
    """The table's keys in the order of their numbers, and the arrays of a `FactIndex`."""
    key_numbers: defaultdict[str, int] = defaultdict(count().__next__)
    predicates: defaultdict[str, int] = defaultdict(count().__next__)
    relations: set[str] = set()
    parts = []
    for facts in read_facts(source, MAX_FACTS):
        relations.update(name for name, related in zip(facts.predicates, facts.objects, strict=True) if related.strip())
        keyed = _integers(map(key_numbers.__getitem__, map(fact_key, facts.names, facts.objects)))
        parts.append((keyed, _integers(map(predicates.__getitem__, facts.predicates)), facts.scores))
    keys = list(key_numbers)
    del key_numbers
    key, predicate, score = map(np.concatenate, zip(*parts, strict=True))
    renumbered = np.empty(len(keys), dtype=np.uint32)
    renumbered[np.argsort(_integers(map(len, keys)), kind="stable")] = np.arange(len(keys))
    keys.sort(key=len)
    order = np.lexsort((score, renumbered[key]))
    hashes = _integers(map(name_hash, keys))
    by_hash = np.argsort(hashes).astype(np.uint32)
    return keys, {
        "predicates": np.array(list(predicates)),
        "related": np.array([name in relations for name in predicates]),
        "text": np.frombuffer("".join(keys).encode(), dtype=np.uint8),
        "text_starts": _starts(_integers(map(len, map(str.encode, keys)))),
        "hashes": hashes[by_hash],
        "by_hash": by_hash,
        "fact_starts": _starts(np.bincount(renumbered[key])),
        "predicate": predicate[order],
        "score": score[order],
    }


def _integers(values: Iterable[int]) -> Ints:
    return np.fromiter(values, dtype=np.uint32)


def _starts(sizes: Ints) -> Ints:
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))
