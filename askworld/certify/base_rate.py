"""Following, from beliefs alone, how much rarer or commoner "yes" is in the traffic than in the labels.

If the prior log-odds shift by s, a query with belief b and prior p becomes this many times as likely:

    (1 + b·(eˢ − 1)) / (1 + p·(eˢ − 1))

A posterior over s is kept for each predicate, and one for all of them together. At any query s may jump to a new value.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from askworld.core.arrays import Floats, Ints

SHIFTS = np.arange(-64, 65) / 8  # in log-odds
NONE = len(SHIFTS) // 2
SHIFTED = 0.1  # the chance, before any query, that there is a shift
JUMP = 1 / 3000  # for each query
MEMORY = 5000  # queries
FEWEST_APART = 100  # queries that show a predicate to be unlike the rest; a few dozen wrong beliefs look the same
CLEAR, CLEAR_SHIFT = 0.995, 0.5  # probabilities follow a shift that is this surely at least this large
GROWTH = np.expm1(SHIFTS).astype(np.float32)
ANY_SHIFT = np.exp(-np.abs(SHIFTS) / 3) / np.exp(-np.abs(SHIFTS) / 3).sum()
START = SHIFTED * ANY_SHIFT + (1 - SHIFTED) * (SHIFTS == 0)
ALIKE = 0.9  # the chance that a predicate has shifted as the caller's others have
# The outer two add a margin to the certificate's own. Together they keep its 90%, since the two errors are independent.
LEVELS = np.array([0.08, 0.15, 0.85, 0.92])


class Shift(NamedTuple):
    """In log-odds from the labels' base rate."""

    assumed: float = 0.0  # what probabilities are adjusted by
    low: float = 0.0  # what a certificate for "yes" has to allow for; never above 0
    high: float = 0.0  # and for "no"; never below 0


class BaseRates:
    """What is known of the base rates of one caller's traffic, at one time."""

    def __init__(self, at_prior: Floats, posterior: Floats, counts: Ints) -> None:
        self._at_prior = at_prior
        self.posterior = posterior  # [predicates + 1, SHIFTS]; the last row is for all predicates together
        self.counts = counts  # of each predicate's queries
        self._shifts: dict[int, Shift] = {}

    @classmethod
    def start(cls, prior: Floats) -> Self:
        """`prior` is each predicate's share of yes in the labels."""
        at_prior = np.log1p(prior[:, None] * GROWTH).astype(np.float32)
        return cls(at_prior, np.tile(START, (len(prior) + 1, 1)), np.zeros(len(prior), dtype=int))

    def after(self, predicate: Ints, belief: Floats) -> Self:
        """What is known once these queries have been seen too."""
        asked = np.flatnonzero(each := np.bincount(predicate, minlength=len(self.counts)))
        member = np.ones((len(asked) + 1, len(belief)), dtype=np.float32)
        member[:-1] = predicate == asked[:, None]
        evidence = member @ (np.log1p(belief[:, None].astype(np.float32) * GROWTH) - self._at_prior[predicate])
        rows, counts, posterior = np.append(asked, -1), member.sum(axis=1, keepdims=True), self.posterior.copy()
        faded = START * (posterior[rows] / START) ** np.exp(-counts / MEMORY)
        before = faded / faded.sum(axis=1, keepdims=True) + JUMP * counts * START
        after = before * np.exp(evidence - evidence.max(axis=1, keepdims=True))
        posterior[rows] = after / after.sum(axis=1, keepdims=True)
        return type(self)(self._at_prior, posterior, self.counts + each)

    def shift(self, predicate: int) -> Shift:
        """What the predicate's own queries show, helped by the caller's others if those have shifted."""
        if predicate not in self._shifts:
            self._shifts[predicate] = self._find_shift(predicate)
        return self._shifts[predicate]

    def _find_shift(self, predicate: int) -> Shift:
        own, pooled = _summary(self.posterior[predicate]), self._pooled
        support = self.posterior[predicate] / START + 1e-300
        odds = support[self.posterior[-1].argmax()] / support[NONE]
        is_unlike = odds <= 0.05 and self.counts[predicate] >= FEWEST_APART
        if is_unlike or pooled == Shift() or self.counts[predicate] == self.counts.sum():
            return own
        # It has either shifted with the others, or in its own way.
        others = self.posterior[-1] / support
        joint = support * (ALIKE * others / others.sum() + (1 - ALIKE) * ANY_SHIFT)
        helped = _summary(joint / joint.sum())
        low = min(helped.low, pooled.low) if pooled.low else own.low
        high = max(helped.high, pooled.high) if pooled.high else own.high
        return Shift(own.assumed or (pooled.assumed if odds > 3 else 0.0), low, high)

    @cached_property
    def _pooled(self) -> Shift:
        return _summary(self.posterior[-1])


def _summary(posterior: Floats) -> Shift:
    if posterior[NONE] > 0.3:
        return Shift()
    below = posterior.cumsum()
    low, nearly_low, nearly_high, high = SHIFTS[below.searchsorted(LEVELS)].tolist()
    steps = int(8 * CLEAR_SHIFT)
    # Of the likely shifts, assume a small one: a run of true queries must not overrule the evidence about the next.
    assumed = nearly_high if below[NONE - steps] > CLEAR else nearly_low if below[NONE + steps - 1] < 1 - CLEAR else 0.0
    return Shift(assumed, min(low, 0.0), max(high, 0.0))
