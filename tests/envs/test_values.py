"""The environment on a recording with choices and open values."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from askworld.core.episode import LAUNCH
from askworld.envs import ID
from askworld.envs.sb3 import PollingVecEnv
from tests.agents.worlds import run
from tests.ballots import firms
from tests.envs.test_polling import make, play
from tests.firms import said, truth

VENDORS = "cheap", "fair", "dear"


def actions(env, predicate, *vendors):
    return [LAUNCH + env.catalog.poll_numbers[vendor, predicate] for vendor in vendors]


def firm_where(predicate, *right):
    """A test firm about which each vendor in turn is right, or proposes a wrong value."""

    def is_right(vendor, firm):
        opinion = said(vendor, predicate, firm)
        return opinion and getattr(opinion, "value", opinion).casefold() == truth(predicate, firm).casefold()

    asked = (f"l{number}" for number in range(2400 + (predicate == "ceo"), 3000, 3))
    return next(firm for firm in asked if [is_right(vendor, firm) for vendor in VENDORS[: len(right)]] == list(right))


@pytest.mark.filterwarnings("error")
def test_it_passes_the_checker():
    check_env(make(firms, render_mode="ansi", observation="responses", reward="log-loss", concurrency=None))


def test_a_recording_of_yes_and_no_has_no_further_blocks():
    assert list(make(observation="responses").task.observer.blocks)[-3:] == ["scores", "opinions", "belief"]
    assert list(make(firms).task.observer.blocks)[-1] == "intervals"


@pytest.mark.parametrize("predicate", ["industry", "ceo"])
def test_the_observation_shows_who_backs_the_leader(predicate):
    env, firm = make(firms, split="test", observation="responses"), firm_where(predicate, False, True, True)
    env.reset(options={"query": (predicate, firm), "max_spend": 20})
    seen, _, _, _, info = [env.step(action) for action in actions(env, predicate, *VENDORS)][-1]
    at, polls = env.task.observer.blocks, env.catalog.feature_poll[env.catalog.value_features]
    backing = {
        env.catalog.polls[poll].resource: side for poll, side in zip(polls, seen[at["agreement"]], strict=True) if side
    }
    assert backing == {"cheap": -1, "fair": 1, "dear": 1}
    assert seen[at["candidates"]][0] == pytest.approx(info["probability"]) == (seen[at["belief"]][0] + 1) / 2
    assert (info["verdict"], info["value"], info["truth"]) == ("answered", *[truth(predicate, firm)] * 2)


@pytest.mark.parametrize("predicate", ["industry", "ceo"])
@pytest.mark.parametrize("reward", ["margin", "log-loss"])
def test_a_right_value_is_rewarded_and_a_wrong_one_is_not(predicate, reward):
    env = make(firms, split="test", reward=reward)
    options = {"query": (predicate, firm_where(predicate, False, True)), "max_spend": 20}
    (wrong, right, _), info = play(env, actions(env, predicate, "cheap", "fair"), options=options)
    assert wrong < 0 < right
    if predicate == "ceo":  # before it is proposed, an open value has a chance of one in a thousand
        (right, _), info = play(env, actions(env, predicate, "fair"), options=options)
        chance = info["probability"]
        assert right == pytest.approx(2 * (chance - 0.001) if reward == "margin" else np.log(chance / 0.001))


def test_rewards_in_training_are_close_to_those_of_the_served_integrator_and_not_the_same():
    envs = PollingVecEnv(firms(), 300, max_spend=99)
    envs.seed(0), envs.reset()
    envs.step(envs.action_masks()[:, LAUNCH:].argmax(axis=1) + LAUNCH)
    task, labels, episode = envs.task, envs._batch.labels, envs._batch.episode
    gap = np.abs(
        task.score(labels, episode) - np.tanh(task.fit.odds_of_truth(episode, task.queries.label_codes[labels]) / 2)
    )
    assert all(0 < gap[episode.predicate == predicate].mean() < 0.06 for predicate in range(3))


def test_yes_and_no_and_silence_have_their_values_too():
    env = make(firms, split="test")
    assert play(env, [], options={"query": ("ceo", "l2401")})[1]["value"] is None
    _, info = play(env, actions(env, "listed", "dear"), options={"query": ("listed", "l2402"), "max_spend": 20})
    assert (info["value"], info["truth"]) == (info["verdict"] == "yes", truth("listed", "l2402"))


def test_the_render_shows_the_values_as_they_were_written():
    env, firm = make(firms, split="test", render_mode="ansi"), firm_where("ceo", True, True)
    env.reset(options={"query": ("ceo", firm), "max_spend": 20})
    assert env.render().splitlines()[-1].startswith("no value yet")
    for action in actions(env, "ceo", "cheap", "fair"):
        env.step(action)
    _, cheap, fair, last = env.render().splitlines()
    assert cheap.endswith(f"'ZOË {firm.upper()}'")
    assert fair.endswith(f"'Zoë {firm}' {said('fair', 'ceo', firm).confidence:.3g}")
    assert last.casefold().startswith(f"p('zoë {firm}') ")


def test_the_vector_form_and_a_served_callable_see_what_a_single_environment_does():
    settings, served = {"split": "test", "observation": "responses"}, []
    single, native = make(firms, **settings), gymnasium.make_vec(ID, 3, recording=firms(), **settings)
    options = {"query": ("ceo", "l2401"), "max_spend": 20}
    seen = [single.reset(options=options)[0]]
    native.reset(options=options)
    for action in sorted(actions(single, "ceo", *VENDORS), reverse=True):
        (observation, reward, *_), (observations, rewards, *_) = single.step(action), native.step(np.full(3, action))
        assert (observations[2], rewards[2]) == (pytest.approx(observation), pytest.approx(reward))
        seen.append(observation)

    def last_legal(observation, mask):
        served.append(observation)
        return np.flatnonzero(mask)[-1]

    one = firms().subset(firms().labels.instance == firms().instance_number("l2401"))
    assert run(single.policy(last_legal), one, max_spend=20).results()[0].candidates
    np.testing.assert_array_equal(served, seen)
