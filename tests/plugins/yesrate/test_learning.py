from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.sparse import csr_array

from askworld import DataError, ModelError, YesRateKB
from askworld.plugins.yesrate.crowd import CrowdData
from askworld.plugins.yesrate.learning import paper, priors
from askworld.plugins.yesrate.learning.batch import CrossFitted, EntityBatch, log_evidence
from askworld.plugins.yesrate.learning.text import Vocabulary
from askworld.plugins.yesrate.settings import FitSettings
from askworld.plugins.yesrate.simulation import simulate
from tests.plugins.yesrate.crowds import COLD, beliefs, counts, fit_to

VARIANTS = [("ml", "raw"), *((network, encoding) for network in ("av", "iav") for encoding in ("raw", "maj", "prob"))]


def batch_of(crowd):
    yes, no = (torch.tensor(part, dtype=torch.float32) for part in (crowd.yes, crowd.no))
    ids = torch.arange(len(yes))
    text = Vocabulary(crowd.texts, 1_000).encode(crowd.texts)
    return EntityBatch(ids, text, yes, no, ids[:, None] + torch.arange(yes.shape[1]))


def with_votes(batch, pair, yes, no):
    changed = replace(batch, yes=batch.yes.clone(), no=batch.no.clone())
    changed.yes[pair], changed.no[pair] = yes, no
    return changed


def test_the_loss_is_the_beta_binomial_evidence():
    output = torch.tensor([np.log(0.7 / 0.3), np.log(5.0)])
    evidence = log_evidence(output, torch.tensor(3.0), torch.tensor(1.0)).exp()
    assert 4 * float(evidence) == pytest.approx(stats.betabinom.pmf(3, 4, 3.5, 1.5))


@pytest.mark.parametrize(("network", "encoding"), VARIANTS)
def test_own_votes_never_reach_a_prior_through_inputs_or_weights(network, encoding, monkeypatch):
    monkeypatch.setattr(paper, "MAX_ROUNDS", 2)
    batch, outputs = batch_of(simulate(40, 3, voted=1)), []
    for votes in (50, 0), (0, 50):
        changed = with_votes(batch, (7, 1), *votes)
        torch.manual_seed(0)
        train = partial(paper.PaperNetwork, settings=FitSettings(network, encoding))
        outputs.append(CrossFitted(train, changed, folds=3)(changed))
    assert torch.equal(outputs[0][7, 1], outputs[1][7, 1])
    assert not torch.equal(outputs[0][7, 0], outputs[1][7, 0])


@pytest.mark.parametrize(("network", "encoding"), VARIANTS[1:])
def test_training_sees_alien_votes_and_not_its_own(network, encoding):
    batch = batch_of(simulate(40, 3, voted=1))
    model = paper.PaperNetwork(batch, FitSettings(network, encoding))
    prior = partial(model.for_pairs, rows=torch.tensor([7]), attributes=torch.tensor([1]))
    assert torch.equal(prior(with_votes(batch, (7, 1), 9, 0)), prior(with_votes(batch, (7, 1), 0, 9)))
    assert not torch.equal(prior(with_votes(batch, (7, 0), 9, 0)), prior(with_votes(batch, (7, 0), 0, 9)))
    unvoted = with_votes(batch, (7, 1), 0, 0)
    assert torch.allclose(prior(batch)[0], model(unvoted)[7, 1], atol=1e-5)


def test_own_votes_never_reach_the_default_networks_experts(crowd):
    """Its head is shared by all pairs, so a vote moves its own prior no more than it moves a stranger's."""
    experts, outputs = [], []
    for votes in (30, 0), (0, 30):
        yes, no = crowd.yes[:200].astype(np.float32), crowd.no[:200].astype(np.float32)
        yes[70, 1], no[70, 1] = votes
        fitted = priors.PriorModel(
            CrowdData(crowd.texts[:200], list("abcdefghijkl"), csr_array(yes), csr_array(no), np.arange(200)),
            FitSettings(),
        )
        batch = fitted._batch(np.arange(200))
        experts.append(fitted._network._base_models(batch))
        outputs.append(fitted._network(batch)[..., 0].sigmoid())
    assert torch.equal(experts[0][70, 1], experts[1][70, 1])
    moved = (outputs[0] - outputs[1]).abs()
    assert moved[70, 1] < min(0.02, moved[100:].max())


