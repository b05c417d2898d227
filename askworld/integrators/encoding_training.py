"""Fitting an `Encoding`: where its ramps go."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.catalog import Catalog, Feature, Poll
from askworld.core.recording import Labels, Recording
from askworld.integrators.encoding import Encoding, readings_of, standardised
from askworld.integrators.proposals import ProposalLayout

SAMPLE_ROWS = 20_000
MAX_STEPS = 16  # quantile steps for one reading,
STEP_BUDGET = 256  # and for the readings of a kind together
MAX_CONFIDENCE_STEPS = 4
ROWS_PER_STEP = 100
MAX_CUTS, CUTS_PER_TREE = 32, 15
ROWS_PER_CUT = 250
CUT_HEIGHT = 8.0
CUT_EVIDENCE = 8  # the fall in deviance (a G statistic) that a cut must bring
RULE_LIKE = 0.7  # the share of the deviance that a tree must explain; on noisier labels, cuts only overfit


class Ramp(NamedTuple):
    """One input of an `Encoding`."""

    reading: int
    start: float
    slope: float
    low: float
    high: float


class Cut(NamedTuple):
    """The neighbouring values of a reading between which the label turns."""

    reading: int
    below: float
    above: float


def fit_encoding(recording: Recording, layout: ProposalLayout | None, fold: Ints, folds: int) -> tuple[Encoding, Bools]:
    """Place the ramps on the scores of the labelled queries.

    Cuts are placed by the labels, so each network may use only those found without its own fold. The second result,
    [folds + 1, cuts], says which; its last row is for all the labels. The cuts are the encoding's first inputs.
    """
    catalog = recording.catalog
    rows = np.random.default_rng(0).permutation(len(recording))[:SAMPLE_ROWS]
    sample = recording.subset(rows)
    scores = np.where(sample.answered()[:, catalog.feature_poll], sample.scores[sample.labels.instance], np.nan)
    labels, features = sample.labels, list(catalog.features)
    if layout is not None:
        codes = sample.value_codes(labels.instance) * ~np.isnan(scores[:, catalog.value_features])
        query, scores, *_ = layout(labels.predicate, scores, codes)
        labels, rows, features = labels.take(query), rows[query], [features[number] for number in layout.plain]
    peers, own_member = _peer_groups(catalog, features)
    offset, spread = np.array([_middle_and_spread(column) for column in scores.T]).reshape(-1, 2).T.copy()
    for members in (group[group >= 0] for group in peers):
        offset[members], spread[members] = _middle_and_spread(scores[:, members])
    readings = readings_of(peers, own_member, labels.predicate, standardised(scores, offset, spread))

    kept = [fold[rows] != number for number in range(folds + 1)]
    allowed = np.minimum(
        np.bincount(labels.predicate[~catalog.takes_value[labels.predicate]]) // ROWS_PER_CUT, CUTS_PER_TREE
    )
    found = [_sharp_cuts(readings[part], labels.take(part), allowed) for part in kept]
    cuts = sorted({cut for some in found for cut in some})
    coarse: list[Ramp] = []
    fine = [_ramp(reading, _not_nan(readings[:, reading]), below, above, CUT_HEIGHT) for reading, below, above in cuts]
    for number, values in enumerate(map(_not_nan, readings.T)):
        alike = len(offset) + 1 if number <= len(offset) else 2 * len(peers)
        coarse += _coarse_ramps(number, values)
        most = MAX_CONFIDENCE_STEPS if len(features) <= number < len(offset) else MAX_STEPS
        fine += _quantile_ramps(number, values, min(most, STEP_BUDGET // alike, len(values) // ROWS_PER_STEP))
    reading, start, slope, low, high = np.array(fine + coarse, dtype=np.float32).reshape(-1, 5).T.copy()
    readers = peers, own_member, _own_polls(catalog), reading.astype(np.intp)
    usable = np.array([[cut in some for cut in cuts] for some in found], dtype=bool)
    return Encoding(*readers, offset, spread, start, slope, low, high, len(fine)), usable


def _not_nan(column: Floats) -> Floats:
    return column[~np.isnan(column)]


def _middle_and_spread(column: Floats) -> tuple[float, float]:
    values = _not_nan(column)
    if not len(values):
        return 0.0, 1.0
    middle = np.quantile(values, 0.5, method="nearest")
    away = np.abs(values / 2 - middle / 2)
    return float(middle), float(np.median(away[away > 0])) if away.any() else 1.0


def _coarse_ramps(reading: int, values: Floats) -> Iterator[Ramp]:
    if len(values):
        yield Ramp(reading, 0, 0, 1, 1)
    if len(values) and values.min() < values.max():
        first, last = np.quantile(values, [0.002, 0.998], method="nearest")
        first, last = (first, last) if first < last else (values.min(), values.max())
        # Unit variance, unless that would make a rare value huge.
        yield _ramp(reading, values, first, last, min(6, (last - first) / values.clip(first, last).std(dtype=float)))


def _quantile_ramps(reading: int, values: Floats, steps: int) -> Iterator[Ramp]:
    if steps > 1:
        knots = np.unique(np.quantile(values, np.linspace(0, 1, steps + 1), method="nearest"))
        if len(knots) > 2:
            yield from (_ramp(reading, values, first, last, 1.0) for first, last in pairwise(knots))


def _ramp(reading: int, values: Floats, first: float, last: float, height: float) -> Ramp:
    slope = height / max(last - first, 1e-20)
    centre = float(values.clip(first, last).mean(dtype=float))
    return Ramp(reading, centre, slope, (first - centre) * slope, (last - centre) * slope)


def _sharp_cuts(readings: Floats, labels: Labels, allowed: Ints) -> list[Cut]:
    """The strongest splits in a small tree for each predicate, which is `allowed` that many.

    A network is slow to find a hard threshold, such as a lab test's normal range, that a tree finds at once.
    """
    found: dict[Cut, float] = {}
    for predicate in np.intersect1d(np.flatnonzero(allowed), labels.predicate) if readings.size else ():
        known, truth = readings[labels.predicate == predicate], labels.truth[labels.predicate == predicate]
        leaves = 1 + allowed[predicate]
        grower = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=leaves, min_samples_leaf=3, random_state=0)
        tree = grower.fit(known, truth).tree_
        deviance = 2 * np.log(2) * tree.impurity * tree.n_node_samples
        if deviance[tree.children_left < 0].sum() > (1 - RULE_LIKE) * deviance[0]:
            continue
        for node in np.flatnonzero(tree.children_left >= 0):
            evidence = deviance[node] - deviance[tree.children_left[node]] - deviance[tree.children_right[node]]
            values, at = known[:, tree.feature[node]], tree.threshold[node]
            below, above = values[values <= at], values[values > at]
            if evidence > CUT_EVIDENCE and len(below) and len(above):
                found[Cut(int(tree.feature[node]), float(below.max()), float(above.min()))] = evidence
    return sorted(found, key=found.__getitem__, reverse=True)[:MAX_CUTS]


def _peer_groups(catalog: Catalog, features: Sequence[Feature]) -> tuple[Ints, Ints]:
    """`peers` and `own_member`, for the signals that score more than one of the predicates."""
    found: dict[tuple[str, str], dict[str, int]] = {}
    for number, (poll, predicate, signal) in enumerate(features):
        found.setdefault((catalog.polls[poll].resource, signal), {})[predicate] = number
    groups = [group for group in found.values() if len(group.keys() & set(catalog.predicates)) > 1]
    # The last member is always padding, and stands for a predicate that the group does not score.
    peers = np.full((len(groups), max(map(len, groups), default=0) + 1), -1)
    own_member = np.full((len(catalog.predicates), len(groups)), -1)
    for row, group in enumerate(groups):
        peers[row, : len(group)] = list(group.values())
        places = {predicate: place for place, predicate in enumerate(group)}
        own_member[:, row] = [places.get(predicate, -1) for predicate in catalog.predicates]
    return peers, own_member


def _own_polls(catalog: Catalog) -> Ints:
    names = [name for name, terms in catalog.resources.items() if terms.scope == "predicate"]
    numbers = [[catalog.poll_numbers.get(Poll(name, about), -1) for name in names] for about in catalog.predicates]
    return np.array(numbers, dtype=np.intp)
