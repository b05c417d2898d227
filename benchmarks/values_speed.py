"""Training time and live speed for each kind of question, on one simulated job whose sources answer at once.

python benchmarks/values_speed.py [--kinds yes/no 4 1000 any]

Three sources are right 70%, 80% and 90% of the time, with confidences. Rates are the best of a few runs.
"""

import argparse
import asyncio
import logging
import random
import time
from tempfile import TemporaryDirectory

import pandas as pd

import askworld

LABELS, QUERIES, RUNS, MEAN_SPEND = 3000, 8000, 3, 6
SOURCES = {"cheap": (1, 0.7), "fair": (3, 0.8), "dear": (10, 0.9)}  # price and skill


def simulated(kind):
    """The declaration of the predicate, its labels, and the resources."""
    luck, values = random.Random(0), [f"class {number}" for number in range(int(kind) if kind.isdigit() else 100_000)]
    values = [True, False] if kind == "yes/no" else values
    truth = {str(number): luck.choice(values) for number in range(LABELS + QUERIES)}

    def opinion(answer, skill):
        right, said = luck.random() < skill, answer
        while not right and said == answer:
            said = luck.choice(values)
        confidence = luck.betavariate(*((5, 2) if right else (2.5, 3)))
        return (
            (1 + (confidence if said else -confidence)) / 2 if kind == "yes/no" else askworld.Proposal(said, confidence)
        )

    def resource(name, price, skill):
        opinions = {instance: opinion(answer, skill) for instance, answer in truth.items()}

        async def poll(predicate, instance):
            return opinions[instance]

        return askworld.Resource(name, poll, seconds=0.001, price=price)

    labels = pd.DataFrame({"instance": list(truth), "predicate": "asked", "label": list(truth.values())})[:LABELS]
    predicates = {} if kind == "yes/no" else {"asked": "any" if kind == "any" else values}
    return predicates, labels, [resource(name, *terms) for name, terms in SOURCES.items()]


async def live(model, resources):
    """Queries a CPU-second, and polls a query."""
    queries = [("asked", str(number)) for number in range(LABELS, LABELS + QUERIES)]
    async with askworld.open(model, resources=resources) as world:
        began = time.process_time()
        polls = sum([len(answer.polls) async for answer in world.ask_many(queries, mean_spend=MEAN_SPEND)])
        return QUERIES / (time.process_time() - began), polls / QUERIES


def trained(kind):
    """The model, its resources, and the CPU-seconds that training took."""
    predicates, labels, resources = simulated(kind)
    with TemporaryDirectory() as folder:
        askworld.record(labels, folder, resources=resources, predicates=predicates)
        began = time.process_time()
        return askworld.train(folder), resources, time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--kinds", nargs="+", default=["yes/no", "4", "30", "1000", "any"], help="or numbers of choices"
    )
    logging.disable(logging.WARNING)
    jobs = {kind: trained(kind) for kind in parser.parse_args().kinds}
    runs = [[asyncio.run(live(*job[:2])) for job in jobs.values()] for _ in range(RUNS)]
    best = [max(each) for each in zip(*runs, strict=True)]
    print("| Answers | Training | Queries a second | Polls a query | Beside the first |\n|---|---|---|---|---|")
    for (kind, job), (rate, polls) in zip(jobs.items(), best, strict=True):
        print(f"| {kind} | {job[2]:.0f} s | {rate:,.0f} | {polls:.2f} | {rate / best[0][0]:.2f} |")


if __name__ == "__main__":
    main()
