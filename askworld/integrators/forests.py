"""Boosted trees for yes/no predicates, served as arrays and blended with the network."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askworld.core.arrays import Floats, Ints
from askworld.integrators.encoding import FURTHEST

SPLITS = 8  # in a tree, so that their outcomes make one byte
BITS = (1 << np.arange(SPLITS, dtype=np.uint8))[:, None, None]
BEYOND = np.float32(100 * FURTHEST)  # what an unseen reading counts as, on one side or the other


@dataclass(frozen=True, eq=False)
class Forest:
    """No tree is walked. All its splits are compared at once, and the byte that they make looks up its leaf."""

    column: Ints  # [SPLITS, trees]: a row of `sided`
    threshold: Floats  # [SPLITS, trees, 1]
    leaf: Floats  # [trees, 2 ** SPLITS]: what the tree adds to the log-odds
    network_weight: float = 0.0  # the log-odds are the sum of the trees, and of the network's times this

    def __call__(self, sided: Floats) -> Floats:
        above = sided.take(self.column, axis=0) > self.threshold
        byte = np.add.reduce(above.view(np.uint8) * BITS, dtype=np.uint8)
        odds: Floats = np.add.reduce(self.leaf.take(byte + self._first_leaf))
        return odds

    @cached_property
    def _first_leaf(self) -> Ints:
        return np.arange(len(self.leaf))[:, None] << SPLITS


def sided(readings: Floats, flags: Floats) -> Floats:
    """What trees split on, a column for each query. Readings come twice: with NaN below any threshold, and above."""
    return np.concatenate([np.fmax(readings, -BEYOND), flags, np.fmin(readings, BEYOND)])


def blended(forests: Mapping[int, Forest], odds: Floats, predicate: Ints, sided: Floats) -> Floats:
    """The network's `odds`, changed in place for the predicates that have a forest."""
    asked = set(predicate.tolist())
    for number in asked & forests.keys():
        rows = np.flatnonzero(predicate == number) if len(asked) > 1 else slice(None)
        odds[rows] = forests[number].network_weight * odds[rows] + forests[number](sided[:, rows])
    return odds
