"""A sequential test of whether a channel's symbols still fit the response model.

For each base rate h, and each way a in which a source may have changed, it keeps a CUSUM of log-likelihood ratios:

    S[h, a] ← max(0, S[h, a] + log(1 − share[a] + share[a] × g[a](symbol) / P(symbol | other channels, h)) − tolerance)

where the change replaces `share` of the responses by draws from g. The evidence of a change is min over h of max over
a, so any base rate is innocent. The ratio allows for a policy that chose its polls by the other channels' symbols.
"""

import numpy as np

from askworld.certify.response_model import BINS, OUT_OF_RANGE, UNHEARD, ResponseModel
from askworld.core.arrays import Bools, Floats, Ints, logit, sigmoid

ALARM = 14.0
NEARLY = 4.0  # a channel whose evidence is this close to the strongest could be the cause instead
TOLERANCE = 0.04
MISFIT_POWER = 0.75  # at 1, chance alone would often look like misfit
SHIFTS = (-7, -3.5, -2, -1, 0, 1, 2, 3.5, 7)  # base rates, as log-odds from those of the labels,
RATES = (0.02, 0.5, 0.98)  # and the same for every predicate
SWITCH = 4.0  # what a change of base rate has to explain; a sorted table has such changes
STAMPED_SHARES = (0.3, 0.65, 0.97)
LEAST_CHANCE = 0.004  # so that no single response counts for much
GROUP = 16  # queries whose evidence is summed before S is floored


