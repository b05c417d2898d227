"""How often a certified precision fails, over many trainings on simulated worlds whose truth is known.

python benchmarks/certificate.py [--trainings 200] [--agent voi] [--labels 400]

Each training draws a new world and new labels. The model then answers 20,000 fresh queries, whose exact chances of
being true give the real precision of its calls.
"""

import argparse
import logging
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd

import askworld
from askworld.core.arrays import sigmoid
from askworld.core.query import Budget
from askworld.core.recording import Labels
from askworld.core.replay import replay
from askworld.world.steering import Steering

PRICES = {"weak": 1, "fair": 2, "strong": 8}
FRESH = 20_000
BUDGETS = [
    {"precision": 0.95},
    {"precision": 0.9, "max_spend": 3},
    {"precision": 0.9, "max_spend": 5},
    {"precision": 0.85, "mean_spend": 2},
]


def simulate(rng, strength, count):
    """The truth, three noisy witnesses, and the chance of the truth given all three."""
    truth = rng.random(count) < 0.5
    scores = (2 * truth[:, None] - 1) * strength + rng.normal(size=(count, 3))
    return truth, scores, sigmoid(2 * scores @ strength)


def recording_of(truth, scores):
    instance = np.arange(len(truth))
    responses = pd.DataFrame(scores, columns=list(PRICES)).reset_index(names="instance")
    return askworld.read_recording(
        {
            "labels": pd.DataFrame({"instance": instance, "predicate": "good", "label": truth}),
            "resources": pd.DataFrame(
                {"resource": list(PRICES), "scope": "instance", "seconds": 0.01, "price": PRICES.values()}
            ),
            "responses": responses.melt("instance", var_name="resource", value_name="score").assign(predicate="good"),
        }
    )


def trial(agent, labels, seed):
    """[budgets, classes, (real precision, share of queries called)] for one training."""
    logging.disable(logging.WARNING)
    rng = np.random.default_rng(seed)
    strength = np.array([0.6, 0.9, 1.1]) * rng.uniform(0.8, 1.2, 3)
    taught = recording_of(*simulate(rng, strength, labels)[:2])
    model = askworld.train(taught, agent, seed)
    truth, scores, chance = simulate(rng, strength, FRESH)
    fresh = replace(
        taught,
        instances=list(map(str, range(FRESH))),
        labels=Labels(np.arange(FRESH), np.zeros(FRESH, dtype=int), truth, np.ones(FRESH, dtype=bool)),
        outcome=np.resize(taught.outcome, scores.shape),
        seconds=np.resize(taught.seconds, scores.shape),
        scores=scores,
    )
    found = []
    for budget in (Budget.of(**options) for options in BUDGETS):
        steering = Steering(model, fresh.resources)
        limits = steering.limits(budget)
        answers = steering.conclude(replay(model.policy, fresh, limits).results(), budget, limits)
        verdicts = np.array([answer.verdict for answer in answers])
        calls = chance[verdicts == "yes"], 1 - chance[verdicts == "no"]
        found.append([(right.mean() if len(right) else 1, len(right) / FRESH) for right in calls])
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trainings", type=int, default=200)
    parser.add_argument("--agent", default="voi")
    parser.add_argument("--labels", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        found = np.array(list(pool.map(partial(trial, arguments.agent, arguments.labels), range(arguments.trainings))))
    print("| Budget | Class | Certified | Below the precision (10% allowed) | Queries called |\n|---|---|---|---|---|")
    for options, (real, called) in zip(BUDGETS, found.transpose(1, 3, 2, 0), strict=True):
        budget = ", ".join(f"{name} {value}" for name, value in options.items())
        for side, precision, share in zip(("yes", "no"), real, called, strict=True):
            failed = np.mean(precision < options["precision"])
            print(f"| {budget} | {side} | {np.mean(share > 0):.0%} | {failed:.1%} | {share.mean():.0%} |")


if __name__ == "__main__":
    main()
