"""Rules that turn a belief into a call: yes, no or unknown. Each works on one pair or on arrays of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypedDict

from askworld.core.errors import DataError, QueryError, unknown
from askworld.core.query import Budget

from .beliefs import UNIFORM_TAU, Belief, Values

# Each rule, and the options that it takes.
RULES = {
    "precision": {"precision"},
    "paper": {"min_rate", "delta", "prior"},
    "high-recall": {"min_rate", "prior"},
    "empirical": {"min_rate"},
    "empirical-p": {"min_rate"},
}
VERDICTS = ("unknown", "yes", "no")
SIDES = ("yes", "no")
# The confidences at which a fit measures precision: even steps in the logit, from 0.5 to 0.9999.
THRESHOLDS = [1 / (1 + math.exp(-step / 20)) for step in range(185)]
# Sure calls must not pay for wild guesses: no call's risk may be over this many times (1 - target precision).
MAX_RISK_RATIO = 5


class RuleOptions(TypedDict, total=False):
    """How to call pairs. `YesRateKB` documents the options."""

    rule: str | None
    precision: float | Mapping[str, float] | None
    min_rate: float | None
    delta: float | None
    prior: bool


@dataclass(frozen=True)
class PrecisionBounds:
    """For one class and each of `THRESHOLDS`: the sampled calls above it, their precision, and its lower bound."""

    calls: list[int]
    estimate: list[float]
    bound: list[float]
    tau_factors: tuple[float, float]

    def level(self, precision: float) -> int | None:
        """The index of the lowest threshold that keeps the promise, if any does."""
        floor = 1 - MAX_RISK_RATIO * (1 - precision)
        return next((i for i, bound in enumerate(self.bound) if bound >= precision and THRESHOLDS[i] >= floor), None)

    def has_room(self, level: int, precision: float, new_calls: int) -> bool:
        """Whether (calls · estimate + new_calls · threshold) / (calls + new_calls) still reaches `precision`."""
        spare = self.calls[level] * (self.estimate[level] - precision)
        return new_calls * (precision - THRESHOLDS[level]) <= spare


class RuleResult(NamedTuple):
    """Whether the pair is called, which way it leans, its yes rate, and the rule's confidence in that side."""

    called: Values
    leans_yes: Values
    yes_rate: Values
    confidence: Values

    @property
    def verdict(self) -> Values:
        """An index into `VERDICTS`."""
        return self.called * (2 - self.leans_yes)


class Rule(Protocol):
    def judge(self, belief: Belief) -> RuleResult: ...

    def why_unknown(self, belief: Belief) -> str:
        """Why one pair got no call."""


class PrecisionRule:
    """Calls of each class agree with the majority of three fresh voters at least as often as its target.

    With c the chance that the majority takes a side, and t the lowest threshold whose bound reaches the target:

        call that side if c > t and the prior is fitted,
        or if c > target both with the pair's prior and with the uniform one.
    """

    def __init__(self, targets: Mapping[str, float], bounds: Mapping[str, PrecisionBounds], changes: int) -> None:
        self.targets = targets
        self.levels = {side: bounds[side].level(targets[side]) for side in SIDES}
        self._needed = {side: math.inf if level is None else THRESHOLDS[level] for side, level in self.levels.items()}
        self.refusals = {
            side: f"the votes cannot back a precision of {targets[side]:g} for {side!r}"
            + (f", only {math.floor(best * 100) / 100:g}" if (best := max(bounds[side].bound)) >= 0.5 else "")
            for side in SIDES
            if self.levels[side] is None
        }
        # Votes since the fit add calls just over t. Once those could break the promise, new ones need c > target.
        self._needed_later = dict.fromkeys(SIDES, 0.0) | {
            side: targets[side]
            for side, level in self.levels.items()
            if level is not None and not bounds[side].has_room(level, targets[side], changes)
        }

    def judge(self, belief: Belief) -> RuleResult:
        chance, at_fit, fitted = belief.majority, belief.majority_at_fit, belief.fitted
        alone = Belief(0.5, UNIFORM_TAU, belief.yes, belief.no).majority
        yes = self._passes("yes", chance, at_fit, alone, fitted)
        no = self._passes("no", 1 - chance, 1 - at_fit, 1 - alone, fitted)
        return RuleResult(yes | no, chance > 0.5, belief.yes_rate, _likelier(chance))

    def why_unknown(self, belief: Belief) -> str:
        if not belief.fitted:
            return "too few votes, and no prior: it is newer than the last fit, or unlike any pair with votes"
        side = "yes" if belief.majority > 0.5 else "no"
        if self._needed_later[side]:
            return f"{side!r} needs a confidence over {self._needed_later[side]:g} until the next fit"
        return self.refusals.get(side) or f"{side!r} needs a confidence over {self._needed[side]:.3f}"

    def _passes(self, side: str, chance: Values, at_fit: Values, alone: Values, fitted: Values) -> Values:
        needed, target = self._needed[side], max(0.5, self.targets[side])
        over_threshold = fitted & (chance > needed) & ((at_fit > needed) | (chance > self._needed_later[side]))
        return over_threshold | ((alone > target) & (chance > target))


