"""Trying resources that seem too dear, to learn what they really charge."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from askworld.core.episode import Episode
from askworld.runtime.client import ResourceClient
from askworld.runtime.cost_tracker import FEWEST_SAMPLES, RecentPrices
from askworld.runtime.live_query import LiveQuery

ENOUGH_PRICES = 2 * FEWEST_SAMPLES
MOST_TRIALS = 2 * ENOUGH_PRICES  # of one resource, since some fail or are answered from memory


class Trial(NamedTuple):
    query: LiveQuery
    resource: str
    stake: float  # the spare money set aside for it


class PriceTrials:
    """A policy never buys what seems too dear, so its price is never corrected. Trials break that circle.

    A trial is one more poll at the start of a query, within the query's caps. It is paid for with money that earlier
    queries left of their mean spend, so a resource that is just as dear as it seems cannot make the mean overshoot.
    """

    def __init__(self, clients: Mapping[str, ResourceClient], prices: Mapping[str, RecentPrices]) -> None:
        self._clients, self._prices = clients, prices
        self._made = Counter[str]()
        self._open: list[Trial] = []
        self._aim = self._spare = 0.0

    def offer(self, aim: float, spare: float) -> None:
        """Let the next queries that aim at this mean spend use `spare` money for trials."""
        self._aim, self._spare = aim, spare - sum(trial.stake for trial in self._still_open())

    def begin(self, query: LiveQuery, episode: Episode) -> int | None:
        """If a trial is due, launch it in the query's row of the episode, and return the poll's number."""
        if self._spare <= 0 or query.limits.mean_spend != self._aim:
            return None
        flying = Counter(trial.resource for trial in self._still_open())
        if not (wanted := {name for name in self._prices if self._wants(name, flying[name])}):
            return None
        own = episode[query.row : query.row + 1]
        legal = own.legal() & (2 * own.costs.latest < own.time_left[:, None])  # it must leave time for other polls
        price = own.price.ravel()
        for number in sorted(np.flatnonzero(legal[0] & (price > 0)).tolist(), key=price.item):
            name = own.catalog.polls[number].resource
            if name in wanted and (stake := price.item(number) * self._prices[name].factor()) <= self._spare:
                self._spare -= stake
                self._made[name] += 1
                self._open.append(Trial(query, name, stake))
                own.launch(np.arange(len(price))[None] == number, legal)
                return int(number)
        return None

    def _wants(self, name: str, flying: int) -> bool:
        """One response shows that a source reports no prices. One that does report them takes several to judge."""
        enough = ENOUGH_PRICES if self._clients[name].unawaited.has_seen_price else 1
        return self._prices[name].seen + flying < enough and self._made[name] < MOST_TRIALS

    def _still_open(self) -> list[Trial]:
        self._open = [trial for trial in self._open if not trial.query.future.done()]
        return self._open
