"""VerdictMaker at a precision, for one stream of queries."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from askworld.certify.base_rate import BaseRate
from askworld.certify.bound import THRESHOLDS, calls_needed, certified_threshold, what_labels_certify
from askworld.certify.held_out import HeldOutEpisodes
from askworld.core.answer import Answer, QueryResult, likelier_side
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

    def __init__(self, catalog: Catalog, held_out: HeldOutEpisodes, resources: Mapping[str, Terms]) -> None:
        self._catalog, self._held_out = catalog, held_out
        self.edited = catalog.edited_resources(resources)
        now, then = (Costs.declared(catalog, terms) for terms in (resources, catalog.resources))
        # The grid is in the recorded costs. If those changed unevenly, a limit could stand for either extreme.
        dearer, slower = changes(now.price, then.price), changes(now.seconds, then.seconds)
        self._scales = {(float(dearer[end]), float(slower[end])) for end in (0, -1)}
        truth, predicate, count = self._held_out.truth, self._held_out.predicate, len(catalog.predicates)
        labels = np.bincount(predicate, minlength=count) + 2
        self._base_rate = BaseRate((np.bincount(predicate, truth, count) + 1) / labels, 1e-3 * labels / labels.sum())
        self._recent: dict[str, Floats] = {}  # by grid points and class: [BIN_FLOORS]
        self._certificate = lru_cache(256)(self._certify)

    def settling(self, budget: Budget) -> tuple[float, float]:
        """The beliefs at which polling stops, for "yes" and for "no"."""
        _, (yes, no) = self._demands(budget)
        return _probability(_settling_odds(yes)), _probability(-_settling_odds(no))

    def answers(self, results: Sequence[QueryResult], budget: Budget, limits: Limits) -> list[Answer]:
        """Give each result its verdict. They all ran under `limits`."""
        if not (results and (budget.precision or budget.base_rate)):
            return [_answer(result, result.belief) for result in results]
        belief = np.array([result.belief for result in results]).round(6)
        heard = np.array([result.responded for result in results])
        predicate = np.array([self._catalog.predicate_number(result.predicate) for result in results])
        self._base_rate.observe(predicate[heard], belief[heard])
        shift, demands = self._demands(budget)
        base_rate = budget.base_rate or round(float(self._base_rate.rate(shift)), 4)
        odds = logit(belief)
        probability = sigmoid(odds + shift)

        certified, notes = np.ones(len(results), dtype=bool), np.full(len(results), None)
        for side, sign, demand in zip(SIDES, (1, -1), demands if budget.precision else (), strict=False):
            threshold = self._threshold(side, demand, sign * odds[heard], limits)
            leaning = heard & ((probability > 0.5) == (side == "yes"))
            certified[leaning] = sign * odds[leaning] >= threshold
            if threshold == math.inf:
                notes[leaning] = self._why_not(side, budget, demands)
        return list(map(_answer, results, probability.tolist(), repeat(base_rate), certified.tolist(), notes))

    def why_none(self, budget: Budget, limits: Limits) -> str | None:
        """Why neither class has a certificate, if neither has."""
        _, demands = self._demands(budget)
        if min(self._threshold(*each, np.zeros(0), limits) for each in zip(SIDES, demands, strict=True)) < math.inf:
            return None
        return self._why_not("yes", budget, demands)

    def state(self) -> State:
        recent = {kind: calls.tolist() for kind, calls in self._recent.items()}
        return {
            "mix": self._base_rate.mix.tolist(),
            "likelihood": self._base_rate.likelihood.tolist(),
            "recent": recent,
        }

    def restore(self, state: State) -> None:
        self._base_rate.mix, self._base_rate.likelihood = np.array(state["mix"]), np.array(state["likelihood"])
        self._recent = {kind: np.array(calls) for kind, calls in state["recent"].items()}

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
        if self.edited:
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
        return tuple(sorted({point for each in recorded for point in self._held_out.points_around(each)}))

    def _certify(self, side: str, demand: float, points: tuple[str, ...], yes: float, no: float) -> Certificate:
        episodes, sign = self._held_out, 1 if side == "yes" else -1
        # The levels are sixteenths, which the round trip through a probability blurs.
        levels = (round(16 * float(logit(level))) / 16 for level in (yes, no))
        settle_yes, settle_no = levels
        ends = [sign * episodes.paths[point].stopped(settle_yes, settle_no) for point in points]
        right = episodes.truth == (side == "yes")
        threshold = max(certified_threshold(odds, right, episodes.instance, _probability(demand)) for odds in ends)
        calls = _binned(np.concatenate(ends))
        return Certificate(threshold, calls / max(calls.sum(), 1))

    def _why_not(self, side: str, budget: Budget, demands: tuple[float, float]) -> str:
        assert budget.precision is not None
        if self.edited:
            return f"the scoring settings of {listed(self.edited)} changed since recording; record and train again"
        wanted, needed = budget.precision[SIDES.index(side)], _probability(demands[SIDES.index(side)])
        positives = int(self._held_out.truth.sum())
        negatives = len(self._held_out.truth) - positives
        why = f'the held-out labels do not show a precision of {wanted:g} for "{side}" under this budget'
        if not math.isclose(needed, wanted):
            why += f" and base rate, which takes {needed:.4g} among the labels"
        if (positives if side == "yes" else negatives) >= calls_needed(needed):
            return f"{why}; try a lower precision, a larger budget or more labels"
        yes, no = (round(_probability(demand), 6) for demand in demands)
        return f"{why}: {what_labels_certify(positives, negatives, (yes, no))}"


def _answer(
    result: QueryResult,
    probability: float,
    base_rate: float | None = None,
    certified: bool = True,
    note: str | None = None,
) -> Answer:
    """The likelier side if it is `certified`, and else unknown."""
    instance, predicate, _, responded, reason, spent, seconds, polls, unavailable = astuple(result)
    verdict = likelier_side(probability, responded and certified)
    if note or (not certified and reason == "settled"):
        reason = "uncertified"
    shown = round(probability, 6)
    return Answer(instance, predicate, verdict, shown, reason, spent, seconds, polls, base_rate, note, unavailable)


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