@dataclass(frozen=True)
class PaperRule:
    """Yes if Pr(θ ≥ min_rate) ≥ 1 - δ, and no if Pr(θ ≤ 1 - min_rate) ≥ 1 - δ."""

    min_rate: float
    delta: float
    prior: bool

    def judge(self, belief: Belief) -> RuleResult:
        from scipy.special import betainc

        belief = belief.prior() if self.prior else belief
        alpha, beta = belief.alpha, belief.beta
        leans_yes = alpha > beta
        # Pr(θ ≥ r) = I(1 - r; β, α), the regularised incomplete beta function. For no, α and β swap.
        weaker = leans_yes * beta + (1 - leans_yes) * alpha
        stronger = leans_yes * alpha + (1 - leans_yes) * beta
        confidence = betainc(weaker, stronger, 1 - self.min_rate)
        return RuleResult(confidence >= 1 - self.delta, leans_yes, belief.yes_rate, confidence)

    def why_unknown(self, belief: Belief) -> str:
        return f"a call needs a confidence of {1 - self.delta:g}"


@dataclass(frozen=True)
class HighRecallRule:
    """Yes if E[θ] > min_rate, and no if 1 - E[θ] > min_rate, however unsure θ is."""

    min_rate: float
    prior: bool

    def judge(self, belief: Belief) -> RuleResult:
        rate = belief.mu if self.prior else belief.yes_rate
        return RuleResult(_likelier(rate) > self.min_rate, rate > 0.5, rate, _likelier(rate))

    def why_unknown(self, belief: Belief) -> str:
        return f"neither side's expected rate is over {self.min_rate:g}"


@dataclass(frozen=True)
class EmpiricalRule:
    """Yes if yes / votes > min_rate, and no if no / votes > min_rate, given at least `min_votes` votes."""

    min_rate: float
    min_votes: int

    def judge(self, belief: Belief) -> RuleResult:
        unvoted = belief.votes == 0
        rate = (belief.yes + unvoted / 2) / (belief.votes + unvoted)
        called = (belief.votes >= self.min_votes) & (_likelier(rate) > self.min_rate)
        return RuleResult(called, rate > 0.5, rate, _likelier(rate))

    def why_unknown(self, belief: Belief) -> str:
        return "too few votes" if belief.votes < self.min_votes else "the votes are split"


def rule_name(options: RuleOptions) -> str:
    return options.get("rule") or ("paper" if _given_options(options) & RULES["paper"] else "precision")


def make_rule(options: RuleOptions, bounds: Mapping[str, PrecisionBounds] | None, changes: int = 0) -> Rule:
    """The rule that the options name. `bounds` are the last fit's, if any, and `changes` counts the votes since."""
    name, given = rule_name(options), _given_options(options)
    if name not in RULES:
        raise QueryError(unknown("rule", name, list(RULES)))
    if strays := sorted(given - RULES[name]):
        raise QueryError(f"the {name} rule takes no {strays[0]}; it takes {', '.join(sorted(RULES[name]))}")
    min_rate = _number_in_range("min_rate", options.get("min_rate"), 0.66, 0.5, 1)
    if name.startswith("empirical"):
        return EmpiricalRule(min_rate, 3 if name == "empirical-p" else 1)
    if bounds is None:
        raise DataError("the knowledge base has no priors yet, or lost them to a removal; run `askworld votes fit`")
    if name == "precision":
        targets = Budget.of(precision=options.get("precision")).precision or (0.95, 0.95)
        return PrecisionRule(dict(zip(SIDES, targets, strict=True)), bounds, changes)
    if name == "high-recall":
        return HighRecallRule(min_rate, "prior" in given)
    return PaperRule(min_rate, _number_in_range("delta", options.get("delta"), 0.05, 1e-12, 1), "prior" in given)


def _given_options(options: RuleOptions) -> set[str]:
    return {key for key, value in options.items() if value is not None and value is not False} - {"rule"}


def _number_in_range(name: str, value: float | None, default: float, low: float, high: float) -> float:
    if value is None:
        return default
    if not (isinstance(value, float | int) and low <= value < high):
        raise QueryError(f"{name} must be at least {low:g} and under {high:g}, not {value!r}")
    return value


def _likelier(chance: Values) -> Values:
    return 0.5 + abs(chance - 0.5)
