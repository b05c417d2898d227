"""The paper's PQL: Q-learning with a linear Q, and a variant with richer features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from askworld.agents.base import DataclassPolicy
from askworld.agents.reinforcement import ReinforcementAgent, discount
from askworld.core.acting import ActingPolicy
from askworld.core.arrays import Bools, Floats, Ints, row_dots
from askworld.core.catalog import Catalog
from askworld.core.episode import ANSWER, LAUNCH
from askworld.core.observation import Observations, Observer
from askworld.progress import progress

if TYPE_CHECKING:
    from askworld.envs.task import Task


class QFeatures:
    """Q(s, a) = state · θ[predicate] + context · θ[predicate, a] + responses · θ[a].

    The paper's `state` is the polls made and the budget left. Its `context` is a constant and it has no `responses`,
    so it ranks a predicate's polls the same way in every state. The rich set fills in both.
    """

    def __init__(self, observer: Observer, seen: Observations) -> None:
        at = observer.blocks
        self.predicate = seen[:, at["predicate"]].argmax(axis=1)
        budget = seen[:, at["budget"]]
        context = [np.ones_like(budget[:, :1])]
        self.responses = seen[:, :0]
        if observer.responses:
            belief = seen[:, at["belief"]]
            context += [seen[:, at["intervals"]], budget[:, :1] - budget[:, 1:2], belief, np.abs(belief)]
            self.responses = seen[:, at["scores"].start : at["opinions"].stop]
        self.context = np.hstack(context)
        self.state = np.hstack([seen[:, at["polls"]] > 0, budget[:, 2:], self.context])

    def advantages(self, weights: Mapping[str, Floats]) -> Floats:
        """[queries, polls]: the part of Q that depends on the action."""
        own = np.einsum("ik,ikj->ij", self.context, weights["context"][self.predicate])
        return np.asarray(own + self.responses @ weights["responses"].T)

    def base(self, weights: Mapping[str, Floats]) -> Floats:
        """[queries]: the part that does not."""
        return row_dots(self.state, weights["state"][self.predicate])

    def gradients(self, weights: Mapping[str, Floats], polls: Ints, error: Floats) -> dict[str, Floats]:
        predicates, _, count = weights["context"].shape
        context = np.zeros_like(weights["context"])
        np.add.at(context.swapaxes(1, 2), (self.predicate, polls), self.context * error[:, None])
        return {
            "state": ((np.arange(predicates)[:, None] == self.predicate) * error) @ self.state,
            "context": context,
            "responses": ((np.arange(count)[:, None] == polls) * error) @ self.responses,
        }


@dataclass(eq=False)
class LinearPolicy(ActingPolicy, DataclassPolicy):
    """As in the paper, it polls for as long as the budget lasts."""

    weights: dict[str, Floats]

    def act(self, observations: Observations, masks: Bools) -> Ints:
        return _best_action(QFeatures(self.observer, observations).advantages(self.weights), masks[:, LAUNCH:])


@dataclass(frozen=True)
class Pql(ReinforcementAgent):
    """The paper's Q-learning, linear in the polls made, the action and the budget. It never looks at a response.

    Args:
        steps: Steps of the environment to train for, at least 1. By default they grow with the predicates and polls.
        learning_rate: α at the start. It falls linearly to zero.
        exploration: The share of random polls in training.
    """

    name = "pql"
    policy_class = LinearPolicy
    responses = refits = False
    base_steps, most_steps = 60_000, 2_000_000

    learning_rate: float = 0.003
    exploration: float = 0.4

    def learn(self, task: "Task", steps: int, envs: int, seed: int) -> ActingPolicy:
        from askworld.envs.batch import EpisodeBatch

        rng = np.random.default_rng(seed)
        batch, rows = EpisodeBatch(task, envs, rng), np.arange(envs)
        now = QFeatures(task.observer, batch.observations)
        weights = _zero_weights(now, task.queries.catalog)
        optimiser, rounds = _RmsProp(weights), -(-steps // envs)
        advantages = now.advantages(weights)
        for done in progress(range(rounds), f"training {self.name}"):
            exploring = rng.random((envs, 1)) < self.exploration
            values = np.where(exploring, rng.random(advantages.shape, np.float32), advantages)
            actions = _best_action(values, batch.legal)
            polls = np.maximum(actions - LAUNCH, 0)
            estimate = now.base(weights) + advantages[rows, polls]

            rewards, over = batch.step(actions)
            batch.restart(np.flatnonzero(over))
            after = QFeatures(task.observer, batch.observations)
            advantages = after.advantages(weights)
            future = after.base(weights) + np.where(batch.legal, advantages, -np.inf).max(axis=1)
            # Q-learning: error = r + γ · max Q(s′, ·) − Q(s, a), and θ += α · error · ∇Q(s, a)
            error = (rewards + discount(task) * np.where(over, 0, future) - estimate) * (actions != ANSWER)
            rate = self.learning_rate * (1 - done / rounds)
            optimiser.step(now.gradients(weights, polls, error.astype(np.float32)), rate)
            now = after
        return LinearPolicy(task.observer, task.fit.integrator, weights)


@dataclass(frozen=True)
class RichPql(Pql):
    """`Pql`, with its settings, where a poll's value also depends on the budget, the belief and the responses."""

    name = "pql-rich"
    responses = refits = True

    learning_rate: float = 0.006


def _best_action(values: Floats, legal: Bools) -> Ints:
    return np.where(legal.any(axis=1), LAUNCH + np.where(legal, values, -np.inf).argmax(axis=1), ANSWER)


def _zero_weights(features: QFeatures, catalog: Catalog) -> dict[str, Floats]:
    predicates, polls = catalog.own.shape
    shapes = {
        "state": (predicates, features.state.shape[1]),
        "context": (predicates, features.context.shape[1], polls),
        "responses": (polls, features.responses.shape[1]),
    }
    return {name: np.zeros(shape, dtype=np.float32) for name, shape in shapes.items()}


class _RmsProp:
    """Steps scaled by the size of their gradients, so that one rate suits any number of predicates and polls."""

    def __init__(self, weights: dict[str, Floats]) -> None:
        self._weights, self._steps = weights, 0
        self._squares = {name: np.zeros_like(block) for name, block in weights.items()}

    def step(self, gradients: Mapping[str, Floats], rate: float) -> None:
        self._steps += 1
        for name, gradient in gradients.items():
            self._squares[name] += (gradient**2 - self._squares[name]) * max(1 / self._steps, 0.002)
            self._weights[name] += rate * gradient / (np.sqrt(self._squares[name]) + 0.1)
