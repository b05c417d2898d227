"""Learning from simulated logs of waterfalls and escalations. No real vendor or model is involved.

python benchmarks/logs.py [--seeds N ...] [--forms NAME ...]

Each log has 3,000 labelled rows, of which 600 are the test split. Three models learn from it: as it is, after
`record --top-up 300`, and with every call made. They then answer 10,000 new queries live, against the same vendors.
Seeds 0 to 9 are for development.
"""

import argparse
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import askworld

LOGGED, TESTED, LIVE, TOP_UP = 3000, 600, 10_000, 300
PRECISION = 0.9
TOPICS = ["billing", "login", "shipping", "returns", "privacy", "other"]


class Form:
    """Vendors, their opinions on every instance, and the rule that the log followed."""

    prices, answers = {}, None

    def __init__(self, seed):
        self.rng, self.count = np.random.default_rng(1000 + seed), LOGGED + LIVE
        self.hardness = self.rng.normal(size=self.count)
        self.names = [f"{seed}-{number}" for number in range(self.count)]
        self.truth, self.opinions = self.simulate()

    def chance(self, odds, from_hardness=1.0):
        return self.rng.logistic(size=self.count) < odds - from_hardness * self.hardness

    def called(self, row):
        """The vendors that the log's rule calls. It takes the last one's answer."""
        for place, name in enumerate(self.prices, start=1):
            if self.stops(name, row):
                return list(self.prices)[:place]
        return list(self.prices)

    def stops(self, name, row):
        return self.opinions[name][row] is not None

    def resources(self):
        def vendor(name):
            async def poll(predicate, instance):
                return self.opinions[name][int(instance.partition("-")[2])]

            return askworld.Resource(name, poll, seconds=0.005, price=self.prices[name])

        return list(map(vendor, self.prices))


class FlagWaterfall(Form):
    """Yes/no. Four vendors, the next on a miss. They miss false ones more often, and the second copies the first."""

    prices, answers = {"list": 1, "broker": 2, "bureau": 10, "review": 50}, None

    def simulate(self):
        truth = self.rng.random(self.count) < 0.65

        def flags(coverage, skill):
            hit, right = self.chance(coverage + 0.8 * truth, 0.7), self.chance(skill)
            return np.where(hit, 1.0 * (right == truth), None)

        first = flags(-0.3, 2.2)
        second = np.where(self.chance(0.5, 0) & pd.notna(first), first, flags(-1, 2))
        review = 1 / (1 + np.exp(-self.rng.normal(4.4 * (truth - 0.5), 1.2)))
        return truth, dict(zip(self.prices, [first, second, flags(0, 3.5), review.tolist()], strict=True))


class ValueWaterfall(Form):
    """An open value. Four vendors, the next on a miss. Wrong values are often the same stale one."""

    prices, answers = {"cache": 1, "crawler": 3, "provider": 9, "agency": 30}, "any"

    def simulate(self):
        truth = np.array([f"new {name}" for name in self.names])

        def values(name, coverage, skill):
            wrong = np.where(self.chance(0, 0), np.char.add("old ", truth), np.char.add(name, truth))
            return np.where(self.chance(coverage, 0.7), np.where(self.chance(skill), truth, wrong).astype(object), None)

        levels = (0, 1.8), (0.2, 2.2), (0.8, 3), (3, 3.8)
        return truth, {name: values(name, *own) for name, own in zip(self.prices, levels, strict=True)}


class ConfidenceEscalation(Form):
    """A choice of six. Three models, the next under a confidence of 0.8."""

    prices, answers = {"small": 1, "medium": 6, "large": 30}, TOPICS

    def simulate(self):
        truth = self.rng.choice(len(TOPICS), self.count, p=[0.3, 0.25, 0.2, 0.1, 0.1, 0.05])
        shared = self.rng.normal(0, 0.6, (self.count, len(TOPICS)))

        def proposals(skill):
            logits = shared + self.rng.normal(0, 0.8, shared.shape)
            logits[np.arange(self.count), truth] += skill - 0.6 * self.hardness
            chances = np.exp(2 * logits) / np.exp(2 * logits).sum(axis=1, keepdims=True)
            return [askworld.Proposal(TOPICS[own.argmax()], float(own.max())) for own in chances]

        return np.take(TOPICS, truth), dict(zip(self.prices, map(proposals, (2.3, 3, 4)), strict=True))

    def stops(self, name, row):
        return self.opinions[name][row].confidence >= 0.8


class DisagreementEscalation(Form):
    """Yes/no. Two small models always, and a large one where they disagree."""

    prices, answers = {"first": 1, "second": 2, "judge": 25}, None

    def simulate(self):
        truth = self.rng.random(self.count) < 0.4
        leans = (self.rng.normal(skill - 0.5 * self.hardness) * (2 * truth - 1) for skill in (1.1, 1.3, 2.3))
        return truth, {
            name: (1 / (1 + np.exp(-2 * lean))).tolist() for name, lean in zip(self.prices, leans, strict=True)
        }

    def stops(self, name, row):
        return name == "second" and (self.opinions["first"][row] > 0.5) == (self.opinions[name][row] > 0.5)


