"""The figures that an evaluation's report draws."""

import math
from bisect import bisect_left
from itertools import accumulate
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

# Budgets whose quality is this close to the best count as equally good.
TOLERANCE = 0.01


class BootstrapEstimate(msgspec.Struct):
    """A figure, with its 95% bootstrap interval."""

    value: float
    low: float
    high: float


class Scores(msgspec.Struct):
    """The scores of all test queries, or of one predicate's. A ratio with nothing to count is None."""

    queries: int
    quality: BootstrapEstimate  # `f1` or `accuracy`; for a mix, their mean, weighted by their numbers of predicates
    f1: BootstrapEstimate | None  # of "yes"; over all yes/no queries, the mean of the predicates'
    precision: BootstrapEstimate | None  # of "yes"
    recall: BootstrapEstimate | None
    precision_no: BootstrapEstimate | None
    accuracy: BootstrapEstimate | None  # of the queries that take a value, where unknown is wrong
    value_precision: BootstrapEstimate | None  # of the values given
    value_coverage: BootstrapEstimate | None  # the share of those queries that got one
    coverage: BootstrapEstimate  # the share with a verdict
    spend: BootstrapEstimate  # the mean for a query
    seconds: BootstrapEstimate
    seconds_p95: float

    @property
    def measure(self) -> str:
        """What `quality` is here, as the report calls it: "F1", "accuracy", or for a mix "quality"."""
        return "quality" if self.f1 and self.accuracy else "F1" if self.f1 else "accuracy"


class BudgetScores(Scores, omit_defaults=True):
    """The scores under one budget."""

    budget: dict[str, Any]  # as keyword arguments of `ask` and `batch`
    by_predicate: dict[str, Scores] = {}  # not for baselines


class ResourceContribution(msgspec.Struct):
    """What one resource costs and brings, under the chosen budget."""

    resource: str
    share_of_polls: float
    spend: float  # the mean for a query
    quality_lost_without: BootstrapEstimate
    f1_lost_without: BootstrapEstimate | None  # on the yes/no predicates alone
    spend_without: float


class ReliabilityBin(msgspec.Struct):
    """Answers with a similar probability, and the share of them in which "yes", or the leading value, was true."""

    probability: float
    share_true: float
    queries: int


class BudgetCurves(msgspec.Struct):
    """A model or baseline at each spend, then at each deadline. Each list ends with its loosest budget."""

    name: str
    by_spend: list[BudgetScores]
    by_deadline: list[BudgetScores]


class ModelResult(BudgetCurves):
    """A model's curves, and a closer look at one budget: the one that was given, or else the cheapest good one."""

    chosen: BudgetScores
    resources: list[ResourceContribution]
    precision_recall: list[tuple[float, float]]  # (precision, recall) of "yes" as the threshold falls
    precision_coverage: list[tuple[float, float]]  # the same for values
    reliability: list[ReliabilityBin]
    calibration_error: float


class EvaluationFigures(msgspec.Struct):
    """Everything that one report shows. `askworld.Evaluation` documents the fields."""

    queries: int
    instances: int
    notes: list[str]
    budget_given: bool
    models: list[ModelResult]
    baselines: list[BudgetCurves]

    @property
    def measure(self) -> str:
        """`Scores.measure`, over all the queries."""
        return self.models[0].chosen.measure


class Frontier(NamedTuple):
    """The best quality up to each spend. Interpolating is fair, as queries can mix two budgets."""

    spends: list[float]  # rising
    best: list[float]

    @classmethod
    def of(cls, curves: BudgetCurves) -> Self:
        spends, qualities = zip(
            *sorted((point.spend.value, point.quality.value) for point in curves.by_spend), strict=True
        )
        return cls(list(spends), list(accumulate(qualities, max)))

    def spend_for(self, quality: float) -> float:
        """The least spend that reaches it, or infinity."""
        reaching = bisect_left(self.best, quality)
        around = slice(max(0, reaching - 1), reaching + 1)
        return (
            float(np.interp(quality, self.best[around], self.spends[around])) if reaching < len(self.best) else math.inf
        )


def good_enough(points: list[BudgetScores]) -> list[BudgetScores]:
    """The points that are about as good as the best."""
    best = max(point.quality.value for point in points)
    return [point for point in points if point.quality.value >= best - TOLERANCE]
