"""VerdictMaker at a precision, for one stream of queries."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from askworld.certify.base_rate import BaseRate
from askworld.certify.bound import THRESHOLDS, calls_needed, certified_threshold, what_labels_certify
from askworld.certify.held_out import HeldOutEpisodes
from askworld.core.answer import Answer, likelier_side
from askworld.core.arrays import Floats, State, logit, sigmoid
from askworld.core.catalog import Catalog
from askworld.core.costs import Costs, changes
from askworld.core.episode import Limits
from askworld.core.errors import listed
from askworld.core.query import Budget
from askworld.core.resource import Terms

# Polling stops this far, in log-odds, past the precision. Calls that are surer than they need be are what lets
# the certificate cover less sure ones.
SETTLING_MARGIN = 1.5
# Sure calls may carry doubtful ones, but none whose own odds are under the precision's by more than this factor.
LEEWAY = math.log(2.5)
RECENT_CALLS = 300
HELD_OUT_CALLS = 30  # what the held-out calls count for, beside the recent ones
SIDES = ("yes", "no")
BIN_FLOORS = np.append(0, THRESHOLDS)
BIN_DOUBT = sigmoid(-BIN_FLOORS - 1 / 32)


class Certificate(NamedTuple):
    """For one class, in log-odds towards it."""

    threshold: float
    calls: Floats  # [BIN_FLOORS]: the share of the held-out calls in each bin


class VerdictMaker:
    """Gives "yes" and "no" only past certified thresholds, and tightens them as the traffic departs from the labels."""

    def __init__(
        self, catalog: Catalog, held_out: HeldOutEpisodes, resources: Mapping[str, Terms], state: State | None
    ) -> None:
        self._catalog, self._calibration = catalog, held_out
        self._changed = catalog.edited_resources(resources)
        now, then = (Costs.declared(catalog, terms) for terms in (resources, catalog.resources))
        # The grid is in the recorded costs. If those changed unevenly, a limit could stand for either extreme.
        dearer, slower = changes(now.price, then.price), changes(now.seconds, then.seconds)
        self._scales = {(float(dearer[end]), float(slower[end])) for end in (0, -1)}
        truth, predicate, count = self._calibration.truth, self._calibration.predicate, len(catalog.predicates)
        labels = np.bincount(predicate, minlength=count) + 2
        self._base_rate = BaseRate((np.bincount(predicate, truth, count) + 1) / labels, 1e-3 * labels / labels.sum())
        self._recent: dict[str, Floats] = {}  # by grid points and class: [BIN_FLOORS]
        self._certificate = lru_cache(256)(self._certify)
        if state:
            self._base_rate.mix, self._base_rate.likelihood = np.array(state["mix"]), np.array(state["likelihood"])
            self._recent = {kind: np.array(calls) for kind, calls in state["recent"].items()}

    def settling(self, budget: Budget) -> tuple[float, float]:
        """The beliefs at which polling stops, for "yes" and for "no"."""
        _, (yes, no) = self._demands(budget)
        return _probability(_settling_odds(yes)), _probability(-_settling_odds(no))

    def give(self, answers: Sequence[Answer], budget: Budget, limits: Limits) -> None:
        """Revise answers whose verdict is so far the likelier side."""
        belief = np.array([answer.probability for answer in answers])
        heard = np.array([answer.verdict != "unknown" for answer in answers])
        predicate = np.array([self._catalog.predicate_number(answer.predicate) for answer in answers])
        self._base_rate.observe(predicate[heard], belief[heard])
        shift, demands = self._demands(budget)
        base_rate = budget.base_rate or round(float(self._base_rate.rate(shift)), 4)
        odds = logit(belief)
        for answer, responded, probability in zip(answers, heard, sigmoid(odds + shift).tolist(), strict=True):
            answer.probability, answer.base_rate = round(probability, 6), base_rate
            answer.verdict = likelier_side(probability, responded)
        if budget.precision is None:
            return

        thresholds = {
            side: self._threshold(side, demand, sign * odds[heard], limits)
            for side, sign, demand in zip(SIDES, (1, -1), demands, strict=True)
        }
        for answer, value in zip(answers, odds.tolist(), strict=True):
            side = answer.verdict
            if side != "unknown" and not (value if side == "yes" else -value) >= thresholds[side]:
                answer.verdict = "unknown"
                if thresholds[side] == math.inf:
                    answer.reason, answer.note = "uncertified", self._why_not(side, budget.precision, demands)
                elif answer.reason == "settled":
                    answer.reason = "uncertified"

    def why_none(self, budget: Budget, limits: Limits) -> str | None:
        """Why neither class has a certificate, if neither has."""
        assert budget.precision is not None
        _, demands = self._demands(budget)
        if min(self._threshold(*each, np.zeros(0), limits) for each in zip(SIDES, demands, strict=True)) < math.inf:
            return None
        return self._why_not("yes", budget.precision, demands)

    def state(self) -> State:
        recent = {kind: calls.tolist() for kind, calls in self._recent.items()}
        return {
            "mix": self._base_rate.mix.tolist(),
            "likelihood": self._base_rate.likelihood.tolist(),
            "recent": recent,
        }

    def _demands(self, budget: Budget) -> tuple[float, tuple[float, float]]:
        """The base rate's shift, and the precision that it asks of each class among the labels, as log-odds."""
        if budget.base_rate:
            shift = low = high = self._base_rate.shift_for(budget.base_rate)
        else:
            shift, low, high = self._base_rate.estimate()
            low, high = min(low, 0), max(high, 0)  # an estimate only ever tightens
        yes, no = (math.log(share / (1 - share)) for share in budget.precision or (0.5, 0.5))
        return shift, (yes - low, no + high)

    def _threshold(self, side: str, demand: float, odds: Floats, limits: Limits) -> float:
        """The certified threshold, raised if recent calls are less sure than the held-out ones were.

        A certificate is for a mix of calls. When a resource is down, say, the sure ones that carried it are gone.
        """
        if self._changed:
            return math.inf
        points = self._points(limits)
        threshold, held_out = self._certificate(side, demand, points, float(limits.settle_yes), float(limits.settle_no))
        fresh = _binned(odds)
        kind = f"{side} {points}"
        self._recent[kind] = self._recent.get(kind, 0) * math.exp(-fresh.sum() / RECENT_CALLS) + fresh
        if threshold == math.inf:
            return threshold
        first = min(int(BIN_FLOORS.searchsorted(max(threshold, demand - LEEWAY))), len(THRESHOLDS))
        allowed = max(_probability(-demand), _doubt(held_out)[first]) * (1 + 1e-9)
        sure_enough = _doubt(self._recent[kind] + HELD_OUT_CALLS * held_out)[first:] <= allowed
        return float(BIN_FLOORS[first + sure_enough.argmax()])

    def _points(self, limits: Limits) -> tuple[str, ...]:
        deadline, max_spend, concurrency, mean_spend, *_ = limits
        recorded = (
            Limits(deadline / time, max_spend / money, concurrency, mean_spend / money) for money, time in self._scales
        )
        return tuple(sorted({point for each in recorded for point in self._calibration.points_around(each)}))

    def _certify(self, side: str, demand: float, points: tuple[str, ...], yes: float, no: float) -> Certificate:
        calibration, sign = self._calibration, 1 if side == "yes" else -1
        # The levels are sixteenths, which the round trip through a probability blurs.
        levels = (round(16 * float(logit(level))) / 16 for level in (yes, no))
        settle_yes, settle_no = levels
        ends = [sign * calibration.paths[point].stopped(settle_yes, settle_no) for point in points]
        right = calibration.truth == (side == "yes")
        threshold = max(certified_threshold(odds, right, calibration.instance, _probability(demand)) for odds in ends)
        calls = _binned(np.concatenate(ends))
        return Certificate(threshold, calls / max(calls.sum(), 1))

    def _why_not(self, side: str, precision: tuple[float, float], demands: tuple[float, float]) -> str:
        if self._changed:
            return f"the scoring settings of {listed(self._changed)} changed since recording; record and train again"
        wanted, needed = precision[SIDES.index(side)], _probability(demands[SIDES.index(side)])
        positives = int(self._calibration.truth.sum())
        negatives = len(self._calibration.truth) - positives
        why = f'the held-out labels do not show a precision of {wanted:g} for "{side}" under this budget'
        if not math.isclose(needed, wanted):
            why += f" and base rate, which takes {needed:.4g} among the labels"
        if (positives if side == "yes" else negatives) >= calls_needed(needed):
            return f"{why}; try a lower precision, a larger budget or more labels"
        yes, no = (round(_probability(demand), 6) for demand in demands)
        return f"{why}: {what_labels_certify(positives, negatives, (yes, no))}"


def _probability(odds: float) -> float:
    return 1 / (1 + math.exp(-min(max(odds, -20), 20)))


def _settling_odds(demand: float) -> float:
    return min(max(math.ceil(4 * (demand + SETTLING_MARGIN)) / 4, SETTLING_MARGIN), 12)


def _binned(odds: Floats) -> Floats:
    return np.bincount(THRESHOLDS.searchsorted(odds[odds > 0], side="right"), minlength=len(BIN_FLOORS)).astype(float)


def _doubt(calls: Floats) -> Floats:
    """[BIN_FLOORS]: the share of the calls from each bin up that the beliefs themselves expect to be wrong."""
    doubt: Floats = (calls * BIN_DOUBT)[::-1].cumsum()[::-1] / (calls[::-1].cumsum()[::-1] + 1e-12)
    return doubt
