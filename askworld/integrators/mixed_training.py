"""Fitting the integrator of the baselines and the environment: the SVM for yes/no, and the weighted vote for values."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints, logit
from askworld.core.episode import Episode
from askworld.core.policy import Integrator
from askworld.core.question import YES
from askworld.core.recording import Recording
from askworld.integrators.mixed import combined
from askworld.integrators.svm_training import SvmFit, cross_fitting_folds, shared_svm
from askworld.integrators.vote_training import VoteFit, fit_vote


@dataclass(frozen=True, eq=False)
class IntegratorFit:
    """What `fit_integrator` returns. A part is None if no predicate is of its sort."""

    recording: Recording
    fold: Ints  # [labels], the same for both parts
    svm: SvmFit | None
    vote: VoteFit | None

    @cached_property
    def integrator(self) -> Integrator:
        """The one to serve, which learned from every label."""
        return combined(self.svm.integrator if self.svm else None, self.vote.integrator if self.vote else None)

    def without_fold(self, fold: int) -> Integrator:
        svm, vote = self.svm, self.vote
        return combined(svm.without_fold[fold] if svm else None, vote.without_fold[fold] if vote else None)

    def held_out_odds_of_truth(self, rows: Ints, heard: Bools) -> Floats:
        """The log-odds of the right answer for the labels `rows`, after hearing `heard`, [rows, polls]."""
        labels, odds = self.recording.labels, np.empty(len(rows))
        takes_value = self.recording.catalog.takes_value[labels.predicate[rows]]
        if self.svm:
            odds[:] = self.svm.held_out_log_odds(rows, heard) * np.where(labels.truth[rows], 1, -1)
        if self.vote:
            odds[takes_value] = logit(self.vote.held_out_probability(rows[takes_value], heard[takes_value]))
        return odds

    def odds_of_truth(self, episode: Episode, code: Ints) -> Floats:
        """The same for queries that it never saw. `code` is their `Recording.label_codes`."""
        predicate, odds = episode.predicate, np.empty(len(episode))
        if self.svm:
            odds[:] = logit(self.svm.integrator.belief(episode)) * np.where(code == YES, 1, -1)
        if self.vote:
            vote = self.vote.integrator
            tally = vote.tally(predicate, vote.ballots(predicate, episode.scores, episode.values))
            of_value = logit(tally.probability_of(code, vote.share_of(predicate, code)))
            np.copyto(odds, of_value, where=episode.catalog.takes_value[predicate])
        return odds


@lru_cache(maxsize=1)
def fit_integrator(recording: Recording, seed: int) -> IntegratorFit:
    """Fit an integrator for predicates of any kind. It is kept for the next caller with the same recording object.

    Args:
        recording: The labels and responses to learn from. Every label is used.
        seed: Fixes the folds and the calibration's sample.

    Returns:
        The fit. Its `integrator` gives beliefs, and candidates if a predicate takes a value.
    """
    takes_value, fold = recording.catalog.takes_value, cross_fitting_folds(recording, seed)
    svm = None if takes_value.all() else shared_svm(recording, seed)
    return IntegratorFit(recording, fold, svm, fit_vote(recording, fold, seed) if takes_value.any() else None)
