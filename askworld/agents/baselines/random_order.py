"""Random and Random+: poll in a random order until the budget runs out."""

from dataclasses import replace

import numpy as np

from askworld.agents.base import BuiltinAgent
from askworld.agents.ordered import OrderedPolicy
from askworld.core.arrays import Bools, Ints
from askworld.core.episode import Episode
from askworld.core.policy import Integrator, Policy
from askworld.core.recording import Recording
from askworld.integrators.svm_training import shared_svm

SHUFFLES = 1024


class ShuffledPolicy(OrderedPolicy):
    """`orders` is [shuffles, polls], and a query's `draw` picks one."""

    def order(self, episode: Episode, legal: Bools, axis: Ints) -> Ints:
        return self.orders[(episode.draw * len(self.orders)).astype(np.intp)]


class RandomPlus(BuiltinAgent):
    """Polls in a random order until the budget runs out. A poll not heard counts as its mean."""

    name = "random-plus"
    cross_fit = True
    policy_class = ShuffledPolicy

    def fit(self, recording: Recording, seed: int) -> Policy:
        polls = np.tile(np.arange(len(recording.catalog.polls), dtype=np.int32), (SHUFFLES, 1))
        return ShuffledPolicy(self._integrator(recording, seed), np.random.default_rng(seed).permuted(polls, axis=1))

    def _integrator(self, recording: Recording, seed: int) -> Integrator:
        return shared_svm(recording, seed).integrator


class Random(RandomPlus):
    """Like `RandomPlus`, but a poll not heard counts as zero: no opinion if it ever has none, else a score of 0."""

    name = "random"

    def _integrator(self, recording: Recording, seed: int) -> Integrator:
        heard = recording.answered()[:, recording.catalog.feature_poll]
        silent = (heard & np.isnan(recording.scores[recording.labels.instance])).any(axis=0)
        return replace(shared_svm(recording, seed).integrator, zero_fill=np.where(silent, np.nan, 0.0))
