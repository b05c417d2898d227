"""Drawing partial evidence from a recording, to train on."""

from copy import copy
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
DENSITIES = -1.5, 4.0  # the range of the log of a mask's factor on each poll's relevance
RANDOM_SHARE = 0.4  # of a draw has random masks, once there are a policy's own to learn from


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
    """A recording's labelled queries, split into folds and ready to be seen through any mask.

    Attributes:
        weight: [labels]. A rare class is drawn more often, so that every batch has some, and this makes up for that.
    """

    def __init__(self, recording: Recording, folds: int, seed: int) -> None:
        self.recording = recording
        self.predicate, self.truth = recording.labels.predicate, recording.labels.truth
        self.answered = recording.answered()
        self.folds, self.fold = folds, recording.folds(folds, seed)
        self.layout = ProposalLayout.fit(recording)
        self.encoding = fit_encoding(recording, self.layout)
        self.rng = np.random.default_rng(seed)
        self.relevance, self.weight = self._relevance(), self._weights()
        self.fold_rows = [np.flatnonzero(self.fold == fold) for fold in range(folds)]
        pools = [*self.fold_rows, np.arange(len(recording))]
        self._pools = [(rows, np.cumsum(1 / self.weight[rows], dtype=float)) for rows in pools]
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

    def some_labels(self, count: int, fold: int = -1) -> Ints:
        """Drawn with chances of 1 / `weight`, from one fold or from all."""
        rows, chances = self._pools[fold]
        return rows[chances.searchsorted(self.rng.uniform(0, chances[-1], count))]

    def weighted_sample(self, most: int) -> tuple[Ints, Floats]:
        """Labels with no repeats, and the share of all the labels that each stands for."""
        chance = np.minimum(most / self.weight / (1 / self.weight).sum(), 1)
        rows = np.flatnonzero(self.rng.random(len(chance)) < chance) if len(chance) > most else np.arange(len(chance))
        share = 1 / chance[rows] if len(chance) > most else np.ones(len(rows))
        return rows, share / share.sum()

    def draw(self, count: int, visited: MaskedQueries | None = None) -> MaskedQueries:
        """Queries under random masks, mixed with any states that a policy `visited`."""
        random = count if visited is None else int(count * RANDOM_SHARE)
        queries = self.random_masks(self.some_labels(random))
        if visited is None:
            return queries
        return MaskedQueries.join(queries, visited.take(self.rng.integers(len(visited.rows), size=count - random)))

    def with_seed(self, seed: int) -> Self:
        """The same data with random numbers of its own, for another thread."""
        twin = copy(self)
        twin.rng = np.random.default_rng(seed)
        return twin

    def random_masks(self, rows: Ints, densities: tuple[float, float] = DENSITIES) -> MaskedQueries:
        """Masks from nearly empty to full, in which the polls that matter turn up first."""
        density = np.exp(self.rng.uniform(*densities, (len(rows), 1))).astype(np.float32)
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

    def _weights(self) -> Floats:
        """The root of the share of the label's class, scaled so that each predicate keeps its share of the draws."""
        prior = self.prior[self.predicate]
        weight = np.sqrt(np.where(self.truth, prior, 1 - prior)) * (np.sqrt(prior) + np.sqrt(1 - prior))
        return np.asarray(weight, dtype=np.float32)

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
