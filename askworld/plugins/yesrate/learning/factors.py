"""A Bayesian low-rank model of the votes: logit θ is an entity's factors times an attribute's.

Both sides have Gaussian posteriors, found by damped natural-gradient steps. The prior of each row
is centred on a regression from its text, and its spread is learned, so there is no penalty to tune.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

RANK = 12
TRAINING_STEPS = 24
INFERENCE_STEPS = 5
DAMPING = 0.6


@dataclass(frozen=True)
class Gaussians:
    """The mean and covariance of each row's factors."""

    mean: Tensor
    covariance: Tensor

    def second_moments(self) -> Tensor:
        return (self.covariance + self.mean[:, :, None] * self.mean[:, None, :]).flatten(1)

    def spread_around(self, centres: Tensor) -> Tensor:
        gaps = self.mean - centres
        jitter = 1e-4 * torch.eye(gaps.shape[1], device=gaps.device)
        return gaps.T @ gaps / len(gaps) + self.covariance.mean(0) + jitter


class Ridge:
    """Ridge regression from fixed features to any targets, with a nearly free intercept."""

    _CONSTANT = 10.0

    def __init__(self, features: Tensor, penalty: float) -> None:
        self._features = torch.nn.functional.pad(features, (0, 1), value=self._CONSTANT)
        wide = self._features.double()
        gram = wide.T @ wide + penalty * torch.eye(wide.shape[1], device=wide.device)
        self._solver: Tensor = torch.linalg.solve(gram, wide.T).float()
        self._leverage = (self._features * self._solver.T).sum(1, keepdim=True)

    def coefficients(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The slopes and the intercept."""
        weights = self._solver @ targets
        return weights[:-1], weights[-1] * self._CONSTANT

    def left_out(self, targets: Tensor) -> Tensor:
        """Each row's prediction from all the other rows."""
        fitted = self._features @ (self._solver @ targets)
        return torch.div(fitted - self._leverage * targets, 1 - self._leverage)


class FactorModel:
    """Trained attribute factors, and the prior from which any entity's factors are inferred."""

    def __init__(self, yes: Tensor, total: Tensor, base: Tensor, texts: Ridge, names: Ridge):
        entities, attributes = _spectral_start(yes - total * base, base)
        likelihoods = None
        for _ in range(TRAINING_STEPS):
            likelihoods = _vote_likelihoods(entities, attributes, yes, total, likelihoods)
            centres = texts.left_out(entities.mean)
            entities = _posterior(centres, entities.spread_around(centres), attributes, likelihoods)
            centres = names.left_out(attributes.mean)
            attributes = _posterior(centres, attributes.spread_around(centres), entities, likelihoods.mT)
        self._attributes = attributes
        self.entities = entities.mean
        self.centres = texts.left_out(entities.mean)
        self._spread = entities.spread_around(self.centres)

    def logits(self, centres: Tensor, yes: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance of every pair's logit, for entities with these votes."""
        entities, likelihoods = Gaussians(centres, self._spread[None]), None
        for _ in range(INFERENCE_STEPS):
            likelihoods = _vote_likelihoods(entities, self._attributes, yes, total, likelihoods)
            entities = _posterior(centres, self._spread, self._attributes, likelihoods)
        return _logits(entities, self._attributes)


def mackay_factor(variance: Tensor) -> Tensor:
    """κ = 1 / √(1 + π · variance / 8), for which E[sigmoid(f)] ≈ sigmoid(κ · E[f])."""
    return (1 + torch.pi / 8 * variance).rsqrt()


def _logits(entities: Gaussians, attributes: Gaussians) -> tuple[Tensor, Tensor]:
    mean = entities.mean @ attributes.mean.T
    square = entities.second_moments() @ attributes.second_moments().T
    return mean, (square - mean * mean).clamp_min(0)


def _vote_likelihoods(
    entities: Gaussians, attributes: Gaussians, yes: Tensor, total: Tensor, last: Tensor | None
) -> Tensor:
    """A Gaussian approximation to the likelihood of each pair's votes: its precision, and that times its mean."""
    mean, variance = _logits(entities, attributes)
    scale = mackay_factor(variance)
    rate = (mean * scale).sigmoid()
    precision = total * rate * (1 - rate) * scale
    likelihoods = torch.stack([precision, yes - total * rate + precision * mean])
    return likelihoods if last is None else last.lerp(likelihoods, DAMPING)


def _posterior(centres: Tensor, spread: Tensor, others: Gaussians, likelihoods: Tensor) -> Gaussians:
    prior = torch.linalg.inv(spread)
    precision = (likelihoods[0] @ others.second_moments()).view(-1, *prior.shape) + prior
    covariance = torch.linalg.inv(precision)
    pull = likelihoods[1] @ others.mean + centres @ prior
    return Gaussians((covariance * pull[:, None, :]).sum(2), covariance)


def _spectral_start(residuals: Tensor, base: Tensor) -> tuple[Gaussians, Gaussians]:
    """The first factor starts as the base rates, the rest as the residuals' main directions."""
    rows, columns = residuals.shape
    left, strengths, right = torch.svd_lowrank(residuals, min(RANK - 1, rows, columns), niter=4)
    entities = torch.column_stack([torch.ones_like(left[:, 0]), left * rows**0.5 / 2])
    scale = strengths / strengths[0].clamp_min(1e-6) * columns**0.5
    attributes = torch.column_stack([base.logit(), right * scale])
    identity = torch.eye(entities.shape[1], device=base.device)[None]
    spread = 0.1 * identity
    spread[0, 0, 0] = 0.01
    return Gaussians(entities, spread), Gaussians(attributes, 0.05 * identity)
