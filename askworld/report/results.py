"""What an evaluation found."""

from typing import Any

import msgspec

from askworld.data.files import PathLike

# Budgets whose F1 is this close to the best count as equally good.
TOLERANCE = 0.01


class Estimate(msgspec.Struct):
    """A figure, with its 95% bootstrap interval."""

    value: float
    low: float
    high: float


class Scores(msgspec.Struct):
    """Of all test queries, or of one predicate's. A share of nothing, such as a precision with no calls, is None."""

    queries: int
    f1: Estimate  # of "yes"; over all queries, the mean of the predicates'
    precision: Estimate | None  # of "yes"
    recall: Estimate | None
    precision_no: Estimate | None
    coverage: Estimate  # the share with a verdict
    spend: Estimate  # the mean for a query
    seconds: Estimate
    seconds_p95: float


class Point(Scores, omit_defaults=True):
    """The scores under one budget."""

    budget: dict[str, Any]  # as keyword arguments of `ask` and `batch`
    by_predicate: dict[str, Scores] = {}  # not for baselines


class Worth(msgspec.Struct):
    """What one resource costs and brings, under the chosen budget."""

    resource: str
    share_of_polls: float
    spend: float  # the mean for a query
    f1_lost_without: Estimate
    spend_without: float


class Bin(msgspec.Struct):
    """Answers with a like probability, and how many were true."""

    probability: float
    share_true: float
    queries: int


class Curves(msgspec.Struct):
    """A model or baseline at each spend, then at each deadline. The last point of each has the least restraint."""

    name: str
    by_spend: list[Point]
    by_deadline: list[Point]


class ModelResult(Curves):
    """A model's curves, and a closer look at one budget: the one that was given, or else the cheapest good one."""

    chosen: Point
    resources: list[Worth]
    precision_recall: list[tuple[float, float]]  # (precision, recall) of "yes" as the threshold falls
    reliability: list[Bin]
    calibration_error: float


class Evaluation(msgspec.Struct):
    """Print it for tables, `save` it as an HTML report, or take its figures from `to_dict`."""

    queries: int
    instances: int
    notes: list[str]  # what a reader must know before trusting the figures
    budget_given: bool
    models: list[ModelResult]
    baselines: list[Curves]

    def __repr__(self) -> str:
        from askworld.report.evaluation import as_text

        return as_text(self)

    def to_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return plain

    def save(self, path: PathLike) -> None:
        """Write one self-contained HTML page."""
        from askworld.report.evaluation import as_page

        as_page(self).save(path)


def good_enough(points: list[Point]) -> list[Point]:
    """The points that are about as good as the best."""
    best = max(point.f1.value for point in points)
    return [point for point in points if point.f1.value >= best - TOLERANCE]
