"""Scores with bootstrap intervals. Entities are resampled whole, since the queries about one fare alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from askworld.core.arrays import Bools, Floats
from askworld.core.metrics import belief_bins, f1
from askworld.core.recording import Recording
from askworld.jobs.evaluate.runs import Run
from askworld.report.results import BootstrapEstimate, ReliabilityBin, Scores

RESAMPLES = 400
CURVE_POINTS = 200


class BootstrapScorer:
    """Scores runs over a recording's labels. All share the same resamples, so differences between them are paired.

    In its arrays the last axis holds the labels as they are, then each resample.
    """

    def __init__(self, recording: Recording) -> None:
        labels = recording.labels
        predicates, self._predicate = np.unique(labels.predicate, return_inverse=True)
        instances, self._instance = np.unique(recording.label_entities, return_inverse=True)
        self.predicates = [recording.catalog.predicates[number] for number in predicates]
        self.instances, self.truth = len(instances), labels.truth
        draws = np.random.default_rng(0).integers(self.instances, size=(RESAMPLES, self.instances), dtype=np.int32)
        self._weights = np.ones((self.instances, 1 + RESAMPLES))
        for number, drawn in enumerate(draws, start=1):
            self._weights[:, number] = np.bincount(drawn, minlength=self.instances)
        self._queries, self._true = self._totals(np.ones(len(recording))), self._totals(self.truth)

    def scores(self, run: Run, *, by_predicate: bool) -> tuple[Scores, dict[str, Scores]]:
        """The scores of all the queries, and of each predicate's."""
        summed = run.says_yes, run.says_yes & self.truth, run.says_no, run.says_no & ~self.truth, run.spent, run.seconds
        totals = np.stack([self._queries, self._true, *(self._totals(values) for values in summed)])
        f1s = self._f1s(right=totals[3], calls=totals[2])
        each = {
            name: _scores(totals[:, number], f1s[number], run.seconds[self._predicate == number])
            for number, name in enumerate(self.predicates if by_predicate else ())
        }
        return _scores(totals.sum(axis=1), np.nanmean(f1s, axis=0), run.seconds), each

    def f1_lost(self, run: Run, run_without: Run) -> BootstrapEstimate:
        with_it, without = (
            np.nanmean(self._f1s(self._totals(says_yes & self.truth), self._totals(says_yes)), axis=0)
            for says_yes in (run.says_yes, run_without.says_yes)
        )
        return _estimate(with_it - without)

    def _f1s(self, right: Floats, calls: Floats) -> Floats:
        return np.where(self._queries > 0, f1(right, calls, self._true), np.nan)

    def _totals(self, values: NDArray[Any]) -> Floats:
        """[predicates, samples]: the sum of `values` over the labels."""
        rows = np.flatnonzero(values)
        cells = values[rows].astype(float), (self._predicate[rows], self._instance[rows])
        totals: Floats = csr_array(cells, shape=(len(self.predicates), self.instances)) @ self._weights
        return totals


def precision_recall(truth: Bools, probability: Floats) -> list[tuple[float, float]]:
    order = np.argsort(-probability)
    right = truth[order].cumsum()
    # A threshold cannot part equal probabilities.
    cuts = np.flatnonzero(np.diff(probability[order], append=-1))
    cuts = cuts[np.unique(np.searchsorted(cuts, np.linspace(0, len(truth) - 1, CURVE_POINTS)))]
    return [(float(right[cut] / (cut + 1)), float(right[cut] / max(right[-1], 1))) for cut in cuts]


def reliability(truth: Bools, probability: Floats) -> list[ReliabilityBin]:
    bins = belief_bins(probability)
    members = (bins == number for number in np.unique(bins))
    return [
        ReliabilityBin(float(probability[rows].mean()), float(truth[rows].mean()), int(rows.sum())) for rows in members
    ]


def _scores(totals: Floats, f1s: Floats, seconds: Floats) -> Scores:
    queries, true, yes, right_yes, no, right_no, spent, waited = totals
    precision, recall, precision_no = (
        _share(part, whole) if whole[0] else None
        for part, whole in ((right_yes, yes), (right_yes, true), (right_no, no))
    )
    coverage, spend, mean_seconds = (_ratio(part, queries) for part in (yes + no, spent, waited))
    slow = float(np.quantile(seconds, 0.95))
    return Scores(len(seconds), _estimate(f1s), precision, recall, precision_no, coverage, spend, mean_seconds, slow)


def _ratio(part: Floats, whole: Floats) -> BootstrapEstimate:
    return _estimate(part[whole > 0] / whole[whole > 0])


def _share(part: Floats, whole: Floats) -> BootstrapEstimate:
    """Where all or none are right, so is every resample. The exact binomial interval then shows the doubt."""
    if 0 < part[0] < whole[0]:
        return _ratio(part, whole)
    doubt = float(1 - 0.025 ** (1 / whole[0]))
    return BootstrapEstimate(1.0, 1 - doubt, 1.0) if part[0] else BootstrapEstimate(0.0, 0.0, doubt)


def _estimate(samples: Floats) -> BootstrapEstimate:
    """The percentile bootstrap: sample 0 is the value, and the middle 95% of the samples are its interval."""
    ordered = np.sort(samples[~np.isnan(samples)])
    tail = int(0.025 * len(ordered))
    return BootstrapEstimate(float(samples[0]), float(ordered[tail]), float(ordered[-1 - tail]))
