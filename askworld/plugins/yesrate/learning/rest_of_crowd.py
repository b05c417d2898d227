"""What the rest of the crowd would say in place of a vote."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from ..beliefs import PACKED, Belief, Values
from ..crowd import Ballots
from ..long_arrays import pieces
from .priors import PriorModel

CALIBRATION_VOTES = 100_000
CALIBRATION_PENALTY = 2.0
# In calibration, a pair's anonymous votes count as no more than this many.
MAX_PAIR_VOTES = 5


class RestOfCrowd:
    """For some named votes, the log-odds z that an honest voter would say yes.

    With μ the pair's prior, and θ its expected yes rate given the *other* votes on it:

        z = a · logit μ + b · (logit θ - logit μ) + c

    Spam shifts and flattens the priors, so a, b and c are fitted to the weighted votes. Anonymous votes take part, or
    a few named spammers among them would be judged by their own standard.
    """

    def __init__(self, ballots: Ballots, model: PriorModel, pair: Values, voter: Values, said_yes: Values) -> None:
        self._ballots, self._pair, self._voter, self._said_yes = ballots, pair, voter, said_yes
        sides, pairs = np.nonzero(ballots.anonymous)
        self._sample = slice(None, None, (len(pair) + len(pairs)) // CALIBRATION_VOTES + 1)
        sides, pairs = sides[self._sample], pairs[self._sample]
        scale = np.minimum(1, MAX_PAIR_VOTES / ballots.anonymous[:, pairs].sum(axis=0))
        self._anonymous_pair, self._anonymous_yes = pairs.copy(), sides == 0
        self._anonymous_weight = ballots.anonymous[sides, pairs] * scale
        self._priors = _priors(ballots, model, np.union1d(ballots.entity_of(pairs), np.unique(ballots.entity_of(pair))))

    def log_odds(self, weights: Values) -> Values:
        """z for each vote, if voters have these weights."""
        counts, own = self._ballots.counts(weights), weights.astype(np.float32)[self._voter]
        features = np.empty((len(own), 2), np.float32)
        for part in pieces(len(own)):
            features[part] = self._features(counts, self._pair[part], self._said_yes[part], own[part])
        *slopes, intercept = _calibrate(
            np.concatenate([features[self._sample], self._features(counts, self._anonymous_pair, self._anonymous_yes)]),
            np.concatenate([self._said_yes[self._sample], self._anonymous_yes]),
            np.concatenate([own[self._sample], self._anonymous_weight]),
        ).astype(np.float32)
        return features @ np.array(slopes) + intercept

    def _features(self, counts: Values, pair: Values, said_yes: Values, own: Values = 1) -> Values:
        others = (counts[:, pair] - own * np.stack([said_yes, ~said_yes])).clip(min=0)
        belief = Belief.unpack_array(self._priors[pair], *others)
        prior, posterior = logit(np.clip([belief.mu, belief.yes_rate], 1e-3, 1 - 1e-3))
        return np.column_stack([prior, posterior - prior])


def _priors(ballots: Ballots, model: PriorModel, entities: Values) -> Values:
    """The packed prior of each pair of `ballots`, filled in for these entities."""
    priors = np.zeros(len(ballots.attribute_of), PACKED)
    for ids, packed in model.blocks(entities):
        first, count = ballots.first_pairs[ids], ballots.first_pairs[ids + 1] - ballots.first_pairs[ids]
        pairs = np.arange(count.sum()) + np.repeat(first - count.cumsum() + count, count)
        priors[pairs] = packed[np.repeat(np.arange(len(ids)), count), ballots.attribute_of[pairs]]
    return priors


def _calibrate(features: Values, said_yes: Values, weight: Values) -> Values:
    """The slopes, none negative, and the intercept of a logistic regression. Few votes leave them near 1, 1 and 0."""
    design, start = np.column_stack([features, np.ones(len(features))]), np.array([1.0, 1.0, 0.0])

    def loss(parameters: Values) -> tuple[float, Values]:
        z, shift = design @ parameters, parameters - start
        value = weight @ (np.logaddexp(0, z) - said_yes * z) + CALIBRATION_PENALTY * shift @ shift
        return value, design.T @ (weight * (expit(z) - said_yes)) + 2 * CALIBRATION_PENALTY * shift

    return minimize(loss, start, jac=True, bounds=[(0, None), (0, None), (None, None)]).x
