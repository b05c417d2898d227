"""How often a certified precision fails, over many trainings on simulated worlds whose truth is known.

python benchmarks/certificate.py [--trainings 80] [--agent fan-out] [--worlds plain "total cap" ...]

Each training draws new sources and new labels. The model then answers fresh queries, whose exact chances of being true
give the real precision of its calls. The exit status is 1 if a class fails too often, or if a world makes no calls.
"""

import argparse
import logging
import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import askworld
from askworld.certify.bound import RISK
from askworld.core.arrays import logit, sigmoid
from askworld.core.query import Budget
from askworld.core.recording import Labels
from askworld.core.status import OK
from askworld.jobs.loop import answer_in_blocks
from askworld.jobs.replaying import ReplayRunner
from askworld.runtime.account import SpendAccount
from askworld.world.steering import Steering

PRICES = {"weak": 1, "fair": 2, "strong": 8}
LABELS, FRESH = 400, 6000
TURN = 100  # queries that one caller asks before the other does
LEAST_CALLED = 0.03  # of the queries, for each class, under some budget of each world


@dataclass
class Witnesses:
    """Three noisy sources. About a share of the instances, the `misled`, they all see the opposite of the truth."""

    strength: np.ndarray
    rng: np.random.Generator
    misled: float = 0.0

    def scores(self, truth):
        seen = truth ^ (self.rng.random(len(truth)) < self.misled)
        return (2 * seen[:, None] - 1) * self.strength + self.rng.normal(size=(len(truth), len(PRICES)))

    def draw(self, rates):
        """The truth of an instance at each base rate, its scores, and the chance of the truth given them all."""
        truth = self.rng.random(len(rates)) < rates
        scores = self.scores(truth)
        even = self.misled + (1 - 2 * self.misled) * sigmoid(2 * scores @ self.strength)
        return truth, scores, sigmoid(logit(even) + logit(rates))

    def recording(self, entities, copies=1, predicates=1):
        """Each entity has `copies` ids, and the same truth and scores for all of the `predicates`."""
        truth, scores, _ = (each.repeat(copies, axis=0) for each in self.draw(np.full(entities, 0.5)))
        about = pd.DataFrame({"predicate": [f"p{number}" for number in range(predicates)]})
        responses = pd.DataFrame(scores, columns=list(PRICES)).reset_index(names="instance")
        responses = responses.melt("instance", var_name="resource", value_name="score")
        resources = {"resource": list(PRICES), "scope": "instance", "seconds": 0.01, "price": PRICES.values()}
        return askworld.read_recording(
            {
                "labels": pd.DataFrame({"label": truth}).reset_index(names="instance").merge(about, "cross"),
                "resources": pd.DataFrame(resources),
                "responses": responses.merge(about, "cross"),
            }
        )

    def recording_of_facts(self):
        """Two relations with true labels only. An object of the wrong type is far easier to reject than a wrong one."""
        objects = {f"s{number}": f"p{number % 2} o{number % 60}" for number in range(LABELS // 2)}
        facts = pd.DataFrame(
            {"instance": f"{subject} {other}", "predicate": other[:2], "subject": subject, "object": other, "label": 1}
            for subject, other in objects.items()
        )

        def resource(number, name):
            async def judge(predicate, instance, fields):
                typed = fields["object"].startswith(predicate)
                true = typed and objects[fields["subject"]] == fields["object"]
                return float(self.scores(np.array([true]))[0, number]) - (0 if typed else 5)

            return askworld.Resource(name, judge, seconds=0.01, price=PRICES[name], cross_predicate=False)

        with TemporaryDirectory() as folder:
            resources = [resource(*each) for each in enumerate(PRICES)]
            askworld.record(facts, folder, resources=resources, draw_negatives=True)
            return askworld.read_recording(folder)


class Trial:
    """One model, and its answers to fresh queries. Each method gives `measured` of them."""

    def __init__(self, witnesses, taught, agent, seed):
        self.witnesses, self.taught, self.model = witnesses, taught, askworld.train(taught, agent, seed)

    def batch(self, options, rates=(0.5,)):
        """A table in equal parts, one at each base rate. Only the last part is measured."""
        options = dict(options)
        account = SpendAccount(FRESH * options.pop("total_spend a row", math.inf))
        queries, chance, steering, runner = self._start(np.repeat(rates, FRESH // len(rates)), account)
        blocks = answer_in_blocks(queries, FRESH, runner, steering, Budget.of(**options))
        last = slice(-FRESH // len(rates), None)
        return measured([answer for block in blocks for answer in block][last], chance[last])

    def callers(self, options, rates):
        """Two streams take turns at an open world, each at its own base rate. Only the second is measured."""
        caller = np.arange(FRESH) // TURN % 2
        queries, chance, steering, runner = self._start(np.take(rates, caller))
        answers = []
        for first in range(0, FRESH, TURN):
            budget = Budget.of(**options, stream=str(caller[first]))
            limits = {name: steering.limits(budget, name) for name in self.model.catalog.predicates}
            answers += [steering.answer(result, budget) for result in runner.run(queries[first : first + TURN], limits)]
        return measured([answers[place] for place in np.flatnonzero(caller)], chance[caller == 1])

    def _start(self, rates, account=None):
        catalog, (truth, scores, chance) = self.model.catalog, self.witnesses.draw(rates)
        taught, instance = self.taught.aligned(catalog), np.arange(FRESH)
        predicate = instance % len(catalog.predicates)
        fresh = replace(
            taught,
            instances=list(map(str, instance)),
            labels=Labels(instance, predicate, truth, np.ones(FRESH, dtype=bool)),
            outcome=np.full((FRESH, len(catalog.polls)), OK, dtype=np.int8),
            seconds=np.tile(taught.costs.seconds, (FRESH, 1)),
            scores=scores[:, [list(PRICES).index(catalog.polls[poll].resource) for poll in catalog.feature_poll]],
        )
        steering = Steering(self.model, fresh.resources)
        runner = ReplayRunner(self.model, fresh, steering.monitor, account, traced=False)
        return list(zip(instance.tolist(), predicate.tolist(), strict=True)), chance, steering, runner


def measured(answers, chance):
    """[classes, (real precision, share of the queries called)]."""
    verdicts = np.array([answer.verdict for answer in answers])
    calls = chance[verdicts == "yes"], 1 - chance[verdicts == "no"]
    return [(right.mean() if len(right) else 1, len(right) / len(answers)) for right in calls]


class Trials:
    """The models of one seed, each trained when a world first needs it."""

    def __init__(self, agent, seed):
        self._agent, self._seed = agent, seed

    @cached_property
    def plain(self):
        return self._trial(lambda witnesses: witnesses.recording(LABELS))

    @cached_property
    def copies(self):
        return self._trial(lambda witnesses: witnesses.recording(150, copies=6))

    @cached_property
    def together(self):
        return self._trial(lambda witnesses: witnesses.recording(150, predicates=6))

    @cached_property
    def misled(self):
        """Sharp sources that are misled about 11% of instances, so that 25 of a class often show no error."""
        return self._trial(lambda witnesses: witnesses.recording(50, predicates=10), sharpness=5, misled=0.11)

    @cached_property
    def facts(self):
        return self._trial(Witnesses.recording_of_facts)

    def _trial(self, record, sharpness=1, misled=0.0):
        rng = np.random.default_rng(self._seed)
        witnesses = Witnesses(sharpness * np.array([0.6, 0.9, 1.1]) * rng.uniform(0.8, 1.2, 3), rng, misled)
        return Trial(witnesses, record(witnesses), self._agent, self._seed)


# Each world's way to answer, and its budgets.
WORLDS = {
    "plain": (
        lambda trials, options: trials.plain.batch(options),
        [{"precision": 0.95}, {"precision": 0.9, "max_spend": 3}, {"precision": 0.85, "mean_spend": 2}],
    ),
    "total cap": (
        lambda trials, options: trials.plain.batch(options),
        [{"precision": 0.9, "total_spend a row": 3.5}],
    ),
    "two callers": (lambda trials, options: trials.plain.callers(options, (0.8, 0.2)), [{"precision": 0.9}]),
    "stated base rate": (
        lambda trials, options: trials.plain.batch(options, (options["base_rate"],)),
        [{"precision": 0.9, "base_rate": 0.2}],
    ),
    "moving base rate": (lambda trials, options: trials.plain.batch(options, (0.5, 0.8, 0.2)), [{"precision": 0.9}]),
    "copies": (lambda trials, options: trials.copies.batch(options), [{"precision": 0.9, "max_spend": 3}]),
    "errors together": (lambda trials, options: trials.together.batch(options), [{"precision": 0.9, "max_spend": 3}]),
    "no error seen": (lambda trials, options: trials.misled.batch(options), [{"precision": 0.9}, {"precision": 0.7}]),
    "drawn negatives": (lambda trials, options: trials.facts.batch(options), [{"precision": 0.9}]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trainings", type=int, default=80)
    parser.add_argument("--agent", default="fan-out")
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    arguments, found, faults = parser.parse_args(), defaultdict(list), []
    logging.disable(logging.WARNING)
    for seed in range(arguments.trainings):
        trials = Trials(arguments.agent, seed)
        for world in arguments.worlds:
            answer, budgets = WORLDS[world]
            found[world].append([answer(trials, options) for options in budgets])

    print(f"| World | Budget | Certified | Below the precision ({RISK:.0%} allowed) | Queries called |")
    print("|---|---|---|---|---|")
    for world, runs in found.items():
        real, called = np.transpose(runs, (3, 1, 2, 0))  # each [budgets, classes, trainings]
        for options, precision, share in zip(WORLDS[world][1], real, called, strict=True):
            budget = ", ".join(f"{name} {value}" for name, value in options.items())
            figures = np.mean([share > 0, precision < options["precision"], share], axis=-1)
            print(f"| {world} | {budget} |", *(f"{yes:.0%} / {no:.0%} |" for yes, no in figures))
            if figures[1].max() > RISK:
                faults.append(f"{world} fails too often at {budget}")
        if called.mean(axis=-1).max(axis=0).min() < LEAST_CALLED:
            faults.append(f"{world} hardly calls one class")
    raise SystemExit("; ".join(faults) or None)


if __name__ == "__main__":
    main()
