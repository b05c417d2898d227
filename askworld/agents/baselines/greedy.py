"""Single Greedy+ and Multiple Greedy: polls ranked by the information that they add, on held-out labels."""

from collections.abc import Callable

import numpy as np

from askworld.agents.base import BuiltinAgent
from askworld.agents.ordered import OrderedPolicy
from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.episode import ROUNDING, Episode
from askworld.core.policy import Decision, Policy
from askworld.core.recording import Recording
from askworld.integrators.mixed_training import IntegratorFit, fit_integrator
from askworld.integrators.svm import SvmLadder
from askworld.integrators.svm_training import SvmFit, fit_svm
from askworld.integrators.vote_training import VoteFit

RANKING_ROWS = 4000  # of each predicate
VOTES_RANKED = 12  # each place takes a tally for every poll that is left
RUNGS = 16

# Given the polls made and others to try: the held-out log-loss as it is, and then with each of those added.
Losses = Callable[[list[int], list[int]], Floats]


def greedy_orders(fit: IntegratorFit, cost: Floats, among: Bools | bool = True, most: int | None = None) -> Ints:
    """[predicates, polls]: next comes the poll that lowers the held-out log-loss most for its `cost`.

    `among` picks the labels to judge by. Beyond the first `most`, the polls keep their ranking at that point.
    """
    catalog, labels, heard = fit.recording.catalog, fit.recording.labels, fit.recording.answered()
    cost = np.maximum(cost, 1e-12)
    orders = np.empty(catalog.own.shape, dtype=np.intp)
    for predicate, order in enumerate(orders):
        rows = np.flatnonzero((labels.predicate == predicate) & among)
        rows = rows[:: 1 + len(rows) // RANKING_ROWS]
        if fit.vote and catalog.takes_value[predicate]:
            losses, places = _vote_losses(fit.vote, predicate, rows), most or VOTES_RANKED
        else:
            assert fit.svm
            losses, places = _svm_losses(fit.svm, predicate, rows, heard[rows]), most or len(order)
        made: list[int] = []
        left = list(range(len(order)))
        for _ in order[:places]:
            loss = losses(made, left)
            order[len(made) :] = np.array(left)[np.argsort((loss[1:] - loss[0]) / cost[left], kind="stable")]
            made.append(left.pop(left.index(order[len(made)])))
    return orders


def _svm_losses(svm: SvmFit, predicate: int, rows: Ints, heard: Bools) -> Losses:
    against = np.where(svm.recording.labels.truth[rows], -1, 1)
    # [evidence or share, polls, rows]
    adds = np.stack([svm.evidence[rows].T, (heard * svm.integrator.strength[predicate]).T]).astype(np.float32)

    def losses(made: list[int], left: list[int]) -> Floats:
        so_far = adds[:, made].sum(axis=1, keepdims=True)
        evidence, share = np.concatenate([so_far, so_far + adds[:, left]], axis=1)
        odds = svm.integrator.log_odds(np.array(predicate), evidence, share)
        return np.asarray(np.log1p(np.exp(np.minimum(against * odds, 50))).sum(axis=1))

    return losses


def _vote_losses(vote: VoteFit, predicate: int, rows: Ints) -> Losses:
    ballots, about, polls = vote.ballots.take(rows), np.full(len(rows), predicate), vote.polls[predicate]

    def loss(heard: list[int]) -> float:
        tally = vote.integrator.tally(about, ballots, np.isin(polls, heard))
        return -float(np.log(vote.probability_of_label(rows, tally) + 1e-12).sum())

    def losses(made: list[int], left: list[int]) -> Floats:
        now = loss(made)
        return np.array([now, *(loss([*made, poll]) if poll in polls else np.inf for poll in left)])

    return losses


def orders_by_cost(fit: IntegratorFit) -> Ints:
    """[2, predicates, polls]: the greedy orders by price, and by seconds."""
    price, seconds = fit.recording.costs.price, fit.recording.costs.seconds
    by_price = greedy_orders(fit, price)
    alike = price.any() and np.allclose(price * seconds.sum(), seconds * price.sum())
    return np.stack([by_price, by_price if alike else greedy_orders(fit, seconds)])


class SingleGreedy(BuiltinAgent):
    """Polls in one order for each predicate, by information gain. As in the paper, the ranking is blind to cost."""

    name = "single-greedy"
    cross_fit = True
    policy_class = OrderedPolicy

    def fit(self, recording: Recording, seed: int) -> Policy:
        fit = fit_integrator(recording, seed)
        return OrderedPolicy(fit.integrator, np.stack([greedy_orders(fit, np.ones_like(recording.costs.price))] * 2))


class LadderPolicy(OrderedPolicy):
    """Makes only the polls of the best rung that the query's budget covers."""

    integrator: SvmLadder

    def decide(self, episode: Episode, legal: Bools) -> Decision:
        return super().decide(episode, legal & self.integrator.polls[episode.predicate, self.integrator.rung(episode)])


class MultipleGreedy(BuiltinAgent):
    """A greedy set of polls and an SVM of its own, for each predicate and each of a ladder of budgets."""

    name = "multiple-greedy"
    cross_fit = True
    policy_class = LadderPolicy

    def fit(self, recording: Recording, seed: int) -> Policy:
        orders, costs = orders_by_cost(fit_integrator(recording, seed)), recording.costs
        sets = [
            _affordable(order, np.where(costs.allowed, cost, np.inf), budget)
            for order, cost in zip(orders, (costs.price, costs.seconds), strict=True)
            for budget in _budgets(cost)
        ]
        distinct = list({polls.tobytes(): polls for polls in sets}.values())
        fits = [fit_svm(recording, seed, polls[recording.labels.predicate]) for polls in distinct]
        loss = np.column_stack([_held_out_loss(fit) for fit in fits])
        return LadderPolicy(SvmLadder([fit.integrator for fit in fits], np.stack(distinct, axis=1), loss), orders)


def _budgets(cost: Floats) -> list[float]:
    """Doublings of the cheapest poll, with the steps halfway between, up to the cost of all."""
    if not cost.any():
        return [0.0]
    cheapest, total = cost[cost > 0].min(), cost.sum()
    steps = [cheapest * size * 2**power for power in range(int(np.log2(total / cheapest)) + 1) for size in (1, 1.5)]
    return [cheapest, *[step for step in steps if step < total][-RUNGS:], total]


def _affordable(orders: Ints, cost: Floats, budget: float) -> Bools:
    """[predicates, polls]: what following each order buys, passing over any poll that does not fit."""
    bought, left, rows = np.zeros(orders.shape, dtype=bool), np.full(len(orders), budget * ROUNDING), range(len(orders))
    for poll in orders.T:
        fits = bought[rows, poll] = cost[rows, poll] <= left
        left -= np.where(fits, cost[rows, poll], 0)
    return bought


def _held_out_loss(svm: SvmFit) -> Floats:
    labels = svm.recording.labels
    odds = svm.held_out_log_odds(np.arange(len(labels.truth)), svm.recording.answered())
    loss = np.logaddexp(0, np.where(labels.truth, -odds, odds))
    return np.asarray(np.bincount(labels.predicate, loss, len(svm.recording.catalog.predicates)), dtype=float)
