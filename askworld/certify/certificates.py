"""The thresholds that a model's held-out episodes certify, under any limits."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from askworld.certify.bound import (
    THRESHOLDS,
    calls_needed,
    certified_threshold,
    what_labels_certify,
    what_value_labels_certify,
)
from askworld.certify.enough import MOST_FORGONE, enough, expected_calls
from askworld.certify.held_out import Ends, HeldOutEpisodes
from askworld.core.arrays import Bools, Floats, logit, sigmoid
from askworld.core.catalog import Catalog
from askworld.core.costs import Costs, changes
from askworld.core.errors import listed
from askworld.core.query import Limits
from askworld.core.resource import Terms

# Polling stops this far, in log-odds, past the precision. Calls that are surer than they need be are what lets
# the certificate cover less sure ones.
SETTLING_MARGIN = 1.5
# Sure calls may carry doubtful ones, but no yes or no whose own odds are under the precision's by more than this
# factor. A value must be likelier than not.
LEEWAY = math.log(2.5)
HELD_OUT_CALLS = 30  # what the held-out calls count for, beside a caller's recent ones
SIDES = ("yes", "no", "value")  # what is certified apart: the two verdicts, and the values of all other predicates
VALUE = SIDES.index("value")
BIN_FLOORS = np.append(0, THRESHOLDS)
BIN_DOUBT = sigmoid(-BIN_FLOORS - 1 / 32)
PRECISIONS = (*(np.arange(50, 100) / 100).tolist(), 0.995, 0.999)

Demands = dict[int, float]  # for each side that a predicate has: the precision it needs among the labels, as log-odds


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
        is_value = catalog.takes_value[held_out.predicate]
        self._episodes = ~is_value, ~is_value, is_value  # of each side
        self._sides = sorted({side for each in set(catalog.takes_value.tolist()) for side in sides_of(each)})
        self.edited = catalog.edited_resources(resources)
        now, then = (Costs.declared(catalog, terms) for terms in (resources, catalog.resources))
        # The grid is in the recorded costs. If those changed unevenly, a limit could stand for either extreme.
        dearer, slower = changes(now.price, then.price), changes(now.seconds, then.seconds)
        self._scales = {(float(dearer[end]), float(slower[end])) for end in (0, -1)}
        self._points = lru_cache(1024)(self._find_points)
        self._certificate = lru_cache(1024)(self._certify)
        self._price_unit, self._enough = float(dearer[len(dearer) // 2]), lru_cache(1024)(self._find_enough)

    def get(self, side: int, demands: Demands, limits: Limits) -> Certificate | None:
        """For `SIDES[side]` and queries that ran under `limits`; None if it cannot be certified."""
        if self.edited:
            return None
        return self._certificate(side, demands[side], self._points(*limits[:4]), limits.settle_yes, limits.settle_no)

    def thrifty(self, demands: Demands, limits: Limits) -> Limits:
        """Settling limits with no mean spend, given the one that the demands need, if there is one that certifies them.

        The beliefs alone choose it, since trying each in turn would find one that passes by luck.
        """
        rounded = tuple((side, math.ceil(4 * demand) / 4) for side, demand in demands.items())
        lower = limits._replace(mean_spend=self._price_unit * self._enough(rounded))
        if lower == limits:
            return limits
        free, kept = ([self.get(side, demands, each) for side in demands] for each in (limits, lower))
        coverage = [sum(each.coverage for each in sides if each) for sides in (free, kept)]
        same_sides = [each is None for each in free] == [each is None for each in kept]
        return lower if same_sides and coverage[1] >= coverage[0] - 1.5 * MOST_FORGONE else limits

    def highest(self, side: int) -> tuple[float, float]:
        """The precision up to which all are certified with no budget, and the share of queries then called; or 0, 0."""
        found = 0.0, 0.0
        for precision in PRECISIONS:
            demands = dict.fromkeys(sides_of(side == VALUE), float(logit(precision)))
            if (certificate := self.get(side, demands, settling(Limits(), demands))) is None:
                break
            found = precision, certificate.coverage
        return found

    def summary(self) -> str:
        """One line on what the model can promise."""
        highest = ((_named(side), self.highest(side)) for side in self._sides)
        parts = (
            f"up to {precision:g} for {side} (on {coverage:.0%} of queries)" if precision else f"none for {side}"
            for side, (precision, coverage) in highest
        )
        return f"With no budget, it certifies a precision of {' and '.join(parts)}."

    def why_not(self, side: int, wanted: float, demands: Demands) -> str:
        if self.edited:
            return f"the scoring settings of {listed(self.edited)} changed since recording; record and train again"
        needed = probability_of(demands[side])
        counts = [int((own & (self._held_out.truth != (each == 1))).sum()) for each, own in enumerate(self._episodes)]
        why = f"the held-out labels do not show a precision of {wanted:g} for {_named(side)} under this budget"
        if not math.isclose(needed, wanted):
            why += f" and base rate, which takes {needed:.4g} among the labels"
        if counts[side] >= calls_needed(needed):
            return f"{why}; try a lower precision, a larger budget or more labels"
        if side == VALUE:
            return f"{why}: {what_value_labels_certify(counts[side], round(needed, 6))}"
        yes, no = (round(probability_of(demand), 6) for demand in demands.values())
        return f"{why}: {what_labels_certify(counts[0], counts[1], (yes, no))}"

    def _find_points(self, deadline: float, max_spend: float, concurrency: float, mean_spend: float) -> tuple[str, ...]:
        recorded = (
            Limits(deadline / time, max_spend / money, concurrency, mean_spend / money) for money, time in self._scales
        )
        return tuple(sorted({point for each in recorded for point in self._held_out.points_around(each)}))

    def _find_enough(self, demands: tuple[tuple[int, float], ...]) -> float:
        levels, paths = self._held_out.levels.get("mean_spend", []), self._held_out.paths
        if not levels or paths["free"].spent is None:
            return math.inf
        settled = _settling_odds(*settling(Limits(), dict(demands))[-2:])

        def coverage(ends: Ends, side: int, demand: float) -> float:
            odds, _ = self._of_side(ends, side)
            calls = binned(odds) * (_least_odds(side, demand) <= BIN_FLOORS)
            return expected_calls(calls, BIN_DOUBT, probability_of(demand)) / max(len(odds), 1)

        points = *(f"mean_spend {step}" for step in range(len(levels))), "free"
        each = [paths[point].stopped(*settled) for point in points]
        covered = np.array([sum(coverage(ends, *demand) for demand in demands) for ends in each])
        # No query is to go unasked. A mean spend is met only roughly, so the level below has to ask for all too.
        silent = np.array([np.isnan(ends.odds).mean() for ends in each])
        covered[:-1] *= np.append(False, silent[:-2] <= silent[-1] + 1e-3)
        return [*levels, math.inf][enough(np.array([ends.mean_spend for ends in each]), covered)]

    def _of_side(self, ends: Ends, side: int) -> tuple[Floats, Bools]:
        """For the episodes of a side: its log-odds, and whether it is so."""
        own, is_no = self._episodes[side], SIDES[side] == "no"
        return (-ends.odds if is_no else ends.odds)[own], ends.right[own] != is_no

    def _certify(self, side: int, demand: float, points: tuple[str, ...], yes: float, no: float) -> Certificate | None:
        episodes, own = self._held_out, self._episodes[side]
        ends = [self._of_side(episodes.paths[point].stopped(*_settling_odds(yes, no)), side) for point in points]
        precision = probability_of(demand)
        threshold = max(certified_threshold(odds, right, episodes.instance[own], precision) for odds, right in ends)
        first = int(BIN_FLOORS.searchsorted(min(max(threshold, _least_odds(side, demand)), BIN_FLOORS[-1])))
        calls = binned(np.concatenate([odds for odds, _ in ends]))
        if threshold == math.inf or not calls[first:].any():
            return None
        coverage = calls[first:].sum() / (len(ends) * own.sum())
        doubt = max(1 - precision, _doubt(calls)[first]) * (1 + 1e-9)
        return Certificate(first, calls / calls.sum(), doubt, float(coverage))


def settling(limits: Limits, demands: Demands) -> Limits:
    """The limits, with the beliefs at which polling stops."""
    yes, *no = (min(max(math.ceil(4 * (each + SETTLING_MARGIN)) / 4, SETTLING_MARGIN), 12) for each in demands.values())
    return limits._replace(settle_yes=probability_of(yes), settle_no=probability_of(-no[0]) if no else -math.inf)


def sides_of(takes_value: bool) -> tuple[int, ...]:
    """The sides that a predicate has."""
    return (VALUE,) if takes_value else (0, 1)


def probability_of(odds: float) -> float:
    return 1 / (1 + math.exp(-min(max(odds, -20), 20)))


def binned(odds: Floats) -> Floats:
    """[BIN_FLOORS]: how many of the calls fall in each bin."""
    return np.bincount(THRESHOLDS.searchsorted(odds[odds > 0], side="right"), minlength=len(BIN_FLOORS)).astype(float)


def _settling_odds(yes: float, no: float) -> tuple[float, float]:
    """The levels are sixteenths, which the round trip through a probability blurs."""
    return round(16 * float(logit(yes))) / 16, round(16 * float(logit(no))) / 16


def _least_odds(side: int, demand: float) -> float:
    return 0 if side == VALUE else demand - LEEWAY


def _named(side: int) -> str:
    return "values" if side == VALUE else f'"{SIDES[side]}"'


def _doubt(calls: Floats) -> Floats:
    """[BIN_FLOORS]: the share of the calls from each bin up that the beliefs themselves expect to be wrong."""
    doubt: Floats = (calls * BIN_DOUBT)[::-1].cumsum()[::-1] / (calls[::-1].cumsum()[::-1] + 1e-12)
    return doubt
