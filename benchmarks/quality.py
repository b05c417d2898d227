"""Quality against spend on real recordings: the default agent beside its peers, as a mean over seeds.

python benchmarks/quality.py DATA/recordings --referee referee.py [--keep FOLDER] [--plot quality.svg]

Every figure for AskWorld comes from `askworld train` and `askworld.batch`, scored on the test split by the referee.
"""

import argparse
import csv
import json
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
import peers
from quality_tables import print_tables, save_plot
from threadpoolctl import threadpool_limits

import askworld
from askworld.core.catalog import Catalog
from askworld.core.query import Limits
from askworld.core.replay import replay

# What to report on each recording. Nothing here reaches training.
SPENDS = {"freebase-nell": 16, "llm-mcq": 480, "sentiment-apis": 1.7, "thyroid": 23.5}
DEADLINES = {"llm-mcq": [(0.3, 790), (0.5, 790), (1, 790), (2, 790)]}
PRECISION_CAPS = {"freebase-nell": 64}
FEW_LABELS = {"llm-mcq": 300, "sentiment-apis": 300}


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

    def thinned(self, seed, **budget):
        """Calls, precision and recall of "yes" when only a tenth of the test queries are true."""
        test = self.recording.testing()
        true, false = np.flatnonzero(test.labels.truth), np.flatnonzero(~test.labels.truth)
        few = np.random.default_rng(seed).choice(true, len(false) // 9, replace=False)
        part = test.subset(np.sort(np.concatenate([few, false])))
        answers = [json.loads(line) for line in self.answers(part, **budget).read_text("utf-8").splitlines()]
        right = part.labels.truth[[answer["verdict"] == "yes" for answer in answers]]
        return {
            "calls": len(right),
            "right": right.sum(),
            "recall": right.sum() / len(few),
            "rate": answers[-1]["base_rate"],
        }


def own_curve(policy, test):
    runs = (replay(policy, test, Limits(mean_spend=spend)) for spend in peers.caps(test))
    return [peers.point(test, run.spent, run.says_yes) for run in runs]


def few_labels(recording, count, seed):
    """One predicate of the recording, with only `count` of its training labels."""
    catalog = recording.catalog
    one = recording.aligned(Catalog(catalog.predicates[:1], catalog.polls, catalog.features, catalog.resources))
    train = one.training()
    return train.subset(np.random.default_rng(seed).permutation(len(train))[:count]), one.testing()


def peer_curves(train, test, seed):
    return {peer: curve(train, test, seed) for peer, curve in peers.PEERS.items()}


def measure(referee, keep, job):
    """Everything for one recording and seed."""
    folder, seed = job
    logging.disable(logging.WARNING)
    threadpool_limits(1)
    name, recording = folder.name, askworld.read_recording(folder)
    train, test, stem = recording.training(), recording.testing(), keep / f"{name}-{seed}"
    found = {"training": kept(Path(f"{stem}.cost"), lambda: train_by_command(folder, f"{stem}.askworld", seed))}
    model = askworld.Model.load(f"{stem}.askworld")
    fan_out = partial(peers.fan_out, train, test, seed, model.policy.integrator)
    found["curves"] = kept(Path(f"{stem}.peers"), lambda: peer_curves(train, test, seed))
    found["curves"] |= {"Fan-out": fan_out(), "AskWorld": own_curve(model.policy, test)}
    with TemporaryDirectory() as scratch:
        run = Refereed(referee, folder, recording, model, Path(scratch))
        found["asked"] = SPENDS.get(name, recording.costs.total_price / 4)
        found["budgeted"], found["free"] = run(mean_spend=found["asked"]), run()
        found["deadlines"] = {
            deadline: (run(deadline=deadline, mean_spend=spend), fan_out(deadline)[0])
            for deadline, spend in DEADLINES.get(name, ())
        }
        if cap := PRECISION_CAPS.get(name):
            found["precision"] = run(precision=0.95, max_spend=cap)
            found["thinned"] = {each: run.thinned(seed, precision=each, max_spend=cap) for each in (0.95, 0.8)}
    if name in FEW_LABELS:
        train, test = few_labels(recording, FEW_LABELS[name], seed)
        found["few"] = kept(Path(f"{stem}.few-peers"), lambda: peer_curves(train, test, seed))
        found["few"]["AskWorld"] = kept(
            Path(f"{stem}.few"), lambda: own_curve(askworld.train(train, seed=seed).policy, test)
        )
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder of recordings")
    parser.add_argument("--referee", required=True)
    parser.add_argument("--only", nargs="+", help="names of recordings")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="keeps models and the peers' curves for the next run")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    folders = [path for path in sorted(arguments.data.iterdir()) if path.name in (arguments.only or [path.name])]
    jobs = [(folder, seed) for folder in folders for seed in range(arguments.seeds)]
    results = defaultdict(list)
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        keep = arguments.keep or Path(scratch)
        keep.mkdir(parents=True, exist_ok=True)
        for (folder, _), found in zip(jobs, pool.map(partial(measure, arguments.referee, keep), jobs), strict=True):
            results[folder.name].append(found)
    print_tables(results)
    if arguments.plot:
        save_plot(results, arguments.plot)


if __name__ == "__main__":
    main()
