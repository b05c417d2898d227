"""What people run today: ask everything at once, or go down a fixed list until the answer looks sure."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askworld.agents.baselines.greedy import greedy_orders, thrifty_orders
from askworld.agents.ordered import OrderedPolicy
from askworld.core.agent import Agent, Trained
from askworld.core.arrays import Bools, Ints, State
from askworld.core.catalog import Catalog
from askworld.core.episode import ANSWER, IDLE, WAIT, Episode, Limits
from askworld.core.metrics import macro_f1
from askworld.core.policy import Decision, Integrator, Policy
from askworld.core.recording import Recording
from askworld.core.replay import Replay, replay
from askworld.integrators import load_integrator
from askworld.integrators.svm_training import SvmFit, shared_svm

CONFIDENCES = (0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.999, 1.0)
TOLERANCE = 0.005  # the F1 that stopping early may lose
TUNING_FOLDS = 2


@dataclass(frozen=True)
class FanOut(Agent):
    """Launches every poll at once and takes what arrives. Under a cap, the best value for the cost goes first."""

    name = "fan-out"
    cross_fit = True

    integrator: Integrator | None = None  # one already fitted on this recording's catalog; by default, an SVM

    def fit(self, recording: Recording, seed: int) -> Policy:
        svm = shared_svm(recording, seed)
        return OrderedPolicy(self.integrator or svm.integrator, thrifty_orders(svm))

    def train(self, recording: Recording, seed: int) -> Trained:
        # A borrowed integrator may have seen any label, so none is left to certify a precision on.
        return Trained(self.fit(recording, seed), []) if self.integrator else super().train(recording, seed)

    @classmethod
    def load(cls, state: State, catalog: Catalog) -> Policy:
        return OrderedPolicy.load(state, catalog)


@dataclass(frozen=True)
class Waterfall(FanOut):
    """Polls one at a time, best value first, and stops once the belief is sure enough either way."""

    name = "waterfall"

    confidence: float | None = None  # by default, the lowest that is about as accurate as never stopping

    def fit(self, recording: Recording, seed: int) -> Policy:
        svm = shared_svm(recording, seed)
        confidence = self.confidence or self._least_confidence(svm)
        return WaterfallPolicy(self.integrator or svm.integrator, thrifty_orders(svm), confidence)

    def _least_confidence(self, svm: SvmFit) -> float:
        """Run a waterfall that never stops, on labels that did not rank it, and score each place it might have."""
        orders = np.stack([greedy_orders(svm, svm.recording.costs.price, svm.fold >= TUNING_FOLDS)] * 2)
        quality = np.zeros(len(CONFIDENCES))
        for fold, machine in enumerate(svm.without_fold[:TUNING_FOLDS]):
            aside = svm.recording.subset(svm.fold == fold)
            run = replay(WaterfallPolicy(self.integrator or machine, orders), aside, Limits(deadline=1e9))
            quality += [macro_f1(run.predicate, aside.labels.truth, _says_yes(run, each)) for each in CONFIDENCES]
        return CONFIDENCES[int(np.argmax(quality >= quality.max() - TOLERANCE * TUNING_FOLDS))]

    @classmethod
    def load(cls, state: State, catalog: Catalog) -> Policy:
        return WaterfallPolicy.load(state, catalog)


class WaterfallPolicy(OrderedPolicy):
    at_once = 1

    def __init__(self, integrator: Integrator, orders: Ints, confidence: float = 1.0) -> None:
        super().__init__(integrator, orders)
        self.confidence = confidence

    def decide(self, episode: Episode, legal: Bools) -> Decision:
        decision = super().decide(episode, legal)
        sure = episode.responded & (np.maximum(decision.belief, 1 - decision.belief) > self.confidence)
        return decision._replace(then=np.where(sure, ANSWER, WAIT), wanted=(episode.status == IDLE) & ~sure[:, None])

    def state(self) -> State:
        return super().state() | {"confidence": self.confidence}

    @classmethod
    def load(cls, state: State, catalog: Catalog) -> Self:
        return cls(load_integrator(state["integrator"], catalog), state["orders"], state["confidence"])


def _says_yes(run: Replay, confidence: float) -> Bools:
    """The verdicts of a run, had each query stopped at its first belief beyond `confidence`."""
    query, belief = run.beliefs
    sure = np.maximum(belief, 1 - belief) > confidence
    stopped, first = np.unique(query[sure], return_index=True)
    says_yes = run.says_yes
    says_yes[stopped] = belief[sure][first] > 0.5
    return says_yes
