import gymnasium
import numpy as np
import pytest

from askworld.core.episode import ANSWER, LAUNCH
from askworld.envs import ID
from askworld.envs.polling import PollingVectorEnv
from askworld.envs.sb3 import PollingVecEnv
from tests.agents.worlds import messy_world

SETTINGS = {"recording": messy_world(), "split": "test", "observation": "responses", "concurrency": 2}
OPTIONS = {"query": ("a", "i300"), "max_spend": 7, "deadline": 0.2}
ACTIONS = np.random.default_rng(0).integers(8, size=(400, 5))  # enough to use up the stock of episodes


def test_make_vec_steps_as_a_loop_of_single_environments_does():
    native = gymnasium.make_vec(ID, 5, **SETTINGS)
    assert isinstance(native, PollingVectorEnv)
    single, ended = gymnasium.make(ID, **SETTINGS), True
    native.reset(seed=0, options=OPTIONS)
    native.step(np.full(5, ANSWER))
    for actions in ACTIONS:
        seen, rewards, over, truncated, info = native.step(actions)
        if ended:
            (expected, own), reward, ended = single.reset(options=OPTIONS), 0, False
        else:
            expected, reward, ended, _, own = single.step(actions[3])
        assert seen in native.observation_space
        assert seen[3] == pytest.approx(expected)
        assert (rewards[3], over[3], truncated[3]) == (pytest.approx(reward), ended, False)
        assert info["action_mask"][3].tolist() == own["action_mask"].tolist()


def test_the_sb3_form_restarts_in_the_same_step():
    native, single = PollingVecEnv(num_envs=5, **SETTINGS), gymnasium.make(ID, **SETTINGS).unwrapped
    native.set_options(OPTIONS)
    native.reset(), single.reset(options=OPTIONS)
    for actions in ACTIONS:
        seen, rewards, over, infos = native.step(actions)
        expected, reward, ended, _, _ = single.step(actions[3])
        assert (rewards[3], over[3]) == (pytest.approx(reward, abs=1e-6), ended)
        if ended:
            assert infos[3]["terminal_observation"] == pytest.approx(expected)
            expected, _ = single.reset(options=OPTIONS)
        assert seen[3] == pytest.approx(expected)
        assert native.env_method("action_masks")[3].tolist() == single.action_masks().tolist()


def test_a_seed_fixes_the_episodes_and_old_observations_are_left_alone():
    def observations(seed):
        env = PollingVecEnv(messy_world(), 8)
        env.seed(seed)
        kept = [env.reset()]
        copy = kept[0].copy()
        kept += [env.step(np.full(8, LAUNCH + number % 6))[0] for number in range(10)]
        assert np.array_equal(kept[0], copy)
        return np.array(kept)

    assert np.array_equal(observations(1), observations(1))
    assert not np.array_equal(observations(1), observations(2))