FORMS = {
    "flag-waterfall": FlagWaterfall,
    "value-waterfall": ValueWaterfall,
    "confidence": ConfidenceEscalation,
    "disagreement": DisagreementEscalation,
}


def cells(opinion):
    """The score and the value."""
    if isinstance(opinion, askworld.Proposal):
        return opinion.confidence, opinion.value
    return (None, opinion) if isinstance(opinion, str) else (opinion, None)


def write_log(form, folder, called):
    calls = pd.DataFrame(
        [
            (form.names[row], name, "p", *cells(form.opinions[name][row]))
            for row in range(LOGGED)
            for name in called(row)
        ],
        columns=["instance", "resource", "predicate", "score", "value"],
    )
    split = np.where(np.arange(LOGGED) < TESTED, "test", "train")
    terms = {"resource": list(form.prices), "scope": "predicate", "seconds": 0.005, "price": list(form.prices.values())}
    tables = {
        "labels": pd.DataFrame(
            {"instance": form.names[:LOGGED], "predicate": "p", "label": form.truth[:LOGGED], "split": split}
        ),
        "resources": pd.DataFrame(terms),
        "responses": calls.dropna(subset=["score", "value"], how="all"),
        "polls": calls.iloc[:, :3].assign(status="ok", seconds=0.005),
    }
    if form.answers:
        tables["predicates"] = pd.DataFrame(
            {"predicate": "p", "answer": [""] if form.answers == "any" else form.answers}
        )
    folder.mkdir()
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def logged_rule(form, rows):
    """Its accuracy and mean spend on these rows."""
    right = spent = 0
    for row in rows:
        called = form.called(row)
        score, value = cells(form.opinions[called[-1]][row])
        right += (value if form.answers else score > 0.5) == form.truth[row]
        spent += sum(map(form.prices.get, called))
    return right / len(rows), spent / len(rows)


def live(form, model, **budget):
    """Each answer's value, whether it is right, and the mean spend."""
    queries = pd.DataFrame({"instance": form.names[LOGGED:], "predicate": "p"})
    try:
        summary = askworld.batch(model, queries, resources=form.resources(), **budget)
    except askworld.QueryError:
        if "precision" not in budget:
            raise
        return np.full(LIVE, None), np.zeros(LIVE, dtype=bool), 0.0  # it cannot be certified
    values = np.array([answer.value for answer in summary.answers], dtype=object)
    return values, values == form.truth[LOGGED:], summary.spent / LIVE


def predicted(form, folder, model, spend):
    """The accuracy that `evaluate` gives. For yes/no it follows from its other figures."""
    scores = askworld.evaluate(folder, model, baselines=False, mean_spend=spend).models[0].chosen
    if form.answers:
        return scores.accuracy.value
    right_yes = scores.recall.value * form.truth[:TESTED].mean()
    return right_yes + scores.precision_no.value * (scores.coverage.value - right_yes / scores.precision.value)


def measure(form, scratch):
    log, full = write_log(form, scratch / "log", form.called), write_log(form, scratch / "full", lambda _: form.prices)
    rule, spend = logged_rule(form, range(LOGGED, form.count))
    luck = logged_rule(form, range(TESTED))[0] - rule  # of the test split: no model or estimate has a part in this
    found = {"rule": rule, "rule spend": spend, "rule error": luck}
    for name, folder in ("log", log), ("top-up", log), ("full", full):
        if name == "top-up":
            paid = askworld.record(output=log, resources=form.resources(), top_up=TOP_UP).spent
            found["top-up price"] = paid / (LOGGED * (sum(form.prices.values()) - spend))
        model = askworld.train(folder)
        _, right, found[f"{name} spend"] = live(form, model, mean_spend=spend)
        found[name], found[f"{name} error"] = right.mean(), predicted(form, folder, model, spend) - right.mean()
        _, right, found[f"{name} free spend"] = live(form, model)
        found[f"{name} free"] = right.mean()
        values, right, _ = live(form, model, precision=PRECISION)
        sides = [pd.notna(values)] if form.answers else [values == side for side in (True, False)]
        found[f"{name} precision"] = min((right[side].mean() for side in sides if side.any()), default=np.nan)
        found[f"{name} coverage"] = pd.notna(values).mean()
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(20, 25))
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print("Simulated logs. Accuracy is live at the rule's spend; `free` is with no budget; `error` is evaluate's.")
    for name in options.forms:
        runs = []
        for seed in options.seeds:
            with TemporaryDirectory() as scratch:
                runs.append(measure(FORMS[name](seed), Path(scratch)))
        table = pd.DataFrame(runs)
        for one, other in ("log", "rule"), ("log free", "rule"), ("top-up", "full"), ("top-up free", "full free"):
            table[f"{one} - {other}"] = table[one] - table[other]
        shown = table.set_axis(options.seeds).T.assign(mean=table.mean())
        print(f"\n{name}\n{shown.round(4).to_string()}", flush=True)


if __name__ == "__main__":
    main()
