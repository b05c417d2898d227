"""Estimating from beliefs alone how much rarer or commoner "yes" is in the traffic than in the labels."""

from dataclasses import dataclass, field

import numpy as np

from askworld.core.arrays import Floats, Ints, logit, sigmoid

SHIFTS = np.arange(-64, 65) / 8  # in log-odds
MEMORY = 5000  # queries
CONVINCING = 3.0  # the log-likelihood by which a shift must beat none


@dataclass(eq=False)
class BaseRate:
    """The likelihood of every shift, summed over recent queries. Its peak is the estimate that EM converges to.

    If the prior log-odds shift by s, a query with belief b and prior p becomes this many times as likely:

        (1 + b·(eˢ − 1)) / (1 + p·(eˢ − 1))

    A shift moves every predicate's prior odds alike, so a change in the mix of predicates is not taken for one.
    """

    prior: Floats  # [predicates]: the share of yes in the labels
    mix: Floats  # [predicates]: how often each was asked
    likelihood: Floats = field(default_factory=lambda: np.zeros(len(SHIFTS)))

    def observe(self, predicate: Ints, belief: Floats) -> None:
        kept = np.exp(-len(belief) / MEMORY)
        growth = np.expm1(SHIFTS)
        counts = np.bincount(predicate, minlength=len(self.prior))
        asked = np.flatnonzero(counts)
        self.likelihood = kept * self.likelihood + np.log1p(belief[:, None] * growth).sum(axis=0)
        self.likelihood -= counts[asked] @ np.log1p(self.prior[asked, None] * growth)
        self.mix = kept * self.mix + counts

    def estimate(self) -> tuple[float, float, float]:
        """The likeliest shift, then the ends of its 95% interval. All are 0 until a shift is convincing."""
        best = self.likelihood.max()
        if best < CONVINCING:
            return 0.0, 0.0, 0.0
        plausible = SHIFTS[self.likelihood >= best - 1.92]
        return float(SHIFTS[self.likelihood.argmax()]), float(plausible[0]), float(plausible[-1])

    def rate(self, shift: Floats | float) -> Floats:
        """The share of true queries under a shift, or under each of a column of them."""
        rate: Floats = sigmoid(logit(self.prior) + shift) @ self.mix / self.mix.sum()
        return rate

    def shift_for(self, rate: float) -> float:
        """The shift that gives a stated base rate."""
        shifts = 2 * SHIFTS
        return round(8 * float(np.interp(logit(rate), logit(self.rate(shifts[:, None])), shifts))) / 8
