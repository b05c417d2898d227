"""What people run today: ask everything at once, or go down a fixed list until the answer looks sure."""

from dataclasses import dataclass

import numpy as np

from askworld.agents.base import BuiltinAgent
from askworld.agents.baselines.greedy import greedy_orders, orders_by_cost
from askworld.agents.ordered import OrderedPolicy
from askworld.core.agent import Trained
from askworld.core.arrays import Bools
from askworld.core.episode import ANSWER, WAIT, Episode
from askworld.core.metrics import macro_f1
from askworld.core.policy import Decision, Integrator, Policy
from askworld.core.query import Limits
from askworld.core.recording import Recording
from askworld.core.replay import Replay, replay
from askworld.core.status import NOT_MADE
from askworld.integrators.svm_training import SvmFit, shared_svm

CONFIDENCES = (0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.999, 1.0)
TOLERANCE = 0.005  # the F1 that stopping early may lose
TUNING_FOLDS = 2


@dataclass(frozen=True)
class FanOut(BuiltinAgent):
    """Launches every poll at once and takes what arrives. Under a cap, the best value for the cost goes first.

    Args:
        integrator: One already fitted on this recording's catalog, with which no precision can be certified.
            By default it fits an SVM.
    """

    name = "fan-out"
    cross_fit = True
    policy_class = OrderedPolicy

    integrator: Integrator | None = None

    def fit(self, recording: Recording, seed: int) -> Policy:
        svm = shared_svm(recording, seed)
        return OrderedPolicy(self.integrator or svm.integrator, orders_by_cost(svm))

    def train(self, recording: Recording, seed: int) -> Trained:
        # A borrowed integrator may have seen any label, so none is left to certify a precision on.
        return Trained(self.fit(recording, seed), []) if self.integrator else super().train(recording, seed)


@dataclass(eq=False)
class WaterfallPolicy(OrderedPolicy):
    at_once = 1

    confidence: float = 1.0

    def decide(self, episode: Episode, legal: Bools) -> Decision:
        decision = super().decide(episode, legal)
        sure = episode.responded & (np.maximum(decision.belief, 1 - decision.belief) > self.confidence)
        return decision._replace(
            then=np.where(sure, ANSWER, WAIT), wanted=(episode.status == NOT_MADE) & ~sure[:, None]
        )


@dataclass(frozen=True)
class Waterfall(FanOut):
    """Polls one at a time, best value first, and stops once the belief is sure enough either way.

    Args:
        integrator: As for `FanOut`.
        confidence: It stops once P(yes) or P(no) passes this. By default, the lowest that loses under 0.005 of F1.
    """

    name = "waterfall"
    policy_class = WaterfallPolicy

    confidence: float | None = None

    def fit(self, recording: Recording, seed: int) -> Policy:
        svm = shared_svm(recording, seed)
        confidence = self.confidence or self._least_confidence(svm)
        return WaterfallPolicy(self.integrator or svm.integrator, orders_by_cost(svm), confidence)

    def _least_confidence(self, svm: SvmFit) -> float:
        """Replay a waterfall that never stops on held-out labels, and score where each confidence would stop it."""
        orders = np.stack([greedy_orders(svm, svm.recording.costs.price, svm.fold >= TUNING_FOLDS)] * 2)
        quality = np.zeros(len(CONFIDENCES))
        for fold, machine in enumerate(svm.without_fold[:TUNING_FOLDS]):
            aside = svm.recording.subset(svm.fold == fold)
            run = replay(WaterfallPolicy(self.integrator or machine, orders), aside, Limits(deadline=1e9))
            quality += [macro_f1(run.predicate, aside.labels.truth, _says_yes(run, each)) for each in CONFIDENCES]
        return CONFIDENCES[int(np.argmax(quality >= quality.max() - TOLERANCE * TUNING_FOLDS))]


def _says_yes(run: Replay, confidence: float) -> Bools:
    """The verdicts of a run, had each query stopped at its first belief beyond `confidence`."""
    query, belief = run.beliefs
    sure = np.maximum(belief, 1 - belief) > confidence
    stopped, first = np.unique(query[sure], return_index=True)
    says_yes = run.says_yes
    says_yes[stopped] = belief[sure][first] > 0.5
    return says_yes
