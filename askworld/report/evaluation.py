"""An evaluation, laid out to answer two questions: which budget to choose, and which resources earn their price."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from askworld.core.query import DEFAULT_DEADLINE
from askworld.report.charts import draw_confidence, draw_deadlines, draw_spend
from askworld.report.page import Cell, Page
from askworld.report.results import TOLERANCE, Curves, Evaluation, ModelResult, Scores, Worth, good_enough
from askworld.report.text import TextPage
from askworld.report.wording import amount, duration, flags, interval, share, spending_flag

SCORES = ("F1", "Precision", "Recall", "Precision of no", "Coverage", "Spend", "Latency", "p95")
PREDICATES_SHOWN = 30

Sheet = Page | TextPage


def as_page(evaluation: Evaluation) -> Page:
    page = Page("AskWorld evaluation", _subtitle(evaluation))
    _lay_out(page, evaluation)
    return page


def as_text(evaluation: Evaluation) -> str:
    page = TextPage("AskWorld evaluation", _subtitle(evaluation))
    _lay_out(page, evaluation)
    return str(page)


def _subtitle(evaluation: Evaluation) -> str:
    return f"{evaluation.queries:,} held-out queries about {evaluation.instances:,} instances; ± is a 95% interval"


def _lay_out(page: Sheet, evaluation: Evaluation) -> None:
    for note in evaluation.notes:
        page.text(note, warning=True)
    for model in evaluation.models:
        _advise(page, evaluation, model)
    _spend(page, evaluation)
    _resources(page, evaluation.models)
    _deadlines(page, evaluation)
    if isinstance(page, Page):
        page.section("Can the probabilities be trusted?", "At each model's chosen budget.")
        draw_confidence(page, evaluation.models)
    _predicates(page, evaluation.models)


def _advise(page: Sheet, evaluation: Evaluation, model: ModelResult) -> None:
    chosen, budget = model.chosen, flags(model.chosen.budget) or "no spending limit"
    advice = f"{model.name} scores F1 {chosen.f1.value:.3f} for {amount(chosen.spend.value)} a query with {budget}"
    if not evaluation.budget_given:
        advice += f", its cheapest budget within {TOLERANCE} of its best F1"
    for baseline in evaluation.baselines:
        if baseline.name == "fan-out":
            full = baseline.by_spend[-1]
            advice += (
                f". Fan-out, which polls all that it may, scores {full.f1.value:.3f} for {amount(full.spend.value)}"
            )
    page.tiles(
        {
            f"{'Budget' if evaluation.budget_given else 'Suggested budget'} for {model.name}": budget,
            "Macro F1": f"{chosen.f1.value:.3f}",
            "Spend a query": amount(chosen.spend.value),
            "Coverage": f"{chosen.coverage.value:.1%}",
            "Latency, p95": duration(chosen.seconds_p95),
        }
    )
    page.text(f"{advice}.")


def _spend(page: Sheet, evaluation: Evaluation) -> None:
    page.section(
        "What does quality cost?",
        "F1 is that of yes, averaged over predicates. Precision and recall are of yes too, pooled. Coverage is the"
        " share of queries with a verdict.",
    )
    if isinstance(page, Page):
        draw_spend(page, evaluation)
    for model in evaluation.models:
        rows = [[spending_flag(point.budget), *_cells(point)] for point in model.by_spend]
        page.table([model.name, *SCORES], rows, marked=[model.by_spend.index(model.chosen)])
    if evaluation.baselines:
        chosen = evaluation.models[0].chosen
        spend, f1 = chosen.spend.value, chosen.f1.value - TOLERANCE
        header = [
            "Beside the baselines (interpolated)",
            f"F1 at a spend of {amount(spend)}",
            "Best F1",
            f"Spend to reach F1 {f1:.3f}",
        ]
        rows = [_comparison(curves, spend, f1) for curves in (*evaluation.models, *evaluation.baselines)]
        page.table(header, rows, marked=[0])


def _comparison(curves: Curves, spend: float, f1: float) -> list[str | Cell]:
    """Read off the best F1 so far at each spend. Between two budgets, a mix of them gives the straight line."""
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


def _resources(page: Sheet, models: Sequence[ModelResult]) -> None:
    page.section(
        "Which resources earn their price?",
        "At the chosen budget, each resource is taken away in turn and the model plans around it. Two that stand in"
        " for each other both look dispensable, so drop one at a time.",
    )
    for model in models:
        most = max(worth.spend for worth in model.resources) or 1
        rows: list[list[str | Cell]] = [
            [
                worth.resource,
                _judgement(worth),
                Cell(f"{worth.share_of_polls:.1%}", bar=worth.share_of_polls),
                Cell(amount(worth.spend), bar=worth.spend / most),
                interval(worth.f1_lost_without),
                amount(worth.spend_without),
            ]
            for worth in model.resources
        ]
        header = [
            f"Resources of {model.name}",
            "Finding",
            "Share of polls",
            "Spend",
            "F1 lost without",
            "Spend without",
        ]
        earning = [number for number, worth in enumerate(model.resources) if worth.f1_lost_without.low > 0]
        page.table(header, rows, names=2, marked=earning)


def _judgement(worth: Worth) -> str:
    if not worth.share_of_polls:
        return "not polled"
    if worth.f1_lost_without.low > 0:
        return "earns its price"
    return "better without it" if worth.f1_lost_without.high < 0 else "no clear loss without it"


def _deadlines(page: Sheet, evaluation: Evaluation) -> None:
    page.section(
        "How short can the deadline be?",
        f"With the recorded latencies, at the chosen budget. Marked: the shortest within {TOLERANCE} of the best F1."
        + ("" if evaluation.budget_given or not evaluation.baselines else " The baselines have no spending limit."),
    )
    if isinstance(page, Page):
        draw_deadlines(page, evaluation)
    for model in evaluation.models:
        points = model.by_deadline
        rows = [[duration(point.budget.get("deadline", DEFAULT_DEADLINE)), *_cells(point)] for point in points]
        page.table([f"Deadline for {model.name}", *SCORES], rows, marked=[points.index(good_enough(points)[0])])


def _predicates(page: Sheet, models: Sequence[ModelResult]) -> None:
    page.section("Which predicates are hard?", "At the chosen budget, hardest first.")
    for model in models:
        ranked = sorted(model.chosen.by_predicate.items(), key=lambda item: item[1].f1.value)
        rows = [[name, f"{scores.queries:,}", *_cells(scores)] for name, scores in ranked]
        header = [f"Predicates of {model.name}", "Queries", *SCORES]
        page.table(header, rows[:PREDICATES_SHOWN])
        if rest := rows[PREDICATES_SHOWN:]:
            page.table(header, rest, folded=f"{len(rest):,} more predicates")


def _cells(scores: Scores) -> list[str | Cell]:
    return [
        *map(share, (scores.f1, scores.precision, scores.recall, scores.precision_no)),
        f"{scores.coverage.value:.1%}",
        amount(scores.spend.value),
        duration(scores.seconds.value),
        duration(scores.seconds_p95),
    ]
