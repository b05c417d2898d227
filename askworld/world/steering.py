"""What adapts to traffic: the pace of spending, the check for changed resources, and the verdicts."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple

from cachetools import LRUCache
from msgspec.structs import replace

from askworld.certify.monitor import ChangeMonitor
from askworld.certify.verdicts import VerdictMaker
from askworld.core.answer import Answer, QueryResult
from askworld.core.arrays import State
from askworld.core.query import Budget, Limits
from askworld.core.resource import Terms
from askworld.model import Model
from askworld.world.pace import SpendPacer

MOST_PACERS = 256
MOST_DEGRADED, RECENT = 0.2, 16  # a share of the recent queries

log = logging.getLogger("askworld")


class Steering:
    """Follows the queries of one batch, or of one open world. The same calls give the same results."""

    def __init__(self, model: Model, resources: Mapping[str, Terms]) -> None:
        """`resources` are those that will be polled: the config's, or in a replay the recording's."""
        self.catalog, self._has_exchange_rate = model.catalog, model.policy.has_exchange_rate
        self.verdicts = VerdictMaker(model.catalog, model.held_out, resources)
        prior = model.held_out.prior(model.catalog)
        self.monitor = ChangeMonitor(model.catalog, model.expected, prior)
        self._reference_to_name = model.reference
        # What a precision needs spent is known only for when every resource is there.
        self.lacks_resources, self._degraded = False, 0.0
        self._pacers = LRUCache[str, SpendPacer](MOST_PACERS)
        # Told the aim of a caller that leaves money unspent, and how much.
        self.on_spare: Callable[[float, float], None] = lambda *_: None

    def limits(self, budget: Budget, predicate: str, mean_spend: float = math.inf) -> Limits:
        """The limits for a query that starts now. A `mean_spend` below the budget's own takes its place."""
        number, mean_spend = self.catalog.predicate_number(predicate), min(mean_spend, budget.mean_spend)
        limits = self._asked(budget, mean_spend)
        if budget.precision:
            if self._reference_to_name:
                log.warning(
                    "this model's precision is agreement with %r, which gave its labels", self._reference_to_name
                )
                self._reference_to_name = None
            if all(self.verdicts.uncertified(limits, budget, number)):
                return limits._replace(max_spend=0.0, mean_spend=math.inf)  # no response could lead to a verdict
            is_usual = not self.lacks_resources and self._degraded < MOST_DEGRADED
            limits = self.verdicts.settling(limits, budget, number, thrifty=is_usual and budget.mean_spend == math.inf)
        if limits.mean_spend == mean_spend < math.inf:
            limits = Limits(*limits[:3], self._pacer(budget).aim(mean_spend), *limits[4:])
            if spare := self._pacer(budget).spare(mean_spend):
                self.on_spare(limits.mean_spend, spare)
        return limits

    def pace(self, results: Sequence[QueryResult], budget: Budget, spent: float, mean_spend: float = math.inf) -> None:
        """Learn what queries that started under the same `limits` have `spent`, and whether they lacked a resource."""
        for result in results if budget.precision else ():
            self._degraded += (result.degraded - self._degraded) / RECENT
        if not 0 < (asked := min(mean_spend, budget.mean_spend)) < math.inf:
            return
        if aims := [aim for result in results if (aim := result.limits.mean_spend) < math.inf]:
            self._pacer(budget).observe(len(aims), spent, asked, aims[0])

    def block_size(self, budget: Budget, job: int) -> float:
        """How many of a `job`'s queries may start under the same `limits`, for its mean spend to hold."""
        return self._pacer(budget).block_size(job) if budget.mean_spend < math.inf else math.inf

    def answer(self, result: QueryResult, budget: Budget) -> Answer:
        """Learn from one query, and answer it. There is no verdict if it rests on a resource that had changed."""
        self.pace([result], budget, result.spent)
        if self.monitor.changes and (changed := self.monitor.tainted(result)):
            unavailable = (result.unavailable or {}) | dict.fromkeys(changed, "changed")
            result = replace(result, responded=False, reason="uncertified", unavailable=unavailable)
        return self.verdicts.answers([result], budget)[0]

    def uncertified(self, budget: Budget, predicate: str) -> tuple[str | None, ...]:
        """For each class, or for values, why it cannot be certified, as far as is known before anything is polled."""
        limits = self._asked(budget, budget.mean_spend)
        return self.verdicts.uncertified(limits, budget, self.catalog.predicate_number(predicate))

    def state(self) -> State:
        """Plain values from which a resumed batch carries on. It judges the resources afresh."""
        return {"verdicts": self.verdicts.state(), "pacers": {key: astuple(each) for key, each in self._pacers.items()}}

    def restore(self, state: State) -> None:
        self.verdicts.restore(state["verdicts"])
        self._pacers.update((key, SpendPacer(*each)) for key, each in state["pacers"].items())

    def _asked(self, budget: Budget, mean_spend: float) -> Limits:
        """A policy with no exchange rate treats a mean spend as a cap."""
        if self._has_exchange_rate and mean_spend > 0:
            return Limits(budget.deadline, budget.max_spend, budget.concurrency, mean_spend)
        return Limits(budget.deadline, min(budget.max_spend, mean_spend), budget.concurrency)

    def _pacer(self, budget: Budget) -> SpendPacer:
        if (pacer := self._pacers.get(caller := budget.caller)) is None:
            pacer = self._pacers[caller] = SpendPacer()
        return pacer
