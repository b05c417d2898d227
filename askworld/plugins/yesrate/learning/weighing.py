"""Weighing voters. A voter's weight is the chance that they are honest.

A vote is compared with what the rest of the crowd would say: the pair's prior, which never saw it, updated by the other
votes on the pair. Expectation-maximisation then finds how common each kind of voter is, and each voter's kind. Spam
blurs the priors themselves, so they are learned again with the new weights, until the weights settle.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp, softmax

from ..beliefs import Values
from ..crowd import Ballots
from ..settings import FitSettings
from .priors import PriorModel
from .rest_of_crowd import RestOfCrowd
from .voter_kinds import KINDS, STYLE_SHARES, VoterLikelihoods

HONEST, RANDOM = np.equal(KINDS, "honest"), np.equal(KINDS, "random")
MAX_ROUNDS = 3
STEPS = 6
MIXTURE_STEPS = 30
# Weights have settled when they move by less than this, in the mean over votes.
SETTLED = 0.01
# A chance this near to 0 or 1 is rounded to it, so that most votes count whole or not at all.
SURE = 0.1
# Before any vote is seen, this many honest voters are imagined, and this share of all. They break ties.
PRESUMED_VOTERS, PRESUMED_SHARE = 5, 0.03
# Where the crowd can hardly be predicted, a constant rate fits anybody about as well as an honest style, and over many
# votes rounding would decide. So "random" has to be likelier by this much for each vote, in nats.
RANDOM_HANDICAP = 0.01
# Voters are judged on about this many votes in all, but each on at least the smaller number, if they have them.
JUDGED_VOTES, MIN_JUDGED_VOTES = 2_000_000, 60


@dataclass(frozen=True)
class VoterWeights:
    """What a fit makes of each voter of `Ballots.voter_ids`. `Voter` describes the fields."""

    weight: Values
    kind: Values
    expected_yes: Values
    agreement: Values
    expected_agreement: Values
    evidence: Values
    newcomer_weight: float = 1

    def rows(self, ids: Values) -> Iterator[tuple[object, ...]]:
        """For `store_judgements`."""
        columns = self.weight, self.kind, self.expected_yes, self.agreement, self.expected_agreement, self.evidence, ids
        return zip(*(column.tolist() for column in columns), strict=True)


def weigh_voters(ballots: Ballots, settings: FitSettings) -> tuple[VoterWeights, PriorModel]:
    """The voters' weights, and a model of the priors that was trained with them."""
    weight = np.ones(len(ballots.voter_ids))
    model = PriorModel(ballots.weighed(weight), settings)
    if not len(weight):
        return VoterWeights(weight, weight, weight, weight, weight, weight), model
    votes = np.bincount(ballots.voter)
    for number in range(MAX_ROUNDS):
        judged = _Judge(ballots, settings.seed).weigh(model, weight if number else None)
        moved, weight = np.average(abs(judged.weight - weight), weights=votes), judged.weight
        if moved:
            del model  # It holds a copy of the votes.
            model = PriorModel(ballots.weighed(weight), settings)
        if moved < SETTLED:
            break
    return judged, model


