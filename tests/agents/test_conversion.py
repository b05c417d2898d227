import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

import askworld
from askworld.core.episode import LAUNCH
from askworld.core.query import Limits
from askworld.core.replay import replay
from askworld.envs import ID
from askworld.envs.sb3 import PollingVecEnv
from tests.agents.worlds import messy_world

WORLD = messy_world()


def make(**settings):
    return gymnasium.make(ID, recording=WORLD, **settings)


def restless(agent):
    """Large random weights, so that every input sways its choices, with a leaning against answering at once."""
    with torch.no_grad():
        for weights in agent.policy.parameters():
            weights.normal_(0, 0.5)
            if weights.shape == (agent.action_space.n,):
                weights[0] -= 8
    return agent


def polls_in_env(agent, env, normalise, query, options):
    seen, info = env.reset(options={"query": query, **options})
    polls, over = [], False
    while not over:
        masks = {"action_masks": info["action_mask"] > 0} if isinstance(agent, MaskablePPO) else {}
        action = int(agent.predict(normalise(seen), deterministic=True, **masks)[0])
        polls += [action - LAUNCH] if action >= LAUNCH and info["action_mask"][action] else []
        seen, _, over, _, info = env.step(action)
    return polls, pytest.approx(info["probability"])


@pytest.mark.parametrize(
    ("algorithm", "settings", "normalised", "activation"),
    [
        (MaskablePPO, {"observation": "responses"}, True, torch.nn.Tanh),
        (MaskablePPO, {"concurrency": 3}, False, torch.nn.ELU),
        (PPO, {"concurrency": None, "observation": "responses"}, False, torch.nn.SiLU),
        (A2C, {}, False, torch.nn.LeakyReLU),
        (DQN, {"observation": "responses"}, True, torch.nn.ReLU),
    ],
)
def test_a_converted_agent_decides_as_it_did_in_the_environment(algorithm, settings, normalised, activation, tmp_path):
    env = VecMonitor(PollingVecEnv(WORLD, 16, **settings))
    env = VecNormalize(env, clip_obs=2) if normalised else env
    agent = restless(algorithm("MlpPolicy", env, policy_kwargs={"activation_fn": activation}, seed=0))
    env.reset()
    askworld.from_sb3(agent, env).save(tmp_path / "model")
    model, test = askworld.Model.load(tmp_path / "model"), WORLD.testing().subset(np.arange(20))
    assert len(model.held_out.truth) == 54  # the fifth that the environment kept aside

    single, made = make(split="test", **settings), 0
    for budget in {"max_spend": 5}, {"deadline": 0.08}:
        result = replay(model.policy, test, Limits(concurrency=model.policy.observer.concurrency, **budget))
        for row, answer in enumerate(result.results()):
            query, normalise = (answer.predicate, answer.instance), env.normalize_obs if normalised else np.asarray
            polls = result.launches.poll[result.launches.query == row].tolist()
            assert (polls, result.belief[row]) == polls_in_env(agent, single, normalise, query, budget)
            made += len(polls)
    assert made > 15


def test_the_agents_own_normaliser_is_kept_when_the_bare_environment_is_passed():
    bare = make()
    agent = PPO("MlpPolicy", VecNormalize(DummyVecEnv([lambda: bare])))
    assert askworld.from_sb3(agent, bare).policy.normaliser is not None


def test_an_action_masker_converts_only_if_it_changes_no_mask():
    faithful = MaskablePPO("MlpPolicy", ActionMasker(make(), lambda env: env.unwrapped.action_masks()))
    assert askworld.from_sb3(faithful).policy.masked
    picky = MaskablePPO(
        "MlpPolicy", ActionMasker(make(), lambda env: env.unwrapped.action_masks() & (np.arange(8) < 7))
    )
    with pytest.raises(askworld.ModelError, match="wrapper ActionMasker"):
        askworld.from_sb3(picky)


class Doubled(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return 2 * observation


class Contrary(DQN):
    def predict(self, *arguments, **options):
        return super().predict(*arguments, **options)[0] ^ 1, None


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: (PPO("MlpPolicy", Doubled(make())), None), "wrapper Doubled"),
        (lambda: (PPO("MlpPolicy", Doubled(make())), make()), "wrapper Doubled"),
        (lambda: (PPO("MlpPolicy", VecFrameStack(PollingVecEnv(WORLD), 2)), None), "wrapper VecFrameStack"),
        (lambda: (RecurrentPPO("MlpLstmPolicy", make()), None), "RecurrentActorCriticPolicy"),
        (lambda: (PPO("MlpPolicy", make(), policy_kwargs={"activation_fn": torch.nn.GELU}), None), "GELU"),
        (lambda: (PPO("MlpPolicy", make()), make(observation="responses")), "not this environment's"),
        (lambda: (Contrary("MlpPolicy", make(), buffer_size=10), None), "Contrary does not decide as its layers"),
        (lambda: (print, make()), "needs a Stable-Baselines3 agent"),
    ],
)
def test_what_a_model_cannot_carry_is_refused_by_name(build, message):
    with pytest.raises(askworld.ModelError, match=message):
        askworld.from_sb3(*build())
