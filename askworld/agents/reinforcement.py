"""What the agents that learn through the environment have in common."""

from abc import abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from askworld.agents.base import BuiltinAgent
from askworld.core.acting import ActingPolicy
from askworld.core.agent import Trained
from askworld.core.errors import ModelError
from askworld.core.metrics import macro_f1
from askworld.core.observation import Observer
from askworld.core.policy import Policy
from askworld.core.recording import Recording
from askworld.core.replay import replay
from askworld.integrators.mixed_training import IntegratorFit, fit_integrator
from askworld.integrators.svm_training import SvmFit, fit_svm

if TYPE_CHECKING:
    from askworld.envs.task import Task

LEAST_ROUNDS = 2000
MOST_ENVS = 256
REFIT_BUDGETS = 3


def discount(task: "Task") -> float:
    """γ for Q-learning. Overestimates add up along an episode, so at 1 cheap polls would win by lengthening it."""
    return max(0.8, 1 - len(task.queries.catalog.polls) / 500)


@dataclass(frozen=True)
class ReinforcementAgent(BuiltinAgent):
    """An agent that learns in the environment, whose rewards come from an SVM or a weighted vote."""

    responses: ClassVar[bool]  # whether it sees what the polls returned
    refits: ClassVar[bool] = True  # whether the SVM is fitted again to the polls that the policy makes
    # By default, steps = min(base_steps · (3 + √(number of (predicate, poll) pairs)), most_steps).
    base_steps: ClassVar[int]
    most_steps: ClassVar[int]

    steps: int | None = None

    def __post_init__(self) -> None:
        if self.steps is not None and self.steps < 1:
            raise ModelError(f"{self.name} needs at least one step, not {self.steps}")

    @abstractmethod
    def learn(self, task: "Task", steps: int, envs: int, seed: int) -> ActingPolicy:
        """Take `steps` in all, in `envs` episodes side by side."""

    def fit(self, recording: Recording, seed: int) -> Policy:
        from askworld.envs.task import Task

        task = Task(recording, fit_integrator(recording, seed), Observer(recording.catalog, self.responses))
        by_size = int(self.base_steps * (3 + recording.costs.allowed.sum() ** 0.5))
        steps = self.steps or min(by_size, self.most_steps)
        # Wide batches are quick, but a short run still needs its share of updates.
        policy = self.learn(task, steps, min(max(steps // LEAST_ROUNDS, 8), MOST_ENVS), seed)
        return self._with_integrator(policy, task.fit, seed)

    def train(self, recording: Recording, seed: int) -> Trained:
        """Learn once, holding a fold out. Only the integrator is cheap enough to fit again on every label."""
        policy, held_out = super().train(recording, seed)
        return Trained(self._with_integrator(policy, fit_integrator(recording, seed), seed), held_out)

    def _with_integrator(self, policy: Policy, fit: IntegratorFit, seed: int) -> Policy:
        if self.refits and fit.svm:
            fit = replace(fit, svm=_refit_if_better(policy, fit.svm, seed))
        served = copy(policy)
        served.integrator = fit.integrator
        return served


def _refit_if_better(policy: Policy, svm: SvmFit, seed: int) -> SvmFit:
    """Refit on each label in full and as the policy sees it under several budgets; keep that if held-out F1 rises."""
    from askworld.envs.task import draw_limits

    recording = svm.recording
    rows = np.tile(np.arange(len(recording)), 1 + REFIT_BUDGETS)
    repeated, labels = recording.subset(rows), recording.labels.take(rows)
    limits = draw_limits(recording.costs, labels.predicate, 1, np.random.default_rng(seed))
    launches = replay(policy, repeated, limits).launches
    made = np.zeros((len(rows), len(recording.catalog.polls)), dtype=bool)
    made[launches.query, launches.poll] = made[: len(recording)] = True
    refit, heard = fit_svm(repeated, seed, made), made & repeated.answered()
    yes_no = ~recording.catalog.takes_value[labels.predicate]
    before, after = (
        macro_f1(labels.predicate[yes_no], labels.truth[yes_no], fit.held_out_log_odds(own, heard)[yes_no] > 0)
        for fit, own in ((svm, rows), (refit, np.arange(len(rows))))
    )
    return refit if after > before else svm
