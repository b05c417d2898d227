"""Training `voi`: the integrator and the gain network in turns, then the exchange rates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from askworld.agents.voi.exchange import ExchangeRates
from askworld.agents.voi.gain_training import GainTrainer
from askworld.agents.voi.gains import expected_loss, sureness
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
GAIN_STEPS_PER_POLL, FEWEST_GAIN_STEPS, MOST_GAIN_STEPS = 150, 300, 1500
TRIAL_QUERIES, HURRIED_TRIAL_QUERIES = 4000, 600


def train_voi(recording: Recording, seed: int) -> Trained:
    steps = min(GAIN_STEPS_PER_POLL * len(recording.catalog.polls), len(recording), MOST_GAIN_STEPS)
    steps = max(steps, FEWEST_GAIN_STEPS)
    with single_threaded(), progress(None, "training", total=5, unit="stage") as bar:
        data = TrainingSet(recording, FOLDS, seed)
        networks = NetworkTrainer(data)
        *fold_integrators, served = networks.train(FIRST_ROUNDS)
        gains = GainTrainer(data, served)
        bar.update()
        gains.train(fold_integrators, steps // 2)
        bar.update()
        # Now that there is a policy, the integrator learns the masks that it will really meet.
        *fold_integrators, served = networks.train(LATER_ROUNDS, gains.visited())
        bar.update()
        gains.train(fold_integrators, steps)
        bar.update()

        policy = VoiPolicy(served, gains.weights(), data.prior, ExchangeRates.fixed(0), recording.costs.price)
        fold_policies = [replace(policy, integrator=integrator) for integrator in fold_integrators]
        folds = [recording.subset(data.rng.permutation(np.flatnonzero(data.fold == k))) for k in range(FOLDS)]
        exchange = _measure_exchange(fold_policies, folds)
    fold_policies = [replace(each, exchange=exchange) for each in fold_policies]
    return Trained(replace(policy, exchange=exchange), list(map(HeldOut, fold_policies, folds)))


def _measure_exchange(policies: Sequence[VoiPolicy], folds: Sequence[Recording]) -> ExchangeRates:
    costs = folds[0].costs
    deadlines = _deadlines(costs)
    samples = {
        size: [fold.subset(np.arange(min(len(fold), size // len(folds)))) for fold in folds]
        for size in (TRIAL_QUERIES, HURRIED_TRIAL_QUERIES)
    }

    def trial(rate: float, deadline: float) -> tuple[float, float]:
        spends, losses = [], []
        sample = samples[TRIAL_QUERIES if deadline == deadlines[-1] else HURRIED_TRIAL_QUERIES]
        for policy, fold in zip(policies, sample, strict=True):
            result = replay(replace(policy, exchange=ExchangeRates.fixed(rate)), fold, Limits(deadline))
            spends.append(result.spent)
            # The loss that the beliefs expect is far less noisy than the one that the labels show.
            belief = sureness(fold.catalog, result.predicate, result.belief)
            losses.append(policy.stakes[result.predicate] * expected_loss(belief))
        return float(np.concatenate(spends).mean()), float(np.concatenate(losses).mean())

    return ExchangeRates.measure(trial, costs.price, deadlines)


def _deadlines(costs: Costs) -> Floats:
    """From where the slower polls barely fit, to where there is no hurry."""
    hurried = np.array([0.7, 1.4, 3, 10]) * costs.seconds.max()
    return np.append(hurried[hurried > 0], 200 * costs.slowest or DEFAULT_DEADLINE)
