"""How long the resources take just now, and what they really charge."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from askworld.core.arrays import Floats, Ints
from askworld.core.catalog import Catalog
from askworld.core.costs import LATENCY_LEVELS, Costs, declared_prices
from askworld.core.episode import ROUNDING
from askworld.runtime.client import ResourceClient
from askworld.runtime.pending_poll import PendingPoll

SAMPLES, FEWEST_SAMPLES = 64, 12
PRICE_SAMPLES = 512
REVIEW_SECONDS = 0.1
REVIEW_AT = {FEWEST_SAMPLES, 32, 128}  # price samples, since a fast job may be over between two reviews
STALE_REVIEWS = 20
DRIFT = 1.5  # a smaller factor is taken for noise
INSTANT = 0.001  # shorter times are all alike


class RecentLatencies:
    """One resource's latest latencies, as multiples of the recorded ones."""

    def __init__(self) -> None:
        self.samples: deque[tuple[float, bool]] = deque(maxlen=SAMPLES)
        self.idle_reviews = 0

    def quantiles(self, recorded: Floats) -> Floats:
        """Kaplan–Meier, since a call that was given up on shows only that it would have taken longer."""
        ratio, finished = np.array(sorted(self.samples)).T
        returned = 1 - np.cumprod(1 - finished / np.arange(len(ratio), 0, -1))
        place = np.searchsorted(returned, LATENCY_LEVELS)
        beyond = np.maximum(2 * ratio[-1], recorded)
        return np.asarray(np.where(place < len(ratio), ratio.take(place, mode="clip"), beyond))


class RecentPrices:
    """What one resource's latest calls cost, and were expected to."""

    def __init__(self) -> None:
        self.samples: deque[tuple[float, float]] = deque(maxlen=PRICE_SAMPLES)
        self.differ = False  # whether any call has cost anything but the expected price

    def drift(self) -> float:
        """The factor by which prices clearly differ from what is expected, or 1. The samples start again after one."""
        if not self.differ or len(self.samples) < FEWEST_SAMPLES:
            return 1.0
        real, expected = np.array(self.samples).T
        gap = real - expected
        # One more call at the expected price keeps a run of free misses from making a resource look free.
        noise = np.sqrt((gap.var() + expected.mean() ** 2 / 4) / len(gap))
        if abs(gap.mean()) <= max(4 * noise, 0.15 * expected.mean()) or not expected.any():
            return 1.0
        self.samples.clear()
        return float((real.sum() + expected.mean()) / (expected.sum() + expected.mean()))


class CostTracker:
    """Keeps the latencies and prices that queries plan with in step with what the resources do now."""

    def __init__(self, catalog: Catalog, costs: Costs, clients: Mapping[str, ResourceClient]) -> None:
        self._costs = self.recorded = costs
        self._clients = clients
        self._declared = declared_prices(catalog.polls, {name: each.resource for name, each in clients.items()})
        self._polls_of = catalog.polls_of
        self._unit = np.maximum(costs.seconds, INSTANT)
        self._timings = {name: RecentLatencies() for name in catalog.resources}
        self._prices = {name: RecentPrices() for name in catalog.resources}
        self._reviewed = -np.inf

    def observe(self, number: int, poll: PendingPoll) -> None:
        """Take in a poll that has ended. One that failed, or shared a call, says nothing about costs."""
        if not poll.pays or (trace := poll.trace) is None or trace.status == "error":
            return
        timings, prices = self._timings[trace.resource], self._prices[trace.resource]
        timings.samples.append((poll.took / self._unit.item(number), trace.status == "ok"))
        timings.idle_reviews = 0
        prices.samples.append((trace.price, poll.usual_price))
        prices.differ |= trace.price != poll.usual_price
        if trace.price > poll.ceiling * ROUNDING:
            self._reviewed = -np.inf  # the next query must reserve more
        elif prices.differ and len(prices.samples) in REVIEW_AT:
            self._reviewed = -np.inf

    def costs(self, now: float) -> Costs:
        """The costs to start a query with. They are brought up to date now and then."""
        if now >= self._reviewed + REVIEW_SECONDS:
            self._reviewed = now
            for name, timings in self._timings.items():
                self._review(timings, self._polls_of[name])
                self._review_prices(self._prices[name], self._clients[name], self._polls_of[name])
        return self._costs

    def _review(self, timings: RecentLatencies, polls: Ints) -> None:
        timings.idle_reviews += 1
        if timings.idle_reviews == STALE_REVIEWS:
            # A resource that seems too slow is never polled, so only forgetting can show that it has recovered.
            timings.samples.clear()
            self._expect(polls, self.recorded.latency[polls])
        elif timings.idle_reviews == 1 and len(timings.samples) >= FEWEST_SAMPLES:
            shape = self.recorded.latency[polls[0]] / self._unit[polls[0]]
            latency = self._unit[polls, None] * timings.quantiles(shape)
            seen = max(latency[0, len(LATENCY_LEVELS) // 2], INSTANT)
            if not 1 / DRIFT < seen / max(self._costs.seconds[polls[0]], INSTANT) < DRIFT:
                self._expect(polls, latency)

    def _review_prices(self, prices: RecentPrices, client: ResourceClient, polls: Ints) -> None:
        raised = np.maximum(self._declared[polls] * client.overrun, client.least_ceiling)
        if (drift := prices.drift()) != 1 or (raised > self._costs.ceiling[polls]).any():
            price, ceiling, quoting = self._costs.price.copy(), self._costs.ceiling.copy(), self._costs.quoting.copy()
            price[polls] *= drift
            ceiling[polls] = np.maximum.reduce([ceiling[polls], raised, price[polls]])
            quoting[:2, polls] *= drift
            quoting[2, polls] = np.maximum(quoting[2, polls], client.overrun)
            self._costs = replace(self._costs, price=price, ceiling=ceiling, quoting=quoting)

    def _expect(self, polls: Ints, latency: Floats) -> None:
        if not np.array_equal(latency, self._costs.latency[polls]):
            self._costs = replace(self._costs, latency=self._costs.latency.copy())
            self._costs.latency[polls] = latency
