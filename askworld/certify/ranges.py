"""The scores that each resource was recorded to give. A response outside them is no evidence."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from askworld.core.answer import Scores
from askworld.core.arrays import Bools, Floats, Ints, State
from askworld.core.catalog import VALUE_SIGNALS, Catalog
from askworld.core.question import NO_VALUE, Proposal
from askworld.core.recording import Recording

FEWEST_SCORES = 20  # with fewer, any score is accepted
MOST_CATEGORIES, FEWEST_FOR_CATEGORIES = 12, 100
TAIL_SHARE, TAIL_REACH = 0.1, 3
SLACK = 0.02  # of the whole range


@dataclass(frozen=True, eq=False)
class ScoreRanges:
    """For each feature, the lowest and highest score to accept, and if it is a category, its recorded values."""

    catalog: Catalog
    low: Floats  # [features]
    high: Floats
    categories: Floats  # [features, MOST_CATEGORIES], padded with NaN
    values: Ints  # [2, values]: a feature and a code. A feature that is listed may give no other value.

    @classmethod
    def between(cls, catalog: Catalog, low: Floats | float = -np.inf, high: Floats | float = np.inf) -> Self:
        count = len(catalog.features)
        return cls(
            catalog,
            np.full(count, low),
            np.full(count, high),
            np.full((count, MOST_CATEGORIES), np.nan),
            np.zeros((2, 0), dtype=np.int64),
        )

    @classmethod
    def fit(cls, recording: Recording) -> Self:
        ranges, rows = cls.between(recording.catalog), np.unique(recording.labels.instance)
        for features in scales(recording.catalog):
            scores = recording.scores[rows[:, None], features]
            if len(scores := scores[~np.isnan(scores)]) < FEWEST_SCORES:
                continue
            ranges.low[features], ranges.high[features] = _fences(scores)
            values, counts = np.unique(scores, return_counts=True)
            # A value that was seen only once hints at others that were not seen at all.
            if len(values) <= MOST_CATEGORIES and counts.min() > 1 and len(scores) >= FEWEST_FOR_CATEGORIES:
                ranges.categories[features, : len(values)] = values
        return replace(ranges, values=_closed_values(recording, rows))

    def features(self, poll: int, scores: Scores) -> list[tuple[int, float]] | None:
        """One response's scores, by feature. None if one is out of range, or if it has only signals that are new."""
        found, stray = [], False
        for about, score in scores.items():
            for signal, value in (("", score),) if isinstance(score, float) else signals_of(score).items():
                if (accepted := self._by_feature.get((poll, about, signal))) is None:
                    stray |= self._is_new_signal(poll, signal)
                    continue
                feature, low, high, categories = accepted
                if not low <= value <= high or (categories and value not in categories):
                    return None
                found.append((feature, value))
        return None if stray and not found else found

    def proposals(self, poll: int, scores: Scores) -> list[tuple[int, int, str]] | None:
        """One response's values: the column in `Episode.values`, the code and the text. None if one is out of place."""
        catalog, found = self.catalog, []
        features: dict[Any, int] = catalog.feature_numbers  # a plain tuple finds a `Feature`, and is quicker to make
        for about, score in scores.items():
            for rank, proposal in enumerate(score if isinstance(score, list) else ()):
                if (feature := features.get((poll, about, VALUE_SIGNALS[rank]))) is not None:
                    code = catalog.code(about, proposal.value)
                    if code not in self._values_by_feature.get(feature, (code,)):
                        return None
                    found.append((catalog.value_columns[feature], code, proposal.value))
        return found

    def rejected(self, recording: Recording) -> Bools:
        """[instances, polls]: the responses that are out of range, in a recording that is aligned with the catalog."""
        rejected = np.zeros(recording.outcome.shape, dtype=bool)
        for feature, (poll, *_) in enumerate(self.catalog.features):
            scores, categories = recording.scores[:, feature], self.categories[feature]
            rejected[:, poll] |= (scores < self.low[feature]) | (scores > self.high[feature])
            if not np.isnan(categories[0]):
                rejected[:, poll] |= ~(np.isnan(scores) | np.isin(scores, categories))
        codes = recording.value_codes(np.arange(len(rejected))) if self._values_by_feature else self.values
        for feature, known in self._values_by_feature.items():
            said = codes[:, self.catalog.value_columns[feature]]
            rejected[:, self.catalog.feature_poll[feature]] |= ~np.isin(said, [NO_VALUE, *known])
        return rejected

    def state(self) -> State:
        return {"low": self.low, "high": self.high, "categories": self.categories, "values": self.values}

    def _is_new_signal(self, poll: int, signal: str) -> bool:
        """Unlike a known signal about a predicate that it never scored when it was recorded."""
        recorded = self._signals[self.catalog.polls[poll].resource]
        return bool(recorded) and signal not in recorded

    @cached_property
    def _signals(self) -> dict[str, set[str]]:
        signals: dict[str, set[str]] = {name: set() for name in self.catalog.resources}
        for poll, _, signal in self.catalog.features:
            signals[self.catalog.polls[poll].resource].add(signal)
        return signals

    @cached_property
    def _values_by_feature(self) -> dict[int, frozenset[int]]:
        feature, code = self.values
        return {each: frozenset(code[feature == each].tolist()) for each in set(feature.tolist())}

    @cached_property
    def _by_feature(self) -> dict[tuple[int, str, str], tuple[int, float, float, frozenset[float]]]:
        categories = (frozenset(row[~np.isnan(row)].tolist()) for row in self.categories)
        accepted = zip(range(len(self.low)), self.low.tolist(), self.high.tolist(), categories, strict=True)
        return dict(zip(self.catalog.features, accepted, strict=True))


