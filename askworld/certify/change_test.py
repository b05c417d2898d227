"""A sequential test of whether a channel's symbols still fit the response model.

For each base rate h, and each way a in which a source may have changed, it keeps a CUSUM of log-likelihood ratios:

    S[h, a] ← max(0, S[h, a] + log(1 − share[a] + share[a] × g[a](symbol) / P(symbol | other channels, h)) − tolerance)

where the change replaces `share` of the responses by draws from g. The evidence of a change is min over h of max over
a, so any base rate is innocent. The ratio allows for a policy that chose its polls by the other channels' symbols.

But a base rate excuses a channel only as far as the other resources bear it out. So S[h, a] also gains what h loses, in
the log-likelihood of their symbols, against a base rate that follows them.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from askworld.certify.response_model import BINS, OUT_OF_RANGE, UNHEARD, ResponseModel
from askworld.core.arrays import Bools, Floats, Ints, logit, sigmoid

ALARM = 14.0
NEARLY = 4.0  # a channel whose evidence is this close to the strongest could be the cause instead
TOLERANCE = 0.04
MISFIT_POWER = 0.75  # at 1, chance alone would often look like misfit
SHIFTS = (-7, -3.5, -2, -1, 0, 1, 2, 3.5, 7)  # base rates, as log-odds from those of the labels,
RATES = (0.02, 0.5, 0.98)  # and the same for every predicate
SWITCH = 4.0  # what a change of base rate has to explain; a sorted table has such changes
FOLLOW = 24.0  # the same for the rate that follows the other resources; far more, so that a true move is no evidence
MOST_LOST = 4.0  # by a base rate against that one in a group, since a group in which the rate moves fits none
STAMPED_SHARES = (0.3, 0.65, 0.97)
SETTLED = 0.02  # a score that leaves less doubt than this settles a query
LEAST_CHANCE = 0.004  # so that no single response counts for much
GROUP = 16  # queries whose evidence is summed before S is floored
RECENT_GROUPS = 24  # are tested again at an alarm, to see what it rests on
UNSUPPORTED = 0.25  # evidence that falls to this share without a resource rested on that one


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
        shares, draws = _changes(self._mean, _wandering(model, self._mean, prior), knows_bins=model.labels > 0)
        # A log-ratio is log(1 − share), plus a lift under the few changes that can give the symbol at all.
        possible = draws.any(axis=0)
        self._lifted = np.argsort(possible, kind="stable")[:, -possible.sum(axis=1).max() :]  # [symbols, lifts]
        self._odds = np.take_along_axis(draws * shares / (1 - shares), self._lifted[None], axis=-1)
        self._unlifted = np.log1p(-shares)
        self._sums = np.zeros((len(shares), len(model.channels), rates.shape[1]), dtype=np.float32)
        self._lags = np.zeros_like(self._sums[0])  # how far each base rate trails the best, on the other resources
        self._cells = self._lifted[..., None] * self._sums[0].size + np.arange(rates.shape[1])  # in channel 0's sums
        self._resources = np.array([channel.resource for channel in model.channels], dtype=str)
        self._siblings = _siblings(self._resources)
        self._paired = np.zeros(len(model.channels), dtype=bool)  # blamed, though it may be another that changed
        self._recent = deque[tuple[Ints, Ints]](maxlen=RECENT_GROUPS)  # predicates and symbols
        # What the model itself may get wrong, in nats a response, which is more with few labels.
        self._tolerance = np.full(self._sums.shape[:2], TOLERANCE + 4 / (model.labels or np.inf), dtype=np.float32)
        if model.misfit is not None:
            self._tolerance += model.misfit.T

    def add(self, predicate: Ints, symbols: Ints, trusted: Bools) -> tuple[int, Floats, Bools]:
        """Take in groups of queries, up to an alarm. Returns how many, each channel's evidence, and those to blame.

        Each channel is compared with the other `trusted` ones.
        """
        most = np.where(trusted, np.float32(np.inf), ALARM)
        self._paired &= ~trusted
        any_paired = self._paired.any()
        for tested, gain in enumerate(self._gains(predicate, symbols, trusted, self._lags), start=1):
            group = slice((tested - 1) * GROUP, tested * GROUP)
            self._recent.append((predicate[group], symbols[group]))
            if any_paired and (symbols[group, trusted] == UNHEARD).all():
                gain[-1, self._paired] = 0  # with no witness, some base rate would clear either
            evidence = _advance(self._sums, gain, most)
            if (against := evidence * trusted).max(initial=0) >= ALARM and (suspects := suspects_among(against)).any():
                accuser = self._sole_accuser(suspects, trusted)
                self._sums[:, trusted & ~suspects] = 0  # their evidence was measured against the ones that changed
                if accuser.any():
                    self._sums[-1, suspects | accuser] = ALARM  # it takes a third resource to clear either
                    self._paired |= suspects | accuser
                return tested * GROUP, evidence, suspects | accuser
        return len(symbols), evidence, np.zeros_like(trusted)

    def misfit(self, predicate: Ints, symbols: Ints, truth: Bools, weight: Floats) -> Floats:
        """[channels, changes]: the tolerance that keeps S from drifting up on these queries of unchanged sources.

        A policy polls some sources only in corners that the model fits badly. The tolerance is log E[ratioᵖ] / p, at
        its worst over the true queries, the false ones, and their mix under `weight`.
        """
        row, channel = np.nonzero(symbols != UNHEARD)
        changes, channels, _ = self._sums.shape
        lifts, _ = self._lifts(predicate, symbols, np.ones(channels, dtype=bool), row, channel)
        member, worst = channel == np.arange(channels)[:, None], np.zeros((channels, changes))
        for counted, rate in (~truth, -3), (truth, -1), (weight / weight.mean(), SHIFTS.index(0)):
            counts, logs = member * counted[row], np.tile(self._unlifted, (len(row), 1))
            logs[np.arange(len(row))[:, None], self._lifted[symbols[row, channel]]] += lifts[..., rate]
            mean = (counts @ np.exp(MISFIT_POWER * logs) + 3) / (counts.sum(axis=1, keepdims=True) + 3)
            worst = np.maximum(worst, np.log(mean) / MISFIT_POWER)
        return worst

    def _sole_accuser(self, suspects: Bools, trusted: Bools) -> Bools:
        """The channels of a resource without which the suspects would have fitted lately. It may be what changed."""
        predicate, symbols = map(np.concatenate, zip(*self._recent, strict=True))

        def evidence(witnesses: Bools) -> float:
            sums = np.zeros_like(self._sums)
            gains = self._gains(predicate, np.where(witnesses, symbols, UNHEARD), trusted, np.zeros_like(self._lags))
            return float([_advance(sums, gain, np.inf) for gain in gains][-1][suspects].max())

        own = np.isin(self._resources, self._resources[suspects])
        several = len(set(self._resources[suspects])) > 1  # they may be each other's accusers
        if (whole := evidence(trusted)) >= ALARM / 2 and (several or evidence(own) < whole * UNSUPPORTED):
            for name in np.unique(self._resources[trusted & (several | ~own) & (symbols != UNHEARD).any(axis=0)]):
                if evidence(trusted & (self._resources != name)) < whole * UNSUPPORTED:
                    return np.asarray(self._resources == name)
        return np.zeros_like(trusted)

    def _gains(self, predicate: Ints, symbols: Ints, trusted: Bools, lags: Floats) -> Iterator[Floats]:
        """[changes, channels, base rates]: what each group of queries adds to S. It updates `lags` as it goes."""
        heard, rates = symbols != UNHEARD, self._sums.shape[2]
        drift = self._unlifted[:, None] - self._tolerance
        drift[-1, ~trusted] = self._unlifted[-1]  # only other sources can show that it no longer scores the opposite
        counts = heard.reshape(-1, GROUP, len(trusted)).sum(axis=1, dtype=np.float32)
        gains: Floats = counts.repeat(rates, axis=1)[:, None] * drift.repeat(rates, axis=1)
        row, channel = np.nonzero(heard)
        cells = self._cells.take(symbols[row, channel], axis=0)
        cells += (row // GROUP * self._sums.size + channel * rates)[:, None, None]
        lifts, fits = self._lifts(predicate, symbols, trusted, row, channel)
        np.add.at(gains.reshape(-1), cells.ravel(), lifts.ravel())
        fits = fits.reshape(-1, GROUP, *lags.shape).sum(axis=1)
        for gain, fit, share in zip(gains.reshape(-1, *self._sums.shape), fits, counts[..., None] / GROUP, strict=True):
            best = (behind := fit - lags).max(axis=1, keepdims=True)
            np.minimum(best - behind, FOLLOW, out=lags)
            gain += share * np.minimum(best - fit, MOST_LOST)
            yield gain

    def _lifts(self, predicate: Ints, symbols: Ints, trusted: Bools, row: Ints, channel: Ints) -> tuple[Floats, Floats]:
        """The lifts of the responses at (row, channel), and how well each base rate fits the other resources.

        Lifts are [responses, lifts, base rates]: log(1 + share / (1 − share) × g / P).
        Fits are [queries, channels, base rates]: log-likelihoods, less a constant. They cover the queries in which a
        channel was not heard too, since those in which the policy polls it are no fair sample.
        """
        symbol, usable = symbols[row, channel], np.where(trusted, symbols, UNHEARD)
        joint, rates = self._joint(predicate, usable), self._rates[predicate]
        others = joint.take(row, axis=0) / self._relative[channel, usable[row, channel]]
        rate = rates.take(row, axis=0)
        yes, surprise, fit = self._predicted(others, rate, channel, symbol)
        lifts: Floats = np.einsum("rl,rh->rlh", self._odds[channel, symbol], surprise)
        if self._siblings.size:
            # A resource's signals turn round together, so they must not vouch for each other.
            for sibling, real in zip(self._siblings[channel].T, self._siblings[channel].T >= 0, strict=True):
                others /= self._relative[sibling, np.where(real, usable[row, sibling], UNHEARD)]
            yes, surprise, fit = self._predicted(others, rate, channel, symbol)
            lifts[:, -1] = self._odds[channel, symbol, -1:] * surprise
        lifts[:, -1] *= _mixed(self._flipped[channel, symbol], yes)
        lifts += 1
        fits = np.log(rates * _odds(np.einsum("rtc->rt", joint)) + (1 - rates))[:, None].repeat(len(trusted), axis=1)
        fits[row, channel] = np.log(fit)
        return np.log(lifts, out=lifts), fits

    def _predicted(self, others: Floats, rate: Floats, channel: Ints, symbol: Ints) -> tuple[Floats, Floats, Floats]:
        """[responses, base rates]: given the `_joint` of `others`, P(yes), 1 / P(symbol), and their own likelihood."""
        by_truth = np.einsum("rtc->rt", others)  # several times quicker than `sum` over a short axis
        own = np.einsum("rtc,rtc->rt", others, self._relative[channel, symbol]) / by_truth
        yes = rate * _odds(by_truth)
        yes /= (fit := yes + (1 - rate))
        chance = _mixed(own.astype(np.float32) * self._mean[channel, symbol, None], yes)
        return yes, 1 / np.maximum(chance, LEAST_CHANCE), fit

    def _joint(self, predicate: Ints, symbols: Ints) -> Floats:
        """[queries, truth, classes]: in proportion to the chance of the class and the symbols, given the truth."""
        joint = self._weights[predicate]
        for number in np.flatnonzero((symbols != UNHEARD).any(axis=0)).tolist():
            joint *= self._relative[number].take(symbols[:, number], axis=0)
        return joint


def suspects_among(evidence: Floats) -> Bools:
    """Those to blame for an alarm. If several are close, none is until more evidence has failed to tell them apart."""
    suspects = evidence >= evidence.max() - NEARLY
    return np.asarray(suspects & (suspects.sum() == 1 or evidence.max() >= 2 * ALARM))


def _advance(sums: Floats, gain: Floats, most: Floats | float) -> Floats:
    """Add one group's gain to S, in place, and return each channel's evidence, of which it keeps at `most`."""
    np.maximum(np.add(sums, gain, out=sums), 0, out=sums)
    evidence: Floats = sums.max(axis=0).min(axis=1)
    np.minimum(sums, (np.minimum(evidence, most) + SWITCH)[:, None].repeat(sums.shape[2], axis=1), out=sums)
    return evidence


def _odds(by_truth: Floats) -> Floats:
    return (by_truth[:, 1:] / by_truth[:, :1]).clip(1e-9, 1e9).astype(np.float32)


def _mixed(by_truth: Floats, yes: Floats) -> Floats:
    return np.asarray(by_truth[:, :1] + yes * (by_truth[:, 1:] - by_truth[:, :1]))


def _siblings(resources: NDArray[np.str_]) -> Ints:
    """[channels, most]: the other channels of each one's resource, padded with -1."""
    same = (resources[:, None] == resources) & ~np.eye(len(resources), dtype=bool)
    first = np.argsort(~same, kind="stable")[:, : same.sum(axis=1).max(initial=0)]
    return np.where(np.take_along_axis(same, first, axis=1), first, -1)


