"""Votes added up by pair, and the test of whether two sets of them are too alike to have been cast apart."""

from typing import NamedTuple, Self

import numpy as np

from .beliefs import Values
from .settings import MAX_ATTRIBUTES

# Pairs with as many votes in both sets are suspect if this share of them have the very same votes.
NEARLY_ALL = 0.98
# It takes this many such pairs, or the smaller number if they are most of the earlier set.
MANY_PAIRS, FEW_PAIRS = 60, 20
REDEALS = 999
MAX_REDEALT_PAIRS = 4_000
MAX_REDEALT_VOTES = 1_000_000


class Tally(NamedTuple):
    """Sorted, distinct pairs, each as entity · MAX_ATTRIBUTES + attribute, and a row of yes and no for each."""

    pairs: Values
    counts: Values

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int64), np.empty((0, 2), np.int64))

    @classmethod
    def of(cls, rows: Values, chosen: Values) -> Self:
        """Add up the `chosen` ones of rows that have the fields entity, attribute, yes and no."""
        pairs = pair_numbers(rows)[chosen]
        order = np.argsort(pairs, kind="stable")
        pairs = pairs[order]
        starts = np.flatnonzero(np.diff(pairs, prepend=-1))
        counts = [np.add.reduceat(rows[side][chosen][order], starts, dtype=np.int64) for side in ("yes", "no")]
        return cls(pairs[starts], np.column_stack(counts))

    def at(self, pairs: Values) -> Values:
        """The counts of any pairs, which are 0 for those that are not here."""
        if not len(self.pairs):
            return np.zeros((len(pairs), 2), np.int64)
        place = np.searchsorted(self.pairs, pairs).clip(max=len(self.pairs) - 1)
        return self.counts[place] * (self.pairs[place] == pairs)[:, None]


def pair_numbers(rows: Values) -> Values:
    return rows["entity"].astype(np.int64) * MAX_ATTRIBUTES + rows["attribute"]


def too_alike(earlier: Values, later: Values) -> bool:
    """Whether two sets of counts, for the same pairs, agree more than those of different voters would."""
    sizes = earlier.sum(axis=1), later.sum(axis=1)
    even = (sizes[0] == sizes[1]) & (sizes[0] > 0)
    same = np.count_nonzero(even & (earlier[:, 0] == later[:, 0]))
    enough = FEW_PAIRS if 2 * same >= np.count_nonzero(sizes[0]) else MANY_PAIRS
    if same >= max(enough, NEARLY_ALL * even.sum()):
        return True
    both = (sizes[0] > 0) & (sizes[1] > 0) & (sizes[0] + sizes[1] <= MAX_REDEALT_VOTES)
    split = np.flatnonzero(both & (earlier + later).all(axis=1))
    sample = split[:: len(split) // MAX_REDEALT_PAIRS + 1]
    return len(sample) > 0 and _closer_than_chance(earlier[sample], later[sample])


def _closer_than_chance(earlier: Values, later: Values) -> bool:
    """A permutation test, at one in a thousand: deal each pair's votes between the two sets again, at random.

    With n of its N votes in the later set, and Y of them all yes, that set's yes count y is hypergeometric. Copied
    votes make Pearson's statistic too small: Σ over pairs of (y - nY/N)² / (n(N - n) · Y(N - Y) / N³).
    """
    (yes, no), size = (earlier + later).T, later.sum(axis=1)
    total = (yes + no).astype(float)
    dealt = np.random.default_rng(0).hypergeometric(yes, no, size, (REDEALS, len(size)))
    gaps = np.vstack([later[:, 0], dealt]) - size * yes / total
    statistic = gaps**2 @ (total**3 / (size * (total - size) * yes * no))
    return bool(statistic[0] < statistic[1:].min() - 1e-9)