def signals_of(score: float | dict[str, float] | list[Proposal]) -> dict[str, float]:
    """A response about one predicate, as the score of each signal."""
    if not isinstance(score, list):
        return score if isinstance(score, dict) else {"": score}
    return {VALUE_SIGNALS[rank]: 1.0 if each.confidence is None else each.confidence for rank, each in enumerate(score)}


def scales(catalog: Catalog) -> list[list[int]]:
    """The features that share a scale: one signal of one resource, about any predicate that can be asked.

    A score about anything else, such as a measurement, has a scale of its own.
    """
    groups: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
    asked = set(catalog.predicates)
    for number, (poll, about, signal) in enumerate(catalog.features):
        groups[catalog.polls[poll].resource, signal, "" if about in asked else about].append(number)
    return list(groups.values())


def _closed_values(recording: Recording, instances: Ints) -> Ints:
    """`ScoreRanges.values`. As with scores, a value seen only once hints at more, unless it is a declared choice."""
    catalog, found = recording.catalog, []
    for feature, said in zip(catalog.value_features.tolist(), recording.value_codes(instances).T, strict=True):
        question = catalog.questions.get(catalog.features[feature].predicate)
        counts, choices = Counter(said[said != NO_VALUE].tolist()), question.choices if question else {}
        is_closed = all(count > 1 or code in choices for code, count in counts.items())
        if (choices or not question) and is_closed and counts.total() >= FEWEST_FOR_CATEGORIES:
            found += [(feature, code) for code in sorted({*choices, *counts})]
    return np.array(found, dtype=np.int64).reshape(-1, 2).T.copy()


def _fences(scores: Floats) -> tuple[float, float]:
    """Each end of the range, moved out by TAIL_REACH times the length of its tail, since a long tail goes on."""
    low, inner_low, inner_high, high = np.quantile(scores, [0, TAIL_SHARE, 1 - TAIL_SHARE, 1])
    slack = SLACK * (high - low)
    floor = low - TAIL_REACH * (inner_low - low) - slack
    if low >= 0 and inner_low < SLACK * high:  # a count or a probability that crowds against zero cannot pass it
        floor = max(floor, 0.0)
    ceiling = high + TAIL_REACH * (high - inner_high) + slack
    if low >= 0 and high <= 1:  # it may be a probability, any value of which makes sense
        return min(float(floor), 0.0), max(float(ceiling), 1.0)
    return float(floor), float(ceiling)
