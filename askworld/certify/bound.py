"""Certifying a precision: the loosest threshold whose held-out calls prove it, with 90% confidence."""

import math
from functools import cache

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints, sigmoid

RISK = 0.1
THRESHOLDS = np.arange(1, 161) / 16  # in log-odds, rising
TAIL_TERMS = 256
MORE_IF_ERRING = ", and several times that unless the sources never err"


def certified_threshold(odds: Floats, right: Bools, instance: Ints, precision: float) -> float:
    """The lowest threshold on `odds` whose calls are `right` at least `precision` of the time; infinite if none is.

    The instance is the unit, since calls about one may all be wrong together: if instance i has cᵢ calls, they count as
    n = (Σcᵢ)² / Σcᵢ² calls, of which the same share is wrong. A threshold passes if it has at most k errors, where k is
    the most for which P(Binomial(n, 1 − precision) ≤ k) ≤ RISK.

    Thresholds are tested from strict to loose until one fails, which needs no correction for their number as long as
    they are picked without the labels. The first is the one that the beliefs expect to pass most easily. After it come
    only those at which k rises, since the ones between are harder to pass and call little more.
    """
    called = odds > 0
    odds, wrong, instance = odds[called], ~right[called], instance[called]
    # Bin 0 is for any belief past 0.5, and bin i for one that reaches the i-th threshold.
    bins = THRESHOLDS.searchsorted(odds, side="right")
    counted, wrong_count, doubt, squares = (
        np.bincount(bins, weight, len(THRESHOLDS) + 1)[::-1].cumsum()  # from strict to loose
        for weight in (None, wrong, sigmoid(-odds), 2 * _rank_within(instance, odds) + 1)
    )
    calls, errors, promised = (total * counted / np.maximum(squares, 1) for total in (counted, wrong_count, doubt))
    allowed = _errors_allowed(calls + 1e-9, 1 - precision)
    if allowed.max() < 0:
        return math.inf
    start = int(np.argmax(np.where(allowed >= 0, (allowed + 0.5 - promised) / np.sqrt(promised + 0.25), -np.inf)))
    rises = np.diff(np.maximum.accumulate(allowed[start:]), prepend=-1) > 0
    rises[-1] = True
    tested = start + np.flatnonzero(rises)
    passed = tested[np.logical_and.accumulate(errors[tested] <= allowed[tested] + 1e-9)]
    return float(np.append(THRESHOLDS[::-1], 0)[passed[-1]]) if len(passed) else math.inf


def _errors_allowed(calls: Floats, rate: float) -> Floats:
    """The most errors in each number of calls that would show an error rate below `rate`; -1 if even none would not."""
    fails = np.ceil(rate * calls)
    passes = np.maximum(np.floor(fails - 2 * np.sqrt(fails) - 3), -1)  # two standard deviations always suffice
    while (fails - passes > 1).any():
        middle = np.maximum((passes + fails) // 2, 0)
        unlikely = binomial_tail(middle, calls, rate) <= RISK
        passes, fails = np.where(unlikely, middle, passes), np.where(unlikely, fails, middle)
    return np.asarray(passes)


def calls_needed(precision: float) -> int:
    """How many calls, all of them right, it takes to certify a precision."""
    return math.ceil(math.log(RISK) / math.log(min(precision, 1 - 1e-12)))


def what_labels_certify(positives: int, negatives: int, precision: tuple[float, float] | None) -> str:
    """One line on the best precision that this many held-out labels could show, and how many `precision` needs."""
    counts = {"yes": positives, "no": negatives}
    best = {side: _best_precision(count) for side, count in counts.items()}
    line = (
        f"{positives:,} yes and {negatives:,} no labels can certify a precision of at most"
        f' {best["yes"]:g} for "yes" and {best["no"]:g} for "no"'
    )
    for side, wanted in zip(counts, precision or (), strict=False):
        if counts[side] < calls_needed(wanted):
            line += f'; {wanted:g} for "{side}" needs at least {calls_needed(wanted):,} {side} labels'
            line += MORE_IF_ERRING
    return line


def what_value_labels_certify(labels: int, precision: float | None) -> str:
    """The same line, for labels of choices and open values."""
    line = f"{labels:,} labelled values can certify a precision of at most {_best_precision(labels):g}"
    if precision and labels < calls_needed(precision):
        line += f"; {precision:g} needs at least {calls_needed(precision):,}{MORE_IF_ERRING}"
    return line


def _best_precision(calls: int) -> float:
    return math.floor(1000 * RISK ** (1 / calls)) / 1000 if calls else 0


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


def _rank_within(instance: Ints, odds: Floats) -> Ints:
    """How many surer calls each call's instance has. The sum of 2·rank + 1 over an instance's c calls is c²."""
    order = np.lexsort((-odds, instance))
    rank = np.empty(len(order), dtype=np.intp)
    rank[order] = np.arange(len(order)) - instance[order].searchsorted(instance[order])
    return rank
