"""`match` on simulated jobs: how often its promise fails, what it costs when nothing helps, and its time and memory.

python benchmarks/match_simulated.py [--jobs 200] [--rows 1000000]

The sources are instant functions, polled live. Each job draws its own size, kind of question, agreement and sources.
"""

import argparse
import csv
import logging
import random
import resource
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import pandas as pd
from quality_tables import table

import askworld

CLASSES = [f"class {number}" for number in range(6)]
PREDICATES = {"choice": CLASSES, "open": "any"}
PRICE = 100  # the reference's


def trusted(predicate, instance):
    luck = random.Random(instance)
    return {"yes/no": luck.random() < 0.3, "choice": luck.choices(CLASSES, range(1, 7))[0], "open": f"{luck.random()}"}[
        predicate
    ]


def ease_of(instance):
    return random.Random(f"ease {instance}").betavariate(2, 0.7)


def source(name, price, skill, telling):
    """It errs more on hard rows, which all sources share. `telling` is how well its confidence shows that."""

    async def poll(predicate, instance):
        luck, ease = random.Random(name + instance), ease_of(instance)
        answer = trusted(predicate, instance if skill and luck.random() < ease ** (1 / skill) else f"{luck.random()}")
        confidence = telling * ease + (1 - telling) * luck.random()
        if predicate == "yes/no":
            return 0.5 + (confidence if answer else -confidence) / 2
        return askworld.Proposal(answer, confidence if telling else None)

    return askworld.Resource(name, poll, seconds=0.001, price=price)


async def reference(predicate, instance):
    return trusted(predicate, instance)


REFERENCE = askworld.Resource("reference", reference, seconds=0.001, price=PRICE)


def job(seed, rows=None, useless=False):
    """Whether it was sorted, whether it fell short of its promise and of its own bound, and its share of the bill."""
    luck = random.Random(seed)
    rows, agreement = rows or luck.choice([300, 1000, 3000, 10_000]), luck.choice([0.8, 0.9, 0.95, 0.98])
    predicate, is_sorted = luck.choice(["yes/no", *PREDICATES]), luck.random() < 0.5
    sources = [
        source(
            f"s{n}",
            luck.choice([0, 1, 3, 10, 30, 60]),
            0 if useless else luck.choice([0, 0.5, 1, 2, 4]),
            luck.choice([0, 0.5, 0.9]),
        )
        for n in range(luck.randint(1, 6))
    ]
    names = [f"{seed}-{number}" for number in range(rows)]
    if is_sorted:  # by the answer, or from easy to hard
        by_answer = luck.random() < 0.5
        names.sort(key=lambda name: trusted(predicate, name) if by_answer else -ease_of(name))
    queries = pd.DataFrame({"instance": names, "predicate": predicate})
    options = {"resources": [*sources, REFERENCE], "predicates": PREDICATES, "reference": "reference", "seed": seed}
    summary = askworld.match(queries, agreement=agreement, **options)
    agreed = fmean(answer.value == trusted(predicate, answer.instance) for answer in summary.answers) + 1e-9
    return is_sorted, agreed < agreement, agreed < summary.agreement, summary.spent / (PRICE * rows)


def large_job(rows):
    """In a process of its own, started while this one is small, so that the peak of memory is this job's."""
    with TemporaryDirectory() as scratch:
        with Path(scratch, "queries.csv").open("w", newline="") as file:
            csv.writer(file).writerow(["instance", "predicate"])
            csv.writer(file).writerows((number, "choice") for number in range(rows))
        resources, started = [source("small", 3, 1, 0.9), source("medium", 15, 3, 0.5), REFERENCE], time.perf_counter()
        files = Path(scratch, "queries.csv"), Path(scratch, "answers.csv")
        summary = askworld.match(*files, resources=resources, predicates=PREDICATES, reference="reference")
        seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        with files[1].open(encoding="utf-8-sig") as file:
            agreed = fmean(row["value"] == trusted("choice", row["instance"]) for row in csv.DictReader(file))
    return f"{rows:,}", f"{seconds:.0f}", f"{peak:.0f}", f"{summary.spent / (PRICE * rows):.3f}", f"{agreed:.4f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the large table")
    parser.add_argument("--seed", type=int, default=0, help="of the first job")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = pool.map(large_job, [arguments.rows // 10, arguments.rows])
        table("A large simulated table", ["Rows", "Seconds", "Peak MB", "Bill", "Agreement"], rows)
    groups, seeds = defaultdict(list), range(arguments.seed, arguments.seed + arguments.jobs)
    for seed in seeds:
        is_sorted, *found = job(seed)
        groups["all"].append(found)
        groups["sorted ones"] += [found] * is_sorted
    groups["only useless sources"] = [job(seed, useless=True)[1:] for seed in seeds[::4]]
    groups["only 200 rows"] = [job(seed, rows=200)[1:] for seed in seeds[::4]]
    rows = []
    for name, found in groups.items():
        short, under, shares = zip(*found, strict=True)
        rows.append(
            [
                name,
                len(found),
                f"{fmean(short):.1%}",
                f"{fmean(under):.1%}",
                f"{fmean(shares):.3f}",
                f"{max(shares):.3f}",
            ]
        )
    table(
        "Simulated jobs",
        ["Jobs", "Count", "Short of the agreement", "Short of the bound", "Mean bill", "Highest"],
        rows,
    )


if __name__ == "__main__":
    main()
