"""Scores with bootstrap intervals. Entities are resampled whole, since the queries about one fare alike."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import betaincinv

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.metrics import belief_bins, calibration_error, f1, hits_and_calls, mean_quality
from askworld.core.question import NO_VALUE
from askworld.core.recording import Recording
from askworld.jobs.evaluate.runs import Run
from askworld.report.results import BootstrapEstimate, ReliabilityBin, Scores

RESAMPLES = 400
CURVE_POINTS = 200


class Probabilities(NamedTuple):
    """The last fields of a `ModelResult`."""

    precision_recall: list[tuple[float, float]]
    precision_coverage: list[tuple[float, float]]
    reliability: list[ReliabilityBin]
    calibration_error: float


class BootstrapScorer:
    """Scores runs over a recording's labels. All share the same resamples, so differences between them are paired.

    In its arrays the last axis holds the labels as they are, then each resample.
    """

    def __init__(self, recording: Recording) -> None:
        labels = recording.labels
        predicates, self._predicate = np.unique(labels.predicate, return_inverse=True)
        instances, self._instance = np.unique(recording.label_entities, return_inverse=True)
        self.predicates = [recording.catalog.predicates[number] for number in predicates]
        self.instances, self._truth = len(instances), recording.label_codes
        self._takes_value, self._repeats = recording.catalog.takes_value[predicates], recording.mean_repeats()
        draws = np.random.default_rng(0).integers(self.instances, size=(RESAMPLES, self.instances), dtype=np.int32)
        self._weights = np.ones((self.instances, 1 + RESAMPLES))
        for number, drawn in enumerate(draws, start=1):
            self._weights[:, number] = np.bincount(drawn, minlength=self.instances)
        self._queries, self._true = self._totals(np.ones(len(recording))), self._totals(labels.truth)

    def scores(self, run: Run, *, by_predicate: bool) -> tuple[Scores, dict[str, Scores]]:
        """The scores of all the queries, and of each predicate's."""
        summed = run.said != NO_VALUE, run.says_no, run.says_no & (self._truth == NO_VALUE), run.spent, run.seconds
        hits, qualities = self._hits_and_qualities(run)
        totals = np.stack([self._queries, self._true, hits, *(self._totals(values) for values in summed)])

        def of(predicates: Ints) -> Scores:
            seconds = run.seconds[np.isin(self._predicate, predicates)]
            takes_value = self._takes_value[predicates]
            return _scores(totals[:, predicates], qualities[predicates], takes_value, seconds, self._repeats)

        numbers = np.arange(len(self.predicates))
        each = {name: of(numbers[[number]]) for number, name in enumerate(self.predicates if by_predicate else ())}
        return of(numbers), each

    def lost(self, run: Run, run_without: Run) -> tuple[BootstrapEstimate, BootstrapEstimate | None]:
        """The quality that the second run loses, and the macro F1 if there is any."""
        lost = self._hits_and_qualities(run)[1] - self._hits_and_qualities(run_without)[1]
        return _quality_and_f1(self._takes_value, self._queries, lost)

    def probabilities(self, run: Run) -> Probabilities:
        """A query with no candidate states no probability, but it does count against coverage."""
        right, takes_value = run.leader == self._truth, self._takes_value[self._predicate]
        stated = run.leader != NO_VALUE
        of_yes, of_values = ((right[rows], run.probability[rows]) for rows in (~takes_value, takes_value & stated))
        return Probabilities(
            precision_recall(*of_yes),
            [(float(hits / calls), float(calls / takes_value.sum())) for hits, calls in _falling(*of_values)],
            reliability(right[stated], run.probability[stated]),
            calibration_error(right[stated], run.probability[stated]) if stated.any() else 0.0,
        )

    def _hits_and_qualities(self, run: Run) -> tuple[Floats, Floats]:
        """[predicates, samples]: the right "yes" or values, and the F1 or accuracy."""
        hits, calls = map(self._totals, hits_and_calls(self._takes_value[self._predicate], self._truth, run.said))
        return hits, f1(hits, calls, self._true)

    def _totals(self, values: NDArray[Any]) -> Floats:
        """[predicates, samples]: the sum of `values` over the labels."""
        rows = np.flatnonzero(values)
        cells = values[rows].astype(float), (self._predicate[rows], self._instance[rows])
        totals: Floats = csr_array(cells, shape=(len(self.predicates), self.instances)) @ self._weights
        return totals


