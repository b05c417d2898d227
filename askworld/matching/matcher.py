"""Answering a table part by part: learn a route, follow it, and have the answers checked."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from askworld.certify.audit import Audit
from askworld.core.arrays import Bools, Floats, Ints, logit
from askworld.matching.evidence import REFERENCE, Evidence
from askworld.matching.planner import FEWEST_ROWS, Planner, Sources
from askworld.matching.route import GRID, MOST_DOUBT
from askworld.matching.trials import Trials

MOST_FIRST_LABELS = 150
GROWTH = 1.6  # of the rows from one fit to the next
# A doubtful row goes to the reference at once, for its label, if it is this far past the limit in log-odds: at the
# start, and at the end. Nearer ones wait for a better scorer, and for what the checks will allow.
EARLY_MARGIN, LATE_MARGIN = 0.1, 1.6


class Part(Protocol):
    """Some of a table's rows, in random order."""

    evidence: Evidence

    def poll(self, wanted: Bools) -> None:
        """Fill in the evidence of these polls, [rows, sources + 1], unless they were heard."""

    def prices_are_ceilings(self) -> bool:
        """Whether the reference has charged far less than it stated, so that others may too."""


class Matcher:
    """It learns in the first part. Each later one follows what the one before it showed."""

    def __init__(
        self, rows: int, takes_value: Bools, audit: Audit, foresee: Callable[[float, int], None] = lambda *_: None
    ) -> None:
        """`foresee` is told what the rest is likely to cost, and how many labels that rests on."""
        self._rows, self._takes_value, self._audit, self._foresee = rows, takes_value, audit, foresee
        self._done = 0
        self._planner: Planner
        self.route: Sources = ()
        self.first_labels = first_labels(rows)

    def answer(self, part: Part, draws: Floats) -> None:
        """Leave each row's final answer first in its evidence. `draws` are the rows' own, for the audit."""
        evidence = part.evidence
        doubts = self._follow(part, len(evidence)) if self._done else self._learn(part)
        _poll(part, np.flatnonzero(doubts > logit(MOST_DOUBT)), REFERENCE)

        order = np.argsort(doubts, kind="stable")
        order = order[~evidence.labelled[order]]
        answers = evidence.answer[order, 0]

        def are_wrong(places: Ints) -> Bools:
            _poll(part, order[places], REFERENCE)
            return np.asarray(evidence.answer[order[places], 0] != answers[places])

        self._audit.check(draws[order], are_wrong)
        self._done += len(evidence)
        if self._done < self._rows:
            self._plan(evidence)
            self._look_ahead(self._done, int(evidence.labelled.sum()))

    def _learn(self, part: Part) -> Floats:
        evidence, known = part.evidence, self.first_labels
        for rows in min(FEWEST_ROWS, known), known:  # a few first, in case its responses cannot be read as answers
            _poll(part, np.arange(rows), REFERENCE)
        trials = Trials(evidence.code.shape[1], self._rows, ceilings=part.prices_are_ceilings())
        while known < len(evidence):
            self._plan(evidence[:known])
            while trials.deepen(self._planner, self.route, evidence.heard[:known], self.first_labels):
                part.poll(evidence.place[:, None] < np.append(trials.depth, 0))
                self._plan(evidence[:known])
            self._look_ahead(known, int(evidence.labelled.sum()))
            margin = EARLY_MARGIN + (LATE_MARGIN - EARLY_MARGIN) * known / len(evidence)
            known = len(evidence) if known * GROWTH * 1.2 > len(evidence) else int(known * GROWTH)
            limit = self._planner.outlook(self.route).limit
            _poll(part, np.flatnonzero(self._follow(part, known) > limit + margin), REFERENCE)
        self._planner = Planner(evidence, self._takes_value, self._audit)
        return self._follow(part, known)

    def _plan(self, evidence: Evidence) -> None:
        self._planner = Planner(evidence, self._takes_value, self._audit)
        self.route = self._planner.cheapest(self.route)

    def _look_ahead(self, done: int, labels: int) -> None:
        planner = self._planner
        self._foresee((self._rows - done) * planner.outlook(self.route).spend * planner.reference_price, labels)

    def _follow(self, part: Part, rows: int) -> Floats:
        """Take the first `rows` along the route, but for labelled ones. Returns the doubts that they end with."""
        evidence, planner, route = part.evidence, self._planner, self.route
        doubts, going = np.full(rows, np.inf), np.flatnonzero(~evidence.labelled[:rows])
        if not route or not (outlook := planner.outlook(route)).threshold:
            return doubts
        for step, gains in enumerate(planner.route(route).gains(outlook.threshold), 1):
            _poll(part, going, route[step - 1])
            some = evidence[going]
            evidence.answer[going], evidence.chance[going] = planner.scorer(frozenset(route[:step]))(some)
            evidence.used[going] = np.isin(np.arange(some.used.shape[1]), route[:step])
            doubts[going] = planner.doubts(some, evidence.chance[going, 0])
            if step < len(route):
                is_free = some.heard[:, route[step]] | (some.price[:, route[step]] == 0)
                going = going[is_free | (np.interp(doubts[going], GRID, gains) > 0)]
        return doubts


def first_labels(rows: int) -> int:
    """How many random rows the reference answers before anything else. With too few, a lucky source would stay."""
    return min(max(FEWEST_ROWS, int(2 * math.sqrt(rows))), MOST_FIRST_LABELS, rows)


def _poll(part: Part, rows: Ints, column: int) -> None:
    wanted = np.zeros(part.evidence.heard.shape, dtype=bool)
    wanted[rows, column] = True
    part.poll(wanted)
