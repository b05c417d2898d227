"""Scores of a set of answers. `weight` counts each query, which is how a bootstrap resamples them."""

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.catalog import Catalog
from askworld.core.question import NO_VALUE, YES


def f1(right: Floats | Ints, calls: Floats | Ints, actual: Floats | Ints) -> Floats:
    """From the counts of right "yes" calls, of all of them, and of true queries."""
    return np.asarray(2 * right / np.maximum(calls + actual, 1e-12))


def f1_by_predicate(predicate: Ints, truth: Bools, says_yes: Bools, weight: Floats | None = None) -> Floats:
    """The F1 of "yes" for each predicate number; NaN for one that has no queries."""
    counts = np.ones(len(truth)) if weight is None else weight
    right, calls, actual = (np.bincount(predicate, counts * part) for part in (truth & says_yes, says_yes, truth))
    return np.where(np.bincount(predicate, counts) > 0, f1(right, calls, actual), np.nan)


def macro_f1(predicate: Ints, truth: Bools, says_yes: Bools, weight: Floats | None = None) -> float:
    """The mean over predicates of the F1 of "yes"."""
    return float(np.nanmean(f1_by_predicate(predicate, truth, says_yes, weight)))


def likeliest(catalog: Catalog, predicate: Ints, belief: Floats, leader: Ints | int = YES) -> tuple[Ints, Floats]:
    """The likeliest answer, coded as in `Recording.label_codes`, and its probability. `leader` is a code too."""
    says_no = ~catalog.takes_value[predicate] & (belief <= 0.5)
    return np.where(says_no, NO_VALUE, leader), np.where(says_no, 1 - belief, belief)


def hits_and_calls(takes_value: Bools, truth: Ints, said: Ints) -> tuple[Bools, Bools]:
    """What `f1` counts, from coded answers. A query that takes a value is always a call, so its F1 is its accuracy."""
    return (said == truth) & (said != NO_VALUE), takes_value | (said == YES)


def mean_quality(takes_value: Bools, queries: Floats, each: Floats) -> Floats:
    """The mean over predicates, on the last axis, of F1 or accuracy. Those that take a value pool their queries."""
    pooled, present = queries * takes_value, queries > 0
    places = (present & takes_value).sum(axis=-1, keepdims=True) / pooled.sum(axis=-1, keepdims=True).clip(1)
    weight = np.where(takes_value, pooled * places, present)
    total = weight.sum(axis=-1)
    return np.asarray((weight * each).sum(axis=-1) / np.where(total > 0, total, np.nan))


def quality(catalog: Catalog, predicate: Ints, truth: Ints, said: Ints) -> float:
    """Macro F1 for yes/no, accuracy for values, and `mean_quality` for a mix. No answer is coded as NO_VALUE."""
    counted = *hits_and_calls(catalog.takes_value[predicate], truth, said), truth != NO_VALUE, None
    hits, calls, actual, queries = (np.bincount(predicate, part, len(catalog.predicates)) for part in counted)
    return float(mean_quality(catalog.takes_value, queries, f1(hits, calls, actual)))  # type: ignore[arg-type]


def belief_bins(belief: Floats) -> Ints:
    return np.minimum(belief * 10, 9).astype(np.intp)


def calibration_error(truth: Bools, belief: Floats) -> float:
    """The expected gap between belief and truth, over ten equal bins."""
    gaps = np.bincount(belief_bins(belief), truth - belief)
    return float(np.abs(gaps).sum() / len(truth))
