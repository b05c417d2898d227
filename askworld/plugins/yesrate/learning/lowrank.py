"""The default network: low-rank factors and a regression on words, joined by a small head.

The two base models are cross-fitted, so the head learns from held-out votes how far to trust each.
"""

import math

import torch
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from .batch import CrossFitted, EntityBatch, base_rates, log_evidence, sparse_product
from .factors import FactorModel, Ridge, mackay_factor
from .text import Vocabulary

TOPICS = 256
TEXT_PENALTY = 0.7
NAME_PENALTY = 4.0
WORD_PENALTY = 1.5
HEAD_PENALTY = 4.0
# Votes on one pair are correlated, so the base models count each extra one as less than a whole vote.
VOTE_CORRELATION = 0.3
# Where no pair has two votes, nothing moves τ from here.
DEFAULT_TAU = 4.0


class LowRankNetwork:
    """Maps a batch to each pair's logit μ and log τ."""

    def __init__(self, sample: EntityBatch, attributes: list[str], folds: int) -> None:
        device = sample.yes.device
        names = Vocabulary(attributes, TOPICS * 8).encode(attributes)
        topics = _topics(sample.text, device)
        texts = Ridge(sparse_product(sample.text, topics), TEXT_PENALTY)
        similar = Ridge(sparse_product(names, _topics(names, device)), NAME_PENALTY)
        self._base_models = CrossFitted(lambda batch: _BaseModels(batch, topics, texts, similar), sample, folds)
        voted = sample.voted
        self._head = _train_head(_features(self._base_models(sample)[voted]), sample.yes[voted], sample.no[voted])

    def __call__(self, batch: EntityBatch) -> Tensor:
        return _head(_features(self._base_models(batch)), self._head)


class _BaseModels:
    """Five numbers a pair: the factors' logit and its deviation, the base rate, the words' lift, other attributes."""

    def __init__(self, batch: EntityBatch, topics: Tensor, texts: Ridge, names: Ridge) -> None:
        yes, total = _discounted(batch)
        self._ids = batch.ids
        self._base = base_rates(yes, total)
        self._words = _word_weights(batch.text, yes - total * self._base, total)
        self._factors = FactorModel(yes, total, self._base, texts, names)
        slopes, self._intercept = texts.coefficients(self._factors.entities)
        self._token_factors = topics @ slopes

    def __call__(self, batch: EntityBatch) -> Tensor:
        centres = sparse_product(batch.text, self._token_factors) + self._intercept
        # The regression has seen the training entities; they keep their left-out centres.
        place = torch.searchsorted(self._ids, batch.ids).clamp_max(len(self._ids) - 1)
        seen = self._ids[place] == batch.ids
        centres[seen] = self._factors.centres[place[seen]]
        mean, variance = self._factors.logits(centres, *_discounted(batch))
        base = self._base.logit().expand_as(mean)
        lift = sparse_product(batch.text, self._words)
        logit = mean * mackay_factor(variance)
        # How strongly the entity has its other attributes, which may crowd this one out.
        rates = logit.sigmoid()
        others = ((rates.sum(1, keepdim=True) - rates + 0.01) / (self._base.sum() - self._base + 0.01)).log()
        return torch.stack([logit, variance.sqrt(), base, lift, others], dim=2)


def _discounted(batch: EntityBatch) -> tuple[Tensor, Tensor]:
    """The yes and total counts, each divided by the design effect 1 + (votes - 1) · correlation."""
    total = batch.yes + batch.no
    weight = 1 / (1 + (total - 1).clamp_min(0) * VOTE_CORRELATION)
    return batch.yes * weight, total * weight


def _topics(text: csr_array, device: torch.device) -> Tensor:
    """The main directions of the text: tokens by topics."""
    directions = randomized_svd(text, min(TOPICS, *text.shape), n_iter=2, random_state=0)[2]
    return torch.as_tensor(directions.T, device=device)


def _word_weights(text: csr_array, residuals: Tensor, weights: Tensor) -> Tensor:
    """Each attribute's ridge regression on the tokens, all solved at once by conjugate gradients."""
    transposed = text.T.tocsr()
    direction = residual = sparse_product(transposed, residuals)
    solution, size = torch.zeros_like(residual), residual.square().sum(0)
    for _ in range(10):
        image = sparse_product(transposed, weights * sparse_product(text, direction))
        image += WORD_PENALTY * direction
        step = size / ((direction * image).sum(0) + 1e-12)
        solution, residual = solution + step * direction, residual - step * image
        last, size = size, residual.square().sum(0)
        direction = residual + size / (last + 1e-12) * direction
    return solution


def _features(outputs: Tensor) -> Tensor:
    logit, deviation, base, lift, others = outputs.unbind(-1)
    # A lift in the rate is worth more, as a logit, the rarer the attribute.
    scaled_lift = lift * 2 * (base.clamp(-5, 5) / 2).cosh()
    nonlinear = [logit.relu(), (logit / 2).tanh(), deviation.tanh()]
    return torch.stack([logit, torch.ones_like(logit), *nonlinear, base, 4 * lift, scaled_lift, others], dim=-1)


def _head(features: Tensor, weights: Tensor) -> Tensor:
    """With zero weights, μ is the factors' own and τ the default."""
    shift, stretch = (features @ weights).unbind(-1)
    return torch.stack([features[..., 0] + shift, math.log(DEFAULT_TAU) + stretch], dim=-1)


def _train_head(features: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    weights = features.new_zeros(features.shape[1], 2, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=80, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        evidence = log_evidence(_head(features, weights), yes, no).sum()
        value = (HEAD_PENALTY * weights.square().sum() - evidence) / len(yes)
        (weights.grad,) = torch.autograd.grad(value, weights)
        return value.detach()

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    return weights.detach()
