"""Fitting the SVM integrator, with each label's evidence as machines that never saw it would give it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from askworld.core.agent import FOLDS
from askworld.core.arrays import Bools, Floats, Ints, logit, row_dots
from askworld.core.recording import Recording
from askworld.integrators.svm import SvmIntegrator, score_levels

OPINION_WEIGHT = 4  # this many standard deviations of a score weigh as much as having an opinion at all
OUTLIER_DISTANCE = 10  # how far a score may lie from the usual ones, in widths of their range
SCALING_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class SvmFit:
    """What `fit_svm` returns: the `integrator` to serve, and held-out evidence for a policy to learn from."""

    recording: Recording
    integrator: SvmIntegrator
    fold: Ints  # [labels]
    without_fold: Sequence[SvmIntegrator]
    evidence: Floats  # [labels, polls], from the machine without the label's fold; 0 where there was no response

    def held_out_log_odds(self, rows: Ints, heard: Bools) -> Floats:
        """The log-odds of yes for the labels `rows`, after hearing `heard`, [rows, polls]."""
        predicate = self.recording.labels.predicate[rows]
        evidence = row_dots(self.evidence[rows], heard)
        return self.integrator.log_odds(predicate, evidence, self.integrator.share(predicate, heard))

    def margin_gains(self) -> Floats:
        """[predicates, polls]: the paper's reward, the mean change in margin that a poll brings."""
        labels = self.recording.labels
        gains = np.zeros(self.integrator.expected.shape)
        for predicate in np.unique(labels.predicate):
            rows = labels.predicate == predicate
            truth = labels.truth[rows]
            gains[predicate] = 2 * (_class_weights(truth) * (2 * truth - 1)) @ self.evidence[rows]
        return gains


@lru_cache(maxsize=1)
def shared_svm(recording: Recording, seed: int) -> SvmFit:
    """`fit_svm`, kept for the next agent that is fitted to the same recording object."""
    return fit_svm(recording, seed)


def cross_fitting_folds(recording: Recording, seed: int) -> Ints:
    """A fold for each label: fewer than usual, if there are very few entities."""
    return recording.folds(min(FOLDS, len(np.unique(recording.label_entities))), seed)


def fit_svm(recording: Recording, seed: int, usable: Bools | None = None) -> SvmFit:
    """Fit a linear SVM for each predicate, calibrated to give P(yes) from any subset of the polls.

    Args:
        recording: The labels and responses to learn from. Every label of a yes/no predicate is used.
        seed: Fixes the folds and the calibration's sample.
        usable: [labels, polls], the responses that it may see. By default, all.

    Returns:
        The fit. Its `integrator` gives beliefs, and its `margin_gains()` what each poll is worth.
    """
    labels = recording.labels
    heard = recording.answered() if usable is None else recording.answered() & usable
    design = _DesignMatrix.of(recording, heard)
    fold = cross_fitting_folds(recording, seed)
    whole = design.fit(np.ones(len(fold), dtype=bool))
    parts = [design.fit(fold != number) for number in range(fold.max() + 1)]

    evidence = np.zeros(heard.shape)
    for number, part in enumerate(parts):
        rows = np.flatnonzero(fold == number)
        evidence[rows] = -part.expected[labels.predicate[rows]] * heard[rows]
        places, features, terms = part.terms(labels.predicate[rows], design.scores[rows])
        np.add.at(evidence, (rows[places], recording.catalog.feature_poll[features]), terms)

    scaling = _fit_scaling(whole, recording, evidence, heard, seed)
    whole, *parts = (replace(machine, scaling=scaling) for machine in (whole, *parts))
    return SvmFit(recording, whole, fold, parts, evidence)


