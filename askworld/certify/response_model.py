"""What the recording predicts of each resource's responses, given the other evidence.

A channel is one signal of one resource, and each of its responses is reduced to a symbol: a quantile bin, no opinion,
out of range, or stuck. Queries of either truth fall into a few latent classes, within which channels are independent:

    P(symbols | predicate, truth) = Σ over classes of weights[predicate, truth, class] × Π chances[channel, symbol, ...]

So sources that copy each other, or that find the same instances hard, are expected to.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from askworld.certify.ranges import scales
from askworld.core.arrays import Bools, Floats, Ints, State
from askworld.core.catalog import VALUE_SIGNALS, Catalog, Feature, Poll
from askworld.core.recording import Recording

BINS = 8
NO_OPINION, OUT_OF_RANGE, STUCK, UNHEARD = range(BINS, BINS + 4)
LEVELS = np.arange(1, BINS) / BINS
SURPRISE = 0.01  # the chance, of a source that has not changed, that a response is out of range; and that it is stuck
CHANNELS_PER_RESOURCE = 3
CLASSES = (1, 2, 4, 7, 12)  # to try, for each truth
MOST_LABELS = 5000  # of each truth
ROUNDS = 30
REPEAT_WINDOW = 256  # scores


class Channel(NamedTuple):
    """A signal about `predicate`, or if that is empty, about the query's own."""

    resource: str
    signal: str
    predicate: str


@dataclass(frozen=True, eq=False)
class ResponseModel:
    """Fitted on the labels by expectation-maximisation. It holds no instance's name."""

    channels: list[Channel]
    edges: Floats  # [channels, BINS - 1]: a score's bin is the number of edges below it
    continuous: Bools  # [channels]: its scores hardly ever repeat
    chances: Floats  # [channels, symbols, truth, classes]; UNHEARD has none
    weights: Floats  # [predicates, truth, classes]
    labels: int  # of the rarer truth; 0 if only the last two symbols are known to be rare
    misfit: Floats | None = None  # [channels, changes]: see `ChangeTest.misfit`
    identifying_fields: Sequence[str] = ()  # instances that agree on these are taken for copies of one entity

    @classmethod
    def without_labels(cls, catalog: Catalog, continuous: Bools | None = None, stuck: float = SURPRISE) -> Self:
        """One that expects only that few scores are out of range, or `stuck` if their feature is `continuous`."""
        groups = _channels(catalog, np.zeros(len(catalog.features)))
        chances = np.zeros((len(groups), UNHEARD, 2, 1))
        chances[:, :OUT_OF_RANGE], chances[:, OUT_OF_RANGE], chances[:, STUCK] = 1 - SURPRISE - stuck, SURPRISE, stuck
        smooth = np.array([continuous is not None and continuous[features].all() for features in groups.values()])
        edges, weights = np.full((len(groups), BINS - 1), np.inf), np.ones((len(catalog.predicates), 2, 1))
        return cls(list(groups), edges, smooth, chances, weights, 0)

    @classmethod
    def fit(cls, recording: Recording) -> Self:
        rng, sample = np.random.default_rng(0), balanced_sample(recording, MOST_LABELS)
        labels = sample.labels
        opinions = (~np.isnan(sample.scores[labels.instance])).sum(axis=0)
        channels = list(_channels(recording.catalog, opinions))
        edges, continuous = np.full((len(channels), BINS - 1), np.inf), np.zeros(len(channels), dtype=bool)
        answered, (_, distinct) = sample.answered(), np.unique(sample.label_entities, return_index=True)
        # Each truth of each predicate weighs the same, so that a rare class gets bins of its own.
        kind = 2 * labels.predicate + labels.truth
        weight = 1 / np.bincount(kind)[kind]
        for number, channel in enumerate(channels):
            _, scores = _readings(sample, answered, channel)
            if (given := ~np.isnan(scores)).any():
                edges[number] = np.quantile(scores[given], LEVELS, method="inverted_cdf", weights=weight[given])
                continuous[number] = _hardly_repeats(rng.permutation(scores[distinct[given[distinct]]]))
        symbols = symbols_of(sample, answered, channels, edges)

        counts = np.bincount(labels.truth, minlength=2)
        chances = np.full((len(channels), UNHEARD, 2, CLASSES[-1]), SURPRISE)
        weights = np.zeros((len(recording.catalog.predicates), 2, CLASSES[-1]))
        seen = (symbols[..., None] == np.arange(OUT_OF_RANGE)).astype(np.float32)
        for truth, rows in enumerate([~labels.truth, labels.truth]):
            mixture = _best_mixture(seen[rows], labels.predicate[rows], len(weights), rng)
            classes = mixture.weights.shape[1]
            chances[:, :OUT_OF_RANGE, truth, :classes] = mixture.chances * (1 - 2 * SURPRISE)
            weights[:, truth, :classes] = mixture.weights
        used = weights.any(axis=(0, 1))
        chances, weights = chances[..., used], weights[..., used]
        return cls(channels, edges, continuous, chances, weights, int(counts.min()), None, _identifying_fields(sample))

    def state(self) -> State:
        return dict(vars(self))

    @classmethod
    def load(cls, state: State) -> Self:
        return replace(cls(**state), channels=[Channel(*channel) for channel in state["channels"]])


