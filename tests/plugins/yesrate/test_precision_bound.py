"""The bound is checked against crowds whose truth differs from the priors in a known way."""

import numpy as np
import pytest

from askworld.plugins.yesrate import Belief
from askworld.plugins.yesrate.precision_bound import cap_by_gold, measure_bounds
from askworld.plugins.yesrate.rules import THRESHOLDS


def world(*, tau, believed_tau, votes, overconfidence=1.0, size=40_000):
    """Beliefs about some pairs, and the true chance that each one's majority says yes."""
    random = np.random.default_rng(0)
    logit = random.normal(0, 3, size)
    mu, believed = 1 / (1 + np.exp(-logit)), 1 / (1 + np.exp(-logit * overconfidence))
    theta = random.beta(mu * tau, (1 - mu) * tau)
    cast = votes * (random.random(size) < 0.3)
    yes = random.binomial(cast, theta)
    return Belief(believed, np.full(size, float(believed_tau)), yes, cast - yes), 3 * theta**2 - 2 * theta**3


def precision_of_calls(backing, pairs, truth):
    return truth[pairs.majority > THRESHOLDS[backing.level(0.95)]].mean()


@pytest.mark.parametrize("votes", [1, 3])
@pytest.mark.parametrize(("tau", "believed_tau"), [(4, 4), (0.2, 10), (50, 1)])
@pytest.mark.parametrize("overconfidence", [1, 1.5])
def test_the_promise_holds_when_the_priors_are_wrong(votes, tau, believed_tau, overconfidence):
    pairs, truth = world(tau=tau, believed_tau=believed_tau, votes=votes, overconfidence=overconfidence)
    assert 0.95 <= precision_of_calls(measure_bounds(pairs, pairs[pairs.votes > 0]), pairs, truth) < 0.99


def test_only_repeated_votes_narrow_down_tau():
    for votes, factors in (1, (1 / 64, 64)), (3, (0.5, 2)):
        pairs, _ = world(tau=4, believed_tau=4, votes=votes)
        assert measure_bounds(pairs, pairs[pairs.votes > 0]).tau_factors == factors


def test_a_handful_of_votes_backs_nothing():
    pairs, _ = world(tau=4, believed_tau=4, votes=1)
    assert measure_bounds(pairs, pairs[pairs.votes > 0][:20]).level(0.95) is None


def test_gold_can_withdraw_a_promise_and_never_widens_one():
    pairs, truth = world(tau=4, believed_tau=4, votes=3)
    backing = measure_bounds(pairs, pairs[pairs.votes > 0])
    assert cap_by_gold(backing, pairs, np.ones(len(truth), bool)).level(0.95) == backing.level(0.95)
    assert cap_by_gold(backing, pairs, np.arange(len(truth)) % 10 > 0).level(0.95) is None


def test_votes_that_weigh_little_back_less_and_say_nothing_of_tau():
    pairs, _ = world(tau=4, believed_tau=4, votes=3, size=4_000)
    light = Belief(pairs.mu, pairs.tau, pairs.yes * 0.05, pairs.no * 0.05)
    whole, weighted = (measure_bounds(pairs, votes[votes.votes > 0]) for votes in (pairs, light))
    assert whole.level(0.95) < weighted.level(0.95)
    assert weighted.tau_factors == (1 / 64, 64)
