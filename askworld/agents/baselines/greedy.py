"""Single Greedy+ and Multiple Greedy: polls ranked by the information that they add, as the SVM measures it."""

import numpy as np

from askworld.agents.base import BuiltinAgent
from askworld.agents.ordered import OrderedPolicy
from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.episode import ROUNDING, Episode
from askworld.core.policy import Decision, Policy
from askworld.core.recording import Recording
from askworld.integrators.svm import SvmLadder
from askworld.integrators.svm_training import SvmFit, fit_svm, shared_svm

RANKING_ROWS = 4000  # of each predicate
RUNGS = 16


def greedy_orders(svm: SvmFit, cost: Floats, among: Bools | bool = True) -> Ints:
    """[predicates, polls]: next comes the poll that lowers the held-out log-loss most for its `cost`.

    `among` picks the labels to judge by.
    """
    labels, machine, heard = svm.recording.labels, svm.integrator, svm.recording.answered()
    cost = np.maximum(cost, 1e-12)
    orders = np.empty(machine.strength.shape, dtype=np.intp)
    for predicate, order in enumerate(orders):
        rows = np.flatnonzero((labels.predicate == predicate) & among)
        rows = rows[:: 1 + len(rows) // RANKING_ROWS]
        against = np.where(labels.truth[rows], -1, 1)
        # [evidence or share, polls, rows]
        adds = np.stack([svm.evidence[rows].T, (heard[rows] * machine.strength[predicate]).T]).astype(np.float32)
        so_far, left = np.zeros_like(adds[:, :1]), list(range(len(order)))
        for place in range(len(order)):
            evidence, share = np.concatenate([so_far, so_far + adds[:, left]], axis=1)
            odds = machine.log_odds(np.array(predicate), evidence, share)
            loss = np.log1p(np.exp(np.minimum(against * odds, 50))).sum(axis=1)
            order[place] = left.pop(int(((loss[0] - loss[1:]) / cost[left]).argmax()))
            so_far += adds[:, order[place], None]
    return orders


def orders_by_cost(svm: SvmFit) -> Ints:
    """[2, predicates, polls]: the greedy orders by price, and by seconds."""
    price, seconds = svm.recording.costs.price, svm.recording.costs.seconds
    by_price = greedy_orders(svm, price)
    alike = price.any() and np.allclose(price * seconds.sum(), seconds * price.sum())
    return np.stack([by_price, by_price if alike else greedy_orders(svm, seconds)])


class SingleGreedy(BuiltinAgent):
    """Polls in one order for each predicate, by information gain. As in the paper, the ranking is blind to cost."""

    name = "single-greedy"
    cross_fit = True
    policy_class = OrderedPolicy

    def fit(self, recording: Recording, seed: int) -> Policy:
        svm = shared_svm(recording, seed)
        return OrderedPolicy(svm.integrator, np.stack([greedy_orders(svm, np.ones_like(recording.costs.price))] * 2))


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
        svm, costs = shared_svm(recording, seed), recording.costs
        orders = orders_by_cost(svm)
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
