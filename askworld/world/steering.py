"""What adapts to traffic: the pace of spending, the base rate, and the verdicts that depend on them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from functools import lru_cache

from askworld.certify.verdicts import VerdictMaker
from askworld.core.answer import Answer, QueryResult
from askworld.core.arrays import State
from askworld.core.episode import Limits
from askworld.core.query import Budget
from askworld.core.resource import Terms
from askworld.model import Model
from askworld.world.pace import SpendPacer

FIRST_PACED_BLOCK, VERDICT_BLOCK, LARGEST_BLOCK = 128, 1024, 4096
MAX_PACES = 256


class Steering:
    """Follows one stream of queries: a batch, or the life of an open world. The same calls give the same results."""

    def __init__(self, model: Model, resources: Mapping[str, Terms]) -> None:
        """`resources` are those that will be polled: the config's, or in a replay the recording's."""
        self._has_exchange_rate = model.policy.has_exchange_rate
        self.verdicts = VerdictMaker(model.catalog, model.held_out, resources)
        self._paces: dict[str, SpendPacer] = {}

    def limits(self, budget: Budget) -> Limits:
        """The limits for queries that start now."""
        settling = self.verdicts.settling(budget) if budget.precision else ()
        if not self._is_paced(budget):
            cap = min(budget.max_spend, budget.mean_spend)
            return Limits(budget.deadline, cap, budget.concurrency, math.inf, *settling)
        aim = self._pace(budget).aim(budget.mean_spend)
        return Limits(budget.deadline, budget.max_spend, budget.concurrency, aim, *settling)

    def conclude(self, results: Sequence[QueryResult], budget: Budget, limits: Limits) -> list[Answer]:
        """Learn from queries that ran under `limits`, and give their answers."""
        if results and self._is_paced(budget):
            spent = sum(result.spent for result in results)
            self._pace(budget).observe(len(results), spent, budget.mean_spend, float(limits.mean_spend))
        return self.verdicts.answers(results, budget, limits)

    def why_no_verdict(self, budget: Budget) -> str | None:
        """Why neither class can be certified, if that is so before anything is polled."""
        return self.verdicts.why_none(budget, self.limits(budget)) if budget.precision else None

    def block_rows(self, budget: Budget, rows_done: int) -> int:
        """How many rows of a batch to run under one `limits` and `conclude` together next."""
        if budget.precision is None and not self._is_paced(budget):
            return LARGEST_BLOCK
        # Small blocks let the pace correct itself early, but a base rate needs many rows before the first verdict.
        least = VERDICT_BLOCK if budget.precision else FIRST_PACED_BLOCK
        return min(max(least, rows_done // 4 // least * least), LARGEST_BLOCK)

    def state(self) -> State:
        """JSON values from which a resumed batch carries on as if it had not stopped."""
        return {
            "verdicts": self.verdicts.state(),
            "paces": {kind: astuple(pace) for kind, pace in self._paces.items()},
        }

    def restore(self, state: State) -> None:
        self.verdicts.restore(state["verdicts"])
        self._paces = {kind: SpendPacer(*pace) for kind, pace in state["paces"].items()}

    def _is_paced(self, budget: Budget) -> bool:
        return self._has_exchange_rate and 0 < budget.mean_spend < math.inf

    def _pace(self, budget: Budget) -> SpendPacer:
        kind = _kind_of(budget)
        if kind not in self._paces:
            if len(self._paces) == MAX_PACES:
                del self._paces[next(iter(self._paces))]
            self._paces[kind] = SpendPacer()
        return self._paces[kind]


@lru_cache(MAX_PACES)
def _kind_of(budget: Budget) -> str:
    """The same for budgets that are alike enough to share a pace."""
    sizes = math.frexp(budget.deadline)[1], math.frexp(budget.mean_spend)[1], math.frexp(budget.max_spend)[1]
    return f"{sizes} {budget.concurrency < math.inf} {budget.precision}"
