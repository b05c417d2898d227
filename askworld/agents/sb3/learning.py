"""The settings under which MaskablePPO and DQN learn this environment."""

from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork

from askworld.agents.reinforcement import discount
from askworld.agents.sb3.conversion import layers_of
from askworld.agents.sb3.mlp import MlpPolicy
from askworld.core.arrays import Floats
from askworld.core.episode import ANSWER, LAUNCH, WAIT
from askworld.envs.sb3 import PollingVecEnv
from askworld.envs.task import Task
from askworld.integrators.optimising import single_threaded
from askworld.progress import progress

WIDTH = 64
ENTROPY, LAST_ENTROPY = 0.2, 0.002
BLOCK_SCALES = {"predicate": 1, "polls": 1, "budget": 1, "intervals": 3, "scores": 4, "opinions": 1, "belief": 1}
BLOCK_SCALES |= {"agreement": 2, "candidates": 4}
FORBIDDEN = -1e4


def _ppo(task: Task, envs: int, seed: int) -> BaseAlgorithm:
    return MaskablePPO(
        "MlpPolicy",
        PollingVecEnv(task, envs),
        learning_rate=LinearSchedule(3e-3, 0, 1),
        n_steps=16,
        batch_size=4 * envs,
        n_epochs=2,
        gamma=1.0,
        gae_lambda=0.2,  # a poll is rewarded at once, so later rewards add mostly noise
        policy_kwargs=_policy_settings(task),
        seed=seed,
        device="cpu",
    )


def _dqn(task: Task, envs: int, seed: int) -> BaseAlgorithm:
    return MaskedDQN(
        MaskedQPolicy,
        PollingVecEnv(task, envs),
        learning_rate=LinearSchedule(1e-3, 0, 1),
        buffer_size=100_000,
        learning_starts=envs,
        batch_size=2 * envs,
        gamma=discount(task),
        train_freq=2,
        target_update_interval=16 * envs,
        exploration_fraction=0.3,
        exploration_final_eps=0.2,
        policy_kwargs=_policy_settings(task) | {"polls": task.observer.blocks["polls"]},
        seed=seed,
        device="cpu",
    )


ALGORITHMS = {"ppo": _ppo, "dqn": _dqn}


@single_threaded()
def learn(algorithm: str, task: Task, steps: int, envs: int, seed: int) -> MlpPolicy:
    """Train, and fold the scaling of the inputs into the first layer."""
    agent = ALGORITHMS[algorithm](task, envs, seed)
    agent.set_logger(Logger(None, []))  # the default one leaves a folder behind
    with progress(None, "training", total=steps, unit="step") as bar:

        def on_step(*_: object) -> bool:
            bar.update(agent.n_envs)
            if isinstance(agent, MaskablePPO):
                # Polls differ by little, so the entropy bonus starts high, to explore until the difference shows.
                agent.ent_coef = LAST_ENTROPY + ENTROPY * max(0.0, 1 - agent.num_timesteps / steps) ** 2
            return True

        agent.learn(steps, on_step)
    first, last = layers_of(agent, InputScaling)
    # Polling is never punished, so answering early is never better. But it can outvote many polls that are alike.
    last.bias[ANSWER] = FORBIDDEN
    first = first._replace(weight=first.weight * _input_scales(task)[:, None])
    return MlpPolicy(task.observer, task.fit.integrator, [first, last], masked=True)


def _policy_settings(task: Task) -> dict[str, Any]:
    return {
        "net_arch": [WIDTH],
        "activation_fn": torch.nn.ReLU,
        "features_extractor_class": InputScaling,
        "features_extractor_kwargs": {"weights": _input_scales(task)},
    }


def _input_scales(task: Task) -> Floats:
    """A factor for each input. Which polls suit a predicate must be learned first, so wide blocks are scaled down."""
    weights = np.empty(task.observer.size, dtype=np.float32)
    for name, block in task.observer.blocks.items():
        width = max(block.stop - block.start, 1)
        weights[block] = BLOCK_SCALES[name] * (width**0.5 if name == "predicate" else width**-0.5)
    return weights


class InputScaling(BaseFeaturesExtractor):
    def __init__(self, observation_space: Any, weights: Floats) -> None:
        super().__init__(observation_space, len(weights))
        self._weights = torch.from_numpy(weights)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return observations * self._weights


class MaskedQNetwork(QNetwork):
    """Reads the mask from the observation, so that the targets in the replay buffer respect it too."""

    polls: slice

    def forward(self, obs: Any) -> torch.Tensor:
        closed = torch.nn.functional.pad(obs[:, self.polls].abs(), (LAUNCH, 0))
        closed[:, WAIT] = 1  # one poll at a time leaves nothing to wait for
        # WAIT's unused output holds the state's value, as in a duelling network. It changes no choice.
        outputs = super().forward(obs)
        return outputs + outputs[:, WAIT, None] + FORBIDDEN * closed


class MaskedQPolicy(DQNPolicy):
    def __init__(self, *args: Any, polls: slice, **kwargs: Any) -> None:
        self._polls = polls
        super().__init__(*args, **kwargs)

    def make_q_net(self) -> QNetwork:
        network = MaskedQNetwork(**self._update_features_extractor(self.net_args, features_extractor=None))
        network.polls = self._polls
        return network


class MaskedDQN(DQN):
    """Explores among the legal actions only, and in each episode on its own."""

    def _sample_action(self, learning_starts: int, action_noise: Any = None, n_envs: int = 1) -> tuple[Any, Any]:
        env: Any = self.env
        masks, (greedy, _) = env.action_masks(), self.policy.predict(self._last_obs)  # type: ignore[arg-type]
        random = (np.random.random(masks.shape) * masks).argmax(axis=1)
        actions = np.where(np.random.random(n_envs) < self.exploration_rate, random, greedy)
        return actions, actions
