"""Training `voi`: the integrator and the gain network in turns, then the exchange rates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from askworld.agents.voi.exchange import Exchange, Trial
from askworld.agents.voi.gain_training import GainTrainer
from askworld.agents.voi.gains import expected_loss
from askworld.agents.voi.policy import VoiPolicy
from askworld.core.agent import HeldOut, Trained
from askworld.core.arrays import Floats
from askworld.core.costs import Costs
from askworld.core.episode import Limits
from askworld.core.query import DEFAULT_DEADLINE
from askworld.core.recording import Recording
from askworld.core.replay import replay
from askworld.integrators.evidence import Evidence
from askworld.integrators.network_training import Contest
from askworld.integrators.stack import one_quick_thread
from askworld.progress import progress

FOLDS = 4
FIRST_ROUNDS, LATER_ROUNDS = 3, 16
GAIN_STEPS_PER_POLL, FEWEST_GAIN_STEPS, MOST_GAIN_STEPS = 150, 300, 1500
TRIAL_QUERIES, HURRIED_TRIAL_QUERIES = 4000, 600


def train_voi(recording: Recording, seed: int) -> Trained:
    steps = int(
        np.clip(
            min(GAIN_STEPS_PER_POLL * len(recording.catalog.polls), len(recording)), FEWEST_GAIN_STEPS, MOST_GAIN_STEPS
        )
    )
    with one_quick_thread(), progress(None, "training", total=5, unit="stage") as bar:
        evidence = Evidence(recording, FOLDS, seed)
        contest, gains = Contest(evidence), GainTrainer(evidence)
        integrators = contest.run(FIRST_ROUNDS)
        bar.update()
        gains.train(integrators.folds, steps // 2)
        bar.update()
        # Now that there is a policy, the integrator learns the masks that it will really meet.
        integrators = contest.run(LATER_ROUNDS, gains.visited())
        bar.update()
        gains.train(integrators.folds, steps)
        bar.update()

        policy = VoiPolicy(integrators.final, gains.weights(), evidence.prior, Exchange.fixed(0), recording.costs.price)
        stand_ins = [replace(policy, integrator=integrator) for integrator in integrators.folds]
        folds = [recording.subset(evidence.rng.permutation(np.flatnonzero(evidence.fold == k))) for k in range(FOLDS)]
        exchange = _measure_exchange(stand_ins, folds)
    held_out = [HeldOut(replace(each, exchange=exchange), fold) for each, fold in zip(stand_ins, folds, strict=True)]
    return Trained(replace(policy, exchange=exchange), held_out)


def _measure_exchange(policies: Sequence[VoiPolicy], folds: Sequence[Recording]) -> Exchange:
    costs = folds[0].costs
    deadlines = _deadlines(costs)
    samples = {
        size: [fold.subset(np.arange(min(len(fold), size // len(folds)))) for fold in folds]
        for size in (TRIAL_QUERIES, HURRIED_TRIAL_QUERIES)
    }

    def trial(rate: float, deadline: float) -> Trial:
        spends, losses = [], []
        sample = samples[TRIAL_QUERIES if deadline == deadlines[-1] else HURRIED_TRIAL_QUERIES]
        for policy, fold in zip(policies, sample, strict=True):
            result = replay(replace(policy, exchange=Exchange.fixed(rate)), fold, Limits(deadline))
            spends.append(result.spent)
            losses.append(policy.stakes[result.predicate] * expected_loss(result.belief))
        return Trial(float(np.concatenate(spends).mean()), float(np.concatenate(losses).mean()))

    return Exchange.measure(trial, costs.price, deadlines)


def _deadlines(costs: Costs) -> Floats:
    """From where the slower polls barely fit, to where there is no hurry."""
    hurried = np.array([0.7, 1.4, 3, 10]) * costs.seconds.max()
    return np.append(hurried[hurried > 0], 200 * costs.slowest or DEFAULT_DEADLINE)
