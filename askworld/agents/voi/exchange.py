"""The exchange rate between gain and money, and the mean spend that each rate comes to."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from askworld.core.arrays import Floats, State

MOST_RATES = 20
NEGLIGIBLE = 0.01  # of the loss: spending twice as much for less than this does not count as helping
SMALL_LOSS = 0.1  # a floor on that loss, or a model that is nearly always right would pay for the tiniest gain


@dataclass(eq=False)
class ExchangeRates:
    """A poll is bought if gain > rate · price. A lower rate buys more, so a mean spend is met by looking one up."""

    rates: Floats  # falling; the last is where more stops helping
    deadlines: Floats  # rising; the last stands for any longer one
    spends: Floats  # [deadlines, rates], measured on held-out queries

    def __post_init__(self) -> None:
        self._place = lru_cache(1024)(self._find_place)

    @classmethod
    def fixed(cls, rate: float) -> Self:
        return cls(np.array([rate]), np.ones(1), np.zeros((1, 1)))

    @classmethod
    def measure(cls, trial: Callable[[float, float], tuple[float, float]], prices: Floats, deadlines: Floats) -> Self:
        """Find rates whose spends are evenly spread. `trial(rate, deadline)` gives the mean spend and the mean loss."""
        spends = _spend_by_rate(lambda rate: trial(rate, deadlines[-1]), prices)
        rates = sorted(spends, reverse=True)
        table = [[trial(rate, deadline)[0] for rate in rates] for deadline in deadlines[:-1]]
        table.append([spends[rate] for rate in rates])
        return cls(np.array(rates), deadlines, np.maximum.accumulate(table, axis=1))

    def rate(self, mean_spend: Floats, deadline: Floats, draw: Floats) -> Floats:
        """Each query's rate. Between two measured rates its draw picks one, which makes any mean reachable."""
        # No two live queries have quite the same deadline, but all the long ones can share a cached place.
        places = list(map(self._place, mean_spend.tolist(), np.minimum(deadline, self.deadlines[-1]).tolist()))
        return self.rates[(places + draw).astype(np.intp)]

    @property
    def idle_rate(self) -> float:
        """The lowest rate at which nothing was spent."""
        return float(self.rates[self.spends[-1] == 0].min(initial=np.inf))

    def rate_to_spend(self, money: Floats) -> Floats:
        """The rate at which a query spends about this much: what money is worth under a cap."""
        return self.rates[self.spends[-1, :-1].searchsorted(money)]

    def state(self) -> State:
        return {"rates": self.rates, "deadlines": self.deadlines, "spends": self.spends}

    def _find_place(self, mean_spend: float, deadline: float) -> float:
        """The fractional index into `rates` that spends this much, interpolated in log(deadline) and then in spend."""
        levels = np.log(self.deadlines)
        row, beyond = divmod(np.interp(math.log(max(deadline, 1e-300)), levels, np.arange(len(levels))), 1)
        below, above = self.spends[int(row)], self.spends[int(row) + bool(beyond)]
        return float(np.interp(mean_spend, below + beyond * (above - below), np.arange(len(below))))


def _spend_by_rate(trial: Callable[[float], tuple[float, float]], prices: Floats) -> dict[float, float]:
    """The spend at each rate. Rates fall until more would not help, then the widest gaps in spend are split."""
    # No gain passes 1.1, so at the first rate nothing that has a price is bought. If all are free, any rate will do.
    rate = 1.2 / prices[prices > 0].min(initial=np.inf) or 1e-20
    spends = {rate: 0.0}
    while prices.any():
        rate /= 3
        spends[rate], loss = trial(rate)
        # What is still unbought gains less than the rate, so this bounds what doubling the spend could gain.
        if rate * (spends[rate] + prices.max()) < NEGLIGIBLE * max(loss, SMALL_LOSS):
            break
    spends = _without_repeats(spends)
    while 1 < len(spends) < MOST_RATES:
        rates = np.array(sorted(spends, reverse=True))
        amounts = np.array([spends[rate] for rate in rates])
        gaps = np.diff(np.log(amounts + 0.05 * amounts.max() + 1e-12)) * (rates[:-1] > 1.2 * rates[1:])
        if gaps.max() < 0.1:
            break
        rate = float(np.sqrt(rates[gaps.argmax()] * rates[gaps.argmax() + 1]))
        spends[rate] = trial(rate)[0]
    return spends


def _without_repeats(spends: dict[float, float]) -> dict[float, float]:
    """Drop the rates in the middle of a run of equal spends."""
    amounts = [-1.0, *spends.values(), -1.0]
    return {rate: spends[rate] for place, rate in enumerate(spends) if len(set(amounts[place : place + 3])) > 1}
