"""How a report's numbers are written."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from askworld.report.page import Cell

if TYPE_CHECKING:
    from askworld.report.results import Estimate


def amount(value: float) -> str:
    """Three significant digits or so, never with an exponent."""
    return f"{value:,.0f}" if value >= 100 else np.format_float_positional(value, 3, fractional=False, trim="-")


def duration(seconds: float) -> str:
    return f"{amount(seconds * 1000)} ms" if 0 < seconds < 1 else f"{amount(seconds)} s"


def share(estimate: "Estimate | None") -> Cell:
    """The figure, with half the width of its interval."""
    return (
        Cell("–") if estimate is None else Cell(f"{estimate.value:.3f}", f"±{(estimate.high - estimate.low) / 2:.3f}")
    )


def interval(estimate: "Estimate") -> Cell:
    """The figure with both ends of its interval, for where it matters which side of zero they lie."""
    return Cell(f"{estimate.value:.3f}", f"({estimate.low:.3f} to {estimate.high:.3f})")


def flags(budget: Mapping[str, Any]) -> str:
    """A budget as it is typed on the command line."""
    return " ".join(f"--{name.replace('_', '-')} {_typed(value)}" for name, value in budget.items())


def spending_flag(budget: Mapping[str, Any]) -> str:
    """The one option that a sweep of spend varies."""
    return next((flags({name: budget[name]}) for name in ("mean_spend", "max_spend") if name in budget), "no limit")


def _typed(value: float | Mapping[str, float]) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{side}={_typed(number)}" for side, number in value.items())
    return np.format_float_positional(value, trim="-")
