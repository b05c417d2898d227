"""How training and replay grow with the data, on simulated recordings shaped like a knowledge base's.

python benchmarks/scale.py

Each predicate has four resources: two sparse and precise, one dense and noisy, and one in between.
"""

import argparse
import csv
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from refereed import train_by_command

import askworld
from askworld.core.metrics import macro_f1
from askworld.core.query import Limits
from askworld.core.replay import replay

# By resource: the price, and the chance of an opinion about the true predicate and about each other.
RESOURCES = {"exact": (1, 0.25, 0.001), "curated": (1, 0.1, 0.001), "spelling": (4, 1, 1), "related": (10, 0.3, 0.01)}
SIZES = [(5_000, 25), (50_000, 25), (50_000, 250)]


def write_recording(folder, instances, predicates, rng):
    kind = rng.integers(predicates, size=instances)
    asked = np.where(rng.random(instances) < 0.5, kind, (kind + rng.integers(1, predicates, instances)) % predicates)
    tables = {
        "resources": [("resource", "scope", "seconds", "price")]
        + [(name, "predicate", price / 1000, price) for name, (price, *_) in RESOURCES.items()],
        "labels": [("instance", "predicate", "label", "split")]
        + [(i, f"p{asked[i]}", int(asked[i] == kind[i]), "train" if i % 5 else "test") for i in range(instances)],
        "responses": responses(kind, predicates, rng),
    }
    folder.mkdir()
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)


def responses(kind, predicates, rng):
    yield "instance", "resource", "predicate", "score"
    for name, (_, hit, stray) in RESOURCES.items():
        for predicate in range(predicates):
            true = kind == predicate
            instances = np.flatnonzero(rng.random(len(kind)) < np.where(true, hit, stray))
            scores = (1.5 * true[instances] + rng.normal(size=len(instances))).round(2)
            yield from ((i, name, f"p{predicate}", s) for i, s in zip(instances.tolist(), scores.tolist(), strict=True))


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| Instances | Predicates | Polls | CSV | `train` | Peak memory | Replay | F1 at mean spend 16 |")
    print("|---" * 8 + "|")
    for instances, predicates in SIZES:
        with TemporaryDirectory() as scratch:
            folder, path = Path(scratch, "recording"), Path(scratch, "model.askworld")
            write_recording(folder, instances, predicates, np.random.default_rng(0))
            size = sum(file.stat().st_size for file in folder.iterdir())
            seconds, megabytes = train_by_command(folder, path, 0)
            model = askworld.Model.load(path)
            test = askworld.read_recording(folder).aligned(model.catalog).testing()
        started = time.perf_counter()
        run = replay(model.policy, test, Limits(mean_spend=16))
        speed = len(test) / (time.perf_counter() - started)
        f1 = macro_f1(run.predicate, test.labels.truth, run.says_yes)
        cells = f"{instances:,}", predicates, len(model.catalog.polls), f"{size / 1e6:.0f} MB", f"{seconds:.0f} s"
        print("|", *(f"{cell} |" for cell in cells), f"{megabytes:.0f} MB | {speed:,.0f}/s | {f1:.3f} |", flush=True)


if __name__ == "__main__":
    main()
