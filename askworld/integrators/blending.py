"""Weighing trees against the network, on labels that neither has seen.

A network is slow to find a hard threshold, such as a lab test's normal range, that a tree finds at once. Where labels
are few or noisy, trees add nothing, and are left out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from askworld.core.arrays import Floats, sigmoid
from askworld.integrators.forests import Forest
from askworld.integrators.network import NetworkIntegrator
from askworld.integrators.training_set import MaskedQueries, TrainingSet

QUERIES = 20_000  # of each sort
NETWORK_ALONE = np.array([1.0, 0.0])
SPREAD = 0.2  # how far a predicate's weights are expected to be from those that suit all
LEAST_IMPROVEMENT = 0.004  # as a share of the network's loss, for trees to be worth their time


def blend(
    data: TrainingSet,
    networks: Sequence[NetworkIntegrator],
    forests: Mapping[int, Sequence[Forest]],
    visited: MaskedQueries,
) -> list[NetworkIntegrator]:
    """Each fold's network, and the one to serve, with its trees.

    Half of the loss is on the states that a policy passes through, and half on those with every poll heard. The first
    alone would outweigh the errors that are left at the end, which are the ones that trees mend.
    """
    rows, share = data.weighted_sample(QUERIES)
    passing, informed = data.draw(QUERIES, visited), MaskedQueries(rows, data.answered[rows])
    queries, shares = MaskedQueries.join(passing, informed), [data.weight[passing.rows].astype(float), share]
    margins, predicate = _margins(data, networks, forests, queries), data.predicate[queries.rows]
    has_trees = np.isin(predicate, list(forests))
    losses = np.split(np.logaddexp(0, -margins[0]) * has_trees, [QUERIES])
    # In units of the loss that all the labels have with every poll heard, which is what SPREAD is weighed against.
    total = len(data.truth) * float(losses[1] @ share)
    weight = has_trees * np.concatenate(
        [each * total / (2 * each @ loss) for each, loss in zip(shares, losses, strict=True)]
    )

    common, loss = _fit(margins, weight, NETWORK_ALONE, np.inf)
    if loss > (1 - LEAST_IMPROVEMENT) * _fit(margins[:1], weight, NETWORK_ALONE[:1], np.inf)[1]:
        return list(networks)
    own = {each: _fit(margins[:, predicate == each], weight[predicate == each], common, SPREAD)[0] for each in forests}
    return [
        replace(network, forests={each: _weighted(trees[fold], *own[each].tolist()) for each, trees in forests.items()})
        for fold, network in enumerate(networks)
    ]


def _margins(
    data: TrainingSet,
    networks: Sequence[NetworkIntegrator],
    forests: Mapping[int, Sequence[Forest]],
    queries: MaskedQueries,
) -> Floats:
    """[2, queries]: the held-out log-odds of the right answer, by the network and by the trees."""
    odds = np.empty((2, len(queries.rows)))
    for fold, network in enumerate(networks[:-1]):
        own = np.flatnonzero(data.fold[queries.rows] == fold)
        evidence = data.evidence(queries.take(own))
        trees = replace(network, forests={predicate: each[fold] for predicate, each in forests.items()})
        odds[:, own] = [each.odds(evidence)[: len(own)] for each in (network, trees)]
    return np.asarray(odds * np.where(data.truth[queries.rows], 1, -1))


def _fit(margins: Floats, weight: Floats, expected: Floats, spread: float) -> tuple[Floats, float]:
    """The weights w that minimise Σ weight · log(1 + e^(−w · margins)) + |w − expected|² / 2 spread², and that sum."""

    def loss(weights: Floats) -> tuple[float, Floats]:
        joined, away = weights @ margins, (weights - expected) / spread
        slope = away / spread - margins @ (sigmoid(-joined) * weight)
        return float(np.logaddexp(0, -joined) @ weight + away @ away / 2), slope

    best = minimize(loss, expected, jac=True, bounds=[(0, 1.5)] * len(expected))
    return best.x, float(best.fun)


def _weighted(forest: Forest, network: float, trees: float) -> Forest:
    return replace(forest, leaf=forest.leaf * np.float32(trees), network_weight=network)
