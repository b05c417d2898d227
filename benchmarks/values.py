"""Accuracy against spend on real recordings of choices and open values: the default agent beside its peers.

python benchmarks/values.py DATA/recordings --referee referee.py [--split validation] [--keep FOLDER]

AskWorld's figures come from `askworld train` and `askworld.batch`, scored by the referee, as a mean over seeds. The
peers, and AskWorld with few labels, are replayed and scored by the same rule. Delete FOLDER/*.cost to train anew.
"""

import json
import shutil
from operator import itemgetter
from pathlib import Path
from statistics import fmean, geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from quality_tables import OURS, curves_of, reaching, slowest_training, spend_to_reach, table
from refereed import Refereed, measure_all, options, peer_curves, some_labels, trained
from value_peers import PEERS, sweep, swept

import askworld
from askworld.core.agent import FOLDS
from askworld.data.recording_files import find_tables
from askworld.report.wording import amount

# For the test split: the accuracy to reach, and the most to spend on it. Nothing here reaches training.
TARGETS = {
    "exams": (0.719, 1050),
    "faces": (0.727, 500),
    "flights": (0.951, 1.1),
    "llm-answers": (0.850, 1300),
    "llm-choices": (0.853, 335),
    "speech": (0.940, 1100),
}
FEW_LABELS = 300
PRECISION = 0.9


def with_validation_split(folder, copy):
    """A copy of the recording without its test labels, in which a fifth of the training labels take their place."""
    train = askworld.read_recording(folder).training()
    tables = find_tables(folder)
    names = [train.instances[number] for number in train.labels.instance]
    split = dict(zip(names, np.where(train.folds(FOLDS, seed=1) == 0, "test", "train"), strict=True))
    labels = pd.read_csv(tables.pop("labels"), dtype=str, keep_default_na=False)
    copy.mkdir()
    labels.assign(split=labels["instance"].map(split)).dropna().to_csv(copy / "labels.csv", index=False)
    for path in tables.values():
        shutil.copyfile(path, copy / path.name)
    return copy


def coverage_in_hindsight(run):
    """The most queries that one threshold on the probability answers at the precision, with no budget."""
    test = run.recording.testing()
    answers = [json.loads(line) for line in run.answers(test).read_text("utf-8").split("\n") if line]
    right = np.array([a["value"] == test.values.texts[b] for a, b in zip(answers, test.labels.text, strict=True)])
    stated = np.array([answer["probability"] for answer in answers])
    order = np.argsort(-stated)
    calls = 1 + np.flatnonzero(np.diff(stated[order], append=-1))  # a threshold cannot part equal probabilities
    return calls[right[order].cumsum()[calls - 1] >= PRECISION * calls].max(initial=0) / len(test)


def measure(arguments, keep, folder, seed):
    """Everything for one recording and seed."""
    stem = keep / f"{folder.name}-{arguments.split}-{seed}"
    with TemporaryDirectory() as scratch:
        if arguments.split == "validation":
            folder = with_validation_split(folder, Path(scratch, folder.name))
        recording = askworld.read_recording(folder)
        train, test, few = recording.training(), recording.testing(), some_labels(recording, FEW_LABELS, seed)
        found = {
            "curves": peer_curves(PEERS, stem, train, test, seed),
            "few": peer_curves(PEERS, f"{stem}-few", few, test, seed),
        }
        if arguments.peers_only:
            return found
        model, found["training"] = trained(folder, stem, seed)
        run = Refereed(arguments.referee, folder, recording, model, Path(scratch))
        found["free"] = run()
        figures = itemgetter("mean_spend", "accuracy", "calibration_error")
        points = sweep(model.policy, train, lambda spend: figures(run(mean_spend=spend))).values()
        found["curves"][OURS] = [each[:2] for each in (*points, figures(found["free"]))]
        found["worst_calibration"] = max(each[2] or 0 for each in points)
        found["precision"], found["hindsight"] = run(precision=PRECISION), coverage_in_hindsight(run)
    found["few"][OURS] = swept(askworld.train(few, seed=seed).policy, few, test)
    return found


