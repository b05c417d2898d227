"""Learning the rule that a log followed: the order of its resources, and where each was asked.

Each resource in turn gets a tree over the responses before it. In a leaf where it was hardly ever asked, its gate is
shut. In one where it was asked at times, as after a top-up, the rows that have it stand in for the others.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.gates import Gate
from askworld.logs.calls import Calls, Column
from askworld.logs.checks import check_asked_together, check_label, check_later_responses
from askworld.logs.dependence import influence
from askworld.logs.stand_ins import NOBODY, stand_ins
from askworld.logs.trees import Tree

FEWEST_COMPLETE = 50  # a top-up of fewer instances opens no gate
FEWEST_STAND_INS = 20
IMPLAUSIBLE = 1e-3  # a chance


class Rule(NamedTuple):
    """What a log supports."""

    logged: Ints  # the labels that it covers
    rows: Ints  # the same, with each that lacks a poll replaced by its stand-in
    gates: dict[str, list[Gate]]
    shares: dict[str, float]  # by resource that has a gate: the share of the queries at which it opens
    resources: list[str]  # those that the rule is about; none if the gaps are random


def learn_rule(calls: Calls, *, is_part: bool = False) -> Rule:
    """What these calls support. If they are only a part of the log, a resource that they lack is not to be polled.

    Raises:
        UnexplainedGaps: No rule over the responses accounts for the gaps.
    """
    counts = calls.made.sum(axis=0)
    order = _order(influence(calls), counts)
    always = np.flatnonzero(counts == len(calls)).tolist()
    seemingly_random = [each for each in np.argsort(-counts, kind="stable").tolist() if each not in (*order, *always)]
    for place in seemingly_random:
        check_label(calls, np.ones(len(calls), dtype=bool), place, always)
    check_asked_together(calls, seemingly_random)

    steps = _Steps(calls)
    for place in order:
        steps.add(place)
    for place in seemingly_random:
        # A stand-in with such a gap would pass it on to all the rows like it, so that it went with their responses.
        must_fill = bool(steps.replaced)
        # With few labels, only the tree can place a waterfall's last resource. If even that cannot, it is shut off.
        in_doubt = bool(steps.gates) or is_part
        if must_fill or (in_doubt and (counts[place] < FEWEST_STAND_INS or steps.tree(place)[1].cuts)):
            steps.add(place)
    return steps.rule()


class _Steps:
    """A rule, as it is built up one resource at a time."""

    def __init__(self, calls: Calls) -> None:
        self._calls, self._order = calls, list[int]()
        self._asked = calls.made.copy()  # without the stray calls behind shut gates
        self._whole = np.ones(len(calls), dtype=bool)  # the rows that have every poll so far whose gate is open
        self._shut: dict[int, Bools] = {}  # by resource, the rows at which its gate is
        self._explored = 1.0  # the lowest share of polls that has opened a leaf
        self.gates = defaultdict[str, list[Gate]](list)
        self.replaced: dict[int, Ints] = {}  # by resource, each row's stand-in

    def tree(self, place: int) -> tuple[list[Column], Tree]:
        """Where the resource was asked, by the responses of those added so far; and the columns that it reads."""
        columns, readings = self._calls.readings_of(self._order, self._asked)
        return columns, Tree.fit(readings, self._calls.made[:, place], self._whole & self._calls.tested)

    def add(self, place: int) -> None:
        """Give the resource its gate, and a stand-in to each row that lacks it where that is open."""
        calls, made, whole = self._calls, self._calls.made[:, place], self._whole
        columns, tree = self.tree(place)
        is_open, self._explored = _open_leaves(tree.leaf[whole], made[whole], len(calls), self._explored)
        for leaf in is_open:
            check_label(calls, whole & (tree.leaf == leaf), place, self._order)
        let_through = np.isin(tree.leaf, [leaf for leaf in is_open if is_open[leaf]])
        if not all(is_open.values()):
            self._shut[place] = ~let_through
            for name in calls.predicates:
                gate = tree.gate(is_open, [calls.reading(column, name) for column in columns])
                self.gates[name].append(Gate(calls.polls_about(name)[place], gate))
        self._asked[:, place] &= let_through
        lacking = whole & let_through & ~made
        # A row with a stray call broke the rule and may go on doing so, so later trees leave it out too.
        self._whole = whole & (let_through == made)
        if lacking.any():
            # No test label may shape the training rows, so each split has its own stand-ins.
            stratum = 2 * tree.leaf + calls.recording.withheld()[calls.rows]
            self.replaced[place] = stand_ins(lacking, self._whole & made, stratum, _traits(calls, self._order))
        self._order.append(place)

    def rule(self) -> Rule:
        calls, names = self._calls, self._calls.resources
        final = own = np.arange(len(calls))
        for stand_in in self.replaced.values():  # one that lacks a later poll is replaced in its turn
            final = np.where(final == NOBODY, NOBODY, stand_in[final])
        for place, stand_in in self.replaced.items():
            later = [each for each in self._order[self._order.index(place) + 1 :] if each not in self._shut]
            check_later_responses(calls, place, later, stand_in != own, final)
        final = final[final != NOBODY]
        shares = {names[place]: float(1 - rows[final].mean()) for place, rows in self._shut.items()}
        return Rule(calls.rows, calls.rows[final], dict(self.gates), shares, [names[place] for place in self._order])


def _order(decides: Floats, counts: Ints) -> list[int]:
    """The resources that decide or are decided, each before those that it decides. Of equals, the busiest is first."""
    left, order = np.flatnonzero(decides.any(axis=0) | decides.any(axis=1)).tolist(), []
    while left:
        order.append(min(left, key=lambda place: ((decides - decides.T)[left, place].max(), -counts[place])))
        left.remove(order[-1])
    return order


def _open_leaves(leaf: Ints, made: Bools, queries: int, explored: float) -> tuple[dict[int, bool], float]:
    """Which leaves have enough polls, and the lowest share of polls that was enough, here or before."""
    leaves, leaf, size = np.unique(leaf, return_inverse=True, return_counts=True)
    share = (count := np.bincount(leaf, made)) / size
    enough = (share >= 0.5) | (count >= FEWEST_STAND_INS) & (share * queries >= FEWEST_COMPLETE)
    explored = share[enough].min(initial=explored)
    # A top-up leaves a small leaf nearly empty by chance, which must not put a gate in every query's way.
    enough |= binom.cdf(count, size, explored) > IMPLAUSIBLE
    return dict(zip(leaves.tolist(), enough.tolist(), strict=True)), explored


def _traits(calls: Calls, heard: list[int]) -> list[Ints]:
    """What a stand-in should share, most important first: for yes/no the label, which keeps the base rate."""
    fared = [calls.opinion[:, place] + 1 * calls.right[:, place] for place in heard]  # silent, wrong or right
    is_value = calls.predicates[0] in calls.recording.catalog.questions
    return [calls.predicate, *fared, calls.label] if is_value else [calls.predicate, calls.label, *fared]
