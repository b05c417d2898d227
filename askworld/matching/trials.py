"""Trying sources on more rows, for as long as the rows that remain can repay it."""

import numpy as np

from askworld.core.arrays import Bools, Ints
from askworld.matching.planner import FEWEST_ROWS, Planner, Sources

PROBED = 3  # rows that only show what a source really costs
MOST_ROWS = 640
PAYBACK = 15  # the saving that is hoped for must be this many times the price of the trial
MOST_SPENT = 0.05  # on all trials, of what the reference alone would cost
AT_ONCE = 0.003  # the same, for new sources in one round, so that dear ones wait for what the cheap ones show


class Trials:
    """Each source has been polled about the first `depth` rows, which are a random sample."""

    def __init__(self, sources: int, table: int, *, ceilings: bool) -> None:
        """`table` is its number of rows. If the stated prices are mere `ceilings`, even a dear source is probed."""
        self.depth: Ints = np.zeros(sources, dtype=np.intp)
        self._table, self._spent, self._ceilings = table, 0.0, ceilings

    def deepen(self, planner: Planner, route: Sources, heard: Bools, first: int) -> bool:
        """Raise the depths that are worth it, among the rows of `heard`, and say whether there were any.

        A source is tried on the `first` rows, and then on twice as many each time.
        """
        before, spent = self.depth.copy(), 0.0
        for source in np.argsort(planner.prices, kind="stable").tolist():
            depth = int(self.depth[source])
            rows = min(max(2 * depth, first), len(heard), MOST_ROWS)
            if source in route or rows < 1.5 * depth:
                continue
            cost = planner.prices[source] * np.count_nonzero(~heard[:rows, source])
            repaid = self._hope(planner, route, source) * (self._table - len(heard)) > PAYBACK * cost
            if self._ceilings and not depth and PROBED * planner.prices[source] <= AT_ONCE * self._table:
                repaid, cost = True, 0.0
            must_wait = depth <= PROBED and spent and spent + cost > AT_ONCE * self._table
            if repaid and not must_wait and self._spent + cost <= MOST_SPENT * self._table:
                self.depth[source] = rows if depth else PROBED
                self._spent += planner.prices[source] * np.count_nonzero(~heard[: self.depth[source], source])
                spent += cost
        if deepened := bool((self.depth != before).any()):
            self.depth[list(route)] = self.depth.max()  # a source is judged by what it adds to these
        return deepened

    def _hope(self, planner: Planner, route: Sources, source: int) -> float:
        """What the source may save on each row, if it is lucky."""
        now, price, depth = planner.outlook(route), planner.prices[source], self.depth[source]
        if depth < FEWEST_ROWS:
            # It may settle many of the rows that now go to the reference, but fewer if only hard ones are left.
            return float(now.to_reference * (0.45 + 0.5 * now.to_reference - price) / 2)
        shown = now.spend - min(planner.outlook(each).spend for each in planner.routes_with(source, route))
        return float(shown + now.to_reference * (1 - price) / (2 * depth**0.5))