def balanced_sample(recording: Recording, most: int) -> Recording:
    """At most that many labels of each truth, none of them a copy of another."""
    pairs = recording.label_entities * len(recording.catalog.predicates) + recording.labels.predicate
    order = np.random.default_rng(0).permutation(np.unique(pairs, return_index=True)[1])
    return recording.subset(np.concatenate([order[recording.labels.truth[order] == side][:most] for side in (0, 1)]))


def symbols_of(recording: Recording, answered: Bools, channels: Sequence[Channel], edges: Floats) -> Ints:
    """[labels, channels], given which polls are `answered` for each label."""
    symbols = np.full((len(recording), len(channels)), UNHEARD)
    for number, channel in enumerate(channels):
        heard, scores = _readings(recording, answered, channel)
        symbols[heard, number] = np.where(np.isnan(scores), NO_OPINION, edges[number].searchsorted(scores))[heard]
    return symbols


def _channels(catalog: Catalog, opinions: Ints | Floats) -> dict[Channel, list[int]]:
    """Each resource's channels and their features: first those about the query itself, then by their opinions."""
    found: dict[Channel, list[int]] = {}
    for features in scales(catalog):
        poll, about, signal = catalog.features[features[0]]
        if catalog.free[poll] or signal in VALUE_SIGNALS[1:]:
            continue  # a field is the query's own, and may vary as it likes
        found[Channel(catalog.polls[poll].resource, signal, "" if about in catalog.predicates else about)] = features
    ranked = sorted(found, key=lambda channel: (bool(channel.predicate), -opinions[found[channel]].sum()))
    kept = ([each for each in ranked if each.resource == name][:CHANNELS_PER_RESOURCE] for name in catalog.resources)
    return {channel: found[channel] for own in kept for channel in own}


def _readings(recording: Recording, answered: Bools, channel: Channel) -> tuple[Bools, Floats]:
    """For each label: whether the channel was heard, and its score or NaN."""
    catalog, labels = recording.catalog, recording.labels
    by_predicate = catalog.resources[channel.resource].scope == "predicate"
    heard, scores = np.zeros(len(recording), dtype=bool), np.full(len(recording), np.nan)
    for number, name in enumerate(catalog.predicates):
        about, rows = channel.predicate or name, np.flatnonzero(labels.predicate == number)
        poll = catalog.poll_numbers.get(Poll(channel.resource, about if by_predicate else None))
        if poll is not None:
            heard[rows] = answered[rows, poll]
            if (feature := catalog.feature_numbers.get(Feature(poll, about, channel.signal))) is not None:
                scores[rows] = recording.scores[labels.instance[rows], feature]
    return heard, np.where(heard, scores, np.nan)


def _identifying_fields(recording: Recording) -> list[str]:
    """The recorded fields, if together they tell most entities apart, as a name does and a country does not."""
    distinct = {tuple(own.values()) for own in recording.fields.values()}
    enough = len(distinct) > len(np.unique(recording.entities)) / 2
    return list(next(iter(recording.fields.values()))) if enough else []


def _hardly_repeats(scores: Floats) -> bool:
    window = scores[:REPEAT_WINDOW]
    return len(window) >= 50 and len(np.unique(window)) >= len(window) * (1 - 0.04 * len(window) / REPEAT_WINDOW)


class Mixture(NamedTuple):
    """Latent classes for the labels of one truth, whose symbols are `seen` one-hot: [labels, channels, symbols]."""

    chances: Floats  # [channels, symbols, classes]
    weights: Floats  # [predicates, classes]

    @classmethod
    def fit(cls, seen: Floats, predicate: Ints, predicates: int, classes: int, rng: np.random.Generator) -> Self:
        overall = seen.sum(axis=0)[..., None] + 0.3
        overall /= overall.sum(axis=1, keepdims=True)
        member = rng.dirichlet(np.ones(classes), len(seen))
        member[np.arange(len(seen)), predicate % classes] += 0.5
        for _ in range(ROUNDS if classes > 1 else 1):
            chances = np.tensordot(seen, member.astype(np.float32), (0, 0)) + 3 * overall
            counts = np.stack([np.bincount(predicate, column, predicates) for column in member.T], axis=1)
            weights = counts + 3 * (member.sum(axis=0) + 0.1) / (len(seen) + 0.1 * classes)
            mixture = cls(chances / chances.sum(axis=1, keepdims=True), weights / weights.sum(axis=1, keepdims=True))
            joint = mixture.log_joint(seen, predicate)
            member = np.exp(joint - joint.max(axis=1, keepdims=True))
            member /= member.sum(axis=1, keepdims=True)
        return mixture

    def log_joint(self, seen: Floats, predicate: Ints) -> Floats:
        """[labels, classes]: the log of the chance of each class together with the label's symbols."""
        return np.asarray(np.tensordot(seen, np.log(self.chances)) + np.log(self.weights)[predicate])


def _best_mixture(seen: Floats, predicate: Ints, predicates: int, rng: np.random.Generator) -> Mixture:
    """With the number of classes that predicts a held-out third best. Too many would expect patterns that are noise."""
    aside = np.arange(len(seen)) % 3 == 0

    def likelihood(classes: int) -> float:
        mixture = Mixture.fit(seen[~aside], predicate[~aside], predicates, classes, rng)
        return float(np.logaddexp.reduce(mixture.log_joint(seen[aside], predicate[aside]), axis=1).sum())

    return Mixture.fit(seen, predicate, predicates, max(CLASSES, key=likelihood), rng)
