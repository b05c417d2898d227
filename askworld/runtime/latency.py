"""How long the resources take just now."""

from collections import deque
from dataclasses import replace

import numpy as np

from askworld.core.arrays import Floats, Ints
from askworld.core.catalog import Catalog
from askworld.core.costs import LATENCY_LEVELS, Costs
from askworld.runtime.pending_poll import PendingPoll

SAMPLES, FEWEST_SAMPLES = 64, 12
REVIEW_SECONDS = 0.1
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


class LatencyTracker:
    """Keeps the latencies that queries plan with in step with what the resources do now."""

    def __init__(self, catalog: Catalog, costs: Costs) -> None:
        self._costs = self._recorded = costs
        self._polls_of = catalog.polls_of
        self._unit = np.maximum(costs.seconds, INSTANT)
        self._timings = {name: RecentLatencies() for name in catalog.resources}
        self._reviewed = -np.inf

    def observe(self, number: int, poll: PendingPoll) -> None:
        """Take in a poll that has ended. One that failed, or shared a call, says nothing about latency."""
        if poll.pays and poll.trace is not None and poll.trace.status != "error":
            timings = self._timings[poll.resource.name]
            timings.samples.append((poll.took / self._unit.item(number), poll.trace.status == "ok"))
            timings.idle_reviews = 0

    def costs(self, now: float) -> Costs:
        """The costs to start a query with. They are brought up to date now and then."""
        if now >= self._reviewed + REVIEW_SECONDS:
            self._reviewed = now
            for name, timings in self._timings.items():
                self._review(timings, self._polls_of[name])
        return self._costs

    def _review(self, timings: RecentLatencies, polls: Ints) -> None:
        timings.idle_reviews += 1
        if timings.idle_reviews == STALE_REVIEWS:
            # A resource that seems too slow is never polled, so only forgetting can show that it has recovered.
            timings.samples.clear()
            self._expect(polls, self._recorded.latency[polls])
        elif timings.idle_reviews == 1 and len(timings.samples) >= FEWEST_SAMPLES:
            shape = self._recorded.latency[polls[0]] / self._unit[polls[0]]
            latency = self._unit[polls, None] * timings.quantiles(shape)
            seen = max(latency[0, len(LATENCY_LEVELS) // 2], INSTANT)
            if not 1 / DRIFT < seen / max(self._costs.seconds[polls[0]], INSTANT) < DRIFT:
                self._expect(polls, latency)

    def _expect(self, polls: Ints, latency: Floats) -> None:
        if not np.array_equal(latency, self._costs.latency[polls]):
            self._costs = replace(self._costs, latency=self._costs.latency.copy())
            self._costs.latency[polls] = latency
