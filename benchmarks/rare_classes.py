"""With no budget, beside LightGBM on every poll: on yes/no recordings, and on choices asked one class at a time.

python benchmarks/rare_classes.py DATA/recordings [--only NAME...] [--seeds 3]

A choice becomes a yes/no predicate for each class, and each instance is asked about all of them. A source's confidence
is its score for the class that it named. LightGBM has a model for each predicate, sized by cross-validation.
"""

import argparse
import logging
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from peers import by_predicate, point
from quality_tables import table

import askworld
from askworld.core.metrics import calibration_error
from askworld.core.query import Limits
from askworld.core.replay import replay
from askworld.data.recording_files import find_tables

NAMES = ["freebase-nell", "llm-mcq", "sentiment-apis", "thyroid", "faces", "speech"]
LEAVES, MOST_TREES = (4, 8, 16), 400


def as_yes_no(folder):
    tables = {name: pd.read_csv(path, dtype=str) for name, path in find_tables(folder).items()}
    if "predicates" not in tables:
        return askworld.read_recording(folder)
    labels = tables["labels"].merge(tables["predicates"])
    labels = labels.assign(predicate=labels.answer, label=labels.answer == labels.label).drop(columns="answer")
    responses = tables["responses"].assign(predicate=tables["responses"].value).drop(columns="value")
    resources = tables["resources"][["resource", "seconds", "price"]].assign(scope="instance")
    return askworld.read_recording({"labels": labels, "responses": responses, "resources": resources})


def boosted(train, test, seed):
    says_yes = np.zeros(len(test), dtype=bool)
    for part, rows, known, asked in by_predicate(train, test):
        data, tried = lightgbm.Dataset(known, part.labels.truth, free_raw_data=False), []
        for leaves in LEAVES:
            settings = {"objective": "binary", "num_leaves": leaves, "min_data_in_leaf": 10, "lambda_l2": 1}
            settings |= {"verbose": -1, "num_threads": 1, "seed": seed}
            stop = [lightgbm.early_stopping(20, verbose=False)]
            losses = lightgbm.cv(settings, data, MOST_TREES, nfold=3, callbacks=stop)["valid binary_logloss-mean"]
            tried.append((losses[-1], len(losses), settings))
        _, trees, settings = min(tried, key=lambda each: each[0])
        says_yes[rows] = lightgbm.train(settings, data, trees).predict(asked) > 0.5
    return point(test, 0, says_yes)[1]


def measure(recording, seed):
    model = askworld.train(recording, seed=seed)
    test = recording.aligned(model.catalog).testing()
    run = replay(model.policy, test, Limits())
    spend, f1 = point(test, run.spent, run.says_yes)
    peer = boosted(recording.training(), recording.testing(), seed)
    return peer, f1, spend / test.costs.total_price, calibration_error(test.labels.truth, run.belief)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder of recordings")
    parser.add_argument("--only", nargs="+", default=NAMES)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    rows = []
    for name in arguments.only:
        recording = as_yes_no(arguments.data / name)
        means = np.mean([measure(recording, seed) for seed in range(arguments.seeds)], axis=0)
        rows.append([name, *(f"{each:.3f}" for each in means)])
    table("Macro F1 with no budget", ["Recording", "LightGBM", "AskWorld", "Share spent", "Calibration error"], rows)


if __name__ == "__main__":
    main()
