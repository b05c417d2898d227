"""A lower bound on the precision of the calls above each confidence, from held-out votes.

A call is right if it agrees with the majority of three fresh voters. The priors predict how often that
happens, and the bound allows for three ways in which they can mislead:

1. μ may be off. Held-out votes measure by how much in each band of μ, and with what error. They can lower the
   estimate, but never raise it.
2. τ may be off. The worst case counts, over every multiple of τ that the pairs with repeated votes
   do not rule out, and always from half to double. With no such pairs that is nearly any τ.
3. The calls are finitely many, and may be unlucky.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit
from scipy.stats import binomtest

from .beliefs import Belief, Values
from .rules import THRESHOLDS, PrecisionBounds

Z = 1.645  # The bound is one-sided, at 95%.
BAND_EDGES = expit(np.arange(-4.5, 4.6, 0.5))
MIN_BAND = 40
TAU_FACTORS = 2.0 ** np.arange(-6, 7)
# A multiple of τ is ruled out if the votes are this much less likely under it, in nats (p < 0.01).
RULED_OUT = 3.32


@dataclass(frozen=True)
class BandErrors:
    """For each band of μ: how far held-out votes lie above it, and the variance of that figure."""

    edges: Values
    error: Values
    variance: Values

    @classmethod
    def measure(cls, held_out: Belief) -> "BandErrors":
        edges = _band_edges(held_out.mu)
        band = np.searchsorted(edges, held_out.mu)

        # A pair counts once, or less if its votes together weigh less than one.
        weight, votes = held_out.votes.clip(max=1), held_out.votes.clip(min=1)

        def total(values: Values) -> Values:
            return np.bincount(band, weight * values, len(edges) + 1)

        pairs, seen = total(1), total(held_out.yes / held_out.votes)
        expected = total(held_out.mu)
        rates = (np.stack([seen, expected]) + 0.5) / (pairs + 1)
        # Var(yes / votes) = μ(1 - μ) · (τ + votes) / (votes · (τ + 1)), from the beta-binomial.
        damping = (held_out.tau + votes) / (votes * (held_out.tau + 1))
        noise = (rates * (1 - rates)).max(axis=0) * (total(damping) + 1) / (pairs + 1)
        return cls(edges, (seen - expected) / np.maximum(1, pairs), noise / np.maximum(1, pairs))


def measure_bounds(pairs: Belief, held_out: Belief) -> PrecisionBounds:
    """The bounds for calls of "yes". Mirror both arguments for calls of "no".

    `pairs` is a fair sample of those with a fitted prior, and `held_out` of those with votes.
    """
    bands, factors = BandErrors.measure(held_out), _plausible_tau_factors(held_out)
    called = pairs[pairs.majority > THRESHOLDS[0]]
    level = np.searchsorted(THRESHOLDS, called.majority) - 1
    calls = _sum_above(level)
    cases = [_precision(replace(called, tau=called.tau * f), level, bands) for f in factors]
    means, bounds = np.transpose(cases, (1, 0, 2))
    return PrecisionBounds(
        calls=calls.astype(int).tolist(),
        estimate=np.round(means.min(axis=0), 4).tolist(),
        bound=(np.floor(bounds.min(axis=0) * 1e5) / 1e5).tolist(),
        tau_factors=(float(factors[0]), float(factors[-1])),
    )


def cap_by_gold(bounds: PrecisionBounds, pairs: Belief, truth: Values) -> PrecisionBounds:
    """Lower each bound to what the gold labels of these pairs prove, where that is less."""
    called = pairs.fitted & (pairs.majority > THRESHOLDS[0])
    level = np.searchsorted(THRESHOLDS, pairs.majority[called]) - 1
    rights, calls = _sum_above(level, truth[called]), _sum_above(level)
    gold = [exact_interval(int(right), int(count))[0] for right, count in zip(rights, calls, strict=True)]
    return replace(bounds, bound=np.minimum(bounds.bound, gold).tolist())


def exact_interval(hits: int, trials: int) -> tuple[float, float]:
    """The exact 90% interval of a proportion, so that each end is a one-sided 95% bound."""
    if not trials:
        return 0.0, 1.0
    low, high = binomtest(hits, trials).proportion_ci(0.9)
    return float(low), float(high)


def _band_edges(mu: Values) -> Values:
    """From the top down, bands are merged until each has enough pairs, but never across one half."""
    edges, taken = [], 0
    for edge in BAND_EDGES[::-1]:
        above = int((mu > edge).sum())
        if above - taken >= MIN_BAND or edge == 0.5:
            edges.append(edge)
            taken = above
    return np.array(edges[::-1])


def _plausible_tau_factors(held_out: Belief) -> Values:
    """The multiples of τ that fit the repeated votes on pairs whose prior leans to yes."""
    whole = (held_out.yes % 1 == 0) & (held_out.no % 1 == 0)  # Part of a vote would favour a high τ.
    repeated = held_out[whole & (held_out.votes > 1) & (held_out.mu > 0.5)]
    evidence = np.array([replace(repeated, tau=repeated.tau * f).log_evidence().sum() for f in TAU_FACTORS])
    kept = TAU_FACTORS[evidence >= evidence.max() - RULED_OUT]
    return TAU_FACTORS[(min(kept[0], 0.5) <= TAU_FACTORS) & (max(kept[-1], 2) >= TAU_FACTORS)]


def _precision(called: Belief, level: Values, bands: BandErrors) -> tuple[Values, Values]:
    """The expected precision above each threshold, and its lower bound, if τ is right.

    Each of n calls is right with chance c. Band b of μ has the error e_b with variance v_b, and g_b is the sum of
    ∂c/∂μ over the calls in it. By the delta method:

        mean  = (Σ c + min(0, Σ g_b · e_b)) / n
        bound = mean - Z · √(Σ g_b² · v_b / n² + mean · (1 - mean) / n)
    """
    right = called.majority
    slope = (replace(called, mu=called.mu + 1e-6).majority - right) / 1e-6
    band = np.searchsorted(bands.edges, called.mu)
    width = len(bands.error)
    sensitivity = _sum_above(level * width + band, slope, width)
    calls = np.maximum(1, _sum_above(level))
    shortfall = np.minimum(0, sensitivity @ bands.error)
    mean = np.clip((_sum_above(level, right) + shortfall) / calls, 0, 1)
    variance = (sensitivity**2 @ bands.variance) / calls**2 + mean * (1 - mean) / calls
    return mean, np.maximum(0, mean - Z * np.sqrt(variance))


def _sum_above(slot: Values, values: Values = None, width: int = 1) -> Values:
    """For each threshold, the sum of the values at its level or higher, in `width` columns."""
    sums = np.bincount(slot, values, len(THRESHOLDS) * width).reshape(-1, width)
    return sums[::-1].cumsum(axis=0)[::-1].squeeze()
