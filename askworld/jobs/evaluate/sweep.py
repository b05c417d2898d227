"""One model over a range of budgets."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from msgspec.structs import astuple

from askworld.core.query import Budget
from askworld.core.recording import Recording
from askworld.jobs.evaluate.runs import Run, run
from askworld.jobs.evaluate.scoring import BootstrapScorer
from askworld.model import Model
from askworld.report.results import BudgetCurves, BudgetScores, ModelResult, ResourceContribution, good_enough

SPEND_STEPS = (1, 1.5, 2, 3, 5, 7)
DEADLINE_STEPS = (1, 2, 3, 5)
# The loosest budget of a sweep is at most this many times the tightest.
SPEND_RANGE, DEADLINE_RANGE = 400, 100


class Sweep:
    """Varies the spend of `budget`, and then its deadline, keeping the rest."""

    def __init__(self, model: Model, test: Recording, scorer: BootstrapScorer, budget: Budget) -> None:
        model = model.for_replaying(test)
        self._model, self._test, self._scorer, self._budget = model, test.aligned(model.catalog), scorer, budget
        self._spend_key = "mean_spend" if model.policy.has_exchange_rate else "max_spend"
        self._runs: dict[Budget, Run] = {}

    def as_baseline(self, name: str, *, deadlines: bool) -> BudgetCurves:
        by_spend = [self._point(budget, by_predicate=False) for budget in self._spend_budgets()]
        by_deadline = self._deadline_budgets(self._budget) if deadlines else []
        return BudgetCurves(name, by_spend, [self._point(budget, by_predicate=False) for budget in by_deadline])

    def as_model(self, name: str, notes: list[str]) -> ModelResult:
        budgets = self._spend_budgets()
        by_spend = list(map(self._point, budgets))
        cheapest = min(good_enough(by_spend), key=lambda point: point.spend.value)
        budget = self._budget if limits_spend(self._budget) else budgets[by_spend.index(cheapest)]
        chosen = self._run(budget)
        if chosen.note:
            notes.append(f"{name}: {chosen.note}")
        resources = [self._contribution(resource, budget) for resource in self._model.catalog.resources]
        return ModelResult(
            name,
            by_spend,
            list(map(self._point, self._deadline_budgets(budget))),
            by_spend[budgets.index(budget)],
            sorted(resources, key=lambda resource: -resource.spend),
            *self._scorer.probabilities(chosen),
        )

    def _spend_budgets(self) -> list[Budget]:
        """Round spends below what the model spends with no limit, then that and the given budget, tightest first."""
        given, costs = self._budget, self._test.costs
        unlimited = replace(given, mean_spend=math.inf)
        spent = self._run(unlimited).spent
        most = spent.mean() if self._model.policy.has_exchange_rate else spent.max()
        least = max(
            costs.price[costs.price > 0].min(initial=math.inf), (costs.allowed @ costs.price).max() / SPEND_RANGE
        )
        amounts = _round_numbers(least, most, SPEND_STEPS)
        capped = [replace(unlimited, **{self._spend_key: amount}) for amount in amounts]  # type: ignore[arg-type]
        return sorted(dict.fromkeys([*capped, given, unlimited]), key=lambda one: min(one.max_spend, one.mean_spend))

    def _deadline_budgets(self, budget: Budget) -> list[Budget]:
        """From about the quickest poll to a few of the slowest in a row."""
        latency = self._test.costs.latency
        most = min(5 * latency.max(), budget.deadline)
        deadlines = _round_numbers(max(self._test.costs.seconds.min(), most / DEADLINE_RANGE), most, DEADLINE_STEPS)
        return [*(replace(budget, deadline=deadline) for deadline in deadlines), budget]

    def _run(self, budget: Budget) -> Run:
        if budget not in self._runs:
            self._runs[budget] = run(self._model, self._test, budget)
        return self._runs[budget]

    def _point(self, budget: Budget, *, by_predicate: bool = True) -> BudgetScores:
        scores, each = self._scorer.scores(self._run(budget), by_predicate=by_predicate)
        return BudgetScores(*astuple(scores), budget=_options(budget), by_predicate=each)  # type: ignore[misc]

    def _contribution(self, resource: str, budget: Budget) -> ResourceContribution:
        own = np.array([poll.resource == resource for poll in self._model.catalog.polls])
        usual = self._run(budget)
        made, spent = usual.usage * own
        without = run(self._model, self._test, budget, available=~own) if made.any() else usual
        return ResourceContribution(
            resource,
            float(made.sum() / max(usual.usage[0].sum(), 1)),
            float(spent.sum() / len(self._test)),
            *self._scorer.lost(usual, without),
            float(without.spent.mean()),
        )


def limits_spend(budget: Budget) -> bool:
    return min(budget.max_spend, budget.mean_spend) < math.inf


def _round_numbers(least: float, below: float, steps: Sequence[float]) -> list[float]:
    if not 0 < least < below:
        return []
    powers = range(math.floor(math.log10(least)), math.ceil(math.log10(below)))
    return [number for power in powers for step in steps if least <= (number := float(f"{step}e{power}")) < below]


def _options(budget: Budget) -> dict[str, Any]:
    """The keyword arguments that make this budget."""
    defaults = asdict(Budget())
    options = {name: value for name, value in asdict(budget).items() if value != defaults[name]}
    if budget.precision:
        yes, no = budget.precision
        options["precision"] = yes if yes == no else {"yes": yes, "no": no}
    return options
