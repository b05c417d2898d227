"""Drawing partial evidence from a recording, to train on."""

from typing import NamedTuple, Self

import numpy as np
from scipy.stats import rankdata

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.recording import Recording
from askworld.integrators.encoding_training import fit_encoding

RELEVANCE_ROWS = 2000
OUTAGE_SHARE = 0.25


class MaskedQueries(NamedTuple):
    """Labelled queries, each with the polls that are taken to have answered."""

    rows: Ints  # of the labels
    seen: Bools  # [rows, polls]

    def take(self, which: Ints) -> Self:
        return type(self)(self.rows[which], self.seen[which])

    @classmethod
    def join(cls, *parts: Self) -> Self:
        return cls(np.concatenate([part.rows for part in parts]), np.concatenate([part.seen for part in parts]))


class TrainingSet:
    """A recording's labelled queries, split into folds and ready to be seen through any mask."""

    def __init__(self, recording: Recording, folds: int, seed: int) -> None:
        self.recording = recording
        self.predicate, self.truth = recording.labels.predicate, recording.labels.truth
        self.answered = recording.answered()
        self.folds, self.fold = folds, recording.folds(folds, seed)
        self.encoding, self.usable_cuts = fit_encoding(recording, self.fold, folds)
        self.rng = np.random.default_rng(seed)
        self.relevance = self._rank_correlations()
        names = list(recording.catalog.resources)
        self.resource = np.array([names.index(poll.resource) for poll in recording.catalog.polls])  # of each poll

    @property
    def prior(self) -> Floats:
        """Each predicate's share of yes, with one imaginary label of each class."""
        count = len(self.recording.catalog.predicates)
        return (np.bincount(self.predicate, self.truth, count) + 1) / (np.bincount(self.predicate, None, count) + 2)

    def inputs(self, queries: MaskedQueries) -> Floats:
        recording = self.recording
        scores = recording.scores[recording.labels.instance[queries.rows]]
        np.copyto(scores, np.nan, where=~queries.seen.take(recording.catalog.feature_poll, axis=1))
        return self.encoding(self.predicate[queries.rows], queries.seen, scores)

    def random_masks(self, rows: Ints) -> MaskedQueries:
        """Masks from nearly empty to full, in which the polls that matter turn up first."""
        density = np.exp(self.rng.uniform(-1.5, 4, (len(rows), 1))).astype(np.float32)
        chance = density * self.relevance[self.predicate[rows]]
        seen = self.rng.random(chance.shape, dtype=np.float32) < chance
        return MaskedQueries(rows, seen & self.answered[rows] & self.working_polls(len(rows)))

    def working_polls(self, count: int) -> Bools:
        """[count, polls]: the polls that work. In some rows one resource is down, more often an important one."""
        reliance = self.relevance.sum(axis=0, dtype=float) ** 2
        down = self.rng.choice(self.resource, count, p=reliance / reliance.sum())
        working: Bools = (self.resource != down[:, None]) | (self.rng.random((count, 1)) > OUTAGE_SHARE)
        return working

    def _rank_correlations(self) -> Floats:
        """[predicates, polls], in (0, 1]: how closely each poll alone follows the label."""
        recording = self.recording
        relevance = np.zeros((len(recording.catalog.predicates), len(recording.catalog.polls)), dtype=np.float32)
        for predicate, polls in enumerate(relevance):
            rows = np.flatnonzero(self.predicate == predicate)[:RELEVANCE_ROWS]
            if len(rows) and recording.catalog.features:
                ranks = rankdata(np.nan_to_num(recording.scores[recording.labels.instance[rows]], nan=-np.inf), axis=0)
                ranks -= ranks.mean(axis=0)
                strength = np.abs(self.truth[rows] @ ranks) / (np.linalg.norm(ranks, axis=0) + 1e-9)
                np.maximum.at(polls, recording.catalog.feature_poll, strength)
        relevance *= recording.costs.allowed
        scaled: Floats = (0.15 + 0.85 * relevance / (relevance.max(axis=1, keepdims=True) + 1e-9)) ** 2
        return scaled
