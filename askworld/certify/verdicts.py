"""The one place where a verdict is made: from the belief, the limits that the query ran under, and its traffic."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from cachetools import LRUCache
from msgspec.structs import astuple

from askworld.certify.base_rate import Shift
from askworld.certify.certificates import Certificates, Demands, probability_of, settling
from askworld.certify.held_out import HeldOutEpisodes
from askworld.certify.traffic import Traffic, runs_to_judge
from askworld.core.answer import Answer, QueryResult, likelier_side
from askworld.core.arrays import State, logit
from askworld.core.catalog import Catalog
from askworld.core.query import Budget, Limits
from askworld.core.resource import Terms

MOST_CALLERS, MOST_RULES = 256, 4096


class VerdictRule(NamedTuple):
    """How the beliefs of like queries become verdicts."""

    growth: float  # the factor on the odds, from the labels' base rate to the caller's
    base_rate: float | None
    least_yes: float = -math.inf  # the beliefs that a verdict takes
    most_no: float = math.inf
    notes: tuple[str | None, ...] = (None, None)  # why "yes", and why "no", cannot be certified

    def answer(self, result: QueryResult) -> Answer:
        instance, predicate, belief, responded, reason, spent, seconds, polls, unavailable, *_ = astuple(result)
        probability = belief if self.growth == 1 else belief * self.growth / (belief * self.growth + 1 - belief)
        says_yes = probability > 0.5
        certified = belief >= self.least_yes if says_yes else belief <= self.most_no
        note = self.notes[not says_yes] if responded or all(self.notes) else None
        if note or (not certified and reason == "settled"):
            reason = "uncertified"
        verdict, shown = likelier_side(probability, responded and certified), round(probability, 6)
        return Answer(
            instance, predicate, verdict, shown, reason, spent, seconds, polls, self.base_rate, note, unavailable
        )


class VerdictMaker:
    """Gives "yes" and "no" only past certified thresholds, which tighten as a caller's traffic departs from the labels.

    Callers are told apart by their budget, with its `stream`, and within that by predicate.
    """

    def __init__(self, catalog: Catalog, held_out: HeldOutEpisodes, resources: Mapping[str, Terms]) -> None:
        self.certificates = Certificates(catalog, held_out, resources)
        self._catalog, self._prior = catalog, held_out.prior(len(catalog.predicates))
        self._prior_odds: list[float] = logit(self._prior).tolist()
        self._has_labels = bool(len(held_out.truth))
        self._traffic = LRUCache[str, Traffic](MOST_CALLERS)
        self.uncertified = lru_cache(4096)(self._uncertified)

    def settling(self, limits: Limits, budget: Budget, predicate: int) -> Limits:
        """The limits, with the beliefs at which polling stops for the budget's precision."""
        return settling(limits, _demands(budget, self._shift(budget, predicate, self._traffic_of(budget))))

    def answers(
        self, results: Sequence[QueryResult], budget: Budget, ahead: Sequence[QueryResult] = ()
    ) -> list[Answer]:
        """Give a verdict to each result of this budget. `ahead` are those that follow them in a table."""
        traffic, answers = self._traffic_of(budget), []
        for part, following in runs_to_judge(results, ahead):
            if self._has_labels:
                traffic.observe(part, following, with_calls=budget.precision is not None)
            for result in part:
                like = (result.predicate, result.limits, result.degraded) if budget.precision else result.predicate
                if (rule := traffic.cache.get(like)) is None:
                    if len(traffic.cache) > MOST_RULES:
                        traffic.cache.clear()
                    rule = traffic.cache[like] = self._rule(result, budget, traffic)
                answers.append(rule.answer(result))
        return answers

    def state(self) -> State:
        return {caller: traffic.state() for caller, traffic in self._traffic.items()}

    def restore(self, state: State) -> None:
        for caller, saved in state.items():
            self._traffic[caller] = Traffic(self._catalog, self._prior)
            self._traffic[caller].restore(saved)

    def _rule(self, result: QueryResult, budget: Budget, traffic: Traffic) -> VerdictRule:
        predicate = self._catalog.predicate_number(result.predicate)
        shift = self._shift(budget, predicate, traffic)
        base_rate = budget.base_rate or round(probability_of(self._prior_odds[predicate] + shift.assumed), 4)
        if budget.precision is None:
            return VerdictRule(math.exp(shift.assumed), base_rate if budget.base_rate or shift.assumed else None)
        limits, demands = result.limits, _demands(budget, shift)
        thresholds, notes = [math.inf, math.inf], []
        for side, wanted in enumerate(budget.precision):
            if certificate := self.certificates.get(side, demands, limits):
                thresholds[side] = certificate.threshold(
                    traffic.recent_calls(predicate, degraded=result.degraded)[side]
                )
                if traffic.is_new:  # no sure calls are known yet to carry a doubtful one
                    thresholds[side] = max(thresholds[side], demands[side])
            notes.append(None if certificate else self.certificates.why_not(side, wanted, demands))
        least_yes, least_no = (probability_of(odds) if odds < math.inf else odds for odds in thresholds)
        return VerdictRule(math.exp(shift.assumed), base_rate, least_yes, 1 - least_no, tuple(notes))

    def _uncertified(self, limits: Limits, budget: Budget, predicate: int) -> tuple[str, ...]:
        """Why each class that cannot be certified under these limits cannot, before any traffic has been seen."""
        demands = _demands(budget, self._shift(budget, predicate, None))
        return tuple(
            self.certificates.why_not(side, wanted, demands)
            for side, wanted in enumerate(budget.precision or ())
            if self.certificates.get(side, demands, settling(limits, demands)) is None
        )

    def _shift(self, budget: Budget, predicate: int, traffic: Traffic | None) -> Shift:
        if budget.base_rate is None:
            return traffic.shift(predicate) if traffic else Shift()
        stated = math.log(budget.base_rate / (1 - budget.base_rate)) - self._prior_odds[predicate]
        return Shift(stated, round(32 * stated) / 32, round(32 * stated) / 32)  # few values, so few certificates

    def _traffic_of(self, budget: Budget) -> Traffic:
        if (traffic := self._traffic.get(caller := budget.caller)) is None:
            traffic = self._traffic[caller] = Traffic(self._catalog, self._prior)
        return traffic


def _demands(budget: Budget, shift: Shift) -> Demands:
    """Where "yes" is e^shift times rarer, its odds of being right among the labels must be that much higher."""
    yes, no = (math.log(share / (1 - share)) for share in budget.precision or (0.5, 0.5))
    return yes - shift.low, no + shift.high
