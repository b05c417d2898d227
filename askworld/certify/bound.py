"""Certifying a precision: the loosest threshold whose held-out calls prove it, with 90% confidence."""

import math
from functools import cache

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints, sigmoid

RISK = 0.1
SPARE_RISK = RISK / 5
THRESHOLDS = np.arange(1, 161) / 16  # in log-odds, rising
TAIL_TERMS = 256


def certified_threshold(odds: Floats, right: Bools, instance: Ints, precision: float) -> float:
    """The lowest threshold on `odds` whose calls are `right` at least `precision` of the time; infinite if none is.

    A threshold with n calls and k errors passes if P(Binomial(n, 1 − precision) ≤ k) ≤ RISK. Thresholds are tested from
    strict to loose until one fails (a fixed-sequence test), which needs no correction for their number. The first is
    picked without the labels: it maximises ((1 − precision)·n − Σ(1 − belief)) / √n, the margin that the beliefs
    promise. In case they promise too much, SPARE_RISK goes to one stricter threshold, and comes back if that passes.
    """
    called = odds > 0
    odds, wrong, instance = odds[called], ~right[called], instance[called]
    # Bin 0 is for any belief past 0.5, and bin i for one that reaches the i-th threshold.
    bins = THRESHOLDS.searchsorted(odds, side="right")
    calls, errors, promised = (
        np.bincount(bins, weight, len(THRESHOLDS) + 1)[::-1].cumsum()[::-1] for weight in (None, wrong, sigmoid(-odds))
    )
    enough = calls >= calls_needed(precision)
    if not enough.any():
        return math.inf
    start = int(np.argmax(np.where(enough, ((1 - precision) * calls - promised) / np.sqrt(calls + 1), -np.inf)))
    spare = max(start, int(np.sum(calls >= max(calls[start] / 3, calls_needed(precision, SPARE_RISK)))) - 1)

    overlap = _design_effect(wrong[bins >= start], instance[bins >= start])
    tested = np.append(np.arange(start, -1, -1), spare)
    *chances, spare_chance = binomial_tail(np.round(errors[tested] / overlap), calls[tested] // overlap, 1 - precision)
    spare_holds = spare > start and spare_chance <= SPARE_RISK
    risk = RISK if spare_holds or spare == start else RISK - SPARE_RISK
    passed = int(np.cumprod(np.array(chances) <= risk).sum())
    if not (passed or spare_holds):
        return math.inf
    lowest = start + 1 - passed if passed else spare
    return float(THRESHOLDS[lowest - 1]) if lowest else 0.0


def calls_needed(precision: float, risk: float = RISK) -> int:
    """How many calls, all of them right, it takes to certify a precision."""
    return math.ceil(math.log(risk) / math.log(min(precision, 1 - 1e-12)))


def what_labels_certify(positives: int, negatives: int, precision: tuple[float, float] | None) -> str:
    """One line on the best precision that this many held-out labels could show, and how many `precision` needs."""
    counts = {"yes": positives, "no": negatives}
    best = {side: math.floor(1000 * RISK ** (1 / count)) / 1000 if count else 0 for side, count in counts.items()}
    line = (
        f"{positives:,} yes and {negatives:,} no labels can certify a precision of at most"
        f' {best["yes"]:g} for "yes" and {best["no"]:g} for "no"'
    )
    for side, wanted in zip(counts, precision or (), strict=False):
        if counts[side] < calls_needed(wanted):
            line += f'; {wanted:g} for "{side}" needs at least {calls_needed(wanted):,} {side} labels'
            line += ", and several times that unless the sources never err"
    return line


def binomial_tail(errors: Floats, calls: Floats, rate: float) -> Floats:
    """The chance of at most that many errors in that many calls; 1 where they are no fewer than `rate` predicts."""
    count = calls.astype(np.intp)[:, None]
    # Below the mean the terms fall off quickly, so the nearest ones are the whole sum.
    each = np.minimum(errors.astype(np.intp)[:, None], count) - np.arange(min(TAIL_TERMS, int(errors.max()) + 1))
    real, each = each >= 0, np.maximum(each, 0)
    factorial = _log_factorials(int(count.max()).bit_length())
    ways = factorial[count] - factorial[each] - factorial[count - each]
    terms = np.exp(ways + each * math.log(rate) + (count - each) * math.log1p(-rate))
    return np.where(errors < rate * calls, (terms * real).sum(axis=1), 1.0)


@cache
def _log_factorials(bits: int) -> Floats:
    return np.cumsum(np.log(np.arange(1 << bits).clip(1)))


def _design_effect(wrong: Bools, instance: Ints) -> float:
    """How many calls count as one: the variance of the errors summed by instance, over that of independent ones."""
    surprise = wrong - wrong.mean()
    return max(1.0, float((np.bincount(instance, surprise) ** 2).sum() / max((surprise**2).sum(), 1e-9)))
