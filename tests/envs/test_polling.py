from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_checker import check_env as check_sb3_env

from askworld.core.episode import ANSWER, LAUNCH, WAIT
from askworld.core.errors import AskWorldError
from askworld.envs import ID
from tests.agents.worlds import messy_world, run
from tests.worlds import noisy_world


@cache
def make(world=messy_world, **settings):
    return gymnasium.make(ID, recording=world(), **settings).unwrapped


def play(env, actions, **reset):
    """The rewards of an episode that takes these actions and then answers, and its last info."""
    env.reset(**reset)
    rewards = []
    for action in [*actions, ANSWER]:
        observation, reward, terminated, truncated, info = env.step(action)
        assert observation in env.observation_space
        assert not truncated
        rewards.append(reward)
        if terminated:
            return rewards, info
    raise AssertionError("answering did not end the episode")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [{}, {"observation": "responses", "reward": "log-loss", "concurrency": None}])
def test_it_passes_both_checkers(settings):
    check_env(make(render_mode="ansi", **settings))
    check_sb3_env(make(**settings))


@given(
    st.lists(st.integers(1, 7), max_size=14),
    st.floats(0, 9),
    st.floats(0.001, 0.3),
    st.integers(1, 4),
    st.integers(0, 99),
)
def test_no_actions_break_a_cap(actions, max_spend, deadline, concurrency, seed):
    options = {"max_spend": max_spend, "deadline": deadline, "concurrency": concurrency}
    _, info = play(make(observation="responses"), actions, seed=seed, options=options)
    assert info["spent"] <= max_spend * (1 + 1e-9)
    assert info["seconds"] <= deadline


@pytest.mark.parametrize(("reward", "score"), [("margin", lambda p: 2 * p - 1), ("log-loss", np.log)])
def test_rewards_add_up_to_the_change_in_the_score(reward, score):
    env, scores = make(noisy_world, split="test", reward=reward), []
    for actions in [], [LAUNCH + 1, LAUNCH + 2]:
        rewards, info = play(env, actions, seed=3, options={"max_spend": 20})
        scores.append(score(info["probability"] if info["truth"] else 1 - info["probability"]))
    assert sum(rewards) == pytest.approx(scores[1] - scores[0])


def test_a_masked_action_spends_nothing_and_waits_or_answers():
    env, strong = make(noisy_world), LAUNCH + 3
    assert env.reset(options={"max_spend": 3})[1]["action_mask"].tolist() == [1, 0, 1, 1, 1, 0]
    _, reward, terminated, _, info = env.step(strong)
    assert (reward, terminated, info["spent"], info["verdict"]) == (0, True, 0, "unknown")

    assert env.reset(options={"max_spend": 3, "concurrency": 2}) and env.step(LAUNCH)[4]["action_mask"][WAIT]
    _, _, terminated, _, info = env.step(strong)
    assert (terminated, info["action_mask"].tolist()) == (False, [1, 0, 0, 1, 1, 0])


def test_a_spent_budget_ends_the_episode():
    rewards, info = play(make(noisy_world), [LAUNCH + 2, LAUNCH + 1], options={"max_spend": 3})
    assert (len(rewards), info["spent"]) == (2, 3)


def test_the_papers_state_hides_responses():
    def after_a_poll(env, seed):
        env.reset(seed=seed, options={"max_spend": 20})
        return env.step(LAUNCH + 3)[0].tobytes()

    for observation, distinct in ("state", 1), ("responses", 5):
        assert len({after_a_poll(make(noisy_world, observation=observation), seed) for seed in range(5)}) == distinct


def test_splits_share_no_instance_and_one_integrator():
    tasks = [make(split=split).task for split in ("train", "validation", "test")]
    train, validation, test = (set(task.queries.labels.instance.tolist()) for task in tasks)
    assert (len(train), len(validation), len(test), len(train | validation | test)) == (216, 54, 90, 360)
    assert all(set(task.fit.recording.labels.instance.tolist()) == train for task in tasks)


def test_budgets_are_drawn_unless_fixed():
    def budgets(env, **options):
        return {(env.reset(seed=seed, options=options), env.render().splitlines()[-1][14:])[1] for seed in range(30)}

    env = make(noisy_world, render_mode="ansi")
    assert len(budgets(env)) > 10
    assert budgets(env, deadline="20ms") == {"spent 0 of inf  time 0 of 0.02 s"}
    assert budgets(make(noisy_world, render_mode="ansi", max_spend=3)) == {"spent 0 of 3  time 0 of 30 s"}


def test_the_render_lists_the_polls():
    env = make(noisy_world, split="test", render_mode="ansi", concurrency=2)
    env.reset(options={"query": ("good", "i1000"), "max_spend": 20})
    env.step(LAUNCH + 3)
    assert env.render().splitlines()[:2] == ["good('i1000')", "    0.000 s  strong(good)  in flight"]


def test_a_callable_is_served_what_it_saw_here():
    env, seen = make(split="test", observation="responses"), []

    def last_legal(observation, mask):
        seen.append(observation)
        return np.flatnonzero(mask)[-1]

    one = messy_world().subset(np.array([300]))
    answer = run(env.policy(last_legal), one, max_spend=5).results()[0]
    served, seen[:] = np.array(seen[:-1]), []
    observation, info = env.reset(options={"query": (answer.predicate, answer.instance), "max_spend": 5})
    while "verdict" not in info:
        observation, _, _, _, info = env.step(last_legal(observation, info["action_mask"]))
    np.testing.assert_array_equal(served, seen)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"reward": "logloss"}, {}, "did you mean 'log-loss'"),
        ({"concurrency": 0}, {}, "concurrency must be"),
        ({}, {"max_spend": -1}, "max_spend must be"),
        ({}, {"budget": 3}, "unknown option 'budget'"),
        ({}, {"query": ("a", "i300")}, "this split has no label for a"),
    ],
)
def test_bad_arguments_get_one_clear_line(settings, options, message):
    with pytest.raises(AskWorldError, match=message):
        make(**settings).reset(options=options)
