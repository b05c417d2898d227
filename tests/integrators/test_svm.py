import numpy as np
import pytest

from askworld.core.arrays import sigmoid
from askworld.core.errors import ModelError
from askworld.core.metrics import calibration_error
from askworld.core.query import Limits
from askworld.core.replay import replay
from askworld.integrators import load_integrator
from askworld.integrators.svm_training import fit_svm
from tests.agents.worlds import accuracy, messy_world, run
from tests.worlds import InOrder, noisy_world, recording_of


def polling_all(integrator):
    policy = InOrder()
    policy.integrator = integrator
    return policy


@pytest.mark.parametrize("max_spend", [2, 4, 12])
def test_beliefs_are_calibrated_on_partial_evidence(max_spend):
    world = noisy_world(4000, test_share=0.5)
    result = run(polling_all(fit_svm(world.training(), 0).integrator), world, max_spend=max_spend)
    assert calibration_error(result.recording.labels.truth, result.belief) < 0.06


def test_no_opinion_is_evidence_and_not_polled_is_not():
    truth = np.arange(400) % 2 == 0
    world = recording_of(truth, {"kb": np.where(truth, 1.0, np.nan)})
    policy = polling_all(fit_svm(world.training(), 0).integrator)
    assert accuracy(run(policy, world)) == 1
    assert run(policy, world).belief[1] < 0.05
    assert run(policy, world, max_spend=0).belief == pytest.approx(0.5, abs=0.02)


def test_the_scale_and_origin_of_scores_do_not_matter():
    rng = np.random.default_rng(0)
    truth = rng.random(400) < 0.5
    scores = np.where(rng.random(400) < 0.2, np.nan, truth + rng.normal(size=400))
    worlds = [
        recording_of(truth, {"only": moved}) for moved in (scores, scores * 1e-6, scores * 1e300, scores * 50 + 1e6)
    ]
    first, *others = [run(polling_all(fit_svm(world.training(), 0).integrator), world).belief for world in worlds]
    assert all(other == pytest.approx(first, abs=1e-3) for other in others)


def test_a_sentinel_does_not_flatten_the_other_scores():
    rng = np.random.default_rng(0)
    truth = rng.random(200) < 0.5
    scores = np.r_[1e12, -1e12, truth[2:] + rng.normal(0, 0.2, 198)]
    world = recording_of(truth, {"only": scores})
    assert accuracy(run(polling_all(fit_svm(world.training(), 0).integrator), world)) > 0.9


def test_held_out_evidence_is_that_of_the_machine_without_the_fold():
    svm = fit_svm(messy_world().training(), 0)
    rows = np.flatnonzero(svm.fold == 2)
    blind, seeing = (
        replay(polling_all(machine), svm.recording.subset(rows), Limits()).belief
        for machine in (svm.without_fold[2], svm.integrator)
    )
    held_out = sigmoid(svm.held_out_log_odds(rows, svm.recording.answered()[rows]))
    assert np.abs(held_out - blind).max() < 0.01 < np.abs(held_out - seeing).max()


def test_noise_that_a_machine_memorises_earns_no_reward():
    rng = np.random.default_rng(0)
    truth = rng.random(120) < 0.5
    world = recording_of(truth, {f"r{number}": rng.normal(size=120) for number in range(80)}, test_share=0)
    svm = fit_svm(world, 0)
    held_out = svm.held_out_log_odds(np.arange(120), world.answered())
    assert np.abs(sigmoid(held_out) - 0.5).mean() < 0.15
    assert svm.margin_gains().sum() < 0.2


def test_an_unknown_kind_is_named():
    with pytest.raises(ModelError, match="unknown integrator 'os:system'"):
        load_integrator({"kind": "os:system"}, messy_world().catalog)
