import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from askworld import QueryError
from askworld.plugins.yesrate import Belief
from askworld.plugins.yesrate.beliefs import UNIFORM, pack
from askworld.plugins.yesrate.rules import THRESHOLDS, VERDICTS, PrecisionBounds, make_rule

beliefs = st.builds(Belief, st.floats(0.01, 0.99), st.floats(0.1, 100), st.integers(0, 20), st.integers(0, 20))


def bounded(bounds):
    return PrecisionBounds([100] * len(bounds), bounds, bounds, (1, 1))


def backing(yes, no):
    """Each class's precision is bounded by this share of the threshold."""
    return {side: bounded([t * k for t in THRESHOLDS]) for side, k in (("yes", yes), ("no", no))}


def verdict(belief, backed=None, changes=0, **options):
    return VERDICTS[make_rule(options, backed or backing(1, 1), changes).judge(belief).verdict]


@given(beliefs)
def test_the_majority_is_that_of_three_draws(belief):
    assert belief.majority == pytest.approx(stats.betabinom.sf(1, 3, belief.alpha, belief.beta), abs=1e-9)


@given(beliefs, st.floats(0.5, 0.95), st.floats(0.01, 0.4), st.booleans())
def test_the_papers_predictor(belief, min_rate, delta, prior):
    used = belief.prior() if prior else belief
    theta = stats.beta(used.alpha, used.beta)
    expected = "yes" if theta.sf(min_rate) >= 1 - delta else "no" if theta.cdf(1 - min_rate) >= 1 - delta else "unknown"
    assert verdict(belief, min_rate=min_rate, delta=delta, prior=prior) == expected


@given(beliefs, st.sampled_from(["precision", "paper", "high-recall", "empirical", "empirical-p"]))
def test_one_pair_and_an_array_get_the_same_call(belief, name):
    rule = make_rule({"rule": name}, backing(1, 1))
    many = rule.judge(Belief(*np.array([[belief.mu], [belief.tau], [belief.yes], [belief.no]])))
    assert [float(part[0]) for part in many] == pytest.approx([float(part) for part in rule.judge(belief)])
    assert many.verdict[0] == rule.judge(belief).verdict


@pytest.mark.parametrize(
    ("yes", "no", "plain", "precise"),
    [
        (0, 0, "unknown", "unknown"),
        (1, 0, "yes", "unknown"),
        (2, 1, "yes", "yes"),
        (0, 3, "no", "no"),
        (2, 2, *["unknown"] * 2),
    ],
)
def test_the_baselines_see_only_the_votes(yes, no, plain, precise):
    belief = Belief(0.99, 100, yes, no)
    assert (verdict(belief, rule="empirical"), verdict(belief, rule="empirical-p")) == (plain, precise)


def test_high_recall_ignores_how_unsure_the_prior_is():
    assert verdict(Belief(0.7, 0.1), rule="high-recall") == "yes"
    assert verdict(Belief(0.7, 0.1), rule="paper") == "unknown"


def test_an_unbacked_class_is_unknown_until_a_pairs_own_votes_settle_it():
    backed = backing(0.9, 1)
    assert verdict(Belief(0.999, 5), backed) == "unknown"
    assert "cannot back a precision of 0.95 for 'yes'" in make_rule({}, backed).why_unknown(Belief(0.999, 5))
    assert verdict(Belief(0.001, 5), backed) == "no"
    assert verdict(Belief(0.9, 5, yes=12), backed) == "yes"
    assert verdict(Belief(0.999, 5), backed, precision={"yes": 0.8, "no": 0.95}) == "yes"


def test_sure_calls_never_pay_for_a_coin_toss():
    generous = dict.fromkeys(("yes", "no"), bounded([0.99] * len(THRESHOLDS)))
    assert verdict(Belief(0.4, 1, majority_at_fit=0.38), generous) == "unknown"


def test_later_votes_add_marginal_calls_only_while_the_promise_has_room():
    generous = dict.fromkeys(("yes", "no"), bounded([0.99] * len(THRESHOLDS)))
    vouched_for, doubtful = Belief(0.78, 2, majority_at_fit=0.81), Belief(0.7, 2, majority_at_fit=0.73)
    # 100 calls at 0.99 can carry 20 more at 0.75.
    assert verdict(doubtful.after(yes=1), generous, changes=20) == "yes"
    assert verdict(doubtful.after(yes=1), generous, changes=21) == "unknown"
    assert verdict(doubtful.after(yes=5), generous, changes=21) == "yes"
    assert verdict(vouched_for, generous, changes=21) == "yes"
    assert verdict(vouched_for.after(no=1), generous, changes=21) == "unknown"


def test_a_fitted_prior_is_never_stored_as_the_uniform_one():
    assert Belief.unpack_array(pack(np.zeros(1), np.log([2.0]), 0, 0), 0, 0).fitted.all()
    assert not Belief.unpack_array(UNIFORM, 0, 0).fitted


@pytest.mark.parametrize(
    "options",
    [
        {"precision": 95},
        {"precision": float("nan")},
        {"min_rate": 0.3},
        {"delta": 0.0},
        {"rule": "papr"},
        {"precision": 0.9, "delta": 0.1},
        {"rule": "empirical", "prior": True},
        {"precisoin": 0.9},
    ],
)
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises(QueryError):
        make_rule(options, backing(1, 1))
