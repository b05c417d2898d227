"""What people run today: ask everything at once, or go down a fixed list until the answer looks sure."""

from dataclasses import dataclass

import numpy as np

from askworld.agents.baselines.everyday import EverydayAgent
from askworld.agents.baselines.greedy import greedy_orders, orders_by_cost
from askworld.agents.ordered import OrderedPolicy
from askworld.core.arrays import Bools, Ints
from askworld.core.episode import ANSWER, WAIT, Episode
from askworld.core.metrics import likeliest, quality
from askworld.core.policy import Decision, Policy
from askworld.core.query import Limits
from askworld.core.question import NO_VALUE
from askworld.core.recording import Recording
from askworld.core.replay import Replay, replay
from askworld.core.status import NOT_MADE
from askworld.integrators.mixed_training import IntegratorFit, fit_integrator

CONFIDENCES = (0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.999, 1.0)
TOLERANCE = 0.005  # the F1 or accuracy that stopping early may lose
TUNING_FOLDS = 2


@dataclass(frozen=True)
class FanOut(EverydayAgent):
    """Launches every poll at once and takes what arrives. Under a cap, the best value for the cost goes first.

    Args:
        integrator: One already fitted on this recording's catalog, with which no precision can be certified.
            By default it fits an SVM for yes/no, and a weighted vote for values.
    """

    name = "fan-out"
    policy_class = OrderedPolicy

    def fit(self, recording: Recording, seed: int) -> Policy:
        fit = fit_integrator(recording, seed)
        return OrderedPolicy(self.integrator or fit.integrator, orders_by_cost(fit))


@dataclass(eq=False)
class WaterfallPolicy(OrderedPolicy):
    at_once = 1

    confidence: float = 1.0

    def decide(self, episode: Episode, legal: Bools) -> Decision:
        decision = super().decide(episode, legal)
        sure = episode.responded & (likeliest(episode.catalog, episode.predicate, decision.belief)[1] > self.confidence)
        return decision._replace(
            then=np.where(sure, ANSWER, WAIT), wanted=(episode.status == NOT_MADE) & ~sure[:, None]
        )


@dataclass(frozen=True)
class Waterfall(EverydayAgent):
    """Polls one at a time, best value first, and stops once the belief is sure enough.

    Args:
        integrator: As for `FanOut`.
        confidence: It stops once the probability of its answer passes this. By default, the lowest that loses under
            0.005 of F1 or accuracy.
    """

    name = "waterfall"
    policy_class = WaterfallPolicy

    confidence: float | None = None

    def fit(self, recording: Recording, seed: int) -> Policy:
        fit = fit_integrator(recording, seed)
        confidence = self.confidence or self._least_confidence(fit)
        return WaterfallPolicy(self.integrator or fit.integrator, orders_by_cost(fit), confidence)

    def _least_confidence(self, fit: IntegratorFit) -> float:
        """Replay a waterfall that never stops on held-out labels, and score where each confidence would stop it."""
        orders = np.stack([greedy_orders(fit, fit.recording.costs.price, fit.fold >= TUNING_FOLDS)] * 2)
        total = np.zeros(len(CONFIDENCES))
        for fold in range(min(TUNING_FOLDS, fit.fold.max() + 1)):
            aside = fit.recording.subset(fit.fold == fold)
            run = replay(WaterfallPolicy(self.integrator or fit.without_fold(fold), orders), aside, Limits(1e9))
            total += [
                quality(aside.catalog, run.predicate, aside.label_codes, _said(run, each)) for each in CONFIDENCES
            ]
        return CONFIDENCES[int(np.argmax(total >= total.max() - TOLERANCE * TUNING_FOLDS))]


def _said(run: Replay, confidence: float) -> Ints:
    """The answers of a run, had each query stopped at its first belief beyond `confidence`."""
    query, belief = run.beliefs
    answers, sureness = likeliest(run.recording.catalog, run.predicate[query], belief, run.leaders)
    ends = (sureness > confidence) | (np.diff(query, append=-1) != 0)
    stopped, first = np.unique(query[ends], return_index=True)
    said = np.full(len(run.predicate), NO_VALUE)
    said[stopped] = answers[ends][first]
    return said
