"""What quotes save on a simulated job: three language models, and documents of 200 to 16,000 tokens.

python benchmarks/quotes.py

The same responses and prices are recorded with and without quotes. A document's length says nothing of its difficulty.
"""

import logging

import numpy as np
import pandas as pd

import askworld

MODELS = {"small": (0.15, 1.2), "medium": (0.6, 2.0), "large": (3.0, 3.2)}  # price for 1,000 tokens, and strength
LABELS, SEEDS = 12_000, 3
ACCURACIES = (0.80, 0.85, 0.90, 0.93)


def simulated(rng):
    truth, tokens = rng.random(LABELS) < 0.5, np.exp(rng.uniform(np.log(200), np.log(16_000), LABELS))
    query = pd.DataFrame({"instance": np.arange(LABELS), "predicate": "relevant"})
    calls = pd.concat(
        query.assign(
            resource=name,
            score=strength * (truth - 0.5) + rng.normal(size=LABELS),
            price=price * tokens / 1000 * rng.uniform(0.9, 1.1, LABELS),
            quote=1.4 * price * tokens / 1000,
        )
        for name, (price, strength) in MODELS.items()
    )
    ceilings = [{"resource": name, "price": 1.4 * 16 * price} for name, (price, _) in MODELS.items()]
    return {
        "labels": query.assign(label=truth, split=np.where(np.arange(LABELS) < 2000, "train", "test")),
        "resources": pd.DataFrame(ceilings).assign(scope="predicate", seconds=0.5),
        "responses": calls[["instance", "resource", "predicate", "score"]],
        "polls": calls.drop(columns="score").assign(status="ok", seconds=0.5),
    }


def spends_at_each_accuracy(tables, seed):
    recording, test = askworld.read_recording(tables), tables["labels"].query("split == 'test'")
    model, curve = askworld.train(recording, seed=seed), []
    for mean_spend in np.geomspace(0.5, 16, 16):
        summary = askworld.batch(model, test, replay=recording, mean_spend=mean_spend, deadline=600)
        right = [
            answer.verdict == ("yes" if true else "no")
            for answer, true in zip(summary.answers, test.label, strict=True)
        ]
        curve.append((np.mean(right), summary.spent / len(test)))
    accuracy, spend = np.transpose(curve)
    return np.interp(ACCURACIES, np.maximum.accumulate(accuracy), spend, right=np.nan)


def main():
    logging.disable(logging.WARNING)
    found = []
    for seed in range(SEEDS):
        tables = simulated(np.random.default_rng(seed))
        unquoted = tables | {"polls": tables["polls"].drop(columns="quote")}
        found.append([spends_at_each_accuracy(each, seed) for each in (unquoted, tables)])
    print("| Accuracy | Spend on mean prices | Spend with quotes | Saving |\n|---|---|---|---|")
    for accuracy, (plain, quoted) in zip(ACCURACIES, np.mean(found, axis=0).T, strict=True):
        print(f"| {accuracy:.2f} | {plain:.2f} | {quoted:.2f} | {1 - quoted / plain:.0%} |")


if __name__ == "__main__":
    main()
