"""What quality.py and values.py share: training by the command, scoring by the referee, and their options."""

import argparse
import csv
import logging
import os
import pickle
import runpy
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

import askworld
from askworld.data.recording_files import find_tables


def kept(path, compute):
    """The result of `compute`, from `path` if an earlier run left it there."""
    if not path.exists():
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def train_by_command(folder, model, seed):
    """Seconds and peak megabytes of `askworld train`."""
    started = time.perf_counter()
    arguments = [sys.executable, "-m", "askworld", "train", folder, "-o", model, "--seed", str(seed)]
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, arguments, os.environ, file_actions=quiet), 0)
    assert status == 0, f"training on {folder} failed"
    return time.perf_counter() - started, usage.ru_maxrss / 1024


class Refereed:
    """Runs a model on a recording's test queries, and has the referee score the output file."""

    def __init__(self, referee, folder, recording, model, scratch):
        self.score = runpy.run_path(referee)["score_answers"]
        self.folder, self.recording, self.model, self.scratch = folder, recording, model, scratch

    def answers(self, part, **budget):
        queries, output = self.scratch / "queries.csv", self.scratch / "answers.jsonl"
        with queries.open("w", newline="", encoding="utf-8") as file:
            rows = zip(part.labels.instance, part.labels.predicate, strict=True)
            names = ((part.instances[instance], part.catalog.predicates[about]) for instance, about in rows)
            csv.writer(file).writerows([("instance", "predicate"), *names])
        askworld.batch(self.model, queries, output, replay=self.recording, overwrite=True, **budget)
        return output

    def __call__(self, **budget):
        output = self.answers(self.recording.testing(), **budget)
        result = self.score(self.folder, output, budget.get("max_spend"), budget.get("deadline"))
        assert not result["faults"], result["faults"]
        return result


def trained(folder, stem, seed):
    """The default agent's model, and what `train_by_command` found. Both are kept under `stem`."""
    cost = kept(Path(f"{stem}.cost"), lambda: train_by_command(folder, f"{stem}.askworld", seed))
    return askworld.Model.load(f"{stem}.askworld"), cost


def peer_curves(peers, stem, train, test, seed):
    """Each peer's curve, by name. They are kept under `stem`."""
    return {
        name: kept(Path(f"{stem}.{curve.__name__}"), partial(curve, train, test, seed)) for name, curve in peers.items()
    }


def some_labels(recording, count, seed):
    """A random `count` of the training labels."""
    train = recording.training()
    return train.subset(np.random.default_rng(seed).permutation(len(train))[:count])


def options(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder of recordings")
    parser.add_argument("--referee", required=True)
    parser.add_argument("--only", nargs="+", help="names of recordings")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="keeps models and the peers' curves for the next run")
    return parser


def measure_all(measure, arguments, *, of_values):
    """For each recording of that sort, by name: `measure(arguments, keep, folder, seed)` for each seed."""
    folders = [path for path in sorted(arguments.data.iterdir()) if path.name in (arguments.only or [path.name])]
    folders = [folder for folder in folders if ("predicates" in find_tables(folder)) == of_values]
    if not folders:
        sys.exit(f"{arguments.data} has no such recording")
    jobs = [(folder, seed) for folder in folders for seed in range(arguments.seeds)]
    results = defaultdict(list)
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(arguments.jobs, get_context("spawn"), _quieten) as pool:
        keep = arguments.keep or Path(scratch)
        keep.mkdir(parents=True, exist_ok=True)
        each = pool.map(partial(measure, arguments, keep), *zip(*jobs, strict=True))
        for (folder, _), found in zip(jobs, each, strict=True):
            results[folder.name].append(found)
    return results


def _quieten():
    logging.disable(logging.WARNING)
    threadpool_limits(1)
