"""How good a fit is: on its held-out votes, and against gold labels."""

import sqlite3
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from askworld.core.errors import DataError
from askworld.data.tables import TableSource

from .beliefs import Belief, Values
from .gold import Gold
from .promise import interval
from .rules import SIDES, THRESHOLDS, VERDICTS, Precision, Rule, RuleOptions, make_rule, rule_name
from .sampling import Sample
from .snapshot import Fit, attribute_names, current_fit, read_tiles, size_of

COMPARED: dict[str, RuleOptions] = {
    "paper": {"rule": "paper"},
    "paper, from the prior": {"rule": "paper", "prior": True},
    "high-recall": {"rule": "high-recall"},
    "empirical": {"rule": "empirical"},
    "empirical-p": {"rule": "empirical-p"},
}
# The paper's b, which damps the relatedness of attributes in a knowledge base with few entities.
RELATEDNESS_BIAS = 10
MIN_BIN = 5


@dataclass(frozen=True)
class ClassScore:
    """One verdict against gold. Intervals are exact, and each end is a one-sided 95% bound."""

    calls: int
    precision: float | None
    precision_interval: tuple[float, float]
    recall: float | None
    recall_interval: tuple[float, float]
    f1: float

    @classmethod
    def of(cls, called: Values, truth: Values) -> "ClassScore":
        right, calls, actual = int((called & truth).sum()), int(called.sum()), int(truth.sum())
        precision, recall = right / calls if calls else None, right / actual if actual else None
        f1 = 2 * right / max(1, calls + actual)
        return cls(calls, precision, interval(right, calls), recall, interval(right, actual), f1)


@dataclass(frozen=True)
class Promised:
    """One class's target precision, what held-out votes say of it, and what gold labels say."""

    target: float
    threshold: float | None
    estimate: float | None
    bound: float | None
    tau_factors: tuple[float, float]
    status: str


@dataclass(frozen=True)
class Reliability:
    """A Q-Q curve: of the pairs with `votes` votes, binned by the chance given to `yes` of them, how many had that."""

    votes: int
    yes: int
    predicted: list[float]
    observed: list[float]
    pairs: list[int]

    @classmethod
    def of(cls, held_out: Belief, votes: int, yes: int) -> "Reliability":
        pairs = held_out[held_out.votes == votes]
        chance = np.exp(Belief(pairs.mu, pairs.tau, yes, votes - yes).log_evidence())
        bins = np.minimum(9, chance * 10).astype(int)
        kept = [bins == number for number in np.flatnonzero(np.bincount(bins) >= MIN_BIN)]
        predicted, observed = ([float(values[part].mean()) for part in kept] for values in (chance, pairs.yes == yes))
        return cls(votes, yes, predicted, observed, [int(part.sum()) for part in kept])


@dataclass(frozen=True)
class Evaluation:
    """`scores` is by rule and then by class, with the chosen rule first. It is empty without gold labels."""

    fit: Fit
    promised: dict[str, Promised]
    scores: dict[str, dict[str, ClassScore]]
    gold_labels: int
    reliability: list[Reliability]
    tau_edges: list[float]
    tau_counts: list[int]
    attributes: list[str]
    relatedness: list[list[float]]

    def __str__(self) -> str:
        lines = [f"Held-out log loss {self.fit.loss:.3f}; base rates give {self.fit.base_loss:.3f}."]
        lines += [f"Precision {each.target:g} for {side}: {each.status}." for side, each in self.promised.items()]
        if self.scores:
            lines.append(f"\n{'rule':22} {'class':5} {'calls':>9}  {'precision (90% interval)':24}  recall")
        for rule, sides in self.scores.items():
            for side, score in sides.items():
                precision = _with_interval(score.precision, score.precision_interval)
                recall = _with_interval(score.recall, score.recall_interval)
                lines.append(f"{rule:22} {side:5} {score.calls:9,}  {precision:24}  {recall}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        result = asdict(self)
        del result["fit"]["backing"]
        return result


def evaluate(connection: sqlite3.Connection, labels: TableSource | None, options: RuleOptions) -> Evaluation:
    fit = current_fit(connection)
    if fit is None:
        raise DataError("the knowledge base has no priors to evaluate; run `askworld votes fit` on it")
    rule = make_rule(options, fit.backing, fit.changes)
    gold = None if labels is None else Gold.read(connection, labels)
    entities, attributes = size_of(connection)
    sample, agreement = Sample((entities, attributes), fit.voted_pairs, gold), np.zeros((attributes, attributes))
    for tile in read_tiles(connection):
        sample.take(belief := tile.belief())
        majorities = np.sign(belief.yes - belief.no)
        agreement += majorities.T @ majorities
    np.fill_diagonal(agreement, 0)

    chosen, scores = f"{rule_name(options)} (chosen)", {}
    if gold is not None:
        rules = {chosen: rule} | {name: make_rule(other, fit.backing) for name, other in COMPARED.items()}
        scores = {name: _score(each, sample.labelled, gold.truth) for name, each in rules.items()}
    held_out = sample.held_out()
    counts, edges = np.histogram(np.log2(sample.pairs().tau), bins=30)
    return Evaluation(
        fit=fit,
        promised=_promised(rule, fit, scores.get(chosen, {})) if isinstance(rule, Precision) else {},
        scores=scores,
        gold_labels=0 if gold is None else len(gold.truth),
        reliability=[Reliability.of(held_out, votes, yes) for votes, yes in ((1, 1), (2, 1), (2, 2))],
        tau_edges=(2**edges).tolist(),
        tau_counts=counts.tolist(),
        attributes=attribute_names(connection),
        relatedness=(agreement / (entities + RELATEDNESS_BIAS)).round(6).tolist(),
    )


def _score(rule: Rule, pairs: Belief, truth: Values) -> dict[str, ClassScore]:
    verdict = rule.judge(pairs).verdict
    return {side: ClassScore.of(verdict == VERDICTS.index(side), truth == (side == "yes")) for side in SIDES}


def _promised(rule: Precision, fit: Fit, scores: dict[str, ClassScore]) -> dict[str, Promised]:
    promised = {}
    for side in SIDES:
        target, level, backing = rule.targets[side], rule.levels[side], fit.backing[side]
        if level is None:
            promised[side] = Promised(target, None, None, None, backing.tau_factors, rule.refusals[side])
        else:
            figures = THRESHOLDS[level], backing.estimate[level], backing.bound[level]
            promised[side] = Promised(target, *figures, backing.tau_factors, _status(target, scores.get(side)))
    return promised


def _status(target: float, score: ClassScore | None) -> str:
    if score is None:
        return "backed by held-out votes"
    low, high = score.precision_interval
    if low >= target:
        return "certified by the gold labels"
    if high < target:
        return "refuted by the gold labels; fit with them to stop these calls"
    return "backed by held-out votes; the gold labels neither certify nor refute it"


def _with_interval(value: float | None, bounds: tuple[float, float]) -> str:
    return "-" if value is None else f"{value:.3f} ({bounds[0]:.3f} to {bounds[1]:.3f})"
