"""What a model expects of its resources' responses."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from askworld.certify.agreement import AgreementModel
from askworld.certify.change_test import ChangeTest
from askworld.certify.ranges import ScoreRanges, scales
from askworld.certify.response_model import ResponseModel, balanced_sample, symbols_of
from askworld.core.arrays import Bools, Floats, State
from askworld.core.catalog import Catalog
from askworld.core.policy import Policy
from askworld.core.query import Limits
from askworld.core.recording import Recording
from askworld.core.replay import affordable, replay
from askworld.core.side_by_side import side_by_side

MISFIT_LABELS = 1500  # of each truth

# For a version 1 model, whose integrator shows only roughly what was recorded.
ROUGH_REACH = 0.75  # of a range, beyond either end
ROUGH_SHARE = 0.15  # a feature is continuous if no one value had more than this share,
ROUGH_STUCK = 0.3  # which another base rate can raise to about this


NO_AGREEMENT = AgreementModel({}, {}, {}, {})


class ExpectedResponses(NamedTuple):
    """The range that each score must be in, and the models that the stream of responses must fit."""

    ranges: ScoreRanges
    stream: ResponseModel
    graded: list[str]  # the resources that gave scores other than 0 and 1
    agreement: AgreementModel = NO_AGREEMENT

    @classmethod
    def fit(cls, recording: Recording, policy: Policy, prior: Floats, logged: Recording | None = None) -> Self:
        """`prior` is each predicate's share of yes, as the change test will be told it.

        Where some labels stand in for others, `logged` has them all with their gaps, which the stream's model can read.
        """
        fair = recording.without_repeats()
        two_sided = _easy_as_true(fair)
        # How easy a query was cannot be told through gaps.
        stream = ResponseModel.fit(two_sided if logged is None or recording.catalog.takes_value.any() else logged)
        stream = replace(stream, misfit=_misfit(stream, two_sided, policy, prior))
        agreement = AgreementModel.fit(fair) if recording.catalog.takes_value.any() else NO_AGREEMENT
        return cls(ScoreRanges.fit(recording), stream, sorted(recording.graded_resources()), agreement)

    @classmethod
    def anything(cls, catalog: Catalog) -> Self:
        return cls(ScoreRanges.between(catalog), ResponseModel.without_labels(catalog), [])

    @classmethod
    def from_version_1(cls, policy: State, catalog: Catalog) -> Self:
        """Read what can be read from the saved state of a policy's built-in integrator."""
        integrator = policy.get("integrator", {})
        integrator = integrator.get("machines", [integrator])[-1]
        if integrator.get("kind") == "network":
            low, high, continuous = _from_ramps(integrator["encoding"])
        elif integrator.get("kind") == "svm":
            low, high, continuous = integrator["low"], integrator["high"], None
        else:
            return cls.anything(catalog)
        ranges = ScoreRanges.between(catalog)
        for features in scales(catalog):
            if varying := [feature for feature in features if low[feature] < high[feature]]:
                first, last = low[varying].min(), high[varying].max()
                reach = ROUGH_REACH * (last - first)
                ranges.low[features], ranges.high[features] = first - reach, last + reach
        graded = (low < high) & ~(np.isclose(low, 0, atol=1e-6) & np.isclose(high, 1)) | (
            continuous is not None and continuous
        )
        names = {catalog.polls[poll].resource for poll in catalog.feature_poll[graded]}
        return cls(ranges, ResponseModel.without_labels(catalog, continuous, ROUGH_STUCK), sorted(names))

    def state(self) -> State:
        parts = {name: getattr(self, name).state() for name in ("ranges", "stream", "agreement")}
        return parts | {"graded": self.graded}

    @classmethod
    def load(cls, state: State, catalog: Catalog) -> Self:
        ranges, stream = ScoreRanges(catalog, **state["ranges"]), ResponseModel.load(state["stream"])
        return cls(ranges, stream, state["graded"], AgreementModel(**state["agreement"]))


def _easy_as_true(recording: Recording) -> Recording:
    """The easier half of the queries that take a value count as true, so harder traffic is only another base rate."""
    labels = recording.labels
    if not (takes_value := recording.catalog.takes_value[labels.predicate]).any():
        return recording
    right = (recording.value_codes(labels.instance) == recording.label_codes[:, None]).sum(
        axis=1
    ) + recording.label_draws
    truth = np.where(takes_value, right > np.median(right[takes_value]), labels.truth)
    return replace(recording.subset(np.arange(len(recording))), labels=labels._replace(truth=truth))


def _misfit(model: ResponseModel, recording: Recording, policy: Policy, prior: Floats) -> Floats:
    """The worst `ChangeTest.misfit` of the polls that the policy makes, over budgets of every kind."""
    sample = balanced_sample(recording, affordable(MISFIT_LABELS, len(recording.catalog.polls)))
    test = ChangeTest(model, prior)
    predicate, truth = sample.labels.predicate, sample.labels.truth
    weight = (np.bincount(recording.labels.truth, minlength=2) / np.bincount(truth, minlength=2).clip(1))[truth * 1]
    runs = [replay(policy, sample, Limits(1e9))]
    spend, seconds = float(runs[0].spent.mean()), float(recording.costs.seconds.max())
    budgets = [Limits(1e9, concurrency=1, settle_yes=sure, settle_no=1 - sure) for sure in (0.9, 0.98, 1.1)]
    budgets += [Limits(1e9, spend * share) for share in (0.1, 0.3, 0.7)] + [Limits(1.5 * seconds)]
    budgets += [Limits(1e9, mean_spend=spend * share) for share in (0.04, 0.15, 0.4) if policy.has_exchange_rate]
    worst = np.zeros(1)
    for run in *runs, *side_by_side(partial(replay, policy, sample), budgets):
        polled = np.zeros((len(sample), len(recording.catalog.polls)), dtype=bool)
        polled[run.launches.query, run.launches.poll] = True
        symbols = symbols_of(sample, polled & sample.answered(), model.channels, model.edges)
        worst = np.maximum(worst, test.misfit(predicate, symbols, truth, weight))
    return worst


def _from_ramps(encoding: State) -> tuple[Floats, Floats, Bools]:
    """Each feature's range, and whether it is continuous. A ramp's centre shows what share of the scores it passed."""
    count = len(encoding["offset"])
    low, high, continuous = np.zeros(count), np.zeros(count), np.zeros(count, dtype=bool)
    for feature in range(count):
        ramps = np.flatnonzero((encoding["reading"] == feature) & (encoding["slope"] > 0))
        start, slope, below, above = (encoding[key][ramps].astype(float) for key in ("start", "slope", "low", "high"))
        if len(ramps):
            ends = np.array([(start + below / slope).min(), (start + above / slope).max()])
            low[feature], high[feature] = encoding["offset"][feature] + encoding["spread"][feature] * ends
            passed = np.sort(np.append(below / (below - above), [0, 1]))
            continuous[feature] = np.diff(passed).max() <= ROUGH_SHARE
    return low, high, continuous
