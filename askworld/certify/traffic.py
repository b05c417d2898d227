"""What one caller's queries have been like lately."""

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from askworld.certify.base_rate import BaseRates, Shift
from askworld.certify.certificates import BIN_FLOORS, binned
from askworld.certify.class_mix import ClassMix
from askworld.core.answer import QueryResult
from askworld.core.arrays import Floats, Ints, State, logit
from askworld.core.catalog import Catalog

RECENT_CALLS = 300
MOST_WAITING = 31  # results between updates; a new caller's come more often
FEWEST_KNOWN = 50  # queries
# A table's results are judged in runs that share one estimate of the base rate, which includes them.
JUDGED_TOGETHER, WHILE_MOVING = 256, 32
REMEMBERED = 4096  # queries, so that one that is asked again and again is not taken for a base rate
NO_CALLS = np.zeros((2, len(BIN_FLOORS)))


class Traffic:
    """A caller's base rates, and how sure its recent beliefs were. `cache` is emptied whenever either is updated."""

    def __init__(self, catalog: Catalog, prior: Floats, shares: Mapping[str, Mapping[str, float]]) -> None:
        self._shares, self._mixes = shares, dict[str, ClassMix]()
        self.cache: dict[Hashable, Any] = {}
        self._catalog, self._rates = catalog, BaseRates.start(prior)
        self._around: list[BaseRates] = []  # as they were before the latest results, and will be after the next
        self._expected: BaseRates | None = None
        self._recent: dict[int, Floats] = {}  # by 2 × predicate + degraded: [sides, BIN_FLOORS]
        self._seen: set[tuple[str, Hashable]] = set()
        self._waiting: list[QueryResult] = []
        self._count, self._in_table = 0, False

    def observe(self, results: Sequence[QueryResult], ahead: Sequence[QueryResult], *, with_calls: bool) -> None:
        """Take in results, and look at those `ahead` of them in a table. A few may wait for a worthwhile update."""
        for result in results:
            if result.responded and (query := (result.predicate, result.entity or result.instance)) not in self._seen:
                self._seen.add(query)
                self._waiting.append(result)
        if len(self._waiting) > min(self._count // 16, MOST_WAITING):
            self._around = [self._rates] if 1 < len(results) <= WHILE_MOVING else []
            self._in_table = len(results) > 1
            self._update(with_calls)
        if ahead := [result for result in ahead if result.responded] if with_calls else ():
            self._around = [*self._around[-1:], self._rates_after(*self._arrays(ahead))]
            self.cache.clear()

    def expect(self, unjudged: Sequence[QueryResult]) -> None:
        """Look at a table's results that still wait for verdicts, so that later rows are polled for long enough."""
        responded = [result for result in unjudged if result.responded]
        self._expected = self._rates_after(*self._arrays(responded)) if responded else None

    def expected_shift(self, predicate: int) -> Shift:
        """For a query that starts now."""
        return self.shift(predicate) if self._expected is None else self._expected.shift(predicate)

    def tightened(self, results: Sequence[QueryResult]) -> Sequence[QueryResult]:
        """The results, with beliefs about choices lowered as far as the mix of classes, theirs included, demands."""
        if not self._shares:
            return results
        for name in self._shares.keys() & {result.predicate for result in results}:
            if name not in self._mixes:
                self._mixes[name] = ClassMix(self._shares[name])
            own = (each for each in results if each.predicate == name and each.responded)
            self._mixes[name].observe([each.candidates for each in own if each.candidates])
        return [mix.tightened(each) if (mix := self._mixes.get(each.predicate)) else each for each in results]

    @property
    def is_new(self) -> bool:
        """Whether its queries come one by one, and too few have come to show what they are like."""
        return self._count < FEWEST_KNOWN and not self._in_table

    def shift(self, predicate: int) -> Shift:
        """The base rate may have moved anywhere within the latest results, so the bounds cover both sides of them."""
        assumed, low, high = self._rates.shift(predicate)
        for rates in self._around:
            low, high = min(low, rates.shift(predicate).low), max(high, rates.shift(predicate).high)
        return Shift(assumed, low, high)

    def recent_calls(self, predicate: int, *, degraded: bool) -> Floats:
        """[sides, BIN_FLOORS], of the queries that had to do without a resource, or of those that did not."""
        return self._recent.get(2 * predicate + degraded, NO_CALLS)

    def state(self) -> State:
        recent = [(kind, calls.tolist()) for kind, calls in self._recent.items()]
        return {
            "posterior": self._rates.posterior.tolist(),
            "counts": self._rates.counts.tolist(),
            "recent": recent,
            "count": self._count,
        }

    def restore(self, state: State) -> None:
        self._rates.posterior, self._rates.counts = np.array(state["posterior"]), np.array(state["counts"])
        self._count = state["count"]
        self._recent = {kind: np.array(calls) for kind, calls in state["recent"]}

    def _arrays(self, results: Sequence[QueryResult]) -> tuple[Ints, Floats]:
        predicate = np.array([self._catalog.predicate_number(result.predicate) for result in results])
        return predicate, np.array([result.belief for result in results])

    def _rates_after(self, predicate: Ints, belief: Floats) -> BaseRates:
        yes_no = ~self._catalog.takes_value[predicate]
        return self._rates.after(predicate[yes_no], belief[yes_no]) if yes_no.any() else self._rates

    def _update(self, with_calls: bool) -> None:
        results, self._waiting = self._waiting, []
        predicate, belief = self._arrays(results)
        self._rates = self._rates_after(predicate, belief)
        if with_calls:
            kinds, odds = 2 * predicate + [result.degraded for result in results], logit(belief)
            for kind in set(kinds.tolist()):
                fresh = np.stack([binned(sign * odds[kinds == kind]) for sign in (1, -1)])
                kept = np.exp(-fresh.sum(axis=1, keepdims=True) / RECENT_CALLS)
                self._recent[kind] = kept * self._recent.get(kind, NO_CALLS) + fresh
        self._count += len(results)
        self.cache.clear()
        if len(self._seen) > REMEMBERED:
            self._seen.clear()


def runs_to_judge(
    results: Sequence[QueryResult], ahead: Sequence[QueryResult]
) -> list[tuple[Sequence[QueryResult], Sequence[QueryResult]]]:
    """Runs of results to judge together, each with the next run. They are short where the mean belief moves."""
    if len(results) <= WHILE_MOVING and not ahead:
        return [(results, ())]
    both = [*results, *ahead[:JUDGED_TOGETHER]]
    belief, starts = np.array([result.belief for result in both]), [0]
    while (first := starts[-1]) < len(results):
        near = belief[max(0, first - JUDGED_TOGETHER // 2) : first + 2 * JUDGED_TOGETHER]
        # The largest gap between the running sum and a straight line, which by chance is rarely 2·σ·√n.
        moves = np.abs((near - near.mean()).cumsum()).max() > 2 * near.std() * math.sqrt(len(near))
        starts.append(min(first + (WHILE_MOVING if moves else JUDGED_TOGETHER), len(results)))
    return [(both[first:end], both[end : 2 * end - first]) for first, end in pairwise(starts)]
