"""Fitting an `Encoding`: where its ramps go."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.catalog import Catalog, Feature, Poll
from askworld.core.recording import Recording
from askworld.integrators.encoding import Encoding, readings_of, standardised
from askworld.integrators.proposals import ProposalLayout

SAMPLE_ROWS = 20_000
MAX_STEPS = 16  # quantile steps for one reading,
STEP_BUDGET = 256  # and for the readings of a kind together
MAX_CONFIDENCE_STEPS = 4
ROWS_PER_STEP = 100
MOST_APART = 300  # features that have inputs of their own, beside those of their group
SHARED_FLAG = 0.25  # what each poll adds to a flag that it shares


class Ramp(NamedTuple):
    """One input of an `Encoding`."""

    reading: int
    start: float
    slope: float
    low: float
    high: float


def fit_encoding(recording: Recording, layout: ProposalLayout | None) -> Encoding:
    """Place the ramps on the scores of the labelled queries. The labels themselves play no part."""
    catalog = recording.catalog
    sample = recording.subset(np.random.default_rng(0).permutation(len(recording))[:SAMPLE_ROWS])
    scores = np.where(sample.answered()[:, catalog.feature_poll], sample.scores[sample.labels.instance], np.nan)
    predicate, plain = sample.labels.predicate, np.arange(len(catalog.features)) if layout is None else layout.plain
    if layout is not None:
        codes = sample.value_codes(sample.labels.instance) * ~np.isnan(scores[:, catalog.value_features])
        query, scores, *_ = layout(predicate, scores, codes)
        predicate = predicate[query]
    peers, own_member = _peer_groups(catalog, [catalog.features[number] for number in plain])
    groups = [group[group >= 0] for group in peers]
    offset, spread = np.zeros(scores.shape[1]), np.ones(scores.shape[1])
    for members in *groups, *np.setdiff1d(np.arange(len(offset)), peers):
        offset[members], spread[members] = _middle_and_spread(scores[:, members])
    readings = readings_of(peers, own_member, predicate, standardised(scores, offset, spread))

    pooled = _read_only_as_groups(groups, ~np.isnan(scores))
    coarse, fine = list[Ramp](), list[Ramp]()
    for number in np.setdiff1d(np.arange(len(readings)), pooled).tolist():
        values, alike = _not_nan(readings[number]), len(offset) + 1 if number <= len(offset) else 2 * len(peers)
        coarse += _coarse_ramps(number, values)
        most = MAX_CONFIDENCE_STEPS if len(plain) <= number < len(offset) else MAX_STEPS
        fine += _quantile_ramps(number, values, min(most, STEP_BUDGET // alike, len(values) // ROWS_PER_STEP))
    reading, start, slope, low, high = np.array(fine + coarse, dtype=np.float32).reshape(-1, 5).T.copy()
    readers = peers, own_member, _own_polls(catalog), reading.astype(np.intp)
    return Encoding(*readers, offset, spread, start, slope, low, high, len(fine), _flagging(catalog, plain[pooled]))


def _read_only_as_groups(groups: Sequence[Ints], has_opinion: Bools) -> Ints:
    """The features that get no inputs of their own. There is room for few, and groups with more opinions go first."""
    room, pooled = MOST_APART, list[int]()
    for members in sorted(groups, key=lambda members: -has_opinion[:, members].mean()):
        if len(members) <= room:
            room -= len(members)
        else:
            pooled += members.tolist()
    return np.array(pooled, dtype=np.intp)


def _flagging(catalog: Catalog, pooled: Ints) -> Floats | None:
    """`Encoding.flagging`. The polls of a resource share a flag if all their features are `pooled`."""
    apart = set(np.delete(catalog.feature_poll, pooled).tolist())
    sharing = {catalog.polls[poll].resource for poll in set(catalog.feature_poll[pooled].tolist()) - apart}
    flag = np.arange(len(catalog.polls))
    for name in sharing:
        polls = [poll for poll in catalog.polls_of[name].tolist() if poll not in apart]
        flag[polls] = polls[0]
    member = flag[:, None] == np.unique(flag)
    return (
        None if member.shape[1] == len(flag) else member * np.where(member.sum(axis=0) > 1, SHARED_FLAG, 1).astype("f4")
    )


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
