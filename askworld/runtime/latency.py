"""What queries can expect of the resources just now: which ones work, and how long they take."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from askworld.core.arrays import Bools, Floats
from askworld.core.catalog import Catalog
from askworld.core.costs import LATENCY_LEVELS, Costs
from askworld.runtime.client import ResourceClient

SAMPLES, FEWEST_SAMPLES = 64, 12
REVIEW_SECONDS = 0.1
STALE_REVIEWS = 20
DRIFT = 1.5  # a smaller factor is taken for noise
INSTANT = 0.001  # shorter times are all alike


class Timings:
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


class Outlook:
    """The costs and the availability that queries start with."""

    def __init__(self, catalog: Catalog, costs: Costs, gates: Mapping[str, ResourceClient]) -> None:
        self.costs = self._recorded = costs
        self.gate_of = [gates[poll.resource] for poll in catalog.polls]
        self.polls_of = {gate: np.flatnonzero([other is gate for other in self.gate_of]) for gate in gates.values()}
        self._served = np.array([about is None or gates[name].resource.serves(about) for name, about in catalog.polls])
        self._unit = np.maximum(costs.seconds, INSTANT)
        self._timings = {gate: Timings() for gate in gates.values()}
        self._reviewed = -np.inf

    def available(self, resting: list[ResourceClient]) -> Bools:
        """[polls]: those that the config serves, less those of resources that are being rested."""
        available = self._served.copy() if resting else self._served
        for gate in resting:
            available[self.polls_of[gate]] = False
        return available

    def observe(self, poll: int, seconds: float, finished: bool) -> None:
        timings = self._timings[self.gate_of[poll]]
        timings.samples.append((seconds / self._unit.item(poll), finished))
        timings.idle_reviews = 0

    def review(self, now: float) -> None:
        """Bring `costs` up to date, now and then."""
        if now < self._reviewed + REVIEW_SECONDS:
            return
        self._reviewed = now
        for gate, timings in self._timings.items():
            polls = self.polls_of[gate]
            timings.idle_reviews += 1
            if timings.idle_reviews == STALE_REVIEWS:
                # A resource that seems too slow is never polled, so only forgetting can show that it has recovered.
                timings.samples.clear()
                self._expect(gate, self._recorded.latency[polls])
            elif timings.idle_reviews == 1 and len(timings.samples) >= FEWEST_SAMPLES:
                shape = self._recorded.latency[polls[0]] / self._unit[polls[0]]
                latency = self._unit[polls, None] * timings.quantiles(shape)
                seen = max(latency[0, len(LATENCY_LEVELS) // 2], INSTANT)
                if not 1 / DRIFT < seen / max(self.costs.seconds[polls[0]], INSTANT) < DRIFT:
                    self._expect(gate, latency)

    def _expect(self, gate: ResourceClient, latency: Floats) -> None:
        polls = self.polls_of[gate]
        if not np.array_equal(latency, self.costs.latency[polls]):
            self.costs = replace(self.costs, latency=self.costs.latency.copy())
            self.costs.latency[polls] = latency