class ChangeTest:
    """Takes queries as rows of symbols, and keeps the evidence against each channel."""

    def __init__(self, model: ResponseModel, prior: Floats) -> None:
        """`prior` is each predicate's share of yes in the labels."""
        # Chances are divided by their mean, so that a product over many channels stays within range.
        by_truth = (model.chances * model.weights.mean(axis=0)).sum(axis=-1)
        self._mean = by_truth.mean(axis=-1).astype(np.float32)
        relative = model.chances / self._mean[..., None, None]
        self._relative = np.pad(relative, ((0, 0), (0, 1), (0, 0), (0, 0)), constant_values=1)
        self._weights, self._flipped = model.weights, by_truth[..., ::-1].astype(np.float32)
        rates = np.hstack([sigmoid(logit(prior)[:, None] + SHIFTS), np.tile(RATES, (len(prior), 1))])
        self._rates = rates.astype(np.float32)
        self._shares, self._draws = _changes(self._mean, knows_bins=model.labels > 0)
        self._sums = np.zeros((len(model.channels), len(self._shares) + 1, rates.shape[1]), dtype=np.float32)
        # What the model itself may get wrong, in nats a response, which is more with few labels.
        self._tolerance = np.full(self._sums.shape[:2], TOLERANCE + 4 / (model.labels or np.inf))
        if model.misfit is not None:
            self._tolerance += model.misfit

    def add(self, predicate: Ints, symbols: Ints, trusted: Bools) -> tuple[int, Floats, Bools]:
        """Take in queries, up to the first alarm. Returns how many, each channel's evidence, and those to blame.

        Each channel is compared with the other `trusted` ones.
        """
        row, channel = np.nonzero(symbols != UNHEARD)
        ratios = self._ratios(predicate, symbols, trusted, row, channel)
        key = row // GROUP * len(trusted) + channel
        order = np.argsort(key, kind="stable")
        starts = np.flatnonzero(np.diff(key[order], prepend=-1))
        gains = np.zeros((-(-len(symbols) // GROUP), *self._sums.shape), dtype=np.float32)
        logs = np.log(np.multiply.reduceat(ratios[order], starts, dtype=float)) if len(starts) else ratios
        tolerance = self._tolerance.copy()
        tolerance[~trusted, -1] = 0  # only other sources can show that it no longer scores the opposite
        logs -= (tolerance[channel[order][starts]] * np.diff(starts, append=len(order))[:, None])[..., None]
        gains.reshape(-1, *self._sums.shape[1:])[key[order][starts]] = logs

        sums, most, blamed = self._sums, np.where(trusted, np.inf, ALARM), np.zeros_like(trusted)
        for tested, gain in enumerate(gains, start=1):
            np.maximum(np.add(sums, gain, out=sums), 0, out=sums)
            evidence = sums.max(axis=1).min(axis=1)
            np.minimum(sums, np.minimum(evidence, most)[:, None, None] + SWITCH, out=sums)
            if (strongest := (evidence * trusted).max(initial=0)) >= ALARM:
                suspects = trusted & (evidence >= strongest - NEARLY)
                if suspects.sum() == 1 or strongest >= 2 * ALARM:  # else wait a little, to tell them apart
                    sums[trusted & ~suspects] = 0  # their evidence was measured against the ones that changed
                    return tested * GROUP, evidence, suspects
        return len(symbols), evidence, blamed

    def misfit(self, predicate: Ints, symbols: Ints, truth: Bools, weight: Floats) -> Floats:
        """[channels, changes]: the tolerance that keeps S from drifting up on these queries of unchanged sources.

        A policy polls some sources only in corners that the model fits badly. The tolerance is log E[ratioᵖ] / p, at
        its worst over the true queries, the false ones, and their mix under `weight`.
        """
        row, channel = np.nonzero(symbols != UNHEARD)
        ratios = self._ratios(predicate, symbols, np.ones(len(self._sums), dtype=bool), row, channel)
        member, worst = channel == np.arange(len(self._sums))[:, None], np.zeros(self._sums.shape[:2])
        for counted, rate in (~truth, -3), (truth, -1), (weight / weight.mean(), SHIFTS.index(0)):
            counts = member * counted[row]
            mean = (counts @ ratios[..., rate] ** MISFIT_POWER + 3) / (counts.sum(axis=1, keepdims=True) + 3)
            worst = np.maximum(worst, np.log(mean) / MISFIT_POWER)
        return worst

    def _ratios(self, predicate: Ints, symbols: Ints, trusted: Bools, row: Ints, channel: Ints) -> Floats:
        """[responses, changes, base rates]: how much likelier each change makes the response at (row, channel)."""
        symbol, own = symbols[row, channel], self._relative[channel, symbols[row, channel]]
        joint = self._joint(predicate, np.where(trusted, symbols, UNHEARD))[row]
        if not trusted.all():
            joint *= np.where(trusted[channel, None, None], 1, own)
        others = (joint / own).sum(axis=-1)
        with_own = (joint.sum(axis=-1) / others * self._mean[channel, symbol, None]).astype(np.float32)
        rate, odds = self._rates[predicate[row]], (others[:, 1:] / others[:, :1]).clip(1e-9, 1e9).astype(np.float32)
        yes = rate * odds / (rate * odds + 1 - rate)  # given the other channels

        def mixed(by_truth: Floats) -> Floats:
            return np.asarray(by_truth[:, :1] + yes * (by_truth[:, 1:] - by_truth[:, :1]))

        surprise = 1 / np.maximum(mixed(with_own), LEAST_CHANCE)
        ratios = np.empty((len(row), *self._sums.shape[1:]), dtype=np.float32)
        np.multiply((self._shares * self._draws[channel, symbol])[..., None], surprise[:, None], out=ratios[:, :-1])
        ratios[:, :-1] += (1 - self._shares)[:, None]
        ratios[:, -1] = 0.1 + 0.9 * mixed(self._flipped[channel, symbol]) * surprise  # it now scores the opposite
        return ratios

    def _joint(self, predicate: Ints, symbols: Ints) -> Floats:
        """[queries, truth, classes]: in proportion to the chance of the class and the symbols, given the truth."""
        joint = self._weights[predicate]
        for number in np.flatnonzero((symbols != UNHEARD).any(axis=0)).tolist():
            joint *= self._relative[number, symbols[:, number]]
        return joint


def _changes(mean: Floats, *, knows_bins: bool) -> tuple[Floats, Floats]:
    """The share of each change, and its g as [channels, symbols, changes].

    A source may give one symbol whatever the query, give its usual symbols at random, or keep to half of its range.
    """
    symbol = np.arange(UNHEARD)
    stamped = symbol if knows_bins else symbol[OUT_OF_RANGE:]
    changes = [(share, symbol == each) for each in stamped for share in STAMPED_SHARES]
    if knows_bins:
        changes += [(share, mean) for share in (0.5, 0.97)]
        changes += [(0.9, half / half.sum()) for half in (symbol < BINS / 2, (symbol >= BINS / 2) & (symbol < BINS))]
    draws = np.stack([np.broadcast_to(draw, mean.shape) for _, draw in changes], axis=-1)
    return np.array([share for share, _ in changes], dtype=np.float32), draws.astype(np.float32)