def print_spends(results, split):
    rows, savings = [], []
    for name, seeds in results.items():
        spends, curves = curves_of(seeds, "curves")
        mark, target = max(curves[peer].max() for peer in PEERS) - 0.01, None
        if split == "test":
            mark, target = TARGETS.get(name, (mark, None))
        rows.append([name, f"{mark:.3f}", *(reaching(mark, spends, curve) for curve in curves.values())])
        if OURS in curves:
            least = min(spend_to_reach(mark, spends, curves[peer]) for peer in PEERS)
            savings.append(least / spend_to_reach(mark, spends, curves[OURS]))
            rows[-1] += [f"{savings[-1]:.2f}", amount(target) if target else "–"]
    header = ["Recording", "Mark", *PEERS, *([OURS, "Times cheaper", "Target"] if savings else [])]
    table(f"Mean spend to reach the mark / best accuracy, on the {split} split", header, rows)
    if savings:
        average = f"{geometric_mean(savings):.2f} times cheaper" if all(savings) else "not always at the mark"
        print(f"\nAgainst the best peer on each, as a geometric mean, {OURS} is {average}.")


def own_rows(results):
    for name, seeds in results.items():
        best = max(curve.max() for peer, curve in curves_of(seeds, "curves")[1].items() if peer in PEERS)
        accuracy, spend, error = (
            fmean(seed["free"][key] for seed in seeds) for key in ("accuracy", "mean_spend", "calibration_error")
        )
        calibration = f"{error:.3f}", f"{fmean(seed['worst_calibration'] for seed in seeds):.3f}"
        yield name, f"{accuracy:.3f} at {amount(spend)}", f"{best:.3f}", *calibration, slowest_training(seeds)


def precision_rows(results):
    for name, seeds in results.items():
        held = [seed["precision"]["precision"] for seed in seeds if seed["precision"]["calls"]]
        coverage, best = fmean(seed["precision"]["coverage"] for seed in seeds), fmean(s["hindsight"] for s in seeds)
        figures = min(held, default=np.nan), coverage, best, best - coverage
        yield name, f"{len(held)} of {len(seeds)}", *(f"{figure:.3f}" for figure in figures)


def few_label_rows(results):
    """At shares of the most that the cascade spends, as that is where the curves still rise."""
    for name, seeds in results.items():
        spends, curves = curves_of(seeds, "few")
        most = fmean(max(seed["few"]["Tuned cascade"])[0] for seed in seeds)
        for spend in most / 4, most / 2, most, 2 * most:
            accuracies = (np.interp(spend, spends, curve) for curve in curves.values())
            yield name, amount(spend), *(f"{accuracy:.3f}" if accuracy else "–" for accuracy in accuracies)


def main():
    parser = options(__doc__)
    parser.add_argument("--split", choices=["validation", "test"], default="test", help="the labels to score on")
    parser.add_argument("--peers-only", action="store_true", help="neither train nor score the default agent")
    arguments = parser.parse_args()
    results = measure_all(measure, arguments, of_values=True)
    print_spends(results, arguments.split)
    methods = [*PEERS] if arguments.peers_only else [*PEERS, OURS]
    table(f"Accuracy with {FEW_LABELS} labels", ["Recording", "Spend", *methods], few_label_rows(results))
    if not arguments.peers_only:
        own = ["Accuracy at spend", "Best peer's best", "Calibration error", "Worst at any budget", "Slowest training"]
        table("With no budget", ["Recording", *own], own_rows(results))
        precise = ["Seeds with calls", "Lowest precision", "Coverage", "Best in hindsight", "Short by"]
        table(f"At a precision of {PRECISION}", ["Recording", *precise], precision_rows(results))


if __name__ == "__main__":
    main()
