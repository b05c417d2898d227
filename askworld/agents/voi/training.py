"""Training `voi`: the integrator and the gain network in turns, then the exchange rates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from askworld.agents.voi.exchange import ExchangeRates
from askworld.agents.voi.gain_training import GainTrainer
from askworld.agents.voi.gains import expected_loss, sureness
from askworld.agents.voi.markups import Markups
from askworld.agents.voi.policy import VoiPolicy
from askworld.core.agent import HeldOut, Trained
from askworld.core.arrays import Floats
from askworld.core.costs import Costs
from askworld.core.query import DEFAULT_DEADLINE, Limits
from askworld.core.recording import Recording
from askworld.core.replay import replay
from askworld.integrators.network_training import NetworkTrainer, single_threaded
from askworld.integrators.training_set import TrainingSet
from askworld.progress import progress

FOLDS = 4
FIRST_ROUNDS, LATER_ROUNDS = 3, 16
GAIN_STEPS_PER_POLL, FEWEST_GAIN_STEPS, MOST_GAIN_STEPS = 120, 300, 1200
TRIAL_QUERIES, HURRIED_TRIAL_QUERIES = 4000, 600
MARKUP_QUERIES, FEWEST_MARKED_UP = 1500, 3
MARKED_UP_SPENDS = (0.05, 0.1, 0.2, 0.4)  # as shares of the spend with no budget
NO_HURRY = 1e9  # seconds


def train_voi(recording: Recording, seed: int) -> Trained:
    steps = min(GAIN_STEPS_PER_POLL * len(recording.catalog.polls), len(recording), MOST_GAIN_STEPS)
    steps = max(steps, FEWEST_GAIN_STEPS)
    with single_threaded(), progress(None, "training", total=5, unit="stage") as bar:
        data = TrainingSet(recording, FOLDS, seed)
        networks = NetworkTrainer(data)
        *fold_integrators, served = networks.train(FIRST_ROUNDS)
        gains = GainTrainer(data, served)
        bar.update()
        gains.train(fold_integrators, steps // 4)
        bar.update()
        # Now that there is a policy, the integrator learns the masks that it will really meet.
        *fold_integrators, served = networks.train(LATER_ROUNDS, gains.visited())
        bar.update()
        gains.train(fold_integrators, steps)
        bar.update()

        policy = VoiPolicy(served, gains.weights(), data.prior, ExchangeRates.fixed(0), recording.costs.price)
        policy = replace(policy, markups=_search_markups(policy, data))
        fold_policies = [replace(policy, integrator=integrator) for integrator in fold_integrators]
        folds = [recording.subset(data.rng.permutation(np.flatnonzero(data.fold == k))) for k in range(FOLDS)]
        exchange = _measure_exchange(fold_policies, folds)
    fold_policies = [replace(each, exchange=exchange) for each in fold_policies]
    return Trained(replace(policy, exchange=exchange), list(map(HeldOut, fold_policies, folds)))


def _search_markups(policy: VoiPolicy, data: TrainingSet) -> Markups | None:
    """Answers are judged by the belief that every poll would give, which is far less noisy than a label."""
    costs, rows = data.recording.costs, data.rng.permutation(len(data.truth))[:MARKUP_QUERIES]
    if len(set(data.resource[costs.price > 0])) < FEWEST_MARKED_UP:
        return None
    sample, informed = data.recording.subset(rows), data.informed(policy.integrator, rows)

    def trial(rate: float, factors: Floats) -> tuple[float, Floats]:
        tried = replace(policy, exchange=ExchangeRates.fixed(rate), markups=Markups(np.zeros(0), factors[None]))
        result = replay(tried, sample, Limits(NO_HURRY))
        right = np.where(result.says_yes, informed.belief, 1 - informed.belief)
        if informed.candidates is not None:
            chosen = (informed.candidates.code == result.candidates.code[:, :1]) * informed.candidates.probability
            right = np.where(sample.catalog.takes_value[result.predicate], chosen.sum(axis=1) * result.responded, right)
        score = (2 * policy.stakes[result.predicate] * right - rate * result.spent).mean()
        return float(score), np.bincount(result.launches.poll, minlength=len(factors)) / len(sample)

    plain = ExchangeRates.measure(
        lambda rate, deadline: _spend_and_loss([policy], [sample], rate, deadline), costs.price, np.array([NO_HURRY])
    )
    rates = sorted(set(plain.rate_to_spend(np.multiply(MARKED_UP_SPENDS, plain.spends.max())).tolist()))
    return Markups.search(trial, rates, data.resource, np.bincount(data.resource, data.relevance.mean(axis=0)) * 1.0)


def _measure_exchange(policies: Sequence[VoiPolicy], folds: Sequence[Recording]) -> ExchangeRates:
    costs = folds[0].costs
    deadlines = _deadlines(costs)
    samples = {
        size: [fold.subset(np.arange(min(len(fold), size // len(folds)))) for fold in folds]
        for size in (TRIAL_QUERIES, HURRIED_TRIAL_QUERIES)
    }

    def trial(rate: float, deadline: float) -> tuple[float, float]:
        sample = samples[TRIAL_QUERIES if deadline == deadlines[-1] else HURRIED_TRIAL_QUERIES]
        return _spend_and_loss(policies, sample, rate, deadline)

    return ExchangeRates.measure(trial, costs.price, deadlines)


def _spend_and_loss(
    policies: Sequence[VoiPolicy], samples: Sequence[Recording], rate: float, deadline: float
) -> tuple[float, float]:
    spends, losses = [], []
    for policy, sample in zip(policies, samples, strict=True):
        result = replay(replace(policy, exchange=ExchangeRates.fixed(rate)), sample, Limits(deadline))
        spends.append(result.spent)
        # The loss that the beliefs expect is far less noisy than the one that the labels show.
        belief = sureness(sample.catalog, result.predicate, result.belief)
        losses.append(policy.stakes[result.predicate] * expected_loss(belief))
    return float(np.concatenate(spends).mean()), float(np.concatenate(losses).mean())


def _deadlines(costs: Costs) -> Floats:
    """From where the slower polls barely fit, to where there is no hurry."""
    hurried = np.array([0.7, 1.4, 3, 10]) * costs.seconds.max()
    return np.append(hurried[hurried > 0], 200 * costs.slowest or DEFAULT_DEADLINE)
