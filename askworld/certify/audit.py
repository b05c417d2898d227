"""Proving that a table's answers agree with a reference, by calling it on a random share of them.

The answers are fixed and put in order. Each is then checked with a chance that was set beforehand: rⱼ until the j-th
wrong one is found, and 1 after the last finding that is planned. However the wrong answers came about, each is found or
missed by its own draw. So the number missed is at most a sum of geometric variables, one for each rⱼ, and

    P(that sum > the errors that the agreement allows) ≤ RISK

keeps the promise. Beliefs only choose the order, so bad ones cost money, and never agreement.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy.optimize import brentq
from scipy.signal import fftconvolve
from scipy.stats import nbinom

from askworld.core.arrays import Bools, Floats, Ints

RISK = 0.06  # well inside the 10% that is promised, since nearly every job uses all of it
# The surest answers come first, at the lowest rate: a check is worth most where it is likely to mend an answer.
RELATIVE_RATES = np.array([1, 2.5, 4, 6])
FINDINGS = 0.9  # times (errors allowed)^⅔, which balances the price of checks against the margin that they leave


class Audit:
    """The checks of a table that is answered in `parts` of about equal size, each with findings of its own.

    Attributes:
        rates: [levels], rising.
        findings: [levels]: how many a part may make at each rate.
    """

    def __init__(self, rows: int, agreement: float, parts: int = 1) -> None:
        self._rows, self._parts, self._allowed = rows, parts, int(rows * (1 - agreement) + 1e-9)
        total = max(1, round(FINDINGS * self._allowed ** (2 / 3) / parts))
        self.findings = np.diff(np.round(total * RELATIVE_RATES.cumsum() / RELATIVE_RATES.sum()), prepend=0).astype(int)

        def rates(scale: float) -> Floats:
            return np.asarray(-np.expm1(-np.exp(scale) * RELATIVE_RATES))

        def excess(scale: float) -> float:
            return float(1 - _missed(rates(scale), parts * self.findings, self._allowed)[-1] - RISK)

        self.rates = rates(brentq(excess, -25, 5, xtol=1e-3) + 2e-3)
        self._sought = np.zeros_like(self.findings)  # over all parts: the findings made, and each last one that was not
        self._unchecked = 0

    @property
    def errors_per_row(self) -> float:
        """The share of wrong answers, found or not, that uses up the findings."""
        return float(self.findings @ (1 / self.rates)) * self._parts / self._rows

    @property
    def usual_rate(self) -> float:
        """About the share of answers that is checked. Most rows are sure ones, and most errors are not."""
        by_error = self.findings.sum() / (self.findings @ (1 / self.rates))
        return float(np.sqrt(by_error * self.rates[self.findings > 0][0]))

    @property
    def agreement(self) -> float:
        """The lower bound that was reached, once every part is checked."""
        most = _missed(self.rates, self._sought, self._allowed).searchsorted(1 - RISK) if self._unchecked else 0
        return 1 - min(int(most), self._unchecked) / self._rows

    def check(self, draws: Floats, are_wrong: Callable[[Ints], Bools]) -> None:
        """Check one part's answers.

        Args:
            draws: For each answer in order, a uniform random number on which nothing has depended yet.
            are_wrong: Calls the reference about these answers.
        """
        level = np.arange(len(self.rates)).repeat(self.findings)
        rate = np.append(self.rates[level], 1.0)
        checked, wrong = np.zeros((2, len(draws)), dtype=bool)
        # A finding only raises the rates after it, so checking many at once ends as checking one by one would.
        while len(due := np.flatnonzero(~checked & (draws < rate.take(wrong.cumsum() - wrong, mode="clip")))):
            checked[due], wrong[due] = True, are_wrong(due)
        if not checked.all():
            self._sought += np.bincount(level[: wrong.sum() + 1], minlength=len(self.rates))
            self._unchecked += int((~checked).sum())


def _missed(rates: Floats, findings: Ints, most: int) -> Floats:
    """[most + 1]: the chance that no more than so many errors are missed on the way to these findings."""
    each = (nbinom.pmf(np.arange(most + 1), count, rate) for rate, count in zip(rates, findings, strict=True) if count)
    return np.asarray(reduce(lambda one, other: fftconvolve(one, other)[: most + 1], each).cumsum())
