"""A policy that works down a list of polls, passing over any that the budget rules out."""

from dataclasses import dataclass

import numpy as np

from askworld.agents.base import DataclassPolicy
from askworld.core.arrays import Bools, Ints
from askworld.core.episode import LAUNCH, Episode, amounts_at
from askworld.core.policy import Decision, Integrator, beliefs_of

END = -1  # pads an order that leaves some polls out


@dataclass(eq=False)
class OrderedPolicy(DataclassPolicy):
    """No response changes the list, so it launches together all that the caps allow."""

    at_once = np.inf  # the most polls in flight

    integrator: Integrator
    orders: Ints  # [2, predicates, places]: the list to follow when money is the tighter cap, and when time is

    def order(self, episode: Episode, legal: Bools, axis: Ints) -> Ints:
        """[queries, places]: the polls of each query, best first."""
        return self.orders[axis, episode.predicate]

    def decide(self, episode: Episode, legal: Bools) -> Decision:
        launch = np.zeros(legal.shape, dtype=bool)
        rows = np.flatnonzero(legal.any(axis=1))
        if len(rows):
            part, may = (episode, legal) if len(rows) == len(episode) else (episode[rows], legal[rows])
            order = self.order(part, may, _tighter_axis(part, may))
            cells = order + rows[:, None] * legal.shape[1]
            fits = part.first_that_fit(
                legal.take(cells) & (order != END),
                amounts_at(part.ceiling, np.arange(len(rows))[:, None], order),
                self.at_once,
            )
            launch.put(cells[fits], True)
        # Asking again lets a cheaper poll further down take the place of one that did not fit.
        belief, candidates = beliefs_of(self.integrator, episode)
        return Decision(belief, launch, np.full(len(episode), LAUNCH), candidates=candidates)


def _tighter_axis(episode: Episode, legal: Bools) -> Ints:
    """0 where the money left buys the smaller share of the open polls, and 1 where the time left does."""
    price, seconds = np.maximum(legal @ np.column_stack([episode.costs.price, episode.costs.seconds]), 1e-12).T
    return np.asarray(episode.poll_seconds_left / seconds < episode.money_left / price, dtype=np.intp)
