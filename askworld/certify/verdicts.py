"""The one place where a verdict is made: from the belief, the limits that the query ran under, and its traffic."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from cachetools import LRUCache
from msgspec.structs import astuple

from askworld.certify.base_rate import Shift
from askworld.certify.certificates import VALUE, Certificates, Demands, probability_of, settling
from askworld.certify.held_out import HeldOutEpisodes
from askworld.certify.traffic import Traffic, runs_to_judge
from askworld.core.answer import Answer, Candidate, QueryResult, Verdict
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
    notes: tuple[str | None, ...] = (None, None)  # why "yes" or the value, and why "no", cannot be certified

    def answer(self, result: QueryResult) -> Answer:
        instance, predicate, belief, responded, reason, spent, seconds, polls, unavailable, *_, candidates = astuple(
            result
        )
        probability = belief if self.growth == 1 else belief * self.growth / (belief * self.growth + 1 - belief)
        leads = probability > 0.5 or candidates is not None  # "yes", or the leading candidate
        certified = belief >= self.least_yes if leads else belief <= self.most_no
        note = self.notes[not leads] if responded or all(self.notes) else None
        if note or (not certified and reason == "settled"):
            reason = "uncertified"
        verdict: Verdict = "unknown"
        value: bool | str | None = None
        shown = [Candidate(text, round(chance, 6)) for text, chance in candidates] if candidates and responded else []
        if responded and certified and candidates is None:
            verdict, value = "yes" if leads else "no", leads
        elif certified and shown:
            verdict, value = "answered", shown[0].value
        ending = reason, spent, seconds, polls, self.base_rate, note, unavailable, shown
        return Answer(instance, predicate, verdict, value, round(probability, 6), *ending)


class VerdictMaker:
    """Gives "yes" and "no" only past certified thresholds, which tighten as a caller's traffic departs from the labels.

    Callers are told apart by their budget, with its `stream`, and within that by predicate.
    """

    def __init__(self, catalog: Catalog, held_out: HeldOutEpisodes, resources: Mapping[str, Terms]) -> None:
        self.certificates = Certificates(catalog, held_out, resources)
        self._catalog, self._prior = catalog, held_out.prior(catalog)
        self._prior_odds: list[float] = logit(self._prior).tolist()
        self._has_labels, self._shares = bool(len(held_out.truth)), held_out.shares
        self._traffic = LRUCache[str, Traffic](MOST_CALLERS)
        self._settling = lru_cache(4096)(self._find_settling)
        self.uncertified = lru_cache(4096)(self._uncertified)

    def settling(self, limits: Limits, budget: Budget, predicate: int, *, thrifty: bool) -> Limits:
        """The limits, with the beliefs at which polling stops, and if `thrifty`, the mean spend that is enough."""
        shift = self._shift(budget, predicate, self._traffic_of(budget).expected_shift)
        demands = self._demands(budget, predicate, shift)
        return self._settling(limits, tuple(demands.items()), thrifty)

    def expect(self, unjudged: Sequence[QueryResult], budget: Budget) -> None:
        """See `Traffic.expect`."""
        if budget.precision and self._has_labels:
            self._traffic_of(budget).expect(unjudged)

    def answers(
        self, results: Sequence[QueryResult], budget: Budget, ahead: Sequence[QueryResult] = ()
    ) -> list[Answer]:
        """Give a verdict to each result of this budget. `ahead` are those that follow them in a table."""
        traffic, answers = self._traffic_of(budget), []
        for run, following in runs_to_judge(results, ahead):
            part = traffic.tightened(run) if budget.precision else run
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
            self._traffic[caller] = Traffic(self._catalog, self._prior, self._shares)
            self._traffic[caller].restore(saved)

    def _rule(self, result: QueryResult, budget: Budget, traffic: Traffic) -> VerdictRule:
        predicate = self._catalog.predicate_number(result.predicate)
        shift = self._shift(budget, predicate, traffic.shift)
        base_rate: float | None = None
        if not self._catalog.takes_value[predicate]:
            base_rate = budget.base_rate or round(probability_of(self._prior_odds[predicate] + shift.assumed), 4)
        if budget.precision is None:
            return VerdictRule(math.exp(shift.assumed), base_rate if budget.base_rate or shift.assumed else None)
        limits, demands = result.limits, self._demands(budget, predicate, shift)
        thresholds, notes = [math.inf, math.inf], []
        recent = traffic.recent_calls(predicate, degraded=result.degraded)
        for place, side in enumerate(demands):
            if certificate := self.certificates.get(side, demands, limits):
                thresholds[place] = certificate.threshold(recent[place])
                if traffic.is_new:  # no sure calls are known yet to carry a doubtful one
                    thresholds[place] = max(thresholds[place], demands[side])
            notes.append(None if certificate else self.certificates.why_not(side, _wanted(budget, side), demands))
        least_yes, least_no = (probability_of(odds) if odds < math.inf else odds for odds in thresholds)
        return VerdictRule(math.exp(shift.assumed), base_rate, least_yes, 1 - least_no, tuple(notes))

    def _find_settling(self, limits: Limits, items: tuple[tuple[int, float], ...], thrifty: bool) -> Limits:
        limits = settling(limits, demands := dict(items))
        if not thrifty:
            return limits
        enough = self.certificates.thrifty(demands, limits._replace(mean_spend=math.inf)).mean_spend
        return limits._replace(mean_spend=min(enough, limits.mean_spend))  # a batch's total cap may leave less

    def _uncertified(self, limits: Limits, budget: Budget, predicate: int) -> tuple[str | None, ...]:
        """For each of the predicate's sides, why it cannot be certified under these limits, before any traffic."""
        demands = self._demands(budget, predicate, self._shift(budget, predicate, lambda _: Shift()))
        return tuple(
            None
            if budget.precision is None or self.certificates.get(side, demands, settling(limits, demands))
            else self.certificates.why_not(side, _wanted(budget, side), demands)
            for side in demands
        )

    def _demands(self, budget: Budget, predicate: int, shift: Shift) -> Demands:
        """Where "yes" is e^shift times rarer, its odds of being right among the labels must be that much higher."""
        shifts = {VALUE: 0.0} if self._catalog.takes_value[predicate] else {0: -shift.low, 1: shift.high}
        return {side: math.log((share := _wanted(budget, side)) / (1 - share)) + more for side, more in shifts.items()}

    def _shift(self, budget: Budget, predicate: int, estimate: Callable[[int], Shift]) -> Shift:
        if self._catalog.takes_value[predicate]:
            return Shift()
        if budget.base_rate is None:
            return estimate(predicate)
        stated = math.log(budget.base_rate / (1 - budget.base_rate)) - self._prior_odds[predicate]
        return Shift(stated, round(32 * stated) / 32, round(32 * stated) / 32)  # few values, so few certificates

    def _traffic_of(self, budget: Budget) -> Traffic:
        if (traffic := self._traffic.get(caller := budget.caller)) is None:
            traffic = self._traffic[caller] = Traffic(self._catalog, self._prior, self._shares)
        return traffic


def _wanted(budget: Budget, side: int) -> float:
    """The precision asked of a side. A value takes the stricter, if "yes" and "no" were given their own."""
    precision = budget.precision or (0.5, 0.5)
    return max(precision) if side == VALUE else precision[side]
