"""The exchange rate between gain and money, and the mean spend that each rate comes to."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from askworld.core.arrays import Floats, Ints, State

MANY = 64  # queries, of which most then have the limits of the one before
CHECKING, MOST_CHECKED = 0.1, 0.3  # of a mean spend, and of the queries: see `checked_places`


@dataclass(eq=False)
class ExchangeRates:
    """A poll is bought if gain > rate · price. A lower rate buys more, so a mean spend is met by looking one up."""

    rates: Floats  # in the order of their spends; the last is where more stops helping
    deadlines: Floats  # rising; the last stands for any longer one
    spends: Floats  # [deadlines, rates], measured on held-out queries
    markups: Floats | None = None  # [rates, polls]: factors on the prices, which apply only to the choice of polls

    def __post_init__(self) -> None:
        self._place = lru_cache(1024)(self._find_place)

    @classmethod
    def fixed(cls, rate: float, markups: Floats | None = None) -> Self:
        return cls(np.array([rate]), np.ones(1), np.zeros((1, 1)), None if markups is None else markups[None])

    def places(self, mean_spend: Floats, deadline: Floats, draw: Floats) -> Ints:
        """Each query's place in `rates`. Between two, its draw picks one, which makes any mean reachable."""
        # No two live queries have quite the same deadline, but all the long ones can share a cached place.
        limits = mean_spend, np.minimum(deadline, self.deadlines[-1])
        if len(draw) < MANY:
            return np.asarray(list(map(self._place, *(each.tolist() for each in limits))) + draw, dtype=np.intp)
        new = np.append(True, (limits[0][1:] != limits[0][:-1]) | (limits[1][1:] != limits[1][:-1]))
        places = np.array(list(map(self._place, *(each[new].tolist() for each in limits))))
        return np.asarray(places[new.cumsum() - 1] + draw, dtype=np.intp)

    def checked_places(self, mean_spend: Floats, deadline: Floats, draw: Floats) -> Ints:
        """The same, but a little of the spend goes to queries that get the lowest rate, and so hear more sources.

        A thrifty query may rest on one source. If all did, nothing would show that it had begun to mislead.
        """
        most = self.spends[-1, -1]
        asked = np.minimum(mean_spend, most)
        share = np.minimum(CHECKING * asked / (most - (1 - CHECKING) * asked + 1e-300), MOST_CHECKED)
        places = self.places(np.where(asked < most, (asked - share * most) / (1 - share), mean_spend), deadline, draw)
        return np.where(draw * 1021 % 1 < share, len(self.rates) - 1, places)

    @property
    def idle_rate(self) -> float:
        """The lowest rate at which nothing was spent."""
        return float(self.rates[self.spends[-1] == 0].min(initial=np.inf))

    def rate_to_spend(self, money: Floats) -> Floats:
        """The rate at which a query spends about this much: what money is worth under a cap."""
        return self.rates[self.spends[-1, :-1].searchsorted(money)]

    def state(self) -> State:
        return {"rates": self.rates, "deadlines": self.deadlines, "spends": self.spends, "markups": self.markups}

    def _find_place(self, mean_spend: float, deadline: float) -> float:
        """The fractional index into `rates` that spends this much, interpolated in log(deadline) and then in spend."""
        levels = np.log(self.deadlines)
        row, beyond = divmod(np.interp(math.log(max(deadline, 1e-300)), levels, np.arange(len(levels))), 1)
        below, above = self.spends[int(row)], self.spends[int(row) + bool(beyond)]
        return float(np.interp(mean_spend, below + beyond * (above - below), np.arange(len(below))))
