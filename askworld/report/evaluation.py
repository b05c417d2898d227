"""An evaluation, laid out to answer two questions: which budget to choose, and which resources earn their price."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from askworld.core.query import DEFAULT_DEADLINE
from askworld.report import charts
from askworld.report.page import Cell, Page
from askworld.report.results import (
    TOLERANCE,
    BudgetCurves,
    EvaluationFigures,
    Frontier,
    ModelResult,
    ResourceContribution,
    Scores,
    good_enough,
)
from askworld.report.wording import MEASURE_TITLES, amount, duration

# The shares that a table shows for each measure of quality: their headings, and their fields of `Scores`.
SHARE_COLUMNS = {
    "F1": {"F1": "f1", "Precision": "precision", "Recall": "recall", "Precision of no": "precision_no"},
    "accuracy": {"Accuracy": "accuracy", "Precision": "value_precision"},
    "quality": {"Quality": "quality", "F1": "f1", "Accuracy": "accuracy", "Precision of values": "value_precision"},
}
MEANINGS = {
    "F1": "F1 is that of yes, averaged over predicates. Precision and recall are of yes too, pooled.",
    "accuracy": "Accuracy counts an unknown as wrong. Precision is that of the values given.",
    "quality": "F1 is that of yes, averaged over the yes/no predicates. Accuracy is that of the other queries, and"
    " counts an unknown as wrong. Quality is the mean of the two, weighted by their numbers of predicates.",
}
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
    _add_resources(page, evaluation.models, evaluation.measure)
    _add_deadlines(page, evaluation, with_charts)
    if with_charts:
        page.section("Can the probabilities be trusted?", "At each model's chosen budget.")
        charts.draw_probabilities(page, evaluation.models)
    _add_predicates(page, evaluation.models)
    return page


def _add_advice(page: Page, evaluation: EvaluationFigures, model: ModelResult) -> None:
    chosen, budget, measure = model.chosen, _flags(model.chosen.budget) or "no spending limit", evaluation.measure
    advice = f"{model.name} scores {measure} {chosen.quality.value:.3f} for {amount(chosen.spend.value)} a query"
    advice += f" with {budget}"
    if not evaluation.budget_given:
        advice += f", its cheapest budget within {TOLERANCE} of its best {measure}"
    if evaluation.baselines:
        advice += f". {_beside_the_strongest(chosen, evaluation.baselines)}"
    page.headlines(
        {
            f"{'Budget' if evaluation.budget_given else 'Suggested budget'} for {model.name}": budget,
            MEASURE_TITLES[measure]: f"{chosen.quality.value:.3f}",
            "Spend a query": amount(chosen.spend.value),
            "Coverage": f"{chosen.coverage.value:.1%}",
            "Latency, p95": duration(chosen.seconds_p95),
        }
    )
    page.text(f"{advice}.")


def _beside_the_strongest(chosen: Scores, baselines: Sequence[BudgetCurves]) -> str:
    """The strongest baseline is the one that matches these scores for least, or else the one that comes nearest."""
    spend, quality = chosen.spend.value, chosen.quality.value
    frontiers = {curves.name: Frontier.of(curves) for curves in baselines}
    name = min(frontiers, key=lambda name: (frontiers[name].spend_for(quality), -frontiers[name].best[-1]))
    frontier = frontiers[name]
    if (needed := frontier.spend_for(quality)) < math.inf:
        ratio = f", which is {needed / spend:.2f} times as much" if spend else ""
        return f"The strongest baseline, {name}, matches that for {amount(needed)}{ratio}"
    best = frontier.best[-1]
    return f"No baseline matches that: the strongest, {name}, reaches {best:.3f} for {amount(frontier.spend_for(best))}"


def _add_spend(page: Page, evaluation: EvaluationFigures, with_charts: bool) -> None:
    measure = evaluation.measure
    page.section("What does quality cost?", f"{MEANINGS[measure]} Coverage is the share of queries with a verdict.")
    if with_charts:
        charts.draw_spend(page, evaluation)
    for model in evaluation.models:
        rows = [[_spending_flag(point.budget), *_score_cells(point, measure)] for point in model.by_spend]
        page.table([model.name, *_score_columns(measure)], rows, marked=[model.by_spend.index(model.chosen)])
    if evaluation.baselines:
        chosen = evaluation.models[0].chosen
        spend, quality = chosen.spend.value, chosen.quality.value - TOLERANCE
        header = [
            "Beside the baselines (interpolated)",
            f"{measure.capitalize()} at a spend of {amount(spend)}",
            f"Best {measure}",
            f"Spend to reach {measure} {quality:.3f}",
        ]
        rows = [_comparison_row(curves, spend, quality) for curves in (*evaluation.models, *evaluation.baselines)]
        page.table(header, rows, marked=[0])


def _comparison_row(curves: BudgetCurves, spend: float, quality: float) -> list[str | Cell]:
    """The quality at `spend`, the best, and the spend to reach `quality`."""
    frontier = Frontier.of(curves)
    needed = frontier.spend_for(quality)
    return [
        curves.name,
        f"{np.interp(spend, *frontier):.3f}" if spend >= frontier.spends[0] else "–",
        f"{frontier.best[-1]:.3f}",
        amount(needed) if needed < math.inf else "never",
    ]


def _add_resources(page: Page, models: Sequence[ModelResult], measure: str) -> None:
    page.section(
        "Which resources earn their price?",
        "At the chosen budget, each resource is taken away in turn and the model plans around it. Two that stand in"
        " for each other both look dispensable, so drop one at a time.",
    )
    columns = "Finding", "Share of polls", "Spend", f"{measure.capitalize()} lost without", "Spend without"
    for model in models:
        most = max(resource.spend for resource in model.resources) or 1
        rows = [_resource_row(resource, most) for resource in model.resources]
        earning = [number for number, resource in enumerate(model.resources) if resource.quality_lost_without.low > 0]
        page.table([f"Resources of {model.name}", *columns], rows, names=2, marked=earning)


def _resource_row(resource: ResourceContribution, largest_spend: float) -> list[str | Cell]:
    lost = resource.quality_lost_without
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
    if resource.quality_lost_without.low > 0:
        return "earns its price"
    return "better without it" if resource.quality_lost_without.high < 0 else "no clear loss without it"


def _add_deadlines(page: Page, evaluation: EvaluationFigures, with_charts: bool) -> None:
    measure = evaluation.measure
    page.section(
        "How short can the deadline be?",
        f"With the recorded latencies, at the chosen budget. Marked: the shortest within {TOLERANCE} of the best"
        f" {measure}."
        + ("" if evaluation.budget_given or not evaluation.baselines else " The baselines have no spending limit."),
    )
    if with_charts:
        charts.draw_deadlines(page, evaluation)
    for model in evaluation.models:
        points = model.by_deadline
        rows = [
            [duration(point.budget.get("deadline", DEFAULT_DEADLINE)), *_score_cells(point, measure)]
            for point in points
        ]
        page.table(
            [f"Deadline for {model.name}", *_score_columns(measure)],
            rows,
            marked=[points.index(good_enough(points)[0])],
        )


def _add_predicates(page: Page, models: Sequence[ModelResult]) -> None:
    page.section("Which predicates are hard?", "At the chosen budget, hardest first.")
    for model, measure in product(models, ("F1", "accuracy")):
        ranked = sorted(model.chosen.by_predicate.items(), key=lambda item: item[1].quality.value)
        rows = [
            [name, f"{scores.queries:,}", *_score_cells(scores, measure)]
            for name, scores in ranked
            if scores.measure == measure
        ]
        header = [f"Predicates of {model.name}", "Queries", *_score_columns(measure)]
        if rows:
            page.table(header, rows[:PREDICATES_SHOWN])
        if rest := rows[PREDICATES_SHOWN:]:
            page.table(header, rest, folded=f"{len(rest):,} more predicates")


def _score_columns(measure: str) -> list[str]:
    return [*SHARE_COLUMNS[measure], "Coverage", "Spend", "Latency", "p95"]


def _score_cells(scores: Scores, measure: str) -> list[str | Cell]:
    ratios = [getattr(scores, name) for name in SHARE_COLUMNS[measure].values()]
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
