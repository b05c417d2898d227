"""An evaluation, laid out to answer two questions: which budget to choose, and which resources earn their price."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from askworld.core.query import DEFAULT_DEADLINE
from askworld.report import charts
from askworld.report.page import Cell, Page
from askworld.report.results import (
    TOLERANCE,
    BudgetCurves,
    EvaluationFigures,
    ModelResult,
    ResourceContribution,
    Scores,
    good_enough,
)
from askworld.report.wording import amount, duration

SCORE_COLUMNS = ("F1", "Precision", "Recall", "Precision of no", "Coverage", "Spend", "Latency", "p95")
RESOURCE_COLUMNS = ("Finding", "Share of polls", "Spend", "F1 lost without", "Spend without")
PREDICATES_SHOWN = 30


def lay_out(evaluation: EvaluationFigures, *, with_charts: bool) -> Page:
    """The whole report. Charts take most of the time, so leave them out for plain text."""
    subtitle = f"{evaluation.queries:,} held-out queries about {evaluation.instances:,} instances; ± is a 95% interval"
    page = Page("AskWorld evaluation", subtitle)
    for note in evaluation.notes:
        page.text(note, warning=True)
    for model in evaluation.models:
        _add_advice(page, evaluation, model)
    _add_spend(page, evaluation, with_charts)
    _add_resources(page, evaluation.models)
    _add_deadlines(page, evaluation, with_charts)
    if with_charts:
        page.section("Can the probabilities be trusted?", "At each model's chosen budget.")
        charts.draw_probabilities(page, evaluation.models)
    _add_predicates(page, evaluation.models)
    return page


def _add_advice(page: Page, evaluation: EvaluationFigures, model: ModelResult) -> None:
    chosen, budget = model.chosen, _flags(model.chosen.budget) or "no spending limit"
    advice = f"{model.name} scores F1 {chosen.f1.value:.3f} for {amount(chosen.spend.value)} a query with {budget}"
    if not evaluation.budget_given:
        advice += f", its cheapest budget within {TOLERANCE} of its best F1"
    if fan_out := next((curves.by_spend[-1] for curves in evaluation.baselines if curves.name == "fan-out"), None):
        advice += f". Fan-out, which polls all that it may, scores {fan_out.f1.value:.3f}"
        advice += f" for {amount(fan_out.spend.value)}"
    page.headlines(
        {
            f"{'Budget' if evaluation.budget_given else 'Suggested budget'} for {model.name}": budget,
            "Macro F1": f"{chosen.f1.value:.3f}",
            "Spend a query": amount(chosen.spend.value),
            "Coverage": f"{chosen.coverage.value:.1%}",
            "Latency, p95": duration(chosen.seconds_p95),
        }
    )
    page.text(f"{advice}.")


def _add_spend(page: Page, evaluation: EvaluationFigures, with_charts: bool) -> None:
    page.section(
        "What does quality cost?",
        "F1 is that of yes, averaged over predicates. Precision and recall are of yes too, pooled. Coverage is the"
        " share of queries with a verdict.",
    )
    if with_charts:
        charts.draw_spend(page, evaluation)
    for model in evaluation.models:
        rows = [[_spending_flag(point.budget), *_score_cells(point)] for point in model.by_spend]
        page.table([model.name, *SCORE_COLUMNS], rows, marked=[model.by_spend.index(model.chosen)])
    if evaluation.baselines:
        chosen = evaluation.models[0].chosen
        spend, f1 = chosen.spend.value, chosen.f1.value - TOLERANCE
        header = [
            "Beside the baselines (interpolated)",
            f"F1 at a spend of {amount(spend)}",
            "Best F1",
            f"Spend to reach F1 {f1:.3f}",
        ]
        rows = [_comparison_row(curves, spend, f1) for curves in (*evaluation.models, *evaluation.baselines)]
        page.table(header, rows, marked=[0])


def _comparison_row(curves: BudgetCurves, spend: float, f1: float) -> list[str | Cell]:
    """The F1 at `spend` and the spend to reach `f1`. Interpolating is fair, as queries can mix two budgets."""
    points = sorted(curves.by_spend, key=lambda point: point.spend.value)
    spends, best = [point.spend.value for point in points], list(accumulate((point.f1.value for point in points), max))
    reaching = bisect_left(best, f1)
    around = slice(max(0, reaching - 1), reaching + 1)
    return [
        curves.name,
        f"{np.interp(spend, spends, best):.3f}" if spend >= spends[0] else "–",
        f"{best[-1]:.3f}",
        amount(float(np.interp(f1, best[around], spends[around]))) if reaching < len(best) else "never",
    ]


def _add_resources(page: Page, models: Sequence[ModelResult]) -> None:
    page.section(
        "Which resources earn their price?",
        "At the chosen budget, each resource is taken away in turn and the model plans around it. Two that stand in"
        " for each other both look dispensable, so drop one at a time.",
    )
    for model in models:
        most = max(resource.spend for resource in model.resources) or 1
        header = [f"Resources of {model.name}", *RESOURCE_COLUMNS]
        rows = [_resource_row(resource, most) for resource in model.resources]
        earning = [number for number, resource in enumerate(model.resources) if resource.f1_lost_without.low > 0]
        page.table(header, rows, names=2, marked=earning)


def _resource_row(resource: ResourceContribution, largest_spend: float) -> list[str | Cell]:
    lost = resource.f1_lost_without
    return [
        resource.resource,
        _finding(resource),
        Cell(f"{resource.share_of_polls:.1%}", bar=resource.share_of_polls),
        Cell(amount(resource.spend), bar=resource.spend / largest_spend),
        Cell(f"{lost.value:.3f}", f"({lost.low:.3f} to {lost.high:.3f})"),
        amount(resource.spend_without),
    ]


def _finding(resource: ResourceContribution) -> str:
    if not resource.share_of_polls:
        return "not polled"
    if resource.f1_lost_without.low > 0:
        return "earns its price"
    return "better without it" if resource.f1_lost_without.high < 0 else "no clear loss without it"


def _add_deadlines(page: Page, evaluation: EvaluationFigures, with_charts: bool) -> None:
    page.section(
        "How short can the deadline be?",
        f"With the recorded latencies, at the chosen budget. Marked: the shortest within {TOLERANCE} of the best F1."
        + ("" if evaluation.budget_given or not evaluation.baselines else " The baselines have no spending limit."),
    )
    if with_charts:
        charts.draw_deadlines(page, evaluation)
    for model in evaluation.models:
        points = model.by_deadline
        rows = [[duration(point.budget.get("deadline", DEFAULT_DEADLINE)), *_score_cells(point)] for point in points]
        page.table([f"Deadline for {model.name}", *SCORE_COLUMNS], rows, marked=[points.index(good_enough(points)[0])])


def _add_predicates(page: Page, models: Sequence[ModelResult]) -> None:
    page.section("Which predicates are hard?", "At the chosen budget, hardest first.")
    for model in models:
        ranked = sorted(model.chosen.by_predicate.items(), key=lambda item: item[1].f1.value)
        rows = [[name, f"{scores.queries:,}", *_score_cells(scores)] for name, scores in ranked]
        header = [f"Predicates of {model.name}", "Queries", *SCORE_COLUMNS]
        page.table(header, rows[:PREDICATES_SHOWN])
        if rest := rows[PREDICATES_SHOWN:]:
            page.table(header, rest, folded=f"{len(rest):,} more predicates")


def _score_cells(scores: Scores) -> list[str | Cell]:
    ratios = scores.f1, scores.precision, scores.recall, scores.precision_no
    return [
        *(Cell(f"{ratio.value:.3f}", f"±{(ratio.high - ratio.low) / 2:.3f}") if ratio else "–" for ratio in ratios),
        f"{scores.coverage.value:.1%}",
        amount(scores.spend.value),
        duration(scores.seconds.value),
        duration(scores.seconds_p95),
    ]


def _flags(budget: Mapping[str, Any]) -> str:
    """A budget as it is typed on the command line."""
    return " ".join(f"--{name.replace('_', '-')} {_flag_value(value)}" for name, value in budget.items())


def _spending_flag(budget: Mapping[str, Any]) -> str:
    """The one option that a sweep of spend varies."""
    return next((_flags({name: budget[name]}) for name in ("mean_spend", "max_spend") if name in budget), "no limit")


def _flag_value(value: float | Mapping[str, float]) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{side}={_flag_value(number)}" for side, number in value.items())
    return np.format_float_positional(value, trim="-")
