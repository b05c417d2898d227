"""What the server reports to Prometheus."""

from collections.abc import Callable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from askworld.certify.monitor import advice
from askworld.core.answer import Answer
from askworld.world import World

BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class ServerMetrics:
    """The server's counters. Their labels never come from a request, so a client cannot make them grow."""

    def __init__(self, world: World, running: Callable[[], int]) -> None:
        self._world = world
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Callable[..., Counter]:
            return cache(Counter(name, text, labels, "askworld", registry=registry).labels)

        def histogram(name: str, text: str, *labels: str) -> Histogram:
            return Histogram(name, text, labels, "askworld", registry=registry, buckets=BUCKETS)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, labels, "askworld", registry=registry)

        self.refusals = counter("refusals", "Requests that got no answer.", "status")
        self._answers = counter("answers", "Queries answered.", "verdict", "reason")
        self._polls = counter("polls", "Polls launched.", "resource", "status")
        self._spend = counter("spend", "What the polls of answered queries cost.", "resource")
        self._unavailable = counter("unavailable", "Queries that had to do without a resource.", "resource", "why")
        self._seconds = histogram("answer_seconds", "Time to an answer.")
        self._poll_seconds = cache(histogram("poll_seconds", "Time to a response.", "resource").labels)
        self._failing = gauge("failing", "1 while its breaker is open.", "resource")
        self._changed = gauge("changed", f"1 while it is unlike its recording; {advice(['RESOURCE'])}.", "resource")
        gauge("running", "Queries in progress.").set_function(running)
        gauge("spent", "The sum that the total cap counts.").set_function(lambda: world.spent)

    def count(self, answer: Answer) -> None:
        """Add an answer and its polls to the counters."""
        self._answers(answer.verdict, answer.reason).inc()
        self._seconds.observe(answer.seconds)
        for poll in answer.polls:
            self._polls(poll.resource, poll.status).inc()
            self._spend(poll.resource).inc(poll.price)
            if poll.status == "ok":
                self._poll_seconds(poll.resource).observe(poll.seconds)
        for resource, why in (answer.unavailable or {}).items():
            self._unavailable(resource, why).inc()

    def text(self) -> bytes:
        """The page for `/metrics`."""
        for resource in self._world.model.catalog.resources:
            self._failing.labels(resource).set(resource in self._world.failing)
            self._changed.labels(resource).set(resource in self._world.changed_resources)
        return generate_latest(self._registry)
