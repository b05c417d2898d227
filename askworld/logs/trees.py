"""A small tree that tells, from earlier responses, where a resource was asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import xlogy

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.gates import Reading, Split
from askworld.logs.dependence import SIGNIFICANT

DEEPEST = 10


class Cut(NamedTuple):
    gain: float  # in log-likelihood
    column: int
    threshold: float


@dataclass(frozen=True, eq=False)
class Tree:
    """It makes only the cuts that are significant. The root is node 1, and node n has the children 2n and 2n + 1."""

    cuts: Mapping[int, Cut]
    leaf: Ints  # of every row, fitted or not

    @classmethod
    def fit(cls, readings: Floats, flags: Bools, fitted: Bools) -> Self:
        cuts, leaf, nodes = {}, np.ones(len(flags), dtype=np.intp), [1]
        while nodes:
            here = leaf == (node := nodes.pop())
            cut = best_cut(readings[here & fitted], flags[here & fitted])
            if cut.gain > SIGNIFICANT and node < 2**DEEPEST:
                cuts[node], leaf[here] = cut, 2 * node + (readings[here, cut.column] > cut.threshold)
                nodes += 2 * node, 2 * node + 1
        return cls(cuts, leaf)

    def gate(self, is_open: Mapping[int, bool], readings: Sequence[Reading], node: int = 1) -> Split | bool:
        """With these leaves open, and without the cuts that then decide nothing. Each column has a reading."""
        if node not in self.cuts:
            return is_open[node]
        _, column, threshold = self.cuts[node]
        up_to, above = (self.gate(is_open, readings, child) for child in (2 * node, 2 * node + 1))
        return up_to if up_to == above else Split(readings[column], threshold, up_to, above)


def best_cut(readings: Floats, flags: Bools) -> Cut:
    """The threshold on one column that best parts the rows that have the flag from the others."""
    best, count, total = Cut(0.0, 0, 0.0), len(flags), int(flags.sum())
    for column, values in enumerate(readings.T) if 0 < total < count else ():
        order = values.argsort()
        values, size, flagged = values[order], np.arange(1, count), flags[order].cumsum()[:-1]
        gain = _likelihood(flagged, size) + _likelihood(total - flagged, count - size) - _likelihood(total, count)
        gain *= values[:-1] < values[1:]
        if gain[place := gain.argmax()] > best.gain + 1e-9:
            middle = min(values[place] / 2 + values[place + 1] / 2, np.nextafter(values[place + 1], -np.inf))
            best = Cut(float(gain[place]), column, float(middle))
    return best


def _likelihood(flagged: Ints | int, size: Ints | int) -> Floats:
    return np.asarray(xlogy(flagged, flagged / size) + xlogy(size - flagged, 1 - flagged / size))
