"""The thresholds that a model's held-out episodes certify, under any limits."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from askworld.certify.bound import THRESHOLDS, calls_needed, certified_threshold, what_labels_certify
from askworld.certify.held_out import HeldOutEpisodes
from askworld.core.arrays import Floats, logit, sigmoid
from askworld.core.catalog import Catalog
from askworld.core.costs import Costs, changes
from askworld.core.errors import listed
from askworld.core.query import Limits
from askworld.core.resource import Terms

# Polling stops this far, in log-odds, past the precision. Calls that are surer than they need be are what lets
# the certificate cover less sure ones.
SETTLING_MARGIN = 1.5
# Sure calls may carry doubtful ones, but none whose own odds are under the precision's by more than this factor.
LEEWAY = math.log(2.5)
HELD_OUT_CALLS = 30  # what the held-out calls count for, beside a caller's recent ones
SIDES = ("yes", "no")
BIN_FLOORS = np.append(0, THRESHOLDS)
BIN_DOUBT = sigmoid(-BIN_FLOORS - 1 / 32)
PRECISIONS = (*(np.arange(50, 100) / 100).tolist(), 0.995, 0.999)

Demands = tuple[float, float]  # the precision that "yes" and "no" must have among the labels, as log-odds


class Certificate(NamedTuple):
    """For one class: the calls from bin `first` of BIN_FLOORS up are certified, as a mix like the held-out `calls`."""

    first: int
    calls: Floats  # the share of them in each bin
    doubt: float  # the most that the beliefs of such a mix may expect to be wrong
    coverage: float  # the share of the held-out queries that are called

    def threshold(self, recent: Floats) -> float:
        """In log-odds. It rises if `recent` calls are less sure, as when a resource that gave sure ones is down."""
        sure_enough = _doubt(recent + HELD_OUT_CALLS * self.calls)[self.first :] <= self.doubt
        return float(BIN_FLOORS[self.first + sure_enough.argmax()])


class Certificates:
    """Works out each certificate once."""

    def __init__(self, catalog: Catalog, held_out: HeldOutEpisodes, resources: Mapping[str, Terms]) -> None:
        """`resources` are those that will be polled."""
        self._held_out = held_out
        self.edited = catalog.edited_resources(resources)
        now, then = (Costs.declared(catalog, terms) for terms in (resources, catalog.resources))
        # The grid is in the recorded costs. If those changed unevenly, a limit could stand for either extreme.
        dearer, slower = changes(now.price, then.price), changes(now.seconds, then.seconds)
        self._scales = {(float(dearer[end]), float(slower[end])) for end in (0, -1)}
        self._points = lru_cache(1024)(self._find_points)
        self._certificate = lru_cache(1024)(self._certify)

    def get(self, side: int, demands: Demands, limits: Limits) -> Certificate | None:
        """For `SIDES[side]` and queries that ran under `limits`; None if it cannot be certified."""
        if self.edited:
            return None
        return self._certificate(side, demands[side], self._points(*limits[:4]), limits.settle_yes, limits.settle_no)

    def highest(self, side: int) -> tuple[float, float]:
        """The precision up to which all are certified with no budget, and the share of queries then called; or 0, 0."""
        found = 0.0, 0.0
        for precision in PRECISIONS:
            demands = (float(logit(precision)),) * 2
            if (certificate := self.get(side, demands, settling(Limits(), demands))) is None:
                break
            found = precision, certificate.coverage
        return found

    def summary(self) -> str:
        """One line on what the model can promise."""
        highest = zip(SIDES, map(self.highest, range(len(SIDES))), strict=True)
        parts = (
            f'up to {precision:g} for "{side}" (on {coverage:.0%} of queries)' if precision else f'none for "{side}"'
            for side, (precision, coverage) in highest
        )
        return f"With no budget, it certifies a precision of {' and '.join(parts)}."

    def why_not(self, side: int, wanted: float, demands: Demands) -> str:
        if self.edited:
            return f"the scoring settings of {listed(self.edited)} changed since recording; record and train again"
        needed = probability_of(demands[side])
        positives = int(self._held_out.truth.sum())
        counts = positives, len(self._held_out.truth) - positives
        why = f'the held-out labels do not show a precision of {wanted:g} for "{SIDES[side]}" under this budget'
        if not math.isclose(needed, wanted):
            why += f" and base rate, which takes {needed:.4g} among the labels"
        if counts[side] >= calls_needed(needed):
            return f"{why}; try a lower precision, a larger budget or more labels"
        yes, no = (round(probability_of(demand), 6) for demand in demands)
        return f"{why}: {what_labels_certify(*counts, (yes, no))}"

    def _find_points(self, deadline: float, max_spend: float, concurrency: float, mean_spend: float) -> tuple[str, ...]:
        recorded = (
            Limits(deadline / time, max_spend / money, concurrency, mean_spend / money) for money, time in self._scales
        )
        return tuple(sorted({point for each in recorded for point in self._held_out.points_around(each)}))

    def _certify(self, side: int, demand: float, points: tuple[str, ...], yes: float, no: float) -> Certificate | None:
        episodes, sign = self._held_out, -1 if side else 1
        # The levels are sixteenths, which the round trip through a probability blurs.
        settle_yes, settle_no = (round(16 * float(logit(level))) / 16 for level in (yes, no))
        ends = [sign * episodes.paths[point].stopped(settle_yes, settle_no) for point in points]
        right, precision = episodes.truth != side, probability_of(demand)
        threshold = max(certified_threshold(odds, right, episodes.instance, precision) for odds in ends)
        first = int(BIN_FLOORS.searchsorted(min(max(threshold, demand - LEEWAY), BIN_FLOORS[-1])))
        calls = binned(np.concatenate(ends))
        if threshold == math.inf or not calls[first:].any():
            return None
        coverage = calls[first:].sum() / (len(ends) * len(right))
        doubt = max(1 - precision, _doubt(calls)[first]) * (1 + 1e-9)
        return Certificate(first, calls / calls.sum(), doubt, float(coverage))


def settling(limits: Limits, demands: Demands) -> Limits:
    """The limits, with the beliefs at which polling stops."""
    yes, no = (min(max(math.ceil(4 * (each + SETTLING_MARGIN)) / 4, SETTLING_MARGIN), 12) for each in demands)
    return limits._replace(settle_yes=probability_of(yes), settle_no=probability_of(-no))


def probability_of(odds: float) -> float:
    return 1 / (1 + math.exp(-min(max(odds, -20), 20)))


def binned(odds: Floats) -> Floats:
    """[BIN_FLOORS]: how many of the calls fall in each bin."""
    return np.bincount(THRESHOLDS.searchsorted(odds[odds > 0], side="right"), minlength=len(BIN_FLOORS)).astype(float)


def _doubt(calls: Floats) -> Floats:
    """[BIN_FLOORS]: the share of the calls from each bin up that the beliefs themselves expect to be wrong."""
    doubt: Floats = (calls * BIN_DOUBT)[::-1].cumsum()[::-1] / (calls[::-1].cumsum()[::-1] + 1e-12)
    return doubt
