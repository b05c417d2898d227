"""How long the resources take just now, and what they really charge."""

import math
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
ROUGH_SAMPLES = 128  # a price corrected from no more than these is refined as more come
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
        self.seen = 0  # samples ever taken
        self.refine_at = math.inf  # the number of samples at which to correct a rough price again

    def factor(self) -> float:
        """The real prices over the expected ones. It stays near 1 while there are few samples."""
        real, expected = np.array(self.samples).reshape(-1, 2).T
        if not expected.any():
            return 1.0
        # One more call keeps a run of free misses from making a resource look free.
        known = len(real) >= FEWEST_SAMPLES and real.any()
        extra = min(real.max(), expected.mean()) if known else expected.mean()
        return float((real.sum() + extra) / (expected.sum() + expected.mean()))

    def drift(self) -> float:
        """The factor by which prices clearly differ from what is expected, or 1. The caller must apply it."""
        if len(self.samples) < self.refine_at and not self._differ_clearly():
            return 1.0
        factor, rough = self.factor(), len(self.samples) <= ROUGH_SAMPLES
        kept = [(real, expected * factor) for real, expected in self.samples] if rough else []
        self.samples = deque(kept, maxlen=PRICE_SAMPLES)
        self.refine_at = 1.5 * len(kept) if rough else math.inf
        return factor

    def _differ_clearly(self) -> bool:
        if not self.differ or len(self.samples) < FEWEST_SAMPLES:
            return False
        real, expected = np.array(self.samples).T
        gap = real - expected
        noise = np.sqrt((gap.var() + expected.mean() ** 2 / 4) / len(gap))
        return bool(expected.any() and abs(gap.mean()) > max(4 * noise, 0.15 * expected.mean()))


class CostTracker:
    """Keeps the latencies and prices that queries plan with in step with what the resources do now."""

    def __init__(self, catalog: Catalog, costs: Costs, clients: Mapping[str, ResourceClient]) -> None:
        self._costs = self.recorded = costs
        self._clients = clients
        self._declared = declared_prices(catalog.polls, {name: each.resource for name, each in clients.items()})
        self._polls_of = catalog.polls_of
        self._unit = np.maximum(costs.seconds, INSTANT)
        self._timings = {name: RecentLatencies() for name in catalog.resources}
        self.prices = {name: RecentPrices() for name in catalog.resources}
        self._reviewed = -np.inf

    def observe(self, number: int, poll: PendingPoll) -> None:
        """Take in a poll that has ended. One that failed, or shared a call, says nothing about costs."""
        if not poll.pays or (trace := poll.trace) is None or trace.status == "error":
            return
        timings, prices = self._timings[trace.resource], self.prices[trace.resource]
        timings.samples.append((poll.took / self._unit.item(number), trace.status == "ok"))
        timings.idle_reviews = 0
        if trace.status != "ok" and trace.price == poll.usual_price:
            return  # it was given up on, and its price is only the guess
        # The price may have been corrected while the poll was out, and must not be corrected twice.
        since = self._costs.price.item(number) / poll.mean_price if poll.mean_price else 1.0
        prices.samples.append((trace.price, poll.usual_price * since))
        prices.seen += 1
        prices.differ |= trace.price != poll.usual_price
        if trace.price > poll.ceiling * ROUNDING:
            self._reviewed = -np.inf  # the next query must reserve more
        elif prices.differ and (len(prices.samples) in REVIEW_AT or len(prices.samples) >= prices.refine_at):
            self._reviewed = -np.inf

    def costs(self, now: float) -> Costs:
        """The costs to start a query with. They are brought up to date now and then."""
        if now >= self._reviewed + REVIEW_SECONDS:
            self._reviewed = now
            for name, timings in self._timings.items():
                self._review(timings, self._polls_of[name])
                self._review_prices(self.prices[name], self._clients[name], self._polls_of[name])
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
