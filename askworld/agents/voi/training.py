"""Training `voi`: the integrator and the gain network in turns, then the exchange rates."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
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
from askworld.core.replay import affordable, replay, replay_queries
from askworld.core.side_by_side import side_by_side
from askworld.integrators.blending import blend
from askworld.integrators.boosting import train_forests
from askworld.integrators.network_training import NetworkTrainer
from askworld.integrators.optimising import single_threaded
from askworld.integrators.training_set import TrainingSet
from askworld.progress import progress

FOLDS = 4
GAIN_STEPS_PER_POLL, FEWEST_GAIN_STEPS, MOST_GAIN_STEPS = 120, 160, 1200
TRIAL_QUERIES, HURRIED_TRIAL_QUERIES = 2000, 240
SEARCH_QUERIES = 2000
LEAST_UNIT = 0.01
ANY_MEAN_SPEND = 1e300  # a policy with a fixed rate asks only whether there is one


def train_voi(recording: Recording, seed: int) -> Trained:
    steps = min(GAIN_STEPS_PER_POLL * len(recording.catalog.polls), len(recording) // 2, MOST_GAIN_STEPS)
    steps = max(steps, FEWEST_GAIN_STEPS)
    with single_threaded(), progress(None, "training", total=5, unit="stage") as bar, ThreadPoolExecutor(1) as beside:
        data = TrainingSet(recording, FOLDS, seed)
        trees = beside.submit(train_forests, data.with_seed(seed + 1))
        networks = NetworkTrainer(data)
        *fold_integrators, served = networks.warm_up()
        gains = GainTrainer(data, served)
        bar.update()
        gains.train(fold_integrators, steps // 4)
        bar.update()
        # Now that there is a policy, the integrator learns the masks that it will really meet.
        integrators = networks.train(visited := gains.visited())
        if forests := trees.result():
            integrators = blend(data, integrators, forests, visited)
        *fold_integrators, served = integrators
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
    rows, share = data.weighted_sample(affordable(SEARCH_QUERIES, len(data.resource)))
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
        return Setting(rate, markups, float(result.spent @ share), float(quality @ share), float(loss @ share), use)

    merit = np.bincount(data.resource, data.relevance.mean(axis=0)).astype(float)
    return frontier(trial, sample.costs.price, data.resource, merit, np.clip(2 * data.prior.min(), LEAST_UNIT, 1))


def _measure_exchange(
    settings: Sequence[Setting], policies: Sequence[VoiPolicy], folds: Sequence[Recording]
) -> ExchangeRates:
    """What each setting spends on held-out queries, under a range of deadlines."""
    rates, markups = np.array([each.rate for each in settings]), np.array([each.markups for each in settings])
    deadlines, places = _deadlines(folds[0].costs), np.arange(len(settings))
    # Here a mean spend of n stands for the n-th setting, so that one replay can try them all.
    numbered = ExchangeRates(rates, np.ones(1), places[None] * 1.0, markups if (markups != 1).any() else None)

    def spends_at(deadline: float) -> Floats:
        queries = TRIAL_QUERIES if deadline == deadlines[-1] else HURRIED_TRIAL_QUERIES
        size = affordable(queries, markups.shape[1]) // len(folds)
        spent = []
        for policy, fold in zip(policies, folds, strict=True):
            rows, place = (each.ravel() for each in np.meshgrid(np.arange(min(len(fold), size)), places))
            limits: list[Floats | float] = [*Limits(deadline)[:3], place.astype(float), *Limits()[4:]]
            asked = fold.labels.instance[rows], fold.labels.predicate[rows], limits
            run = replay_queries(replace(policy, exchange=numbered), fold, *asked, draw=np.zeros(len(rows)))
            spent.append(run.spent.reshape(len(places), -1))
        return np.asarray(np.hstack(spent).mean(axis=1))

    spends = np.maximum.accumulate(list(side_by_side(spends_at, deadlines[::-1]))[::-1], axis=1)
    return replace(numbered, deadlines=deadlines, spends=spends)


def _deadlines(costs: Costs) -> Floats:
    """From where the slower polls barely fit, to where there is no hurry."""
    hurried = np.array([0.7, 1.4, 3, 10]) * costs.seconds.max()
    return np.append(hurried[hurried > 0], 200 * costs.slowest or DEFAULT_DEADLINE)
