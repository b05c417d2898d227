"""Following, from beliefs alone, how a choice's classes are mixed in the traffic.

If class c is w(c) times as common as in the labels, a belief p becomes p(c)·w(c) / Σ p·w. The weights that make a
caller's latest beliefs likeliest are found by expectation-maximisation. They only ever lower a belief.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from askworld.core.answer import Candidate, QueryResult
from askworld.core.policy import MOST_CANDIDATES

REMEMBERED = 256  # queries
MOST_WAITING = 16
ROUNDS = 12
TRUST = 5  # the labels' mix counts as this many queries


class ClassMix:
    """One caller's recent beliefs about one choice."""

    def __init__(self, shares: Mapping[str, float]) -> None:
        """`shares` are those of the choices among the labels."""
        self._numbers, self._shares = {name: n for n, name in enumerate(shares)}, np.array([*shares.values()])
        self._recent = deque[Sequence[Candidate]](maxlen=REMEMBERED)
        self._weights: dict[str, float] = {}  # empty unless the mix has clearly moved
        self._waiting = 0

    def observe(self, beliefs: Sequence[Sequence[Candidate]]) -> None:
        self._recent += beliefs
        self._waiting += len(beliefs)
        if self._waiting >= MOST_WAITING:
            self._weights, self._waiting = self._estimate(), 0

    def tightened(self, result: QueryResult) -> QueryResult:
        """The result, less sure if its leading class has become rarer than its rivals."""
        if not (self._weights and result.candidates):
            return result
        weighed = [probability * self._weights[value] for value, probability in result.candidates]
        total = sum(weighed) + 1 - sum(probability for _, probability in result.candidates)
        if (belief := weighed[0] / total) >= result.belief:
            return result
        candidates = [Candidate(value, own / total) for (value, _), own in zip(result.candidates, weighed, strict=True)]
        candidates.sort(key=lambda each: -each.probability)
        # A class that leads only by the estimate keeps its old, low probability for the certificate.
        belief = min(candidates[0].probability, dict(result.candidates)[candidates[0].value])
        return replace(result, belief=belief, candidates=candidates)

    def _estimate(self) -> dict[str, float]:
        count, classes = len(self._recent), len(self._shares)
        padding = [Candidate(next(iter(self._numbers)), 0.0)] * MOST_CANDIDATES
        cells = [each for belief in self._recent for each in [*belief, *padding][:MOST_CANDIDATES]]
        number = np.array([self._numbers[value] for value, _ in cells]).reshape(count, -1)
        chance = np.array([probability for _, probability in cells]).reshape(count, -1)
        rest, weights = np.maximum(1 - chance.sum(axis=1), 0), np.ones(classes)
        for _ in range(ROUNDS):
            weighed = chance * weights[number]
            total = weighed.sum(axis=1) + rest
            counts = np.bincount(number.ravel(), (weighed / total[:, None]).ravel(), classes) + TRUST * self._shares
            weights = counts / counts.sum() / self._shares
        # By chance, twice the gain in log-likelihood is about χ², with a degree of freedom for each class.
        is_clear = 2 * np.log(total).sum() > classes + 3 * math.sqrt(2 * classes) + 4
        return dict(zip(self._numbers, weights.tolist(), strict=True)) if is_clear else {}
