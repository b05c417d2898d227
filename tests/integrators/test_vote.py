import numpy as np
import pytest

import askworld
from askworld.agents.baselines.fan_out import FanOut
from askworld.core.metrics import calibration_error
from askworld.integrators.mixed_training import fit_integrator
from tests.agents.worlds import run
from tests.ballots import are_right, firms, values_world, witnessed, witnesses

KINDS = pytest.mark.parametrize("choices", [(), tuple("abcdefgh")], ids=["open", "choice"])


def polling_all(world, **limits):
    return run(FanOut().fit(world.training(), 0), world, **limits)


@KINDS
def test_a_lone_response_is_as_likely_as_its_confidence_has_proved(choices):
    chance = np.random.default_rng(1).uniform(0.4, 1, 4000)
    result = polling_all(witnessed({"only": chance}, count=4000, choices=choices, confidence={"only": 1e3 * chance**4}))
    assert np.abs(result.belief - chance[3000:]).mean() < 0.04


@KINDS
def test_one_good_source_outweighs_a_poor_one_and_agreement_adds_up(choices):
    result = polling_all(witnessed({"poor": 0.4, "fair": 0.6, "good": 0.85}, choices=choices))
    assert are_right(result).mean() > 0.85
    assert calibration_error(are_right(result), result.belief) < 0.05
    assert result.belief.max() > 0.97


def test_copies_are_not_taken_for_witnesses():
    truth, said, _ = witnesses({"source": 0.7})
    result = polling_all(values_world(truth, dict.fromkeys("abcd", said["source"])))
    assert result.belief == pytest.approx(0.7, abs=0.04)


def test_what_is_not_proposed_is_none_of_these_or_goes_to_the_other_choices():
    unlimited, four = (polling_all(witnessed({"a": 0.6, "b": 0.6}, choices=each)) for each in ((), tuple("wxyz")))
    differ = unlimited.candidates.probability[:, 1] > 0
    assert 1 - unlimited.candidates.probability[differ].sum(axis=1) == pytest.approx(0.16 / 0.64, abs=0.06)
    assert four.candidates.probability.sum(axis=1) == pytest.approx(1)


def test_with_no_opinion_a_choice_falls_back_on_the_commonest():
    truth = np.random.default_rng(0).choice(["rare", "usual"], 800, p=[0.2, 0.8])
    result = polling_all(
        values_world(truth, {"half": np.where(np.arange(800) % 2, truth, None)}, choices=("rare", "usual"))
    )
    (value, probability), _ = result.results()[0].candidates
    assert (value, probability) == ("usual", pytest.approx(0.8, abs=0.05))


def test_held_out_ballots_come_from_a_vote_that_never_saw_the_label():
    many = tuple(map(str, range(100)))
    train = witnessed({"guess": 0.5}, count=200, choices=many).training()
    fit, rows = fit_integrator(train, 0), np.arange(150)
    right = train.value_codes(train.labels.instance)[:, 0] == train.label_codes
    held_out = fit.vote.ballots.weight[:, 0]
    own = fit.integrator.ballots(train.labels.predicate, train.scores[rows], train.value_codes(rows)).weight[:, 0]
    assert np.corrcoef(own, right)[0, 1] > 0.5
    assert abs(np.corrcoef(held_out, right)[0, 1]) < 0.25


def test_one_fit_serves_all_three_kinds_and_its_file_holds_no_open_value(tmp_path):
    askworld.train(firms(), "fan-out").save(tmp_path / "model")
    policy = askworld.Model.load(tmp_path / "model").policy
    result = run(policy, firms())
    assert min(np.bincount(result.predicate, are_right(result)) / 200) > 0.9
    codes = set(policy.integrator.vote.voters.choice_code.tolist())
    assert codes == {0, *firms().catalog.questions["industry"].choices}


def test_a_question_that_has_no_training_label_leaves_a_plain_svm():
    listed = firms().subset(firms().labels.predicate == firms().catalog.predicate_number("listed"))
    model = askworld.train(listed, "waterfall")
    assert model.policy.integrator.state()["kind"] == "svm"
