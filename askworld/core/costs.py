"""The price and latency of every poll, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from askworld.core.arrays import Bools, Floats
from askworld.core.catalog import Catalog, Poll
from askworld.core.errors import ConfigError, listed
from askworld.core.resource import Cost, Resource, Terms

# A latency distribution is kept as these quantiles. The first is the "almost no chance" of the deadline mask.
LATENCY_LEVELS = np.linspace(0.05, 0.95, 19)
ARRIVAL_TIMES = 512


@dataclass(frozen=True, eq=False)
class Costs:
    """What each poll is expected to cost, and may cost at most. It follows the config, or in replay the recording."""

    price: Floats  # [polls]: what it usually costs, which policies weigh against its worth
    ceiling: Floats  # [polls]: what is reserved for it under a cap
    quoting: Floats  # [3, polls]: a quote q means a price of q × [0] + [1], and a ceiling of q × [2]
    latency: Floats  # [polls, LATENCY_LEVELS], in seconds
    allowed: Bools  # [predicates, polls]: whether a query of that predicate may make the poll

    @classmethod
    def declared(cls, catalog: Catalog, resources: Mapping[str, Terms]) -> Self:
        """The catalog's polls at the costs that `resources` declare, with constant latencies."""
        if missing := [name for name in catalog.resources if name not in resources]:
            raise ConfigError(f"the model needs resources that are missing here: {listed(missing)}")
        for name, trained in catalog.resources.items():
            if resources[name].scope != trained.scope:
                raise ConfigError(
                    f"resource {name!r} has scope {resources[name].scope!r}, but the model has {trained.scope!r}"
                )
        seconds, price = np.array([resources[name].cost_of(about) for name, about in catalog.polls], dtype=float).T
        # A model that never saw a resource's polls about other predicates cannot read them, whatever a config allows.
        crossing = {
            name: trained.cross_predicate and resources[name].cross_predicate
            for name, trained in catalog.resources.items()
        }
        # A proposed value is evidence only for its own question.
        cross = np.array(
            [about is None or (crossing[name] and about not in catalog.questions) for name, about in catalog.polls]
        )
        usual, dearest, base, slope = catalog.billing
        latency = np.repeat(seconds[:, None], len(LATENCY_LEVELS), axis=1)
        ceiling = price * np.maximum(dearest, usual)
        return cls(price * usual, ceiling, np.array([slope, price * base, dearest]), latency, catalog.own | cross)

    @cached_property
    def each(self) -> list[Cost]:
        """The median seconds and the ceiling of each poll, as plain numbers."""
        return list(map(Cost, self.seconds.tolist(), self.ceiling.tolist()))

    @cached_property
    def soonest(self) -> Floats:
        """[polls]: with less time left than this, a poll has under a 5% chance of returning."""
        return self.latency[:, 0].copy()

    @cached_property
    def latest(self) -> Floats:
        """[polls]: 95% of responses arrive within this."""
        return self.latency[:, -1].copy()

    @cached_property
    def slowest(self) -> float:
        return float(self.latest.max())

    @cached_property
    def total_price(self) -> float:
        return float(self.price.sum())

    @cached_property
    def total_ceiling(self) -> float:
        return float(self.ceiling.sum())

    @cached_property
    def is_flat(self) -> bool:
        """Whether every poll costs just its ceiling."""
        return bool((self.price == self.ceiling).all())

    def arrival(self, seconds: Floats) -> Floats:
        """[len(seconds), polls]: the chance that each poll returns within that time."""
        times, chances = self._arrival_table
        return chances[times.searchsorted(seconds, side="right")]

    @cached_property
    def _arrival_table(self) -> tuple[Floats, Floats]:
        # Not `np.unique`, whose first call spends 10 ms of a live query on an import.
        times = np.array(sorted(set(self.latency.ravel().tolist())))
        times = times[::-1][:: 1 + len(times) // ARRIVAL_TIMES][::-1].copy()
        arrived = [latency.searchsorted(times, side="right") for latency in self.latency]
        return times, np.pad(np.transpose(arrived) / len(LATENCY_LEVELS), ((1, 0), (0, 0))).astype(np.float32)

    @cached_property
    def seconds(self) -> Floats:
        """[polls]: the median latency."""
        return self.latency[:, len(LATENCY_LEVELS) // 2].copy()


def declared_prices(polls: Sequence[Poll], resources: Mapping[str, Terms | Resource]) -> Floats:
    return np.array([resources[name].cost_of(about).price for name, about in polls], dtype=float)


def changes(now: Floats, then: Floats) -> Floats:
    """The factors by which costs have changed, rising. A poll that is free on either side has none."""
    comparable = (now > 0) & (then > 0)
    return np.sort(now[comparable] / then[comparable]) if comparable.any() else np.ones(1)
