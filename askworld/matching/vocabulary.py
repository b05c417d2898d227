"""What a table's responses have been like: their common values, and the spread of their numbers."""

from collections import Counter
from typing import NamedTuple, Self

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.question import NO_VALUE, YES
from askworld.integrators.proposals import SCATTER
from askworld.matching.evidence import NO, Evidence

COMMON, LEAST_SHARE = 4, 0.03  # the reference's commonest answers are candidates, even if no source proposes them
MOST_KNOWN, FEWEST_SEEN = 60, 4
QUANTILES = np.linspace(0, 1, 33)


class KnownValues(NamedTuple):
    """Values that came often enough to have weights of their own."""

    keys: Ints  # of a predicate and a code, sorted

    @classmethod
    def among(cls, predicate: Ints, code: Ints) -> Self:
        keys, counts = np.unique(code + SCATTER * predicate, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MOST_KNOWN]
        return cls(np.sort(keys[commonest[counts[commonest] >= FEWEST_SEEN]]))

    @property
    def size(self) -> int:
        return len(self.keys) + 1

    def number(self, predicate: Ints, code: Ints) -> Ints:
        """From 1, or 0 for any other value."""
        place = self.keys.searchsorted(key := code + SCATTER * predicate)
        return np.asarray((place + 1) * (np.append(self.keys, -2)[place] == key))


class Reading(NamedTuple):
    """One of the readings of a source's responses."""

    source: int
    slot: int
    values: KnownValues
    proposes: Bools  # [predicates]: whether its values can be answers
    meaning: Ints  # by known value: the answer that it usually stands for, such as a vendor's own name for a class
    quantiles: Floats  # of its numbers; empty if they never differ

    @classmethod
    def of(cls, evidence: Evidence, source: int, slot: int, takes_value: Bools) -> Self:
        heard = evidence.heard[:, source]
        predicate, code, numbers = (
            evidence.predicate[heard],
            evidence.code[heard, source, slot],
            evidence.number[heard, source, slot],
        )
        values, answer = KnownValues.among(predicate, code), evidence.answer[heard, 0]
        proposes = takes_value & (code == answer).any(where=code != NO_VALUE)
        meaning, sure = np.zeros(values.size, dtype=np.int64), evidence.labelled[heard] & takes_value[predicate]
        pairs = Counter(zip(values.number(predicate, code)[sure].tolist(), answer[sure].tolist(), strict=True))
        for (number, meant), count in reversed(pairs.most_common()):
            if number and count > 1:
                meaning[number] = meant
        numbers = numbers[~np.isnan(numbers)]
        varied = len(numbers) and numbers.min() < numbers.max()
        return cls(source, slot, values, proposes, meaning, np.quantile(numbers, QUANTILES) if varied else np.zeros(0))

    def rank(self, numbers: Floats) -> Floats:
        """From −1 to 1, with ties at their middle, and 0 for NaN. Any scale reads alike."""
        below, not_above = self.quantiles.searchsorted(numbers), self.quantiles.searchsorted(numbers, side="right")
        return np.where(np.isnan(numbers), 0.0, (below + not_above) / len(QUANTILES) - 1)


class Vocabulary:
    """The reference's answers and the sources' `readings`, in some rows.

    Attributes:
        common: [predicates, COMMON]: codes, where `is_common`.
    """

    def __init__(self, evidence: Evidence, takes_value: Bools) -> None:
        predicate, answer = evidence.predicate, evidence.answer[:, 0]
        self.takes_value, self.answers = takes_value, KnownValues.among(predicate, answer)
        self.common = np.zeros((len(takes_value), COMMON), dtype=np.int64)
        self.is_common = np.zeros(self.common.shape, dtype=bool)
        for number in np.unique(predicate):
            codes, counts = np.unique(answer[predicate == number], return_counts=True)
            best = np.argsort(-counts, kind="stable")[:COMMON]
            self.common[number, : len(best)] = codes[best]
            self.is_common[number, : len(best)] = counts[best] >= max(FEWEST_SEEN, LEAST_SHARE * counts.sum())
        silent = (self.is_common & (self.common == NO_VALUE)).any(axis=1)
        self.common[~takes_value], self.is_common[~takes_value] = (
            [YES, NO, NO_VALUE, NO_VALUE],
            [True, True, False, False],
        )
        self.is_common[~takes_value, 2] = silent[~takes_value]
        used = ((evidence.code != NO_VALUE) | ~np.isnan(evidence.number)).any(axis=0)
        self.readings = [Reading.of(evidence, source, slot, takes_value) for source, slot in np.argwhere(used).tolist()]
