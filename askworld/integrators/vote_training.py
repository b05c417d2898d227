"""Fitting the weighted vote, with each label's ballots as regressions that never saw it would weigh them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.catalog import VALUE_SIGNALS, Catalog
from askworld.core.question import NO_VALUE
from askworld.core.recording import Recording
from askworld.integrators.proposals import slots_of
from askworld.integrators.vote import Ballots, Proposed, Tally, VoteIntegrator, Voters, ramps

RAMPS = 8
POOLING_ROWS = 4000
POOLING = {"agreement": (0.0, 8.0), "crowding": (0.0, 1.0), "doubt": (-3.0, 3.0)}  # their ranges


@dataclass(frozen=True, eq=False)
class VoteFit:
    """What `fit_vote` returns: the `integrator` to serve, and held-out ballots for a policy to learn from."""

    recording: Recording
    integrator: VoteIntegrator
    without_fold: Sequence[VoteIntegrator]
    ballots: Ballots  # of each label, from the vote without its fold

    @cached_property
    def polls(self) -> Ints:
        """[predicates, voters]: the poll that brings each ballot, or -1."""
        return np.append(self.recording.catalog.feature_poll, -1)[self.integrator.voters.feature]

    def held_out_probability(self, rows: Ints, heard: Bools) -> Floats:
        """The probability of the right value for the labels `rows`, after hearing `heard`, [rows, polls]."""
        predicate = self.recording.labels.predicate[rows]
        cast = np.take_along_axis(heard, self.polls[predicate], axis=1)
        return self.probability_of_label(rows, self.integrator.tally(predicate, self.ballots.take(rows), cast))

    def probability_of_label(self, rows: Ints, tally: Tally) -> Floats:
        return tally.probability_of(self.recording.label_codes[rows], self._label_shares[rows])

    @cached_property
    def _label_shares(self) -> Floats:
        return self.integrator.share_of(self.recording.labels.predicate, self.recording.label_codes)


def fit_vote(recording: Recording, fold: Ints, seed: int) -> VoteFit:
    """Fit a weighted vote, calibrated to give the probability of each value from any subset of the polls.

    Args:
        recording: The labels and responses to learn from. Labels of yes/no predicates are passed over.
        fold: [labels], from `Recording.folds`.
        seed: Fixes the calibration's sample.

    Returns:
        The fit. Its `integrator` gives candidates.
    """
    catalog, labels = recording.catalog, recording.labels
    heard = recording.answered()[:, catalog.feature_poll[catalog.value_features]]
    evidence = labels.predicate, recording.scores[labels.instance], recording.value_codes(labels.instance) * heard
    voters = _voters(catalog)
    proposed = voters.proposed(*evidence)
    whole, *parts = (_fit_weights(recording, voters, proposed, fold != left) for left in range(-1, fold.max() + 1))

    ballots = whole.ballots(*evidence)
    for number, part in enumerate(parts):
        ballots.weight[fold == number] = part.ballots(*(each[fold == number] for each in evidence)).weight
    pooling = _fit_pooling(VoteFit(recording, whole, parts, ballots), seed)
    whole, *parts = (_pooled(vote, pooling) for vote in (whole, *parts))
    return VoteFit(recording, whole, parts, ballots)


def _voters(catalog: Catalog) -> Voters:
    feature, column, signals = slots_of(catalog)
    choices = [catalog.questions[name].choices if name in catalog.questions else {} for name in catalog.predicates]
    numbered = [(0, NO_VALUE), *((predicate, code) for predicate, own in enumerate(choices) for code in own)]
    return Voters(
        feature,
        column,
        np.array([signal == VALUE_SIGNALS[0] for signal in signals], dtype=bool),
        catalog.takes_value & [not own for own in choices],
        *np.array(numbered, dtype=np.int64).T.copy(),
    )


def _fit_weights(recording: Recording, voters: Voters, proposed: Proposed, chosen: Bools) -> VoteIntegrator:
    """For each voter, a logistic regression of being right on its confidence, the predicate and the choice."""
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    (predicates, count), choices = voters.column.shape, len(voters.choice_code)
    knots, weights = np.zeros((count, RAMPS + 1)), np.zeros((count, RAMPS + predicates + choices))
    for voter in range(count):
        query, _, code, confidence, choice = (
            part[(proposed.voter == voter) & chosen[proposed.query]] for part in proposed
        )
        if not len(query):
            continue
        knots[voter] = np.quantile(confidence, np.linspace(0, 1, RAMPS + 1))
        predicate = sparse.eye_array(predicates, format="csr")[recording.labels.predicate[query]]
        inputs = sparse.hstack(
            [ramps(knots[voter], confidence), predicate, sparse.eye_array(choices, format="csr")[choice]]
        )
        # Two imaginary responses, one right and one wrong, keep a source that never erred from being certain.
        inputs = sparse.vstack([inputs, np.tile(inputs.mean(axis=0), (2, 1))], format="csr")
        right = np.append(code == recording.label_codes[query], [True, False])
        regression = LogisticRegression(solver="newton-cg", tol=1e-3).fit(inputs, right)
        weights[voter] = regression.coef_[0]
        weights[voter, RAMPS : RAMPS + predicates] += regression.intercept_[0]

    labelled = voters.choice(recording.labels.predicate[chosen], recording.label_codes[chosen])
    seen = np.append(0, 1 + np.bincount(labelled, minlength=choices)[1:])
    share = seen / np.bincount(voters.choice_predicate, seen).clip(1)[voters.choice_predicate]
    parts = (part.copy() for part in np.hsplit(weights, [RAMPS, RAMPS + predicates]))
    per_ramp, per_predicate, per_choice = parts
    return VoteIntegrator(
        voters, knots, per_ramp, per_predicate, per_choice, share, *np.zeros((len(POOLING), predicates))
    )


def _fit_pooling(fit: VoteFit, seed: int) -> Floats:
    """[POOLING, predicates]: what best fits held-out ballots, with any number of them hidden."""
    labels, rng = fit.recording.labels, np.random.default_rng(seed)
    pooling = np.zeros((len(POOLING), len(fit.recording.catalog.predicates)))
    for predicate in np.flatnonzero(fit.recording.catalog.takes_value):
        own = rng.permutation(np.flatnonzero(labels.predicate == predicate))
        rows = np.resize(own, min(POOLING_ROWS, 4 * len(own)))
        # Policies hear few of many voters, so small numbers come more often.
        voters = fit.ballots.weight.shape[1]
        density = 1.5 * max(voters, 1) ** -rng.random((len(rows), 1))
        pooling[:, predicate] = _best_pooling(fit, rows, rng.random((len(rows), voters)) < density)
    return pooling


def _pooled(vote: VoteIntegrator, pooling: Floats) -> VoteIntegrator:
    return replace(vote, **dict(zip(POOLING, pooling, strict=True)))


def _best_pooling(fit: VoteFit, rows: Ints, heard: Bools) -> Floats:
    from scipy.optimize import minimize

    predicate, ballots, everywhere = (
        fit.recording.labels.predicate[rows],
        fit.ballots.take(rows),
        np.ones(len(fit.polls)),
    )

    def loss(pooling: Floats) -> float:
        vote = _pooled(fit.integrator, np.outer(pooling, everywhere))
        return -float(np.log(fit.probability_of_label(rows, vote.tally(predicate, ballots, heard)) + 1e-12).sum())

    return np.asarray(minimize(loss, [2, 0.3, 0], bounds=list(POOLING.values()), options={"ftol": 1e-5}).x)
