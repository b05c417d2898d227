"""A route: sources in turn, and after each the choice to answer, to ask the next, or to ask the reference.

Money is in units of the reference's price. A row's state is its doubt q: the chance that its answer is wrong. With
r the share of answers that are checked, and θ the doubt at which answering is as good as asking the reference:

    stopping costs  min(r + (1 − r) · q / θ,  1)
    going on costs  the next source's price + the mean cost at the doubts that it led to from q

This is solved backwards, on a grid of doubts. θ is then the one at which the errors come to what is allowed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from askworld.core.arrays import Floats, Ints, logit, sigmoid

GRID, STEP = np.linspace(-7, 3, 51, retstep=True)  # doubts, as log-odds
THRESHOLDS = np.geomspace(0.004, 1.5, 48)
MOST_DOUBT = 0.75  # a mere guess is never given, however many errors are allowed
WIDTH = 0.5  # of the neighbourhood that stands for a doubt


class Outlook(NamedTuple):
    """What a route comes to, for each row."""

    spend: float
    to_reference: float
    threshold: float  # θ

    @property
    def limit(self) -> float:
        """The most doubt that an answer may have, as log-odds."""
        return float(logit(min(self.threshold, MOST_DOUBT)))


ONLY_REFERENCE = Outlook(1.0, 1.0, 0.0)


@dataclass(frozen=True, eq=False)
class Route:
    prices: Floats  # of each source
    start: Floats  # [GRID]: the shares of the rows after the first
    moves: Sequence[Floats]  # `transitions` at each later one
    rate: float  # r

    def outlook(self, errors: float) -> Outlook:
        """At this share of wrong answers."""
        (spend, to_reference, wrong), _ = self._solve(THRESHOLDS)
        rising = np.maximum.accumulate(wrong) + 1e-9 * THRESHOLDS
        return Outlook(*(float(np.interp(errors, rising, each)) for each in (spend, to_reference, THRESHOLDS)))

    def gains(self, threshold: float) -> Floats:
        """[sources, GRID]: what going on saves, after each source."""
        return self._solve(np.array([threshold]))[1][:, 0]

    def _solve(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """[3, thresholds]: the spend, the share that goes to the reference, and the errors. And the gains."""
        answered = ((logit(np.minimum(thresholds, MOST_DOUBT))[:, None] - GRID) / STEP + 0.5).clip(0, 1)
        best = stop = np.array([1 - answered * (1 - self.rate), 1 - answered, answered * sigmoid(GRID)])
        gains = [np.full(answered.shape, -1.0)]
        for price, move in zip(self.prices[:0:-1], self.moves[::-1], strict=True):
            onward = best @ move.T
            onward[0] += price
            gains.append(stop[0] - onward[0] + (1 - self.rate) / thresholds[:, None] * (stop[2] - onward[2]))
            best = np.where(gains[-1] > 0, onward, stop)
        totals = best @ self.start
        totals[0] += self.prices[0]
        return totals, np.array(gains[::-1])


def shares(doubts: Floats) -> Floats:
    """[GRID]: where these doubts lie."""
    return _binned(doubts[None], np.ones((1, len(doubts)))).ravel()


def transitions(before: Floats, after: Floats) -> Floats:
    """[GRID, GRID]: where each doubt leads, going by the rows that were near it."""
    away = GRID[:, None] - before
    return _binned(after + away, (1 + (away / WIDTH) ** 2 / 3) ** -3)


def _binned(doubts: Floats, weight: Floats) -> Floats:
    """For each line of doubts, the share of its weight at each point. A doubt is split between its two nearest."""
    below, beyond = np.divmod(((doubts - GRID[0]) / STEP).clip(0, len(GRID) - 1.001), 1)
    cells: Ints = (below.astype(np.intp) + len(GRID) * np.arange(len(doubts))[:, None]).ravel()
    lower, upper = (
        np.bincount(cells, (weight * part).ravel(), len(doubts) * len(GRID)) for part in (1 - beyond, beyond)
    )
    return np.asarray((lower + np.roll(upper, 1)).reshape(len(doubts), -1) / weight.sum(axis=1, keepdims=True))
