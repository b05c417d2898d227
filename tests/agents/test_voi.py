from dataclasses import replace

import numpy as np
import pytest

import askworld
from askworld.core.metrics import calibration_error
from askworld.core.query import Limits
from askworld.core.replay import replay
from askworld.core.status import ERROR
from tests.trained import f1, noisy
from tests.worlds import recording_of, signpost_world

NOISE, WEAK, FAIR, STRONG = range(4)


@pytest.fixture(scope="module")
def policy():
    return noisy()[0].policy


@pytest.fixture
def test():
    return noisy()[1].testing()


def best_f1(recording, polls):
    """The Bayes classifier of the noisy world, on those polls."""
    strength = np.array([0, 0.6, 1, 2])[polls]
    says_yes = recording.scores[recording.labels.instance][:, polls] @ strength > 0
    return 2 * np.mean(says_yes & recording.labels.truth) / (says_yes.mean() + recording.labels.truth.mean())


def test_with_no_budget_it_matches_the_bayes_classifier_and_is_calibrated(policy, test):
    run = replay(policy, test, Limits())
    assert f1(run, test) > best_f1(test, [WEAK, FAIR, STRONG]) - 0.005
    assert calibration_error(test.labels.truth, run.belief) < 0.02


def test_reacting_to_responses_beats_a_fixed_set_that_costs_more(policy, test):
    run = replay(policy, test, Limits(mean_spend=6))
    assert run.spent.mean() == pytest.approx(6, rel=0.1)
    assert f1(run, test) > best_f1(test, [STRONG]) - 0.01
    assert np.mean(run.launches.poll == NOISE) < 0.03


def test_under_a_cap_it_leaves_room_for_the_strong_poll(policy, test):
    assert f1(replay(policy, test, Limits(max_spend=8)), test) > best_f1(test, [STRONG]) - 0.005


def test_it_launches_together_only_when_time_is_short(policy, test):
    hurried, calm = (replay(policy, test, Limits(deadline, mean_spend=6)) for deadline in (0.42, 30))
    assert f1(replay(policy, test, Limits(0.42)), test) > best_f1(test, [WEAK, FAIR, STRONG]) - 0.01
    assert hurried.launches.started[hurried.launches.poll == STRONG].mean() < 0.08
    assert calm.launches.started[calm.launches.poll == STRONG].mean() > 0.15


@pytest.mark.parametrize("fault", ["unavailable", "failing", "hanging"])
def test_it_plans_around_a_lost_resource(policy, test, fault):
    outcome, seconds = test.outcome.copy(), test.seconds.copy()
    if fault == "failing":
        outcome[:, FAIR] = ERROR
    if fault == "hanging":
        seconds[:, FAIR] = 1e6
    available = np.arange(4) != FAIR if fault == "unavailable" else None
    scores = np.where(np.arange(4) == FAIR, np.nan, test.scores)
    run = replay(policy, replace(test, outcome=outcome, seconds=seconds, scores=scores), Limits(), available)
    assert f1(run, test) > best_f1(test, [WEAK, STRONG]) - 0.01


def test_prices_in_other_units_change_nothing(policy, test):
    cents = {
        name: replace(terms, cost=terms.cost._replace(price=128 * terms.cost.price))
        for name, terms in test.resources.items()
    }
    dear = replay(policy, replace(test, resources=cents), Limits(mean_spend=128 * 4))
    assert np.array_equal(dear.spent, 128 * replay(policy, test, Limits(mean_spend=4)).spent)


def test_it_buys_the_cheap_poll_that_only_says_which_costly_one_matters():
    recording = signpost_world()
    policy, test = askworld.train(recording).policy, recording.testing()
    for limits in Limits(max_spend=5), Limits(mean_spend=5.2):
        assert f1(replay(policy, test, limits), test) > 0.98


def test_it_finds_a_sharp_threshold_in_huge_skewed_scores_among_free_and_silent_polls():
    rng = np.random.default_rng(0)
    reading = rng.lognormal(0, 3, 800)
    scores = {"reading": 1e15 + reading * 1e3, "silent": np.full(800, np.nan), "wild": 1e300 * rng.normal(size=800)}
    recording = recording_of(reading > 20, scores, price=dict.fromkeys(scores, 0), seconds=dict.fromkeys(scores, 0))
    policy, test = askworld.train(recording).policy, recording.testing()
    assert f1(replay(policy, test, Limits()), test) > 0.97
    priced = {name: replace(terms, cost=askworld.Cost(0, 5)) for name, terms in test.resources.items()}
    assert f1(replay(policy, replace(test, resources=priced), Limits()), test) > 0.97


def test_the_same_seed_gives_the_same_file_even_from_a_handful_of_labels(tmp_path):
    recording = recording_of([True, False] * 3, {"only": [1.0, np.nan] * 3}, test_share=0)
    for name in "ab":
        askworld.train(recording, seed=7).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert f1(replay(askworld.Model.load(tmp_path / "a").policy, recording, Limits()), recording) == 1
