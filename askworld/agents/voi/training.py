"""Training `voi`: the integrator and the gain network in turns, then the exchange rates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from askworld.agents.voi.exchange import ExchangeRates
from askworld.agents.voi.frontier import Setting, frontier
from askworld.agents.voi.gain_training import GainTrainer
from askworld.agents.voi.gains import expected_loss, sureness
from askworld.agents.voi.launching import UNKNOWN_LOSS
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
SEARCH_QUERIES = 2000
ANY_MEAN_SPEND = 1e300  # a policy with a fixed rate asks only whether there is one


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
        fold_policies = [replace(policy, integrator=integrator) for integrator in fold_integrators]
        folds = [recording.subset(data.rng.permutation(np.flatnonzero(data.fold == k))) for k in range(FOLDS)]
        exchange = _measure_exchange(_search_settings(policy, data), fold_policies, folds)
    fold_policies = [replace(each, exchange=exchange) for each in fold_policies]
    return Trained(replace(policy, exchange=exchange), list(map(HeldOut, fold_policies, folds)))


def _search_settings(policy: VoiPolicy, data: TrainingSet) -> list[Setting]:
    """Answers are judged by the belief that every poll would give, which is far less noisy than a label."""
    rows = data.rng.permutation(len(data.truth))[:SEARCH_QUERIES]
    sample, informed = data.recording.subset(rows), data.informed(policy.integrator, rows)
    catalog, stakes = sample.catalog, policy.stakes[sample.labels.predicate]

    usual = Limits(max(DEFAULT_DEADLINE, 3 * sample.costs.slowest), mean_spend=ANY_MEAN_SPEND)

    def trial(rate: float, markups: Floats) -> Setting:
        result = replay(replace(policy, exchange=ExchangeRates.fixed(rate, markups)), sample, usual)
        right = np.where(result.says_yes, informed.belief, 1 - informed.belief) - ~result.responded * UNKNOWN_LOSS / 2
        if informed.candidates is not None:
            chosen = (informed.candidates.code == result.candidates.code[:, :1]) * informed.candidates.probability
            right = np.where(catalog.takes_value[result.predicate], chosen.sum(axis=1) * result.responded, right)
        quality = 2 * stakes * right
        loss = stakes * expected_loss(sureness(catalog, result.predicate, result.belief))
        use = np.bincount(result.launches.poll, minlength=len(markups)) / len(sample)
        return Setting(rate, markups, float(result.spent.mean()), float(quality.mean()), float(loss.mean()), use)

    merit = np.bincount(data.resource, data.relevance.mean(axis=0)).astype(float)
    return frontier(trial, sample.costs.price, data.resource, merit)


def _measure_exchange(
    settings: Sequence[Setting], policies: Sequence[VoiPolicy], folds: Sequence[Recording]
) -> ExchangeRates:
    """What each setting spends on held-out queries, under a range of deadlines."""
    deadlines = _deadlines(folds[0].costs)
    spends = np.zeros((len(deadlines), len(settings)))
    for row, deadline in zip(spends, deadlines, strict=True):
        size = (TRIAL_QUERIES if deadline == deadlines[-1] else HURRIED_TRIAL_QUERIES) // len(folds)
        samples = [fold.subset(np.arange(min(len(fold), size))) for fold in folds]
        limits = Limits(deadline, mean_spend=ANY_MEAN_SPEND)
        for place, setting in enumerate(settings):
            fixed = (replace(each, exchange=ExchangeRates.fixed(setting.rate, setting.markups)) for each in policies)
            runs = [replay(policy, sample, limits) for policy, sample in zip(fixed, samples, strict=True)]
            row[place] = np.concatenate([run.spent for run in runs]).mean()
    rates, markups = np.array([each.rate for each in settings]), np.array([each.markups for each in settings])
    return ExchangeRates(
        rates, deadlines, np.maximum.accumulate(spends, axis=1), markups if (markups != 1).any() else None
    )


def _deadlines(costs: Costs) -> Floats:
    """From where the slower polls barely fit, to where there is no hurry."""
    hurried = np.array([0.7, 1.4, 3, 10]) * costs.seconds.max()
    return np.append(hurried[hurried > 0], 200 * costs.slowest or DEFAULT_DEADLINE)
