"""Simulated vendors that can be broken while they run. An instance is true if its name starts with "t"."""

import math
import random
from collections import Counter
from functools import cache
from tempfile import TemporaryDirectory

import pandas as pd

import askworld

PRICES = {"cheap": 1, "fair": 3, "dear": 10}
GAPS = {"cheap": 1.2, "fair": 2.0, "dear": 3.5}


def queries(count, tag="q", rate=0.5, predicate="good"):
    rng = random.Random(tag)
    truth = [rng.random() < rate for _ in range(count)]
    names = [f"{'ft'[true]}-{tag}{number}" for number, true in enumerate(truth)]
    return pd.DataFrame({"instance": names, "predicate": predicate, "label": truth})


class Vendors:
    """Put a function of the score and the instance in `broken` to change what a vendor returns."""

    def __init__(self, **options):
        self.broken, self.calls = {}, Counter()
        self.resources = [
            askworld.Resource(name, self._source(name), seconds=0.005, price=price, cross_predicate=False, **options)
            for name, price in PRICES.items()
        ]

    @property
    def bill(self):
        return sum(PRICES[name] * count for name, count in self.calls.items())

    def _source(self, name):
        async def poll(predicate, instance):
            self.calls[name] += 1
            odds = random.Random(name + instance.partition("#")[0]).gauss(GAPS[name] * ((instance[0] == "t") - 0.5), 1)
            return self.broken.get(name, lambda score, _: score)(1 / (1 + math.exp(-odds)), instance)

        return poll


@cache
def model():
    """Of the predicates "good", half true, and "rare", a tenth true."""
    with TemporaryDirectory() as folder:
        labels = pd.concat([queries(1500, "l"), queries(1000, "m", 0.1, "rare")])
        askworld.record(labels, folder, resources=Vendors().resources)
        return askworld.train(folder)


def failing(*arguments, **options):
    def fail(*_):
        raise askworld.PollError(*arguments, **options)

    return fail


def precisions(answers):
    """Of "yes" and of "no", which both have to be called."""
    right = {
        side: [(a.instance[0] == "t") == (side == "yes") for a in answers if a.verdict == side]
        for side in ("yes", "no")
    }
    return [sum(each) / len(each) for each in right.values()]


def coverage(answers):
    return sum(answer.verdict != "unknown" for answer in answers) / len(answers)
