"""How a report's numbers are written."""

import numpy as np

# By `EvaluationFigures.measure`.
MEASURE_TITLES = {"F1": "Macro F1", "accuracy": "Accuracy", "quality": "Quality"}


def amount(value: float) -> str:
    """Three significant digits or so, never with an exponent."""
    return f"{value:,.0f}" if value >= 100 else np.format_float_positional(value, 3, fractional=False, trim="-")


def duration(seconds: float) -> str:
    return f"{amount(seconds * 1000)} ms" if 0 < seconds < 1 else f"{amount(seconds)} s"
