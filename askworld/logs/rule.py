"""Learning the rule that a log followed: the order of its resources, and where each was asked.

Each resource in turn gets a tree over the responses before it. In a leaf where it was hardly ever asked, its gate is
shut. In one where it was asked at times, as after a top-up, the rows that have it stand in for the others.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.stats import binom, ks_2samp

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.errors import DataError
from askworld.core.gates import Gate
from askworld.logs.calls import Calls
from askworld.logs.dependence import SIGNIFICANT, follows_label, influence
from askworld.logs.stand_ins import NOBODY, stand_ins
from askworld.logs.trees import Tree

FEWEST_COMPLETE = 50  # a top-up of fewer instances opens no gate
FEWEST_STAND_INS = 20
IMPLAUSIBLE = 1e-3
NEARLY_ALL = 0.95


class UnexplainedGaps(DataError):
    """The gaps follow something that the log does not show."""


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
    order = _order(influence(calls), calls.made.sum(axis=0))
    everywhere = np.ones(len(calls), dtype=bool)
    at_random = [place for place in np.flatnonzero(~calls.made.all(axis=0)).tolist() if place not in order]
    for place in at_random:
        _check_label(calls, everywhere, place, np.flatnonzero(calls.made.all(axis=0)).tolist())
    _check_asked_together(calls, at_random)

    asked, whole = calls.made.copy(), everywhere.copy()  # `whole`: with no gap so far, but behind a shut gate
    gates, shut, replaced, explored = defaultdict(list), {}, list[tuple[int, Ints]](), 1.0
    for place in [*order, *at_random]:
        if place in at_random:
            # Among stand-ins, even random gaps would go with the responses.
            if not (replaced or (is_part and calls.made[:, place].sum() < FEWEST_STAND_INS)):
                continue
            order.append(place)
        before = order[: order.index(place)]
        columns, readings = calls.readings_of(before, asked)
        made = calls.made[:, place]
        tree = Tree.fit(readings, made, whole & calls.tested)
        is_open, explored = _open_leaves(tree.leaf[whole], made[whole], len(calls), explored)
        for leaf in is_open:
            _check_label(calls, whole & (tree.leaf == leaf), place, before)
        behind_open = np.isin(tree.leaf, [leaf for leaf in is_open if is_open[leaf]])
        for name in calls.predicates if not all(is_open.values()) else ():
            gate = tree.gate(is_open, lambda column: calls.reading(columns[column], name))  # noqa: B023
            gates[name].append(Gate(calls.polls_about(name)[place], gate))
            shut[place] = ~behind_open
        asked[:, place] &= behind_open
        whole &= behind_open | ~made  # such a row broke the rule, and may go on doing so
        if (lacking := whole & behind_open & ~made).any():
            # No test label may shape the training rows, so each split has its own stand-ins.
            stratum = 2 * tree.leaf + calls.recording.withheld()[calls.rows]
            whole &= ~lacking
            replaced.append((place, stand_ins(lacking, whole & behind_open, stratum, _traits(calls, before))))

    final = np.arange(len(calls))
    for _, stand_in in replaced:
        final = np.where(final == NOBODY, NOBODY, stand_in[final])
    for place, stand_in in replaced:
        later = [each for each in order[order.index(place) + 1 :] if each not in shut]
        _check_later_responses(calls, place, later, stand_in != np.arange(len(calls)), final)
    final = final[final != NOBODY]
    shares = {calls.resources[place]: float(1 - rows[final].mean()) for place, rows in shut.items()}
    return Rule(calls.rows, calls.rows[final], dict(gates), shares, [calls.resources[place] for place in order])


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
    """What a stand-in should share, most important first."""
    fared = [calls.opinion[:, place] + 1 * calls.right[:, place] for place in heard]
    is_value = calls.predicates[0] in calls.recording.catalog.questions
    return [calls.predicate, *fared, calls.label] if is_value else [calls.predicate, calls.label, *fared]


def _check_label(calls: Calls, among: Bools, place: int, heard: list[int]) -> None:
    if follows_label(calls, among, calls.made[:, place], heard):
        raise UnexplainedGaps(
            f"whether {calls.resources[place]!r} was asked goes with the label, and no earlier response explains that"
        )


def _check_asked_together(calls: Calls, places: list[int]) -> None:
    """Random gaps overlap. Those of a waterfall that logged only its hits do not."""
    made = calls.made[calls.tested & ~calls.topped_up][:, places].astype(float)
    expected = np.outer(made.sum(axis=0), made.sum(axis=0)) / max(len(made), 1)
    for pair in np.argwhere((expected > 2 * SIGNIFICANT) & (made.T @ made < (1 - NEARLY_ALL) * expected)):
        first, second = (calls.resources[places[each]] for each in pair)
        raise UnexplainedGaps(
            f"{first!r} and {second!r} were hardly ever asked about the same query, and no response explains that"
            " (polls.csv must also list the calls that had no opinion)"
        )


def _check_later_responses(calls: Calls, place: int, later: list[int], lacking: Bools, final: Ints) -> None:
    """Rows that lack a poll must look like their stand-ins. They do not if two resources changed places."""
    rows = np.flatnonzero(lacking & calls.tested & (final != NOBODY))
    for other in later if len(rows) else ():
        if calls.made[rows, other].mean() >= NEARLY_ALL:
            repeats = np.bincount(final[rows])
            size = 1 / (1 / len(rows) + (repeats @ repeats) / len(rows) ** 2)
            distance = ks_2samp(calls.readings[rows, other], calls.readings[final[rows], other], method="asymp")
            if 2 * size * distance.statistic**2 > SIGNIFICANT:
                names = calls.resources[place], calls.resources[other]
                raise UnexplainedGaps("{!r} and {!r} were not always asked in the same order".format(*names))
