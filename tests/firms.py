"""Simulated vendors of facts about firms: a choice, an open value and a yes/no, which follow from a firm's name."""

import random
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import askworld

INDUSTRIES = ["Retail", "Software", "Energy", "Mining"]
PREDICATES = {"industry": INDUSTRIES, "ceo": "any"}
PRICES = {"cheap": 1, "fair": 3, "dear": 10}
SKILLS = {"cheap": 0.65, "fair": 0.8, "dear": 0.93}
_folder = TemporaryDirectory()


def truth(predicate, firm):
    luck = random.Random(predicate + firm)
    return {"industry": luck.choice(INDUSTRIES), "ceo": f"Zoë {firm}", "listed": luck.random() < 0.5}[predicate]


def queries(count, tag="q", predicates=("industry", "ceo", "listed")):
    rows = [(f"{tag}{number}", predicates[number % len(predicates)]) for number in range(count)]
    return pd.DataFrame([(*row, truth(*row[::-1])) for row in rows], columns=["instance", "predicate", "label"])


class Firms:
    """Put a function of the opinion, the predicate and the firm in `broken` to change what a vendor returns."""

    def __init__(self, **options):
        self.broken, self.calls = {}, Counter()
        self.resources = [
            askworld.Resource(name, self._source(name), seconds=0.005, price=price, cross_predicate=False, **options)
            for name, price in PRICES.items()
        ]

    def _source(self, name):
        async def poll(predicate, firm):
            self.calls[name] += 1
            return self.broken.get(name, lambda opinion, *_: opinion)(said(name, predicate, firm), predicate, firm)

        return poll


def said(vendor, predicate, firm):
    """`cheap` writes in capitals and gives no confidence, and `fair` knows nothing of one firm in ten."""
    luck, answer = random.Random(vendor + predicate + firm), truth(predicate, firm)
    if vendor == "fair" and luck.random() < 0.1:
        return None
    right = luck.random() < SKILLS[vendor]
    confidence = luck.betavariate(*((5, 2) if right else (2.5, 3)))
    if predicate == "listed":
        return 0.5 + (confidence if right == answer else -confidence) / 2
    if not right:
        answer = (
            luck.choice([each for each in INDUSTRIES if each != answer])
            if predicate == "industry"
            else f"Someone {luck.getrandbits(30)}"
        )
    return answer.upper() if vendor == "cheap" else askworld.Proposal(answer, confidence)


@cache
def recording():
    """The folder of a recording with 2,400 training labels and 600 test labels."""
    folder, labels = Path(_folder.name, "recording"), queries(3000, "l")
    labels["split"] = ["train"] * 2400 + ["test"] * 600
    askworld.record(labels, folder, resources=Firms().resources, predicates=PREDICATES)
    return folder


@cache
def model():
    return askworld.train(recording())


def are_right(answers):
    """For each answer that has a value."""
    given = [answer for answer in answers if answer.value is not None]
    return [str(each.value).casefold() == str(truth(each.predicate, each.instance)).casefold() for each in given]
