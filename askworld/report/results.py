"""The figures that an evaluation's report draws."""

from typing import Any

import msgspec

# Budgets whose F1 is this close to the best count as equally good.
TOLERANCE = 0.01


class BootstrapEstimate(msgspec.Struct):
    """A figure, with its 95% bootstrap interval."""

    value: float
    low: float
    high: float


class Scores(msgspec.Struct):
    """The scores of all test queries, or of one predicate's. A ratio with nothing to count is None."""

    queries: int
    f1: BootstrapEstimate  # of "yes"; over all queries, the mean of the predicates'
    precision: BootstrapEstimate | None  # of "yes"
    recall: BootstrapEstimate | None
    precision_no: BootstrapEstimate | None
    coverage: BootstrapEstimate  # the share with a verdict
    spend: BootstrapEstimate  # the mean for a query
    seconds: BootstrapEstimate
    seconds_p95: float


class BudgetScores(Scores, omit_defaults=True):
    """The scores under one budget."""

    budget: dict[str, Any]  # as keyword arguments of `ask` and `batch`
    by_predicate: dict[str, Scores] = {}  # not for baselines


class ResourceContribution(msgspec.Struct):
    """What one resource costs and brings, under the chosen budget."""

    resource: str
    share_of_polls: float
    spend: float  # the mean for a query
    f1_lost_without: BootstrapEstimate
    spend_without: float


class ReliabilityBin(msgspec.Struct):
    """Answers with a similar probability, and the share of them that were true."""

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


def good_enough(points: list[BudgetScores]) -> list[BudgetScores]:
    """The points that are about as good as the best."""
    best = max(point.f1.value for point in points)
    return [point for point in points if point.f1.value >= best - TOLERANCE]