def _wandering(model: ResponseModel, mean: Floats, prior: Floats) -> Floats:
    """[channels, BINS]: the largest stamp that is taken for ordinary drift.

    Real graded scores wander between neighbouring bins over time. They may wander further between two that settle
    every predicate the same way, since that changes no verdict.
    """
    yes, no = (
        np.einsum("cbk,pk,p->cbp", model.chances[:, :BINS, truth], model.weights[:, truth], share)
        for truth, share in ((1, prior), (0, 1 - prior))
    )
    side = np.sign(yes - no) * (np.minimum(yes, no) < SETTLED * (yes + no))
    alike = np.pad((side[:, 1:] * side[:, :-1] == 1).all(axis=-1), ((0, 0), (1, 1)))
    graded = (mean[:, :BINS] > 0.03).sum(axis=1, keepdims=True) > BINS / 2
    return np.asarray(graded * np.where(alike[:, 1:] | alike[:, :-1], STAMPED_SHARES[1], STAMPED_SHARES[0]))


def _changes(mean: Floats, wandering: Floats, *, knows_bins: bool) -> tuple[Floats, Floats]:
    """The share of each change, and its g as [channels, symbols, changes].

    A source may give one symbol whatever the query, give its usual symbols at random, or keep to half of its range.
    The last change is that it scores the opposite, whose g depends on the query and is left at 1.
    """
    symbol = np.arange(UNHEARD)
    stamped = symbol if knows_bins else symbol[OUT_OF_RANGE:]
    changes = [(share, symbol == each) for each in stamped for share in STAMPED_SHARES]
    if knows_bins:
        changes += [(share, mean) for share in (0.5, 0.97)]
        changes += [(0.9, half / half.sum()) for half in (symbol < BINS / 2, (symbol >= BINS / 2) & (symbol < BINS))]
    changes.append((0.9, np.ones(UNHEARD, dtype=bool)))
    draws = np.stack([np.broadcast_to(draw, mean.shape) for _, draw in changes], axis=-1)
    shares = np.array([share for share, _ in changes])
    stamps = len(stamped) * len(STAMPED_SHARES)
    draws[:, :BINS, :stamps] *= shares[:stamps] > wandering[..., None]
    return shares.astype(np.float32), draws.astype(np.float32)
