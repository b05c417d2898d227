"""Simulated logs of three vendors, each under a rule that says whom to call. All follows from a firm's name."""

import random
from functools import cache

import pandas as pd

import askworld

PRICES = {"cheap": 1, "fair": 4, "dear": 20}
SKILLS = {"cheap": 1.5, "fair": 2.2, "dear": 3.5}
COLOURS = ["red", "green", "blue", "grey"]
PREDICATES = {"colour": COLOURS, "owner": "any"}  # "active" is yes/no
KINDS = ("active", *PREDICATES)


def truth(predicate, firm):
    luck = random.Random(predicate + firm)
    return {"active": luck.random() < 0.6, "colour": luck.choice(COLOURS), "owner": f"Owner of {firm}"}[predicate]


@cache
def opinion(vendor, predicate, firm):
    """A score and a value. Obscure firms are missed more often, by every vendor but `dear`, and are harder."""
    luck, answer = random.Random(vendor + predicate + firm), truth(predicate, firm)
    obscure = random.Random(firm).random() < 0.4
    if vendor != "dear" and luck.random() < (0.6 if obscure else 0.2):
        return None
    lean = luck.gauss(SKILLS[vendor] * (0.4 if obscure else 0.7), 1)
    sureness = 1 / (1 + 7 ** -abs(lean))
    if predicate == "active":
        return (sureness if answer == (lean > 0) else 1 - sureness), None
    wrong = luck.choice([each for each in COLOURS if each != answer]) if predicate == "colour" else f"{luck.random()}"
    return sureness, answer if lean > 0 else wrong


def resources(calls=None, **options):
    def vendor(name):
        async def poll(predicate, firm):
            if calls is not None:
                calls.append((name, predicate, firm))
            said = opinion(name, predicate, firm)
            return said and (said[0] if said[1] is None else askworld.Proposal(said[1], said[0]))

        return askworld.Resource(name, poll, seconds=0.005, price=PRICES[name], **options)

    return list(map(vendor, PRICES))


def labels(count, predicates=("active",), tag="firm"):
    rows = [(f"{tag}{number}", predicates[number % len(predicates)]) for number in range(count)]
    return pd.DataFrame([(*row, truth(*row[::-1])) for row in rows], columns=["instance", "predicate", "label"])


# A rule takes the predicate, the firm, and how far through the log it is, from 0 to 1. It gives the vendors called.


def everyone(predicate, firm, when):
    return list(PRICES)


def escalation(sure, order=tuple(PRICES)):
    """Stops at the first opinion that is at least this sure."""

    def rule(predicate, firm, when):
        for called, vendor in enumerate(order, start=1):
            if (said := opinion(vendor, predicate, firm)) and max(said[0], 1 - said[0]) >= sure:
                return order[:called]
        return order

    return rule


waterfall = escalation(0)


def on_disagreement(predicate, firm, when):
    both = [opinion(vendor, predicate, firm) for vendor in ("cheap", "fair")]
    agree = all(both) and len({value or score > 0.5 for score, value in both}) == 1
    return ["cheap", "fair"] if agree else list(PRICES)


def changing(first, then, at=0.5):
    return lambda predicate, firm, when: (first if when < at else then)(predicate, firm, when)


def mixed(rule, other, share):
    def either(predicate, firm, when):
        return (other if random.Random(f"mixed {firm}").random() < share else rule)(predicate, firm, when)

    return either


def on_label(predicate, firm, when):
    """Someone who knew better sent for `dear` where `cheap` was wrong or silent."""
    said, answer = opinion("cheap", predicate, firm), truth(predicate, firm)
    return ["cheap", "fair"] if said and (said[1] or said[0] > 0.5) == answer else list(PRICES)


def log(rule, count=2000, predicates=("active",), tag="firm", *, polls=True):
    """A recording's tables."""
    table = labels(count, predicates, tag)
    calls = pd.DataFrame(
        [
            (firm, vendor, predicate, *(opinion(vendor, predicate, firm) or (None, None)))
            for number, (firm, predicate) in enumerate(zip(table.instance, table.predicate, strict=True))
            for vendor in rule(predicate, firm, number / count)
        ],
        columns=["instance", "resource", "predicate", "score", "value"],
    )
    terms = {"resource": list(PRICES), "scope": "predicate", "seconds": 0.005, "price": list(PRICES.values())}
    tables = {"labels": table, "responses": calls.dropna(subset="score"), "resources": pd.DataFrame(terms)}
    if polls:
        tables["polls"] = calls.iloc[:, :3].assign(status="ok", seconds=0.005)
    answers = [("colour", each) for each in COLOURS] + [("owner", "")]
    if asked := [row for row in answers if row[0] in predicates]:
        tables["predicates"] = pd.DataFrame(asked, columns=["predicate", "answer"])
    return tables


def write(tables, folder):
    folder.mkdir()
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def accuracy(answers):
    return sum(each.value == truth(each.predicate, each.instance) for each in answers) / len(answers)
