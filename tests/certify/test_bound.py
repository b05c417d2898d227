import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from askworld.certify.bound import binomial_tail, certified_threshold, what_labels_certify
from askworld.certify.held_out import BeliefPaths
from askworld.core.arrays import logit, sigmoid
from askworld.core.query import Limits
from askworld.core.replay import replay
from tests.worlds import InOrder, noisy_world


@given(calls=st.integers(1, 12_000), rate=st.floats(0.001, 0.5), share=st.floats(0, 0.99))
def test_the_binomial_tail_is_scipys(calls, rate, share):
    errors = math.floor(calls * rate * share)
    found = binomial_tail(np.array([errors], float), np.array([calls], float), rate)
    assert found[0] == pytest.approx(binom.cdf(errors, calls, rate), rel=1e-4, abs=1e-12)


@pytest.mark.parametrize("boldness", [0.6, 1, 2])
def test_the_bound_fails_no_more_often_than_it_states_even_if_the_beliefs_are_off(boldness):
    rng = np.random.default_rng(0)
    population = rng.normal(0, 3, 100_000)
    certified = failed = 0
    for _ in range(200):
        odds = rng.choice(population, 1500)
        threshold = certified_threshold(boldness * odds, rng.random(1500) < sigmoid(odds), np.arange(1500), 0.93)
        if threshold < math.inf:
            certified += 1
            failed += sigmoid(population[boldness * population >= threshold]).mean() < 0.93
    assert certified >= 180
    assert failed <= 20


def test_forty_five_right_calls_certify_95_percent_and_forty_four_do_not():
    for count, threshold in (45, 0), (44, math.inf):
        assert certified_threshold(np.full(count, 5.0), np.ones(count, bool), np.arange(count), 0.95) == threshold


def test_calls_that_err_together_count_as_fewer():
    odds, right = np.full(400, 5.0), np.arange(400) >= 10
    assert certified_threshold(odds, right, np.arange(400), 0.95) == 0
    assert certified_threshold(odds, right, np.arange(400) // 10, 0.95) == math.inf


@pytest.mark.parametrize("instances", [1, 10, 44])
def test_the_instance_is_the_unit_even_when_no_call_is_wrong(instances):
    assert certified_threshold(np.full(440, 5.0), np.ones(440, bool), np.arange(440) % instances, 0.95) == math.inf


def test_the_preview_says_what_labels_can_show_and_how_many_are_needed():
    line = what_labels_certify(20, 300, (0.95, 0.95))
    assert '0.891 for "yes" and 0.992 for "no"' in line
    assert line.count("needs at least 45") == 1


@pytest.mark.parametrize("levels", [(0.5, -2), (2, -0.25), (50, -50)])
def test_a_stored_path_ends_where_a_run_with_that_stopping_rule_does(levels):
    recording = noisy_world(300)
    paths = BeliefPaths.of(replay(InOrder(), recording, Limits(concurrency=1)))
    stopped = replay(InOrder(), recording, Limits(30, np.inf, 1, np.inf, *sigmoid(np.array(levels))))
    assert paths.stopped(*levels)[0] == pytest.approx(logit(stopped.belief), abs=1 / 256)
