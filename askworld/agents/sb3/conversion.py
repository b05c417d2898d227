"""Turning a trained SB3 agent into a policy that needs neither torch nor pickle."""

from typing import Any

import gymnasium
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common import vec_env
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy

from askworld.agents.sb3.mlp import ACTIVATIONS, Layer, MlpPolicy, Normaliser
from askworld.core.errors import ModelError
from askworld.envs.batch import EpisodeBatch
from askworld.envs.polling import PollingEnv
from askworld.envs.sb3 import PollingVecEnv
from askworld.envs.task import Task

# These change neither what the agent sees nor what its actions do.
TRANSPARENT_WRAPPERS = (
    gymnasium.wrappers.NormalizeReward,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.PassiveEnvChecker,
    gymnasium.wrappers.RecordEpisodeStatistics,
    gymnasium.wrappers.TimeLimit,
    gymnasium.wrappers.TransformReward,
    Monitor,
    vec_env.VecCheckNan,
    vec_env.VecMonitor,
)
PROBES, PROBE_STEPS = 128, 4


def convert(agent: BaseAlgorithm, env: Any) -> tuple[str, MlpPolicy, Task]:
    """The built-in agent that can load it, the agent as a policy, and the task that it was trained on."""
    if not isinstance(agent, BaseAlgorithm):
        raise ModelError(f"from_sb3 needs a Stable-Baselines3 agent, not a {type(agent).__name__}")
    if env is None and agent.get_env() is None:
        raise ModelError("this agent has no environment; pass the one that it was trained on")
    inner, normaliser = _unwrap(agent.get_env() if env is None else env)
    if type(inner) not in (PollingEnv, PollingVecEnv):
        raise ModelError(f"cannot convert from a {type(inner).__name__}; pass a Polling-v0 or a PollingVecEnv")
    task: Task = inner.task
    if env is not None and agent.get_env() is not None:
        # The wrappers that the agent learned through count, even if `env` is handed over bare.
        normaliser = _unwrap(agent.get_env())[1] or normaliser
    if (agent.observation_space.shape, agent.action_space) != ((task.observer.size,), task.spaces()[1]):
        raise ModelError("the agent's observations or actions are not this environment's")
    policy = MlpPolicy(task.observer, task.fit.integrator, layers_of(agent), isinstance(agent, MaskablePPO), normaliser)
    _check_agreement(agent, policy, task)
    return "dqn" if isinstance(agent.policy, DQNPolicy) else "ppo", policy, task


def _unwrap(env: Any) -> tuple[Any, Normaliser | None]:
    """What is inside the wrappers, refusing any whose effect a model cannot carry."""
    normaliser = None
    while isinstance(env, gymnasium.Wrapper | vec_env.VecEnvWrapper | vec_env.DummyVecEnv):
        if type(env) is vec_env.DummyVecEnv:
            env = env.envs[0]
            continue
        if type(env) is vec_env.VecNormalize and not (env.norm_obs and normaliser):
            if env.norm_obs:
                moments: Any = env.obs_rms
                normaliser = Normaliser(moments.mean.copy(), np.sqrt(moments.var + env.epsilon), env.clip_obs)
        elif type(env) not in TRANSPARENT_WRAPPERS and not _only_passes_masks_on(env):
            raise _cannot_convert(env, "through the wrapper")
        env = env.env if isinstance(env, gymnasium.Wrapper) else env.venv  # type: ignore[union-attr]
    return env, normaliser


def _only_passes_masks_on(wrapper: Any) -> bool:
    """Whether it is an `ActionMasker` that, over a few episodes, gives the environment's own masks."""
    if type(wrapper) is not ActionMasker or not isinstance(inner := wrapper.unwrapped, PollingEnv):
        return False
    over = True
    for _ in range(PROBES):
        if over:
            inner.reset()
        if not np.array_equal(wrapper.action_masks(), inner.action_masks()):
            return False
        over = inner.step(np.flatnonzero(inner.action_masks())[-1])[2]
    return True


def layers_of(agent: BaseAlgorithm, extractor_class: type = FlattenExtractor) -> list[Layer]:
    """The network from observations to one number for each action."""
    policy = agent.policy
    if isinstance(policy, ActorCriticPolicy | MaskableActorCriticPolicy) and not hasattr(policy, "lstm_actor"):
        extractor, modules = policy.pi_features_extractor, [*policy.mlp_extractor.policy_net, policy.action_net]
    elif isinstance(policy, DQNPolicy):
        extractor, modules = policy.q_net.features_extractor, list(policy.q_net.q_net)
    else:
        raise _cannot_convert(policy)
    if type(extractor) is not extractor_class:
        raise _cannot_convert(extractor)

    layers: list[Layer] = []
    for module in modules:
        if type(module) is torch.nn.Linear:
            layers.append(Layer(module.weight.numpy(force=True).T.copy(), module.bias.numpy(force=True).copy()))
        elif layers and type(module).__name__ in ACTIVATIONS:
            layers[-1] = layers[-1]._replace(activation=type(module).__name__)
        else:
            raise _cannot_convert(module)
    return layers


def _cannot_convert(part: object, lead: str = "a") -> ModelError:
    return ModelError(f"cannot convert {lead} {type(part).__name__}; pass your policy to `open` as a callable")


def _check_agreement(agent: Any, policy: MlpPolicy, task: Task) -> None:
    """A subclass can change what its layers mean, so compare the two on real states."""
    rng, differing = np.random.default_rng(0), 0
    batch = EpisodeBatch(task, PROBES, rng)
    for _ in range(PROBE_STEPS):
        seen, masks = batch.observations, batch.masks
        given = {"action_masks": masks} if policy.masked else {}
        theirs = agent.predict(policy.normalised(seen), deterministic=True, **given)[0]
        differing += (theirs != policy.act(seen, masks)).sum()
        batch.restart(np.flatnonzero(batch.step((rng.random(masks.shape) * masks).argmax(axis=1))[1]))
    if differing > 1:  # rounding may tip one tie
        raise ModelError(
            f"this {type(agent).__name__} does not decide as its layers do; pass it to `open` as a callable"
        )
