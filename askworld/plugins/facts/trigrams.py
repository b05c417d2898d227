"""An inverted index of letter triples, which finds the few keys worth comparing with a name."""

from collections.abc import Sequence

import numpy as np

from askworld.core.arrays import Bools, Ints
from askworld.plugins.facts.cache import Arrays
from askworld.plugins.facts.table import PAIR

CHUNK_KEYS = 1 << 16
# These two bound the work of a lookup, whatever the size of the table.
MAX_POSTINGS = 80_000
MAX_CANDIDATES = 128


class TrigramIndex:
    """For each trigram, its postings: the sorted numbers of the keys that hold it, and so from short to long."""

    def __init__(self, arrays: Arrays) -> None:
        self._grams, self._starts, self._postings = arrays["grams"], arrays["gram_starts"], arrays["postings"]
        self._lengths = arrays["lengths"]

    def candidates(self, key: str, shortest: float, longest: float) -> list[int]:
        """The keys of a length in that range which share most of the rarer trigrams of `key`."""
        lists = self._postings_of(key, shortest, longest)
        if not lists:
            return []
        taken = max(1, int(np.searchsorted(np.cumsum([len(found) for found in lists]), MAX_POSTINGS)))
        numbers, shared = np.unique(np.concatenate(lists[:taken]), return_counts=True)
        if len(numbers) > MAX_CANDIDATES:
            # Most keys share a single trigram; reading all their lengths would take half of the time.
            near = shared >= np.sort(shared.astype(np.int32))[-MAX_CANDIDATES]
            numbers, shared = numbers[near], shared[near]
            merit = shared - 0.25 * np.abs(self._lengths[numbers] - len(key))
            numbers = numbers[np.argsort(-merit, kind="stable")[:MAX_CANDIDATES]]
        return list(numbers.tolist())

    def _postings_of(self, key: str, shortest: float, longest: float) -> list[Ints]:
        """The postings of the key's trigrams within the lengths, from the rarest to the commonest."""
        lengths = np.array([np.ceil(shortest), min(longest, self._lengths[-1]) + 1], dtype=self._lengths.dtype)
        window = self._lengths.searchsorted(lengths).astype(np.uint32)
        grams = _gram_key_pairs([key], 0) >> 32
        places = self._grams.searchsorted(grams).clip(max=len(self._grams) - 1)
        lists = []
        for place in places[self._grams[places] == grams].tolist():
            postings = self._postings[self._starts[place] : self._starts[place + 1]]
            first, last = postings.searchsorted(window)
            lists.append(postings[first:last])
        return sorted(lists, key=len)


def index_trigrams(keys: Sequence[str]) -> Arrays:
    """The arrays of a `TrigramIndex` over keys that are sorted by length."""
    lengths = np.fromiter(map(len, keys), dtype=np.int32)
    pairs, filled = np.empty(lengths.sum() + 2 * len(keys), dtype=np.uint64), 0
    for first in range(0, len(keys), CHUNK_KEYS):
        chunk = _gram_key_pairs(keys[first : first + CHUNK_KEYS], first)
        pairs[filled : filled + len(chunk)] = chunk
        filled += len(chunk)
    pairs = pairs[:filled]
    pairs.sort()
    postings = pairs.astype(np.uint32)
    pairs >>= 32
    starts = np.flatnonzero(_run_starts(pairs))
    return {"grams": pairs[starts], "gram_starts": np.append(starts, filled), "postings": postings, "lengths": lengths}


def _gram_key_pairs(keys: Sequence[str], first: int) -> Ints:
    """A trigram's hash in the high 32 bits and its key's number in the low, sorted and without repeats."""
    # Padding gives the first and last letters trigrams of their own, so a short name with a typo still shares some.
    text = "".join(f"  {key}  " for key in keys).replace(PAIR, " ")
    letters = np.frombuffer(text.encode("utf-32-le", "replace"), dtype=np.uint32).astype(np.uint64)
    grams = (letters[:-2] << 42 | letters[1:-1] << 21 | letters[2:]) * np.uint64(0x9E3779B97F4A7C15)
    numbers = np.repeat(np.arange(first, first + len(keys), dtype=np.uint64), [len(key) + 4 for key in keys])
    pairs = np.sort((grams >> 32 << 32 | numbers[2:])[numbers[:-2] == numbers[2:]])
    return pairs[_run_starts(pairs)]


def _run_starts(ordered: Ints) -> Bools:
    """Where each run of equal values starts."""
    return np.concatenate(([True], ordered[1:] != ordered[:-1]))
