"""The paper's integrator: a linear SVM for each predicate, where a poll not heard counts as its mean."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints, State, row_dots, sigmoid, true_cells
from askworld.core.episode import ROUNDING, Episode


def score_levels(scores: Floats, low: Floats, high: Floats, skewed: Bools) -> Floats:
    """Scores as the SVM reads them: from 0 up, and 0 where there is none."""
    levels = np.minimum(np.fmax(scores, low), high) - low
    return np.where(skewed, np.sqrt(levels), levels)


@dataclass(frozen=True, eq=False)
class SvmIntegrator:
    """With a poll not heard at its mean, the margin is bias + evidence, and `scaling` turns that into log-odds.

    evidence = Σ over the polls heard of (per_score · level + per_opinion − expected)
    """

    low: Floats  # [features]: scores are held to this range
    high: Floats
    skewed: Bools  # [features]: those with a long right tail, which are read as a square root
    per_score: Floats  # [predicates, features]: the weight of a score,
    per_opinion: Floats  # and of there being one
    expected: Floats  # [predicates, polls]: a poll's mean term, with both classes weighted alike
    strength: Floats  # [predicates, polls]: its share of the margin's variance
    bias: Floats  # [predicates]: the margin when nothing is heard
    prior: Floats  # [predicates]: the log-odds of yes
    scaling: Floats  # the weights of `scaling_terms`
    zero_fill: Floats | None = None  # [features]: if given, what stands in for a poll not heard, instead of the mean

    def belief(self, episode: Episode) -> Floats:
        predicate, heard, scores = episode.predicate, episode.answered, episode.scores
        if self.zero_fill is not None:
            scores = np.where(heard[:, episode.catalog.feature_poll], scores, self.zero_fill)
            heard = episode.costs.allowed[predicate]
        rows, _, terms = self.terms(predicate, scores)
        evidence = np.bincount(rows, terms, len(episode)) - row_dots(self.expected[predicate], heard)
        return sigmoid(self.log_odds(predicate, evidence, self.share(predicate, heard)))

    def terms(self, predicate: Ints, scores: Floats) -> tuple[Ints, Ints, Floats]:
        """The row and feature of each score that is not NaN, and what it adds to the margin."""
        rows, features = true_cells(~np.isnan(scores))
        levels = score_levels(scores[rows, features], self.low[features], self.high[features], self.skewed[features])
        cells = predicate[rows] * scores.shape[1] + features
        return rows, features, levels * self.per_score.take(cells) + self.per_opinion.take(cells)

    def share(self, predicate: Ints, heard: Bools) -> Floats:
        """How much of the margin's variance the polls heard account for."""
        return row_dots(self.strength[predicate], heard)

    def log_odds(self, predicate: Ints, evidence: Floats, share: Floats) -> Floats:
        odds: Floats = sum(map(operator.mul, self.scaling.tolist(), self.scaling_terms(predicate, evidence, share)))
        return odds

    def scaling_terms(self, predicate: Ints, evidence: Floats, share: Floats) -> list[Floats]:
        """The inputs of Platt scaling. They include `share`, as correlated polls each say more when heard alone."""
        prior, root = self.prior[predicate], np.sqrt(share)
        return [prior, prior * root, self.bias[predicate] * share, root, evidence, evidence / (root + 0.1)]

    def state(self) -> State:
        return {"kind": "svm", **vars(self)}

    @classmethod
    def load(cls, state: State) -> Self:
        return cls(**{item.name: state[item.name] for item in fields(cls)})


@dataclass(frozen=True, eq=False)
class SvmLadder:
    """Multiple Greedy's integrator: one SVM for each rung of a ladder of budgets, fitted to the polls that it buys."""

    machines: Sequence[SvmIntegrator]
    polls: Bools  # [predicates, rungs, polls]: what each machine reads
    loss: Floats  # [predicates, rungs], on held-out labels

    def rung(self, episode: Episode) -> Ints:
        """The best rung whose polls all fit a query's whole budget; the lowest if none does."""
        costs, predicate = episode.costs, episode.predicate
        price, seconds = (self.polls @ costs.price)[predicate], (self.polls @ costs.seconds)[predicate]
        slowest = (self.polls * costs.seconds).max(axis=2)[predicate]
        deadline = episode.deadline[:, None] * ROUNDING
        fits = (price <= episode.max_spend[:, None] * ROUNDING) & (slowest <= deadline)
        fits &= seconds <= deadline * episode.concurrency[:, None]
        return np.asarray(np.where(fits, self.loss[predicate], np.inf).argmin(axis=1))

    def belief(self, episode: Episode) -> Floats:
        rung, belief = self.rung(episode), np.empty(len(episode))
        for number in np.unique(rung):
            belief[rung == number] = self.machines[number].belief(episode[rung == number])
        return belief

    def state(self) -> State:
        machines = [machine.state() for machine in self.machines]
        return {"kind": "svm-ladder", "machines": machines, "polls": self.polls, "loss": self.loss}

    @classmethod
    def load(cls, state: State) -> Self:
        return cls([SvmIntegrator.load(machine) for machine in state["machines"]], state["polls"], state["loss"])
