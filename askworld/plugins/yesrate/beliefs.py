"""What is believed about a pair's yes rate θ: a beta prior, and the votes that update it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

# A number for one pair, or an array of them for many: the same arithmetic serves both.
Values: TypeAlias = Any

# A prior as it is stored. Each part is logarithmic, so half precision loses under 0.5%.
PACKED = np.dtype([("logit_mu", "<f2"), ("log_tau", "<f2"), ("logit_at_fit", "<f2")])
# The uniform prior, Beta(1, 1), which stands wherever a fit has nothing to say, packs to zeros.
UNIFORM = np.zeros((), PACKED)
UNIFORM_TAU = 2.0


def pack(logit_mu: Values, log_tau: Values, yes: Values, no: Values) -> Values:
    """Fitted priors in their stored form. One that would equal `UNIFORM` is nudged, so that it counts as fitted."""
    packed = np.zeros(np.shape(logit_mu), PACKED)
    packed["logit_mu"] = np.clip(logit_mu, -12, 12)
    packed["log_tau"] = np.clip(log_tau - np.log(UNIFORM_TAU), -5, 8)
    packed["log_tau"][packed == UNIFORM] = np.finfo(np.float16).eps
    majority = Belief.unpack_array(packed, yes, no).majority.clip(1e-9, 1 - 1e-9)
    packed["logit_at_fit"] = np.log(majority / (1 - majority))
    return packed


@dataclass(slots=True)
class Belief:
    """The belief about one pair's yes rate θ or, with arrays for fields, about many. Properties describe the posterior.

        prior:      θ ~ Beta(μτ, (1 - μ)τ)
        posterior:  θ ~ Beta(α, β),  α = μτ + yes,  β = (1 - μ)τ + no

    Attributes:
        mu: The prior's mean, μ.
        tau: The prior's strength, τ: how many votes it is worth.
        yes: The number of yes votes.
        no: The number of no votes.
        majority_at_fit: What `majority` was with only the votes that the last fit saw.
    """

    mu: Values
    tau: Values
    yes: Values = 0
    no: Values = 0
    majority_at_fit: Values = 0.5

    @classmethod
    def unpack(cls, logit_mu: Values, log_tau: Values, logit_at_fit: Values, yes: Values, no: Values) -> "Belief":
        """The belief that a stored prior and its votes stand for."""
        return cls(1 / (1 + np.e**-logit_mu), UNIFORM_TAU * np.e**log_tau, yes, no, 1 / (1 + np.e**-logit_at_fit))

    @classmethod
    def unpack_array(cls, packed: Values, yes: Values, no: Values) -> "Belief":
        logit_mu, log_tau, logit_at_fit = (packed[part].astype(float) for part in packed.dtype.names)
        return cls.unpack(logit_mu, log_tau, logit_at_fit, yes, no)

    @classmethod
    def uniform(cls, count: int) -> "Belief":
        return cls.unpack_array(np.full(count, UNIFORM), np.zeros(count), np.zeros(count))

    @classmethod
    def joined(cls, parts: Sequence["Belief"]) -> "Belief":
        return cls(*map(np.concatenate, zip(*(part._arrays() for part in parts), strict=True)))

    def __iter__(self) -> Iterator["Belief"]:
        return map(Belief, *(array.tolist() for array in self._arrays()))

    def __setitem__(self, index: Values, other: "Belief") -> None:
        for ours, theirs in zip(self._arrays(), other._arrays(), strict=True):
            ours[index] = theirs

    def __getitem__(self, index: Values) -> "Belief":
        return Belief(*(array[index] for array in self._arrays()))

    def _arrays(self) -> Sequence[Values]:
        return np.broadcast_arrays(self.mu, self.tau, self.yes, self.no, self.majority_at_fit)

    @property
    def fitted(self) -> Values:
        """Whether the prior comes from a fit, rather than being the uniform stand-in."""
        return (self.mu != 0.5) | (self.tau != UNIFORM_TAU)

    @property
    def votes(self) -> Values:
        return self.yes + self.no

    @property
    def alpha(self) -> Values:
        return self.mu * self.tau + self.yes

    @property
    def beta(self) -> Values:
        return (1 - self.mu) * self.tau + self.no

    @property
    def yes_rate(self) -> Values:
        """The expected yes rate: E[θ] = α / (α + β)."""
        return self.alpha / (self.tau + self.votes)

    @property
    def majority(self) -> Values:
        """The chance that two or more of three fresh voters say yes: E[3θ² - 2θ³]."""
        # With s = α + β and m = α / s, that is m + m(1 - m)(2m - 1) · s² / ((s + 1)(s + 2)).
        strength = self.tau + self.votes
        mean = self.alpha / strength
        independence = strength * strength / ((strength + 1) * (strength + 2))
        return mean + mean * (1 - mean) * (2 * mean - 1) * independence

    def prior(self) -> "Belief":
        return Belief(self.mu, self.tau)

    def mirrored(self) -> "Belief":
        """The same belief about the no rate."""
        return Belief(1 - self.mu, self.tau, self.no, self.yes, 1 - self.majority_at_fit)

    def after(self, *, yes: int = 0, no: int = 0) -> "Belief":
        return Belief(self.mu, self.tau, self.yes + yes, self.no + no, self.majority_at_fit)

    def interval(self, level: float = 0.9) -> tuple[Values, Values]:
        """Return the two ends of the central interval that holds θ with probability `level`.

        They are rounded outwards to four decimals, because no real number of votes supports a finer claim.
        """
        from scipy.special import betaincinv

        tail = (1 - level) / 2
        low, high = (1e4 * betaincinv(self.alpha, self.beta, end) for end in (tail, 1 - tail))
        return np.floor(low).clip(max=9_999) / 1e4, np.ceil(high).clip(min=1) / 1e4

    def log_evidence(self) -> Values:
        """The log probability of the votes under the prior: log(C(votes, yes) · B(α, β) / B(μτ, (1 - μ)τ))."""
        from scipy.stats import betabinom

        prior = self.prior()
        return betabinom.logpmf(self.yes, self.votes, prior.alpha, prior.beta)
