"""The paper's PQL: Q-learning with a linear Q, and a variant with richer features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from askworld.agents.reinforcement import Learner, discount
from askworld.core.acting import ActingPolicy
from askworld.core.arrays import Bools, Floats, Ints, State, row_dots
from askworld.core.catalog import Catalog
from askworld.core.episode import ANSWER, LAUNCH
from askworld.core.observation import Observations, Observer
from askworld.core.policy import Integrator, Policy
from askworld.integrators import load_integrator
from askworld.progress import progress

if TYPE_CHECKING:
    from askworld.envs.task import Task


class Features:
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


class LinearPolicy(ActingPolicy):
    """As in the paper, it polls for as long as the budget lasts."""

    def __init__(self, observer: Observer, integrator: Integrator, weights: dict[str, Floats]) -> None:
        super().__init__(observer, integrator)
        self.weights = weights

    def act(self, observations: Observations, masks: Bools) -> Ints:
        return _best(Features(self.observer, observations).advantages(self.weights), masks[:, LAUNCH:])

    def state(self) -> State:
        return super().state() | {"weights": self.weights}


@dataclass(frozen=True)
class Pql(Learner):
    name = "pql"
    responses = refits = False
    base_steps, most_steps = 60_000, 2_000_000

    learning_rate: float = 0.003  # falls to zero
    exploration: float = 0.4  # the share of random polls

    def learn(self, task: "Task", steps: int, envs: int, seed: int) -> ActingPolicy:
        from askworld.envs.batch import Batch

        rng = np.random.default_rng(seed)
        batch, rows = Batch(task, envs, rng), np.arange(envs)
        now = Features(task.observer, batch.observations)
        weights = _zero_weights(now, task.queries.catalog)
        optimiser, rounds = _RmsProp(weights), -(-steps // envs)
        advantages = now.advantages(weights)
        for done in progress(range(rounds), f"training {self.name}"):
            exploring = rng.random((envs, 1)) < self.exploration
            actions = _best(np.where(exploring, rng.random(advantages.shape, np.float32), advantages), batch.legal)
            polls = np.maximum(actions - LAUNCH, 0)
            estimate = now.base(weights) + advantages[rows, polls]

            rewards, over = batch.step(actions)
            batch.restart(np.flatnonzero(over))
            after = Features(task.observer, batch.observations)
            advantages = after.advantages(weights)
            future = after.base(weights) + np.where(batch.legal, advantages, -np.inf).max(axis=1)
            error = (rewards + discount(task) * np.where(over, 0, future) - estimate) * (actions != ANSWER)
            rate = self.learning_rate * (1 - done / rounds)
            optimiser.step(now.gradients(weights, polls, error.astype(np.float32)), rate)
            now = after
        return LinearPolicy(task.observer, task.svm.integrator, weights)

    @classmethod
    def load(cls, state: State, catalog: Catalog) -> Policy:
        observer = Observer.load(state["observer"], catalog)
        return LinearPolicy(observer, load_integrator(state["integrator"], catalog), state["weights"])


@dataclass(frozen=True)
class RichPql(Pql):
    name = "pql-rich"
    responses = refits = True

    learning_rate: float = 0.006


def _best(values: Floats, legal: Bools) -> Ints:
    return np.where(legal.any(axis=1), LAUNCH + np.where(legal, values, -np.inf).argmax(axis=1), ANSWER)


def _zero_weights(features: Features, catalog: Catalog) -> dict[str, Floats]:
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
