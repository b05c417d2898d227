"""Serving a policy that was made for the environment: it sees observations, and takes one action at a time."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints, State
from askworld.core.episode import ANSWER, LAUNCH, WAIT, Episode
from askworld.core.errors import ModelError
from askworld.core.observation import Observations, Observer
from askworld.core.policy import Decision, Integrator, Policy, beliefs_of
from askworld.core.status import FLYING

Choose = Callable[[Observations, Bools], Any]


@dataclass(eq=False)
class ActingPolicy(Policy):
    """Keeps no more polls in flight than it had in training, unless the deadline leaves no time to wait for them."""

    observer: Observer
    integrator: Integrator

    @abstractmethod
    def act(self, observations: Observations, masks: Bools) -> Ints:
        """An action for each row of [queries, observation] and [queries, actions]."""

    def decide(self, episode: Episode, legal: Bools) -> Decision:
        (belief, candidates), actions = beliefs_of(self.integrator, episode), np.full(len(episode), WAIT)
        at_limit = episode.flying >= self.observer.concurrency
        can_wait = _has_time_to_wait(episode, legal)
        rows = np.flatnonzero(np.where(at_limit, ~can_wait & legal.any(axis=1), True))
        if len(rows):
            asked = episode if len(rows) == len(episode) else episode[rows]
            masks = np.column_stack([np.ones(len(rows), dtype=bool), (asked.flying > 0) & ~at_limit[rows], legal[rows]])
            seen = self.observer(asked, legal[rows], belief[rows], candidates and candidates.take(rows))
            actions[rows] = self.act(seen, masks)
        # Its observation shows a poll in flight as made, so it could answer before the response that it asked for.
        actions[at_limit & (actions == ANSWER)] = WAIT
        decision = Decision.of_actions(actions, belief, legal.shape[1])
        decision.then[(actions >= LAUNCH) & can_wait & (episode.flying + 1 >= self.observer.concurrency)] = WAIT
        return decision._replace(candidates=candidates)


class CallablePolicy(ActingPolicy):
    """Serves `choose(observation, action_mask) -> action`."""

    def __init__(self, choose: Choose, observer: Observer, integrator: Integrator) -> None:
        super().__init__(observer, integrator)
        self._choose = choose

    def act(self, observations: Observations, masks: Bools) -> Ints:
        chosen = list(map(self._choose, observations, masks))
        try:
            return np.array([range(masks.shape[1]).index(action) for action in chosen])
        except (ValueError, RuntimeError):
            raise ModelError(f"a policy must return one action from 0 to {masks.shape[1] - 1}") from None

    def state(self) -> State:
        raise ModelError("a callable cannot be saved in a model; pass it to `open`, or write an Agent")


def _has_time_to_wait(episode: Episode, legal: Bools) -> Bools:
    """Whether the polls in flight, and as many more as the money buys, would return in turn even on a slow day."""
    slow, price = episode.costs.latency[:, -1], legal @ episode.costs.price
    affordable: Floats = np.divide(episode.money_left, price, out=np.ones_like(price), where=price > 0).clip(0, 1)
    longest = (legal * slow).max(axis=1)
    needed = (episode.status == FLYING) @ slow + np.maximum(affordable * (legal @ slow), longest)
    return np.asarray(needed <= episode.time_left)
