"""Correcting the launch rule's short sight, by planning as if some resources cost more than they do, or less.

The rule buys a cheap, weak poll whenever that is worth its price now, even if a strong one will follow and make it
needless. So for a few exchange rates λ, a factor on each resource's price is searched for that raises

    mean of (2 · stakes · P(the answer is right | every poll) − λ · spend)
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from askworld.core.arrays import Floats, Ints

STEP = 2.5
MOST_STEPS = 2  # of one resource at one rate
MOST_RESOURCES = 10
LEAST_IMPROVEMENT = 4e-4


class Markups(NamedTuple):
    """Factors on prices, which apply only to the choice of polls. At rates below all edges, they are 1."""

    edges: Floats  # rates, rising
    factors: Floats  # [edges + 1, polls]

    @classmethod
    def search(
        cls, trial: Callable[[float, Floats], tuple[float, Floats]], rates: list[float], resource: Ints, merit: Floats
    ) -> Self:
        """By coordinate ascent at each of the rising `rates`, starting from the factors of the one before.

        Args:
            trial: Gives the objective, and the share of queries that make each poll, at a rate and with factors.
            rates: Where to search.
            resource: The number of each poll's.
            merit: By resource: how promising it is, if the rule never buys it.
        """
        found = [np.ones(len(resource), dtype=np.float32)]
        for rate in rates:
            factors = found[-1]
            best, used = trial(rate, factors)
            use = np.bincount(resource, used)
            for number in np.lexsort((-merit, -use))[:MOST_RESOURCES]:
                for step in (STEP, 1 / STEP) if use[number] else (1 / STEP,):
                    steps = 0
                    while steps < MOST_STEPS:
                        changed = np.where(resource == number, np.float32(step) * factors, factors)
                        if (score := trial(rate, changed)[0]) < best + LEAST_IMPROVEMENT:
                            break
                        best, factors, steps = score, changed, steps + 1
                    if steps:
                        break
            found.append(factors)
        edges = np.sqrt(np.multiply([rates[0] / 9, *rates[:-1]], rates)) if rates else np.zeros(0)
        return cls(edges, np.array(found))

    def at(self, rate: Floats) -> Floats:
        """[queries, polls]."""
        return self.factors.take(self.edges.searchsorted(rate), axis=0)