@pytest.mark.parametrize("network", ["ml", "av", "iav"])
def test_the_papers_networks_learn(network, tmp_path):
    fit = fit_to(simulate(500, 4, voted=0.9, signal=4), tmp_path, network=network)
    assert fit.loss < 0.9 * fit.base_loss


def test_zeroing_the_alien_votes_leaves_only_the_text():
    batch = batch_of(simulate(40, 3, voted=1))
    model = paper.PaperNetwork(batch, FitSettings("av", "prob", zero_alien_votes=True))
    assert torch.equal(model(batch), model(batch.without(batch.voted)))


def test_the_papers_sizes(monkeypatch):
    tower = paper.PriorMLP(FitSettings("av", preset="paper"), tokens=10, attributes=70, base=torch.full((70,), 0.5))
    assert tower.embeddings.shape == (10, 285)
    assert [layer[0].out_features for layer in tower.layers] == [500] * 5
    with pytest.raises(ModelError, match="over the limit"):
        paper.PaperNetwork(batch_of(simulate(10, 200)), FitSettings("iav", preset="paper"))


def test_intervals_cover_the_true_yes_rates(kb, crowd):
    belief = beliefs(kb, crowd.theta.shape)
    low, high = belief.interval(0.9)
    assert ((low <= crowd.theta) & (crowd.theta <= high)).mean() == pytest.approx(0.9, abs=0.03)


def test_an_entity_with_text_and_no_votes_gets_a_prediction(kb, crowd):
    predicted = beliefs(kb, (COLD, 12)).yes_rate
    assert np.corrcoef(predicted.ravel(), crowd.theta[:COLD].ravel())[0, 1] > 0.6


def test_entities_outside_the_training_sample_are_scored_as_well(tmp_path, crowd, kb, monkeypatch):
    monkeypatch.setattr(priors, "TRAINING_ENTITIES", (350, 350))
    monkeypatch.setattr(priors, "BLOCK_ENTITIES", 256)
    assert fit_to(crowd, tmp_path).loss < 1.1 * kb.last_fit.loss


def test_pairs_unlike_any_that_were_voted_on_get_no_call(tmp_path):
    crowd = simulate(200, 10, voted=0.8, bias=4, signal=0.5)
    for votes in crowd.yes, crowd.no:
        votes[:100, 5:] = votes[100:, :5] = 0
    fit_to(crowd, tmp_path)
    with YesRateKB(tmp_path / "votes.kb") as kb:
        called = [int(call.entity[1:]) for call in kb.query("a0", precision=0.9)]
        assert len(called) > 50
        assert max(called) < 100
        assert "unlike any pair with votes" in kb.lookup("e150", "a0").reason


@pytest.mark.parametrize(
    "rows",
    [
        [("x", "cosy", 1, 0), ("y", "cosy", 1, 0)],
        [("x", "cosy", 0, 1), ("x", "loud", 0, 2), ("東京", "dim", 0, 0)],
        [("x", "cosy", 10**9, 3), ("y", "loud", 1, 1), ("z", "cosy", 0, 1)],
    ],
)
def test_tiny_and_lopsided_crowds_fit_and_back_no_weak_call(tmp_path, rows):
    with YesRateKB(tmp_path / "votes.kb", create=True) as kb:
        kb.add(counts(*rows))
        assert np.isfinite(kb.fit().loss)
        assert kb.lookup(*rows[1][:2]).verdict == "unknown"
        assert kb.evaluate().gold_labels == 0


def test_fitting_needs_votes_and_sensible_settings(tmp_path):
    with YesRateKB(tmp_path / "votes.kb", create=True) as kb:
        with pytest.raises(DataError, match="needs votes"):
            kb.fit()
        for settings in {"network": "cnn"}, {"encoding": "maj"}, {"preset": "paper"}, {"seed": -1}:
            with pytest.raises(ModelError):
                kb.fit(**settings)
