"""Training boosted trees under random masks, with LightGBM."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints
from askworld.integrators.encoding import FURTHEST
from askworld.integrators.forests import SPLITS, Forest
from askworld.integrators.training_set import TrainingSet

FEWEST_LABELS, FEWEST_OF_CLASS = 400, 2  # of a predicate; and of each of its classes in each fold
MASKS = 8  # of each label, or for a common class as many as there is room for
MOST_ROWS, ALL_ROWS = 16_000, 150_000  # for each class of a predicate, and for all together
DENSITIES = -1.0, 9.0  # fuller masks than the network's, since sharp rules show only where much is heard
MOST_TREES, PATIENCE = 200, 20
SETTINGS = {
    "objective": "binary",
    "num_leaves": SPLITS + 1,
    "learning_rate": 0.12,
    "lambda_l2": 0.3,
    "colsample_bynode": 0.5,
    "num_threads": 1,
    "force_col_wise": True,  # or it would time two ways, and the same seed could give another model
    "verbose": -1,
}


def train_forests(data: TrainingSet) -> dict[int, list[Forest]]:
    """For each yes/no predicate with enough labels: a forest without each fold, then one with all the labels.

    LightGBM leaves Python free, so the network can train meanwhile.
    """
    counts = np.zeros((len(data.prior), 2, data.folds), dtype=int)
    np.add.at(counts, (data.predicate, data.truth * 1, data.fold), 1)
    enough = (counts.sum(axis=(1, 2)) >= FEWEST_LABELS) & (counts.min(axis=(1, 2)) >= FEWEST_OF_CLASS)
    predicates = np.flatnonzero(enough & ~data.recording.catalog.takes_value).tolist()
    return {each: _grow(data, *_rows(data, each, ALL_ROWS // (2 * len(predicates)))) for each in predicates}


def _rows(data: TrainingSet, predicate: int, most: int) -> tuple[Ints, Floats]:
    """The labels to mask, with repeats, and how much of a label each counts for."""
    rows, weight = [], []
    for side in False, True:
        own = data.rng.permutation(np.flatnonzero((data.predicate == predicate) & (data.truth == side)))
        rows.append(np.resize(own, min(MASKS * len(own), MOST_ROWS, most)))
        weight.append(np.full(len(rows[-1]), len(own) / len(rows[-1])))
    return np.concatenate(rows), np.concatenate(weight)


def _grow(data: TrainingSet, rows: Ints, weight: Floats) -> list[Forest]:
    """The first fold shows how many trees to grow."""
    import lightgbm

    evidence, read = data.evidence(data.random_masks(rows, DENSITIES)), np.unique(data.encoding.reading)
    readings, flags, fold = evidence.readings, evidence.flags(data.encoding), data.fold[rows]
    inputs = np.concatenate([readings[read], flags]).T
    whole = lightgbm.Dataset(inputs, data.truth[rows], weight=weight, params=SETTINGS)

    def part(chosen: Bools) -> lightgbm.Dataset:
        return whole.subset(np.flatnonzero(chosen).tolist())

    stop = lightgbm.early_stopping(PATIENCE, verbose=False)
    first = lightgbm.train(SETTINGS, part(fold != 0), MOST_TREES, [part(fold == 0)], callbacks=[stop])
    rest = (lightgbm.train(SETTINGS, part(fold != each), first.best_iteration) for each in range(1, data.folds + 1))
    flag_rows = len(readings) + np.arange(len(flags))
    below, above = np.append(read, flag_rows), np.append(read + len(readings) + len(flags), flag_rows)
    return [as_forest(booster.dump_model()["tree_info"], below, above) for booster in (first, *rest)]


def as_forest(trees: Sequence[dict[str, Any]], below: Ints, above: Ints) -> Forest:
    """LightGBM's trees as arrays. Its columns are the rows `below` or `above` of `sided`, by where NaN is to go."""
    column, threshold = np.zeros((SPLITS, len(trees)), np.intp), np.zeros((SPLITS, len(trees), 1), np.float32)
    leaf = np.zeros((len(trees), 1 << SPLITS), np.float32)

    def enter(node: dict[str, Any], tree: int, reaching: Ints) -> None:
        """`reaching` are the bytes that lead to this node."""
        if (split := node.get("split_index")) is None:
            leaf[tree, reaching] = node["leaf_value"]
            return
        column[split, tree] = (below if node["default_left"] else above)[node["split_feature"]]
        threshold[split, tree] = np.clip(node["threshold"], -FURTHEST, FURTHEST)
        for side, child in enumerate(("left_child", "right_child")):
            enter(node[child], tree, reaching[reaching >> split & 1 == side])

    for number, tree in enumerate(trees):
        enter(tree["tree_structure"], number, np.arange(1 << SPLITS))
    return Forest(column, threshold, leaf)