class _Judge:
    """Holds the votes that voters are judged on, sorted by voter and attribute."""

    def __init__(self, ballots: Ballots, seed: int) -> None:
        self._ballots = ballots
        chosen = _votes_to_judge(ballots, seed)
        attribute = ballots.attribute_of[ballots.pair[chosen]]
        order = np.lexsort((attribute, ballots.voter[chosen]))
        self._pair, self._voter = ballots.pair[chosen][order], ballots.voter[chosen][order]
        self._said_yes = ballots.said_yes[chosen][order]
        self._likelihoods = VoterLikelihoods(self._voter, attribute[order], self._said_yes)

    def weigh(self, model: PriorModel, weight: Values | None) -> VoterWeights:
        """Improve on `weight`, or with None start afresh."""
        rest = RestOfCrowd(self._ballots, model, self._pair, self._voter, self._said_yes)
        weight = self._keener_half(rest) if weight is None else weight
        for _ in range(STEPS):
            z = rest.log_odds(weight)
            likelihoods = self._likelihoods(z)
            likelihoods[:, RANDOM] -= RANDOM_HANDICAP * np.bincount(self._voter)[:, None]
            shares = _kind_shares(likelihoods)
            chances = softmax(likelihoods + np.log(shares), axis=1)
            weight, last = chances[:, HONEST].sum(axis=1), weight
            if abs(weight - last).mean() < SETTLED / 10:
                break
        weight, spam = _rounded(weight), np.array(KINDS)[~HONEST][chances[:, ~HONEST].argmax(axis=1)]
        as_honest, as_spammer = (
            logsumexp(likelihoods[:, kinds], axis=1, b=shares[kinds] / shares[kinds].sum())
            for kinds in (HONEST, ~HONEST)
        )
        return VoterWeights(
            weight=weight,
            kind=np.select([weight == 1, weight == 0], ["honest", spam], "doubtful"),
            expected_yes=self._mean_by_voter(expit(z)),
            agreement=self._mean_by_voter((z > 0) == self._said_yes),
            expected_agreement=self._mean_by_voter(expit(abs(z))),
            evidence=((as_honest - as_spammer).astype(float) / np.log(10)).round(1),
            newcomer_weight=float(_rounded(shares[HONEST].sum())),
        )

    def _keener_half(self, rest: RestOfCrowd) -> Values:
        """The weight 1 for the half of the votes whose voters follow the crowd most, and 0 for the rest.

        Much spam makes the crowd so bland that everybody passes for an honest voter with a bias, and equal weights
        would stay as they are. But only honest votes rise and fall with the crowd's, so their covariance is a start.
        """
        z, votes = rest.log_odds(np.ones(len(self._ballots.voter_ids))), np.bincount(self._voter)
        both, crowd, own = (np.bincount(self._voter, each) / votes for each in (z * self._said_yes, z, self._said_yes))
        covariance = (both - crowd * own).round(6)
        return 1.0 * (covariance >= np.quantile(covariance, 0.5, weights=votes, method="inverted_cdf"))

    def _mean_by_voter(self, values: Values) -> Values:
        return (np.bincount(self._voter, values) / np.bincount(self._voter)).round(3)


def _votes_to_judge(ballots: Ballots, seed: int) -> Values:
    """Which votes to judge voters on. Busy voters are sampled by entity, so that few entities need their priors."""
    votes = np.bincount(ballots.voter)
    if len(ballots.voter) <= JUDGED_VOTES:
        return slice(None)
    draw = np.random.default_rng(seed).random(len(ballots.ranks), np.float32)[ballots.ranks]
    draw = draw[ballots.entity_of(ballots.pair)]
    lowest = np.ones(len(votes), np.float32)
    np.minimum.at(lowest, ballots.voter, draw)
    share = (max(MIN_JUDGED_VOTES, JUDGED_VOTES / len(votes)) / votes).astype(np.float32)
    return draw <= np.maximum(share, lowest)[ballots.voter]


def _kind_shares(likelihoods: Values) -> Values:
    """The share of voters of each kind that makes their votes likeliest, given the presumption of honesty.

    Each step sets share_k ∝ presumed_k + Σ over voters of share_k · likelihood_k / Σ_j share_j · likelihood_j.
    """
    relative = softmax(likelihoods, axis=1)
    shares = np.full(len(KINDS), 0.1 / np.count_nonzero(~HONEST))
    presumed = shares.copy()  # A tenth of a spammer, so that no kind is ever ruled out.
    shares[HONEST] = 0.9 * STYLE_SHARES
    presumed[HONEST] = (PRESUMED_VOTERS + PRESUMED_SHARE * len(relative)) * STYLE_SHARES
    for _ in range(MIXTURE_STEPS):
        counts = shares * ((1 / (relative @ shares)) @ relative) + presumed
        shares = counts / counts.sum()
    return shares


def _rounded(chance: Values) -> Values:
    return np.round(np.where(abs(chance - 0.5) > 0.5 - SURE, np.rint(chance), chance), 2)
