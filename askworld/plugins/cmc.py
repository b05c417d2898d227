"""The resource kind `cmc`: a classifier on the spelling of a name, learned from a table of examples."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from askworld.core.arrays import Bools, Ints, sigmoid
from askworld.core.errors import DataError
from askworld.core.question import CATEGORIES
from askworld.core.resource import Request
from askworld.data.labels import TEST_SPLITS, predicate_key
from askworld.data.tables import TableSource
from askworld.plugins.facts.cache import Arrays, Valued, cached
from askworld.plugins.facts.index import name_hash
from askworld.plugins.facts.source import RECENT_NAMES, FactSource
from askworld.plugins.facts.table import PAIR, normalised, read_facts, value_fact
from askworld.progress import progress

FOLDS = 5
MAX_EXAMPLES = 500_000
MAX_PREDICATES = 1000
MAX_WEIGHTS = 1 << 25  # in each fold
NAME_CHARS = 200  # the rest of a longer name is ignored
REPEATED_CHARACTER = re.compile(r"(.)\1{3,}")


@dataclass
class SpellingClassifier(FactSource):
    """Scores the chance that a name belongs to a predicate, by its spelling. Its keys are `FactSource`'s.

    About a choice, it proposes the likeliest of the choices that the table has examples of.

    A name's hash picks its fold, and only the classifier that was fitted without that fold ever scores it. So an
    example scores like any new name, and a recording cannot teach a policy to over-trust this resource.
    """

    def load(self) -> list[str]:
        arrays = cached(self.path, "cmc", _fit, self._valued)
        self._predicates = [str(name) for name in arrays["predicates"]]
        self._weights, self._biases = arrays["weights"], arrays["biases"]
        self._cached_scores = lru_cache(RECENT_NAMES)(self._classify)
        return self._predicates

    async def scores(self, request: Request) -> dict[str, float]:
        return self._cached_scores(self.name_in(request))

    def _classify(self, name: str) -> dict[str, float]:
        fold, features = _fold(name), _features(name, self._weights.shape[1])
        total = self._weights[fold, features].sum(axis=0, dtype=float) / math.sqrt(len(features))
        chances = sigmoid(total + self._biases[fold]).round(5).tolist()
        return {
            about: chance for about, chance in zip(self._predicates, chances, strict=True) if not math.isnan(chance)
        }


def _fold(name: str) -> int:
    return name_hash(normalised(name)) % FOLDS


def _features(name: str, buckets: int) -> list[int]:
    """Hashed runs of letters, whole words, and the pattern of capitals, digits and punctuation."""
    name = name.strip()[:NAME_CHARS]
    text = f"^{normalised(name)}$"
    words = text[1:-1].split()
    shape = "".join(
        "A" if sign.isupper() else "a" if sign.isalpha() else "9" if sign.isdigit() else sign for sign in name
    )
    shape = REPEATED_CHARACTER.sub(r"\1\1\1", f"^{shape}$")
    parts = [text[start : start + size] for size in (2, 3, 4) for start in range(len(text) - size + 1)]
    parts += [f"word:{word}" for word in words]
    parts += [f"shape:{shape[start : start + 3]}" for start in range(len(shape) - 2)]
    parts += [f"whole:{shape}", f"words:{len(words)}", f"length:{len(name) // 2}"]
    return sorted({name_hash(part) % buckets for part in parts})


def _read_examples(table: TableSource, valued: Valued) -> tuple[list[str], dict[str, dict[int, bool]]]:
    """The distinct names, and for each predicate or choice the truth of those that are listed under it."""
    numbers: dict[str, int] = {}
    listed: defaultdict[str, dict[int, bool]] = defaultdict(dict)
    spellings: dict[str, str] = {}

    def class_of(predicate: str, value: str) -> str:
        if not (value and valued[predicate_key(predicate)]):  # spelling says little of an open value
            return predicate
        return value_fact(predicate, spellings.setdefault(CATEGORIES.key(value), value))

    for facts in read_facts(table, MAX_EXAMPLES, valued):
        classes = map(class_of, facts.predicates, facts.values)
        rows = zip(facts.names, classes, facts.scores.tolist(), facts.block.names("split"), strict=True)
        for name, predicate, score, split in rows:
            if split.casefold() not in TEST_SPLITS:
                listed[predicate][numbers.setdefault(name, len(numbers))] = score >= 0.5
    if len(listed) > MAX_PREDICATES:
        raise DataError(f"the examples have {len(listed):,} predicates and choices; the limit is {MAX_PREDICATES:,}")
    return list(numbers), listed


def _rivals(listed: dict[str, dict[int, bool]], names: int) -> dict[str, Ints]:
    """For each class, the names that may stand in for no. A choice has only those of its own predicate."""
    of_predicate: defaultdict[str, list[int]] = defaultdict(list)
    for name, examples in listed.items():
        if PAIR in name:
            of_predicate[name.partition(PAIR)[0] + PAIR] += [row for row, true in examples.items() if true]
    pools, everything = {name: np.array(rows, np.intp) for name, rows in of_predicate.items()}, np.arange(names)
    return {name: pools.get("".join(name.partition(PAIR)[:2]), everything) for name in listed}


def _training_rows(listed: dict[int, bool], rivals: Ints) -> tuple[Ints, Bools]:
    """A predicate's own examples. If none of them is a no, a sample of the rivals stands in."""
    rows, truth = np.array(list(listed)), np.array(list(listed.values()))
    if not truth.all():
        return rows, truth
    others = np.random.default_rng(0).permutation(np.setdiff1d(rivals, rows))[: max(2000, 8 * len(rows))]
    return np.append(rows, others), np.append(truth, np.zeros(len(others), dtype=bool))


