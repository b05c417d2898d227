"""How many calls a resource can be given at once before they only wait for each other."""

from collections import deque
from statistics import quantiles

from askworld.core.resource import Resource

CALLS_ALONE = 4  # made one at a time, to learn the latency of an idle resource
SLOWDOWN, SLACK = 1.2, 0.001  # what is tolerated: that latency times the one, plus the other
MOST_PATIENCE = 16


def most_at_once(resource: Resource, concurrency: int) -> int:
    return min(concurrency, resource.max_concurrency or concurrency)


class AdaptiveConcurrency:
    """Doubles while latencies stay as they were alone, and narrows when they do not.

    Calls may queue in a small server, or for this process's own processor. Either would be recorded as slowness.
    """

    def __init__(self, most: int, batch_size: int = 1) -> None:
        self._batch_size, self._seen = batch_size, 0
        self.calls, self._most = 1, most
        self._alone: deque[float] = deque(maxlen=30)
        self._recent: list[float] = []
        self._calm, self._patience = 0, 1  # rounds without a slowdown, and how many of them earn a doubling

    def observe(self, seconds: float, concurrency: int) -> None:
        """Take in the latency of a poll that was launched when `calls` was `concurrency`."""
        self._seen += 1
        if concurrency != self.calls or self._seen % self._batch_size:  # one poll speaks for each batch
            return
        if concurrency == 1:
            self._alone.append(seconds)
            if len(self._alone) == CALLS_ALONE:
                self._resize(4)
                return
        self._recent.append(seconds)
        if len(self._recent) >= max(6, concurrency):
            self._judge_round()

    def _judge_round(self) -> None:
        # Queueing slows even the quicker calls, which a long tail does not.
        _, *warm = self._alone  # the first call may have had to connect
        excess = quantiles(self._recent)[0] / (SLOWDOWN * quantiles(warm, method="inclusive")[2] + SLACK)
        self._recent.clear()
        if excess > 1 and self.calls > 1:
            self._patience = min(2 * self._patience, MOST_PATIENCE)
            self._resize(int(self.calls / excess / SLOWDOWN))
            return
        self._calm += 1
        if self._calm >= self._patience:
            self._resize(2 * self.calls)

    def _resize(self, calls: int) -> None:
        self.calls, self._calm = max(1, min(calls, self._most)), 0
        self._recent.clear()
