"""Finding one predicate's best cascades, by trying them all on its training labels."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from askworld.agents.baselines.greedy import greedy_orders
from askworld.agents.ordered import END
from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.episode import Episode
from askworld.core.gates import with_polls_before
from askworld.core.metrics import f1, hits_and_calls, likeliest
from askworld.core.policy import Integrator, beliefs_of
from askworld.core.query import Limits
from askworld.core.question import NO_VALUE, YES
from askworld.core.recording import Recording
from askworld.core.status import OK
from askworld.integrators.mixed_training import IntegratorFit

STEPS, SHORTLIST = 3, 8
CUTS = np.linspace(0, 1, 21)[1:-1] ** 1.5  # as shares of the queries that go on; a few matter most
RATES, CAPS = 96, 12
SEARCH_ROWS = 20_000


class Cascades(NamedTuple):
    """Each is [cascades, STEPS], but for `quality`. `CascadePolicy` explains them."""

    polls: Ints
    thresholds: Floats
    reach: Floats
    quality: Floats  # F1, or accuracy

    def take(self, which: Ints) -> "Cascades":
        return Cascades(*(part[which] for part in self))  # type: ignore[arg-type]

    @classmethod
    def join(cls, parts: Sequence["Cascades"]) -> "Cascades":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class _Outcome(NamedTuple):
    """What would come of stopping after some polls."""

    counts: Floats  # [hits or calls or 1, labels]
    thresholds: Floats  # rising, from "always stop" to "never"
    passed: Ints  # [labels]: the highest threshold that each is sure enough for


def exchange_rates(price: Floats) -> Floats:
    """Quality for a unit of money, falling: from where nothing is worth buying, to where nearly anything is."""
    paid = price[price > 0] if price.any() else np.ones(1)
    return np.append(1e9 / paid.min(), np.geomspace(1 / paid.min(), 1e-4 / paid.max(), RATES))


def shortlists(fit: IntegratorFit) -> list[list[int]]:
    """For each predicate, the polls to search: in turns, the best for their price and the best at any price."""
    costs = fit.recording.costs
    prices = [costs.price, np.ones_like(costs.price)][: 1 + (np.ptp(costs.price) > 0)]
    orders = np.stack([greedy_orders(fit, price, most=SHORTLIST) for price in prices], axis=1)
    return list(map(in_turns, orders, costs.allowed))


def in_turns(orders: Ints, allowed: Bools) -> list[int]:
    """A shortlist, to which each of `orders`, [orders, polls], gives its next poll in turn."""
    return [poll for poll in dict.fromkeys(orders.T.ravel().tolist()) if allowed[poll]][:SHORTLIST]


def best_cascades(integrator: Integrator, labelled: Recording, polls: Sequence[int]) -> Cascades:
    """Those that are best at some exchange rate under some cap, and last the one with no poll."""
    nothing = Cascades(np.full((1, STEPS), END), *np.zeros((2, 1, STEPS)), np.zeros(1))  # type: ignore[call-arg]
    if not (len(labelled) and polls):
        return nothing
    labelled = labelled.subset(np.arange(0, len(labelled), 1 + len(labelled) // SEARCH_ROWS))
    outcome = cache(lambda heard: _outcome(integrator, labelled, list(heard)))
    tried = []
    for order in _orders(labelled, polls):
        outcomes = [outcome(frozenset(order[: step + 1])) for step in range(STEPS)]
        tried.append(_with_every_threshold([*order, END, END][:STEPS], outcomes, int(labelled.labels.truth.sum())))
    every = Cascades.join(tried)

    costs = labelled.costs
    spend = (every.reach * costs.price[every.polls]).sum(axis=1)
    ceiling = (costs.ceiling[every.polls] * (every.polls != END)).sum(axis=1)
    cheapest_first = np.lexsort(((every.polls != END).sum(axis=1), spend))
    ceilings, rates = np.unique(ceiling), exchange_rates(costs.price)[:, None]
    kept = []
    for cap in np.union1d(costs.ceiling[list(polls)], np.quantile(ceilings, np.linspace(0, 1, CAPS), method="lower")):
        fitting = cheapest_first[ceiling[cheapest_first] <= cap]
        better = fitting[np.diff(np.maximum.accumulate(every.quality[fitting]), prepend=-1) > 0]
        kept.append(better[(every.quality[better] - rates * spend[better]).argmax(axis=1)])
    return Cascades.join([every.take(np.unique(kept)), nothing])


def _orders(labelled: Recording, polls: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Those in which no poll comes before one that its gate reads."""
    catalog = labelled.catalog
    gates = catalog.gates.get(catalog.predicates[labelled.labels.predicate[0]], ())
    needed = with_polls_before(gates, np.eye(len(catalog.polls), dtype=bool))
    polls = list(dict.fromkeys([*polls, *np.flatnonzero(needed[list(polls)].any(axis=0)).tolist()]))
    before = {poll: set(np.flatnonzero(needed[poll]).tolist()) for poll in polls}
    for order in permutations(polls, min(STEPS, len(polls))):
        if all(before[poll].issubset(order[: step + 1]) for step, poll in enumerate(order)):
            yield order