class _DesignMatrix(NamedTuple):
    """The labels as the SVM sees them. A feature has two columns: its scaled score, and whether it had one."""

    recording: Recording
    scores: Floats  # [labels, features]
    known: Bools  # [labels, columns]: whether the column's poll was heard
    columns: Floats
    low: Floats
    high: Floats
    skewed: Bools
    scale: Floats

    @classmethod
    def of(cls, recording: Recording, heard: Bools) -> Self:
        known = heard[:, recording.catalog.feature_poll]
        scores = np.where(known, recording.scores[recording.labels.instance], np.nan)
        given = ~np.isnan(scores)
        readings = [_range_and_scale(column[some]) for column, some in zip(scores.T, given.T, strict=True)]
        low, high, skewed, scale = np.array(readings).reshape(-1, 4).T.copy()
        columns = np.hstack([score_levels(scores, low, high, skewed > 0) * scale, given])
        return cls(recording, scores, np.tile(known, 2), columns, low, high, skewed > 0, scale)

    def fit(self, chosen: Bools) -> SvmIntegrator:
        """One machine for each predicate, from the `chosen` labels."""
        catalog, labels = self.recording.catalog, self.recording.labels
        weights, means, variances = np.zeros((3, len(catalog.predicates), self.columns.shape[1]))
        bias, prior = np.zeros((2, len(catalog.predicates)))
        for predicate in np.unique(labels.predicate[chosen]):
            rows = chosen & (labels.predicate == predicate)
            truth, known = labels.truth[rows], self.known[rows]
            balance = _class_weights(truth)
            means[predicate] = balance @ self.columns[rows] / np.maximum(balance @ known, 1e-12)
            centred = (self.columns[rows] - means[predicate]) * known
            variances[predicate] = balance @ centred**2
            weights[predicate], bias[predicate] = _fit_linear_svm(centred, truth)
            prior[predicate] = logit((truth.sum() + 0.5) / (len(truth) + 1))

        def by_poll(per_column: Floats) -> Floats:
            total = np.zeros(catalog.own.shape)
            np.add.at(total.T, np.tile(catalog.feature_poll, 2), per_column.T)
            return total

        per_score, per_opinion = np.hsplit(weights, 2)
        strength = by_poll(weights**2 * variances)
        strength /= np.maximum(strength.sum(axis=1, keepdims=True), 1e-12)
        return SvmIntegrator(
            *(self.low, self.high, self.skewed, per_score * self.scale, per_opinion),
            *(by_poll(weights * means), strength, bias, prior),
            scaling=np.zeros(0),
        )


def _range_and_scale(scores: Floats) -> tuple[float, float, bool, float]:
    """How to read one feature: its range, whether it is skewed, and the factor that evens out its spread."""
    if not len(scores) or scores.min() == scores.max():
        return 0.0, 0.0, False, 0.0
    # A few wild values, such as a sentinel, must not flatten all the others.
    rare = math.ceil(len(scores) / 50)
    first, last = np.sort(scores)[[rare, -1 - rare] if len(scores) > 10 else [0, -1]]
    reach = OUTLIER_DISTANCE * (last - first) or np.inf
    low, high = scores[scores >= first - reach].min(), scores[scores <= last + reach].max()
    shares = (scores.clip(low, high) - low) / (high - low)
    skewed = bool(((shares - shares.mean()) ** 3).mean() > shares.std() ** 3)
    power = 0.5 if skewed else 1
    return low, high, skewed, 1 / (OPINION_WEIGHT * (shares**power).std() * (high - low) ** power)


def _class_weights(truth: Bools) -> Floats:
    """Weights that sum to 1 and give both classes the same say."""
    weights = 1 / np.bincount(truth)[truth.astype(np.intp)]
    return np.asarray(weights / weights.sum())


def _fit_linear_svm(columns: Floats, truth: Bools) -> tuple[Floats, float]:
    """The weights and bias of a linear SVM; zeros if there is nothing to separate."""
    from sklearn import config_context
    from sklearn.svm import LinearSVC

    weights, varying = np.zeros(columns.shape[1]), np.ptp(columns, axis=0) > 1e-9
    if truth.all() or not truth.any() or not varying.any():
        return weights, 0.0
    # A stiff penalty spreads the weight over polls that agree, so that each still says something when heard alone.
    machine = LinearSVC(C=len(truth) ** 0.5, dual=False, random_state=0)
    with config_context(assume_finite=True, skip_parameter_validation=True):  # checks outlast fits this small
        machine.fit(columns[:, varying], truth, sample_weight=_class_weights(truth))
    weights[varying] = machine.coef_[0]
    return weights, float(machine.intercept_[0])


def _fit_scaling(machine: SvmIntegrator, recording: Recording, evidence: Floats, heard: Bools, seed: int) -> Floats:
    """Fit held-out evidence to the truth, with any share of the polls hidden."""
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(seed)
    yes_no = np.flatnonzero(~recording.catalog.takes_value[recording.labels.predicate])
    rows = np.resize(rng.permutation(yes_no), SCALING_ROWS if len(yes_no) else 0)
    shown = heard[rows] & (rng.random(heard[rows].shape) < 1.2 * rng.random((len(rows), 1)))
    predicate = recording.labels.predicate[rows]
    terms = machine.scaling_terms(predicate, (evidence[rows] * shown).sum(axis=1), machine.share(predicate, shown))
    # Two blank rows, one of each class, let a fold with one class through. Repeated labels must not count as more.
    inputs = np.vstack([np.column_stack(terms), np.zeros((2, len(terms)))])
    regression = LogisticRegression(
        C=10 * max(len(yes_no), 1) / SCALING_ROWS, fit_intercept=False, solver="newton-cholesky"
    )
    return np.asarray(regression.fit(inputs, [*recording.labels.truth[rows], True, False]).coef_[0])