def precision_recall(truth: Bools, probability: Floats) -> list[tuple[float, float]]:
    return [(float(hits / calls), float(hits / max(truth.sum(), 1))) for hits, calls in _falling(truth, probability)]


def _falling(right: Bools, probability: Floats) -> list[tuple[int, int]]:
    """How many calls are right, and how many there are, as the threshold on the probability falls."""
    if not len(right):
        return []
    order = np.argsort(-probability)
    # A threshold cannot part equal probabilities.
    cuts = np.flatnonzero(np.diff(probability[order], append=-1))
    cuts = cuts[np.unique(np.searchsorted(cuts, np.linspace(0, len(right) - 1, CURVE_POINTS)))]
    return list(zip(right[order].cumsum()[cuts], cuts + 1, strict=True))


def reliability(truth: Bools, probability: Floats) -> list[ReliabilityBin]:
    bins = belief_bins(probability)
    members = (bins == number for number in np.unique(bins))
    return [
        ReliabilityBin(float(probability[rows].mean()), float(truth[rows].mean()), int(rows.sum())) for rows in members
    ]


def _scores(totals: Floats, qualities: Floats, takes_value: Bools, seconds: Floats, repeats: float) -> Scores:
    """`totals` is [counts, predicates, samples], and `repeats` is `Recording.mean_repeats`."""
    queries, _, _, given, no, right_no, spent, waited = totals.sum(axis=1)
    _, true, right_yes, yes, *_ = totals[:, ~takes_value].sum(axis=1)
    asked, _, right_values, values, *_ = totals[:, takes_value].sum(axis=1)
    of_yes_no = (right_yes, yes), (right_yes, true), (right_no, no)
    of_values = (right_values, asked), (right_values, values), (values, asked)
    shares = (_share(part, whole, repeats) if whole[0] else None for part, whole in (*of_yes_no, *of_values))
    means = (_ratio(part, queries) for part in (given + no, spent, waited))
    quality, macro_f1 = _quality_and_f1(takes_value, totals[0], qualities)
    if repeats > 1:
        quality = _at_least_binomial(quality, queries[0] / repeats)
        macro_f1 = macro_f1 and _at_least_binomial(macro_f1, (queries[0] - asked[0]) / repeats)
    figures: Any = (quality, macro_f1, *shares, *means, float(np.quantile(seconds, 0.95)))
    return Scores(len(seconds), *figures)


def _quality_and_f1(
    takes_value: Bools, queries: Floats, each: Floats
) -> tuple[BootstrapEstimate, BootstrapEstimate | None]:
    """The mean of `each`, [predicates, samples], over all predicates and over the yes/no ones."""
    overall, of_yes_no = (mean_quality(takes_value, part, each.T) for part in (queries.T, queries.T * ~takes_value))
    return _estimate(overall), None if takes_value.all() else _estimate(of_yes_no)


def _ratio(part: Floats, whole: Floats) -> BootstrapEstimate:
    return _estimate(part[whole > 0] / whole[whole > 0])


def _share(part: Floats, whole: Floats, repeats: float) -> BootstrapEstimate:
    """Resampling shows too little doubt if all or none are right, or if a few stand-ins happen to hold no mistake."""
    share = _ratio(part, whole)
    return share if repeats == 1 and 0 < part[0] < whole[0] else _at_least_binomial(share, whole[0] / repeats)


def _at_least_binomial(share: BootstrapEstimate, count: float) -> BootstrapEstimate:
    """Widened to the exact binomial interval of a share among that many independent labels."""
    right, wrong = share.value * count, (1 - share.value) * count
    low = betaincinv(right, wrong + 1, 0.025) if right > 0 else 0.0
    high = betaincinv(right + 1, wrong, 0.975) if wrong > 0 else 1.0
    return BootstrapEstimate(share.value, min(share.low, float(low)), max(share.high, float(high)))


def _estimate(samples: Floats) -> BootstrapEstimate:
    """The percentile bootstrap: sample 0 is the value, and the middle 95% of the samples are its interval."""
    ordered = np.sort(samples[~np.isnan(samples)])
    tail = int(0.025 * len(ordered))
    return BootstrapEstimate(float(samples[0]), float(ordered[tail]), float(ordered[-1 - tail]))
