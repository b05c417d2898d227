"""How good a fit is: on its held-out votes, and against gold labels."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from askworld.core.errors import DataError
from askworld.core.metrics import belief_bins
from askworld.data.tables import TableSource

from .beliefs import Belief, Values
from .loading import FitSummary, attribute_names, current_fit, read_blocks, read_shape
from .precision_bound import exact_interval
from .rules import SIDES, THRESHOLDS, VERDICTS, PrecisionRule, Rule, RuleOptions, make_rule, rule_name
from .sampling import GoldLabels, sample_pairs
from .voters import Voter, list_voters

COMPARED_RULES: dict[str, RuleOptions] = {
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
        return cls(calls, precision, exact_interval(right, calls), recall, exact_interval(right, actual), f1)


@dataclass(frozen=True)
class PromiseCheck:
    """One class's target precision, what held-out votes say of it, and what gold labels say."""

    target: float
    threshold: float | None
    estimate: float | None
    bound: float | None
    tau_factors: tuple[float, float]
    status: str


@dataclass(frozen=True)
class ReliabilityCurve:
    """A Q-Q curve for the pairs with `votes` votes: the predicted and observed chance that `yes` of them are yes."""

    votes: int
    yes: int
    predicted: list[float]
    observed: list[float]
    pairs: list[int]

    @classmethod
    def of(cls, held_out: Belief, votes: int, yes: int) -> "ReliabilityCurve":
        pairs = held_out[(held_out.votes == votes) & (held_out.yes % 1 == 0)]
        chance = np.exp(Belief(pairs.mu, pairs.tau, yes, votes - yes).log_evidence())
        bins = belief_bins(chance)
        kept = [bins == number for number in np.flatnonzero(np.bincount(bins) >= MIN_BIN)]
        predicted, observed = ([float(values[part].mean()) for part in kept] for values in (chance, pairs.yes == yes))
        return cls(votes, yes, predicted, observed, [int(part.sum()) for part in kept])


@dataclass(frozen=True)
class KBEvaluation:
    """What `YesRateKB.evaluate` found. Print it for tables, or pass it to `askworld.report.votes.save_report`."""

    fit: FitSummary
    promised: dict[str, PromiseCheck]  # by class; empty unless the precision rule was chosen
    scores: dict[str, dict[str, ClassScore]]  # by rule, the chosen one first, then by class; empty without gold
    gold_labels: int
    reliability: list[ReliabilityCurve]
    tau_edges: list[float]  # with `tau_counts`, a histogram of the priors' τ
    tau_counts: list[int]
    attributes: list[str]
    relatedness: list[list[float]]  # for each two of `attributes`, how far their majorities agree
    voters: list[Voter]  # the least trusted first

    def __str__(self) -> str:
        lines = [f"Held-out log loss {self.fit.loss:.3f}; base rates give {self.fit.base_loss:.3f}."]
        if self.voters:
            kinds = Counter(voter.kind for voter in self.voters).most_common()
            lines.append(f"Voters: {', '.join(f'{count:,} {kind}' for kind, count in kinds)}.")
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
        """Return the figures that `askworld votes evaluate --json` prints."""
        result = asdict(replace(self, voters=[]))
        del result["fit"]["backing"]
        return result | {"voters": [voter._asdict() for voter in self.voters]}


def evaluate(connection: sqlite3.Connection, labels: TableSource | None, options: RuleOptions) -> KBEvaluation:
    fit = current_fit(connection)
    if fit is None:
        raise DataError("the knowledge base has no priors to evaluate; run `askworld votes fit` on it")
    rule = make_rule(options, fit.backing, fit.changes)
    gold = None if labels is None else GoldLabels.read(connection, labels)
    entities, attributes = read_shape(connection)
    # relatedness[i, j] = Σ over entities of sign(yes_i - no_i) · sign(yes_j - no_j) / (entities + b)
    agreement = np.zeros((attributes, attributes))

    def beliefs() -> Iterator[Belief]:
        for block in read_blocks(connection):
            belief = block.belief()
            majorities = np.sign(belief.yes - belief.no)
            agreement[:] += majorities.T @ majorities
            yield belief

    sample = sample_pairs(beliefs(), entities * attributes, fit.voted_pairs, gold)
    np.fill_diagonal(agreement, 0)

    chosen, scores = f"{rule_name(options)} (chosen)", {}
    if gold is not None:
        rules = {chosen: rule} | {name: make_rule(other, fit.backing) for name, other in COMPARED_RULES.items()}
        scores = {name: _score(each, sample.labelled, gold.truth) for name, each in rules.items()}
    counts, edges = np.histogram(np.log2(sample.fitted.tau), bins=30)
    return KBEvaluation(
        fit=fit,
        promised=_check_promises(rule, fit, scores.get(chosen, {})) if isinstance(rule, PrecisionRule) else {},
        scores=scores,
        gold_labels=0 if gold is None else len(gold.truth),
        reliability=[ReliabilityCurve.of(sample.held_out, votes, yes) for votes, yes in ((1, 1), (2, 1), (2, 2))],
        tau_edges=(2**edges).tolist(),
        tau_counts=counts.tolist(),
        attributes=attribute_names(connection),
        relatedness=(agreement / (entities + RELATEDNESS_BIAS)).round(6).tolist(),
        voters=list_voters(connection),
    )


def _score(rule: Rule, pairs: Belief, truth: Values) -> dict[str, ClassScore]:
    verdict = rule.judge(pairs).verdict
    return {side: ClassScore.of(verdict == VERDICTS.index(side), truth == (side == "yes")) for side in SIDES}


def _check_promises(rule: PrecisionRule, fit: FitSummary, scores: dict[str, ClassScore]) -> dict[str, PromiseCheck]:
    checks = {}
    for side in SIDES:
        target, level, bounds = rule.targets[side], rule.levels[side], fit.backing[side]
        if level is None:
            checks[side] = PromiseCheck(target, None, None, None, bounds.tau_factors, rule.refusals[side])
        else:
            figures = THRESHOLDS[level], bounds.estimate[level], bounds.bound[level]
            checks[side] = PromiseCheck(target, *figures, bounds.tau_factors, _status(target, scores.get(side)))
    return checks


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
