"""Drawing partial evidence from a recording, to train on."""

from typing import NamedTuple, Self

import numpy as np
from scipy.stats import rankdata

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.gates import with_polls_before
from askworld.core.policy import Candidates
from askworld.core.recording import Recording, yes_shares
from askworld.integrators.encoding_training import fit_encoding
from askworld.integrators.network import Evidence, Judgement, NetworkIntegrator
from askworld.integrators.proposals import ProposalLayout

RELEVANCE_ROWS = 2000
JUDGED_AT_ONCE = 1024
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
        self.layout = ProposalLayout.fit(recording)
        self.encoding, self.usable_cuts = fit_encoding(recording, self.layout, self.fold, folds)
        self.rng = np.random.default_rng(seed)
        self.relevance = self._relevance()
        names = list(recording.catalog.resources)
        self.resource = np.array([names.index(poll.resource) for poll in recording.catalog.polls])  # of each poll

    @property
    def prior(self) -> Floats:
        """Each predicate's share of yes, with one imaginary label of each class."""
        return yes_shares(self.recording.catalog, self.predicate, self.truth)

    def evidence(self, queries: MaskedQueries) -> Evidence:
        recording, instance = self.recording, self.recording.labels.instance[queries.rows]
        scores, seen = recording.scores[instance], queries.seen.take(recording.catalog.feature_poll, axis=1)
        np.copyto(scores, np.nan, where=~seen)
        values = recording.value_codes(instance) * seen[:, recording.catalog.value_features]
        return Evidence.of(self.encoding, self.layout, self.predicate[queries.rows], queries.seen, scores, values)

    def informed(self, integrator: NetworkIntegrator, rows: Ints) -> Judgement:
        """What the integrator makes of these labelled queries with every poll heard, less its inputs."""
        parts = np.array_split(rows, 1 + len(rows) // JUDGED_AT_ONCE)
        judged = [integrator.judge(self.evidence(MaskedQueries(part, self.answered[part]))) for part in parts]
        belief, odds = (np.concatenate([each[field] for each in judged]) for field in (0, 1))
        lists = [each.candidates for each in judged if each.candidates]
        candidates = Candidates(*map(np.concatenate, zip(*lists, strict=True))) if lists else None
        return Judgement(belief, odds, np.empty((len(rows), 0)), candidates)

    def random_masks(self, rows: Ints) -> MaskedQueries:
        """Masks from nearly empty to full, in which the polls that matter turn up first."""
        density = np.exp(self.rng.uniform(-1.5, 4, (len(rows), 1))).astype(np.float32)
        chance = density * self.relevance[self.predicate[rows]]
        seen = self.rng.random(chance.shape, dtype=np.float32) < chance + self.recording.catalog.free
        for own, gates in self.recording.catalog.gated(self.predicate[rows]):
            seen[own] = with_polls_before(gates, seen[own])
        return self.reachable(MaskedQueries(rows, seen & self.answered[rows] & self.working_polls(len(rows))))

    def reachable(self, queries: MaskedQueries) -> MaskedQueries:
        """Less each poll that is seen without the responses that led a log to it, as it would give them away."""
        if not self.recording.catalog.gates:
            return queries
        return MaskedQueries(queries.rows, queries.seen & self._obtainable(queries))

    def unseen(self, queries: MaskedQueries) -> Bools:
        """[rows, polls]: those that could be heard next."""
        return self._obtainable(queries) & ~queries.seen

    def _obtainable(self, queries: MaskedQueries) -> Bools:
        answered: Bools = self.answered[queries.rows]
        return answered & self.recording.open_polls(*queries) if self.recording.catalog.gates else answered

    def working_polls(self, count: int) -> Bools:
        """[count, polls]: the polls that work. In some rows one resource is down, more often an important one."""
        reliance = self.relevance.sum(axis=0, dtype=float) ** 2
        down = self.rng.choice(self.resource, count, p=reliance / reliance.sum())
        working: Bools = (self.resource != down[:, None]) | (self.rng.random((count, 1)) > OUTAGE_SHARE)
        return working

    def _relevance(self) -> Floats:
        """[predicates, polls], in (0, 1]: how closely each poll alone follows the label."""
        recording, catalog = self.recording, self.recording.catalog
        relevance = np.zeros((len(recording.catalog.predicates), len(recording.catalog.polls)), dtype=np.float32)
        for predicate, polls in enumerate(relevance):
            rows = np.flatnonzero(self.predicate == predicate)[:RELEVANCE_ROWS]
            if catalog.takes_value[predicate]:
                right = recording.value_codes(recording.labels.instance[rows]) == recording.label_codes[rows, None]
                np.maximum.at(polls, catalog.feature_poll[catalog.value_features], right.sum(axis=0))
            elif len(rows) and recording.catalog.features:
                ranks = rankdata(np.nan_to_num(recording.scores[recording.labels.instance[rows]], nan=-np.inf), axis=0)
                ranks -= ranks.mean(axis=0)
                strength = np.abs(self.truth[rows] @ ranks) / (np.linalg.norm(ranks, axis=0) + 1e-9)
                np.maximum.at(polls, recording.catalog.feature_poll, strength)
        relevance *= recording.costs.allowed
        scaled: Floats = (0.15 + 0.85 * relevance / (relevance.max(axis=1, keepdims=True) + 1e-9)) ** 2
        return scaled
