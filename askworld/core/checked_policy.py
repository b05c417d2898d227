"""Refusing, while a model is made, a policy whose beliefs are not probabilities."""

import numpy as np

from askworld.core.arrays import Bools, State
from askworld.core.episode import Episode
from askworld.core.errors import ModelError
from askworld.core.policy import Decision, Policy


class CheckedPolicy(Policy):
    """Decides as an agent's policy does, and raises `ModelError` at its first belief that is not a probability."""

    def __init__(self, policy: Policy, agent: str) -> None:
        self._policy, self._agent, self.has_exchange_rate = policy, agent, policy.has_exchange_rate
        if hasattr(policy, "integrator"):
            self.integrator = policy.integrator

    def decide(self, episode: Episode, legal: Bools) -> Decision:
        decision = self._policy.decide(episode, legal)
        if problem := _problem(decision.belief, len(episode)):
            raise ModelError(
                f"the beliefs of agent {self._agent!r} are not probabilities: it gave {problem},"
                " where each query needs one number from 0 to 1"
            )
        return decision

    def state(self) -> State:
        return self._policy.state()


def _problem(belief: object, queries: int) -> str | None:
    if not isinstance(belief, np.ndarray):
        return f"a {type(belief).__name__} in place of an array"
    if belief.shape != (queries,) or belief.dtype.kind not in "fiub":
        return f"an array of {belief.dtype} with shape {belief.shape} for {queries:,} queries"
    strays = belief[~((belief >= 0) & (belief <= 1))]
    return str(strays[0]) if len(strays) else None
