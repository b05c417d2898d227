"""The figures of an evaluation's report."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

from askworld.agents.baselines import EVERYDAY
from askworld.report.page import COLOURS, Page
from askworld.report.results import BudgetCurves, BudgetScores, EvaluationFigures, ModelResult
from askworld.report.wording import MEASURE_TITLES, amount, duration

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# An axis of quality shows this much below the best, so that a hopeless budget does not flatten the rest.
QUALITY_SPAN = 0.45


def draw_spend(page: Page, evaluation: EvaluationFigures) -> None:
    caption = "Quality against spend. The band is a 95% interval, and the ring marks the chosen budget."
    with page.figure(caption, wide=True) as axes:
        for curves, style in _styled(evaluation):
            points = sorted(curves.by_spend, key=lambda point: point.spend.value)
            _plot_quality(axes, [point.spend.value for point in points], points, curves, style)
        for model in evaluation.models:
            axes.scatter(
                model.chosen.spend.value, model.chosen.quality.value, 170, "none", edgecolors="#0f172a", zorder=9
            )
        _label_axes(axes, "Mean spend a query", MEASURE_TITLES[evaluation.measure], amount)
        _zoom(axes)
        _legend(axes, loc="center left", bbox_to_anchor=(1, 0.5))


def draw_deadlines(page: Page, evaluation: EvaluationFigures) -> None:
    shown = [
        (curves, _without_outlier(curves.by_deadline), style)
        for curves, style in _styled(evaluation)
        if curves.by_deadline[1:]
    ]
    if not shown:
        return
    with page.figure("Quality against the deadline.") as axes:
        for curves, points, style in shown:
            _plot_quality(axes, [point.budget["deadline"] for point in points], points, curves, style)
        _label_axes(axes, "Deadline", MEASURE_TITLES[evaluation.measure], duration)
        _zoom(axes)
        _legend(axes, loc="lower right")
    with page.figure("What that quality costs at each deadline.") as axes:
        for _, points, style in shown:
            axes.plot([point.budget["deadline"] for point in points], [point.spend.value for point in points], **style)
        _label_axes(axes, "Deadline", "Mean spend a query", duration)
        axes.set_ylim(bottom=0)


def draw_probabilities(page: Page, models: Sequence[ModelResult]) -> None:
    for share, of, curves in (
        ("Recall", "yes", [model.precision_recall for model in models]),
        ("Coverage", "values", [model.precision_coverage for model in models]),
    ):
        if not any(curves):
            continue
        with page.figure(
            f"Precision against {share.lower()} of {of}, as the threshold on the probability falls."
        ) as axes:
            for model, curve in zip(models, curves, strict=True):
                axes.plot([point[1] for point in curve], [point[0] for point in curve], label=model.name, linewidth=2)
            axes.set(xlabel=share, ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02))
            _legend(axes, loc="lower left")
    with page.figure("Reliability: on the diagonal, a probability means what it says. Dots grow with queries.") as axes:
        for model in models:
            stated, true = [one.probability for one in model.reliability], [one.share_true for one in model.reliability]
            axes.plot(stated, true, label=f"{model.name}: calibration error {model.calibration_error:.3f}")
            axes.scatter(stated, true, [8 + 300 * one.queries / model.chosen.queries for one in model.reliability])
        _legend(axes, loc="upper left")
        axes.axline((0, 0), (1, 1), color="#94a3b8", linewidth=1, linestyle=":", zorder=1)
        axes.set(xlabel="Stated probability", ylabel="Share that was true", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))


def _without_outlier(by_deadline: Sequence[BudgetScores]) -> Sequence[BudgetScores]:
    """Drop the last point, the deadline that was given, if it is far beyond the others."""
    before, last = (point.budget.get("deadline", math.inf) for point in by_deadline[-2:])
    return by_deadline if last <= 3 * before else by_deadline[:-1]


def _styled(evaluation: EvaluationFigures) -> Iterator[tuple[BudgetCurves, dict[str, Any]]]:
    """Models stand out, what people run today is dashed, and the paper's baselines recede."""
    baselines = sorted(evaluation.baselines, key=lambda curves: curves.name not in EVERYDAY)
    for curves, colour in zip((*evaluation.models, *baselines), cycle(COLOURS), strict=False):
        style = {"label": curves.name, "color": colour, "marker": "o"}
        if isinstance(curves, ModelResult):
            yield curves, style | {"linewidth": 2.4, "markersize": 4.5, "zorder": 5}
        elif curves.name in EVERYDAY:
            yield curves, style | {"linewidth": 1.6, "markersize": 3, "linestyle": "--", "zorder": 4}
        else:
            yield curves, style | {"linewidth": 1, "markersize": 2, "alpha": 0.55}


def _plot_quality(
    axes: "Axes", x: list[float], points: Sequence[BudgetScores], curves: BudgetCurves, style: dict[str, Any]
) -> None:
    axes.plot(x, [point.quality.value for point in points], **style)
    if isinstance(curves, ModelResult):
        low, high = [point.quality.low for point in points], [point.quality.high for point in points]
        axes.fill_between(x, low, high, color=style["color"], alpha=0.12, linewidth=0)


def _label_axes(axes: "Axes", x: str, y: str, format_tick: Callable[[float], str]) -> None:
    from matplotlib.ticker import LogLocator, NullLocator

    axes.set(xlabel=x, ylabel=y)
    if axes.dataLim.x1 > 0:
        axes.set_xscale("log", nonpositive="mask")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(lambda value, _: format_tick(value))


def _zoom(axes: "Axes") -> None:
    low, high = axes.dataLim.intervaly
    axes.set_ylim(max(low, high - QUALITY_SPAN) - 0.01, high + 0.01)


def _legend(axes: "Axes", **place: Any) -> None:
    # Left to itself, a legend skips any name that starts with an underscore.
    axes.legend(axes.lines, [str(line.get_label()) for line in axes.lines], **place)
