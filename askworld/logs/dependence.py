"""Testing whether a log's gaps depend on something."""

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.gates import SILENT
from askworld.logs.calls import Calls

SIGNIFICANT = 12.0  # nats: chance alone gives this about once in a million tests
LEVELS = np.linspace(0.1, 0.9, 9)
HARMLESS_RATIO = 1.2  # between two classes' chances of a poll; it would move the odds of a belief by as much


def evidence(one: Bools, other: Bools, strata: Ints) -> Floats:
    """[columns of `one`, columns of `other`]: the evidence, in nats, that the two are related within the strata.

    It is Bennett's bound on the count of rows that have both, which also holds where that count is small.
    """
    excess, variance = np.zeros((2, one.shape[1], other.shape[1]))
    for stratum in np.unique(strata):
        first, second = (flags[strata == stratum].astype(float) for flags in (one, other))
        excess += (first - first.mean(axis=0)).T @ second
        variance += len(first) * np.outer(first.var(axis=0), second.var(axis=0))
    ratio = np.abs(excess) / (variance + 1e-9)
    return np.asarray(variance * ((1 + ratio) * np.log1p(ratio) - ratio))


def influence(calls: Calls) -> Floats:
    """[resources, resources]: the evidence that what the first said decided whether the second was asked, or 0."""
    calls = calls.take(calls.tested)
    found = np.zeros((len(calls.resources),) * 2)
    for column, readings in zip(calls.columns, calls.readings.T, strict=True):
        heard = calls.made[:, column.resources].all(axis=1)
        if len(given := readings[heard & (readings > SILENT)]):
            cuts = np.unique([SILENT, *np.quantile(given, LEVELS, method="lower")])
            strongest = evidence(readings[heard, None] > cuts, calls.made[heard], calls.predicate[heard]).max(axis=0)
            found[column.resources, :] = np.maximum(found[column.resources, :], strongest)
    return np.where(found > SIGNIFICANT, found, 0)


def follows_label(calls: Calls, among: Bools, flags: Bools, heard: list[int]) -> bool:
    """Whether, `among` some rows, the `flags` depend on the label, or on a resource that was `heard` being right."""
    among = among & calls.tested
    if flags[among].all() or not flags[among].any():
        return False
    flags, classes = flags[among], calls.label[among, None] == np.unique(calls.label[among])
    traits = np.hstack([classes, calls.right[among][:, heard]])
    for trait in traits.T[evidence(traits, flags[:, None], calls.predicate[among])[:, 0] > SIGNIFICANT]:
        low, high = sorted([flags[trait].mean(), flags[~trait].mean()])
        if high > HARMLESS_RATIO * low:
            return True
    return False