def _outcome(integrator: Integrator, labelled: Recording, polls: list[int]) -> _Outcome:
    catalog, predicate = labelled.catalog, labelled.labels.predicate
    episode = _after_polls(labelled, polls)
    belief, candidates = beliefs_of(integrator, episode)
    said, sureness = likeliest(catalog, predicate, belief, YES if candidates is None else candidates.code[:, 0])
    said, sureness = np.where(episode.responded, said, NO_VALUE), sureness * episode.responded
    counts = *hits_and_calls(catalog.takes_value[predicate], labelled.label_codes, said), np.ones(len(said))
    # Just above a quantile, so that queries which tie there, such as those with no opinion, go on together.
    thresholds = np.array([0, *np.unique(np.quantile(sureness, CUTS, method="lower")) + 1e-6, 2])
    return _Outcome(np.array(counts), thresholds, thresholds.searchsorted(sureness, side="right") - 1)


def _after_polls(labelled: Recording, polls: Sequence[int]) -> Episode:
    """The labelled queries, each having made just these polls."""
    catalog, (instance, predicate, *_) = labelled.catalog, labelled.labels
    made = np.isin(np.arange(len(catalog.polls)), polls)
    episode = Episode.begin(catalog, labelled.costs, predicate, labelled.label_draws, Limits(), made)
    episode.status[labelled.answered() & made] = OK
    features = np.flatnonzero(made[catalog.feature_poll])
    heard = episode.answered[:, catalog.feature_poll]
    episode.scores[:, features] = np.where(heard[:, features], labelled.scores[instance[:, None], features], np.nan)
    episode.values[:] = labelled.value_codes(instance) * heard[:, catalog.value_features]
    return episode


def _with_every_threshold(order: list[int], outcomes: Sequence[_Outcome], true: int) -> Cascades:
    """One order with each pair of thresholds. A label goes on if a step's threshold is above what it `passed`."""
    first, second, _ = outcomes
    shape = len(first.thresholds), len(second.thresholds)
    cell = (first.passed + 1) * shape[1] + second.passed + 1

    def below(outcome: _Outcome) -> Floats:
        """[counts, *shape]: the counts of the labels that go on past both steps."""
        sums = np.array([np.bincount(cell, part, shape[0] * shape[1]) for part in outcome.counts])
        return np.asarray(sums.reshape(-1, *shape).cumsum(axis=1).cumsum(axis=2))

    at_first, at_second, at_third = map(below, outcomes)
    # The last threshold of a step is never passed, so the last column is all that go on past the first step.
    hits, calls, _ = at_first[:, -1:, -1:] - at_first[:, :, -1:] + at_second[:, :, -1:] - at_second + at_third
    reach = np.stack(np.broadcast_arrays(len(cell), at_third[2, :, -1:], at_third[2]), axis=2).reshape(-1, STEPS)
    reach = reach / len(cell) * (np.array(order) != END)
    thresholds = np.stack(np.broadcast_arrays(first.thresholds[:, None], second.thresholds, 0), axis=2)
    quality = f1(hits, calls, np.array(true)).ravel()
    return Cascades(np.where(reach > 0, order, END), thresholds.reshape(-1, STEPS), reach, quality)