def _fit(table: TableSource, valued: Valued) -> Arrays:
    """One logistic regression for each predicate and fold. A NaN bias marks one that lacked a class to learn from."""
    from sklearn.linear_model import LogisticRegression

    names, listed = _read_examples(table, valued)
    rivals = _rivals(listed, len(names))
    buckets = min(max(1 << 14, 8 * len(names)), 1 << 19, MAX_WEIGHTS // max(1, len(listed)))
    matrix, folds = _matrix(names, buckets), np.array([_fold(name) for name in names])
    weights = np.zeros((FOLDS, buckets, len(listed)), dtype=np.float16)
    biases = np.full((FOLDS, len(listed)), np.nan)
    for column, name in enumerate(progress(listed, "Learning spellings", unit=" predicates")):
        rows, truth = _training_rows(listed[name], rivals[name])
        for fold in range(FOLDS):
            kept = folds[rows] != fold
            if truth[kept].any() and not truth[kept].all():
                learner = LogisticRegression(
                    C=3, class_weight="balanced", solver="liblinear", dual=True, tol=0.1, random_state=0
                )
                learner.fit(matrix[rows[kept]], truth[kept])
                weights[fold, :, column], biases[fold, column] = learner.coef_[0], learner.intercept_[0]
    if np.isnan(biases).all():
        raise DataError(
            "there is nothing to learn from: list names under two predicates, or label some yes and some no"
        )
    return {"predicates": np.array(list(listed)), "weights": weights, "biases": biases}


def _matrix(names: list[str], buckets: int) -> Any:
    """[names, buckets], sparse, with rows of unit length."""
    from scipy.sparse import csr_matrix

    rows = [np.array(_features(name, buckets), dtype=np.int32) for name in names]
    sizes = np.array([len(row) for row in rows], dtype=np.int32)
    columns = np.concatenate([np.empty(0, dtype=np.int32), *rows])
    return csr_matrix((np.repeat(sizes**-0.5, sizes), columns, np.append(0, sizes.cumsum())), (len(names), buckets))
