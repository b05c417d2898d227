"""Spammers are discounted, and honest voters are not, however much they disagree. The crowds are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from askworld.plugins.yesrate.learning import voter_kinds, weighing
from askworld.plugins.yesrate.simulation import SPAM_KINDS, simulate, spoil
from tests.plugins.yesrate.crowds import ballots, counted, tallies, tally, texts

CROWD = simulate(400, 6, voted=0.9, mean_votes=3, signal=3.5, bias=-0.5)
LOG = ballots(CROWD, voters=40)


def fit(kb, log):
    kb.add(log, entities=texts(CROWD))
    kb.fit()
    return {int(voter.voter): voter for voter in kb.voters()}


def with_spam(log, kinds):
    """Voter n is a spammer of the n-th kind."""
    log = log.copy()
    for voter, kind in enumerate(kinds):
        log.loc[log.voter == voter, "vote"] = spoil(log.vote[log.voter == voter].to_numpy(), kind, seed=voter)
    return log


def scores(kb):
    rows, columns = np.indices(CROWD.gold.shape).reshape(2, -1)
    names = {"entity": np.char.mod("e%d", rows), "attribute": np.char.mod("a%d", columns)}
    return kb.evaluate(pd.DataFrame(names | {"label": CROWD.gold.ravel()})).scores["precision (chosen)"]


def test_each_kind_of_spammer_is_named_and_counts_for_nothing(empty):
    kinds = SPAM_KINDS * 4
    voters = fit(empty, with_spam(LOG, kinds))
    assert [voters[number].kind for number in range(40)] == [*kinds, *["honest"] * 24]
    assert tallies(empty) == counted(LOG[LOG.voter >= 16])
    assert all(score.precision >= 0.95 and score.recall > 0.2 for score in scores(empty).values())
    contrary, honest = voters[kinds.index("contrary")], voters[39]
    assert contrary.evidence < -5 < 5 < honest.evidence
    assert 1 - contrary.agreement == pytest.approx(contrary.expected_agreement, abs=0.1)
    assert honest.yes_share == pytest.approx(honest.expected_yes, abs=0.1)

    # Voters whom the fit did not see count as the crowd's share of honest ones, and spammers stay discounted.
    empty.vote("new", "a0", True, voter="newcomer")
    empty.vote("new", "a0", False, voter="0")
    assert tally(empty, "new", "a0") == (pytest.approx(0.6, abs=0.1), 0)
    empty.remove_voter("0")
    assert empty.last_fit.discounted_voters == 16
    empty.remove_voter("39")
    assert (empty.last_fit, tally(empty, "new", "a0")) == (None, (1, 0))


def test_spam_that_hides_the_crowds_signal_does_not_pass_for_lenience(empty):
    log = ballots(simulate(500, 8, voted=0.6, signal=1.5, bias=-2.5), voters=20)
    voters = fit(empty, with_spam(log, ["contrary"] * 8))
    assert [voters[number].weight for number in range(20)] == [0] * 8 + [1] * 12


def test_named_spammers_are_judged_against_the_anonymous_votes(empty):
    log = with_spam(LOG, ["always yes", "always yes", "contrary"])
    voters = fit(empty, log.assign(voter=log.voter.where(log.voter < 3)))
    assert [voter.weight for voter in voters.values()] == [0, 0, 0]


def test_minorities_and_strict_or_lenient_voters_count_in_full(empty):
    log, random = LOG.copy(), np.random.default_rng(0)
    theta = CROWD.theta[log.entity.str[1:].astype(int), log.attribute.str[1:].astype(int)].clip(0.01, 0.99)
    log["vote"] = random.random(len(log)) < expit(logit(theta) + np.linspace(-1.5, 1.5, 40)[log.voter])
    log["vote"] ^= (log.voter % 3 == 0) & log.attribute.isin(["a0", "a1"])
    log = log[(log.voter != 0) | (log.attribute == "a0")]  # One of the minority is asked about nothing else.
    assert {voter.weight for voter in fit(empty, log).values()} == {1}


def test_the_promise_holds_when_voters_have_too_few_votes_to_be_sure_of(empty):
    voters = fit(empty, with_spam(ballots(CROWD, voters=1_200), ["always yes"] * 400))
    assert sum(voter.kind == "doubtful" for voter in voters.values()) > 30
    assert all(score.precision >= 0.95 and score.recall > 0.15 for score in scores(empty).values())


def test_where_votes_cannot_be_predicted_nobody_is_discounted(empty):
    voter = np.arange(12_000) % 6
    said_yes = np.random.default_rng(0).random(len(voter)) < 0.3 + 0.07 * voter
    empty.add(pd.DataFrame({"task": np.arange(len(voter)) // 2, "worker": voter, "label": said_yes}))
    empty.fit()
    assert {voter.weight for voter in empty.voters()} == {1}


def test_a_large_crowd_is_judged_on_a_sample_in_pieces(empty, monkeypatch):
    monkeypatch.setattr(weighing, "JUDGED_VOTES", 1_000)
    monkeypatch.setattr(voter_kinds, "_CHUNK", 500)
    voters = fit(empty, with_spam(LOG, ["contrary", "always no"] * 3))
    assert [voters[number].weight for number in range(40)] == [0] * 6 + [1] * 34


@pytest.mark.parametrize("said", [(1, 0), (1,) * 500])
def test_a_lone_voter_is_trusted(empty, said):
    empty.add(pd.DataFrame({"task": range(len(said)), "worker": "ann", "label": said}))
    assert np.isfinite(empty.fit().loss)
    assert empty.voters()[0][:4] == ("ann", "honest", 1, len(said))


def test_the_chances_of_all_possible_votes_sum_to_one_for_every_kind():
    outcomes = np.indices((2,) * 4).reshape(4, -1).T.astype(bool)
    likelihoods = voter_kinds.VoterLikelihoods(np.arange(64) // 4, np.tile([0, 0, 1, 2], 16), outcomes.ravel())
    assert np.exp(likelihoods(np.tile([-3, 0.5, 1, 9], 16))).sum(axis=0) == pytest.approx(1, abs=1e-5)
