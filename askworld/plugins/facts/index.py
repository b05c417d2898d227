"""Facts filed by key, in flat arrays."""

import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import count

import numpy as np

from askworld.core.arrays import Ints
from askworld.data.tables import TableSource
from askworld.plugins.facts.cache import Arrays
from askworld.plugins.facts.keys import fact_key
from askworld.plugins.facts.table import read_facts, value_fact

MAX_FACTS = 20_000_000
VALUE_ARRAYS = "value", "value_text", "value_starts"  # only in the index of a table that has values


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
        self._values = [arrays[name].data for name in VALUE_ARRAYS if name in arrays]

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
        """By predicate, or by `value_fact`. A fact that is listed twice has its higher score."""
        facts = range(self._fact_starts[number], self._fact_starts[number + 1])
        return {self._name(fact): self._score[fact] for fact in facts}

    def _name(self, fact: int) -> str:
        predicate = self.predicates[self._predicate[fact]]
        if not self._values:
            return predicate
        value, text, starts = self._values
        return value_fact(predicate, str(text[starts[value[fact]] : starts[value[fact] + 1]], "utf-8"))


def name_hash(key: str) -> int:
    """The same in every process, unlike `hash`."""
    return zlib.crc32(key.encode(errors="replace"))


def index_facts(source: TableSource, valued: Collection[str] = ()) -> tuple[list[str], Arrays]:
    """The table's keys by number, and the arrays of a `FactIndex`. `valued` is as for `read_facts`."""
    key_numbers: defaultdict[str, int] = defaultdict(count().__next__)
    predicates: defaultdict[str, int] = defaultdict(count().__next__)
    values: defaultdict[str, int] = defaultdict(count().__next__)
    relations: set[str] = set()
    parts, value_parts = [], []
    for facts in read_facts(source, MAX_FACTS, valued):
        relations.update(name for name, related in zip(facts.predicates, facts.objects, strict=True) if related.strip())
        keyed = _integers(map(key_numbers.__getitem__, map(fact_key, facts.names, facts.objects)))
        parts.append((keyed, _integers(map(predicates.__getitem__, facts.predicates)), facts.scores))
        if valued:
            value_parts.append(_integers(map(values.__getitem__, facts.values)))
    keys = list(key_numbers)
    del key_numbers
    key, predicate, score = map(np.concatenate, zip(*parts, strict=True))
    renumbered = np.empty(len(keys), dtype=np.uint32)
    renumbered[np.argsort(_integers(map(len, keys)), kind="stable")] = np.arange(len(keys))
    keys.sort(key=len)
    order = np.lexsort((score, renumbered[key]))
    hashes = _integers(map(name_hash, keys))
    by_hash = np.argsort(hashes).astype(np.uint32)
    arrays: Arrays = {
        "predicates": np.array(list(predicates)),
        "related": np.array([name in relations for name in predicates]),
        "hashes": hashes[by_hash],
        "by_hash": by_hash,
        "fact_starts": _starts(np.bincount(renumbered[key])),
        "predicate": predicate[order],
        "score": score[order],
    }
    arrays["text"], arrays["text_starts"] = _packed(keys)
    if any(values):
        arrays |= zip(VALUE_ARRAYS, (np.concatenate(value_parts)[order], *_packed(values)), strict=True)
    return keys, arrays


def _packed(texts: Collection[str]) -> tuple[Ints, Ints]:
    """The bytes of all the texts, and where each starts."""
    starts = _starts(_integers(map(len, map(str.encode, texts))))
    return np.frombuffer("".join(texts).encode(), dtype=np.uint8), starts


def _integers(values: Iterable[int]) -> Ints:
    return np.fromiter(values, dtype=np.uint32)


def _starts(sizes: Ints) -> Ints:
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))
