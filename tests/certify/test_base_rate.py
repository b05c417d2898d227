import numpy as np
import pytest

from askworld.certify.base_rate import BaseRates, Shift
from askworld.core.arrays import logit, sigmoid


def seen(rates, rate, count, predicate=0, prior=0.5):
    rng = np.random.default_rng(count)
    beliefs = sigmoid(2 * (2 * (rng.random(count) < rate) - 1 + rng.normal(size=count)) + logit(prior))
    for part in np.array_split(beliefs, max(1, count // 32)):
        rates = rates.after(np.full(len(part), predicate), part)
    return rates


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.8])
def test_the_base_rate_is_found_from_beliefs_alone(rate):
    assumed, low, high = seen(BaseRates.start(np.array([0.5])), rate, 3000).shift(0)
    assert sigmoid(assumed) == pytest.approx(rate, abs=0.025)
    assert low - 1 / 8 <= logit(rate) <= high + 1 / 8


def test_asking_only_a_rare_predicate_is_not_a_shift():
    assert seen(BaseRates.start(np.array([0.1, 0.9])), 0.1, 3000, prior=0.1).shift(0) == Shift()


def test_a_base_rate_that_falls_is_followed_within_a_hundred_queries():
    rates = seen(BaseRates.start(np.array([0.5])), 0.5, 8000)
    assert rates.shift(0) == Shift()
    assert seen(rates, 0.05, 96).shift(0).low < logit(0.06)


def test_other_predicates_only_tighten_and_only_until_it_shows_that_it_is_unlike_them():
    rates = seen(BaseRates.start(np.array([0.5, 0.5])), 0.05, 2000)
    assumed, low, high = rates.shift(1)
    assert (assumed, low < -2.5, high) == (0, True, 0)
    assert seen(seen(rates, 0.5, 200, predicate=1), 0.05, 500).shift(1) == Shift()


def test_a_few_dozen_sure_beliefs_do_not_free_a_predicate_from_its_callers_base_rate():
    rates = seen(BaseRates.start(np.array([0.5, 0.5])), 0.1, 300)
    assert seen(seen(rates, 0.7, 30, predicate=1), 0.1, 200).shift(1).low < -1


def test_many_predicates_with_few_queries_each_show_their_common_base_rate_together():
    rng, rates = np.random.default_rng(0), BaseRates.start(np.full(25, 0.5))
    beliefs = sigmoid(2 * (2 * (rng.random(800) < 0.1) - 1 + rng.normal(size=800)))
    for part in np.array_split(np.arange(800), 25):
        rates = rates.after(part % 25, beliefs[part])
    lows = [rates.shift(predicate).low for predicate in range(25)]
    assert -3.5 < min(lows) <= max(lows) <= logit(0.1)  # each one's own 32 queries leave it open down to -5
