"""A sequential test of whether a resource's values still agree with the other resources'.

In each query, a resource's witness is the other one whose value has the most backing. The recording predicts the chance
p that the two agree. A source that no longer follows the query agrees only by luck, with chance c, so its evidence is

    S ← max(0, S + log(c / p))  if they agree,    S ← S + log((1 − c) / (1 − p))  if not

An open value that comes far too often, and that no witness has borne out, adds to S too.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from askworld.certify.change_test import ALARM, TOLERANCE, suspects_among
from askworld.certify.response_model import REPEAT_WINDOW
from askworld.core.arrays import State
from askworld.core.catalog import VALUE_SIGNALS
from askworld.core.question import NO_VALUE
from askworld.core.recording import Recording

QUERIES_FITTED = 6000
LEAST_LUCK = 0.02
BENEFIT_OF_DOUBT = 0.15  # p is moved this far towards c, since a run of hard queries is no change
MOST_COPIES, USUAL_FACTOR = 10, 4  # a value may come this often in a window, beyond that many times the commonest one
STUCK_EVIDENCE = 3.0
MOST_CASES = 1 << 15  # whose evidence is remembered


# A resource's first value about a query: the resource, the value's code, and the bin of its confidence.
Opinion = tuple[str, int, int]


class Case(NamedTuple):
    """All that p depends on."""

    predicate: str
    resource: str
    sureness: int
    witness: str
    witness_sureness: int
    choice: int  # the witness's; NO_VALUE for an open value
    backers: int  # of the witness's value, and
    others: int  # all opinions but the resource's own. Both stop at 3.

    def terms(self) -> list[str]:
        """Those of the regression. The first names the choice."""
        return [
            f"choice {self.predicate} {self.choice}",
            f"backers {self.backers} of {self.others}",
            "pair {} {}".format(*sorted((self.resource, self.witness))),
            f"own {self.resource} {self.predicate}",
            f"witness {self.witness} {self.predicate}",
            f"own {self.resource} bin {self.sureness}",
            f"witness {self.witness} bin {self.witness_sureness}",
        ]


@dataclass(frozen=True)
class AgreementModel:
    """A logistic regression for p. It holds the codes of declared choices, and of no other value."""

    weights: dict[str, float]  # by the name of a term
    edges: dict[str, list[float]]  # by resource: quantiles of its confidence
    luck: dict[str, float]  # c, by the name of a choice
    commonest: dict[str, float]  # by open predicate: the highest share that one value had of a resource's

    @classmethod
    def fit(cls, recording: Recording) -> Self:
        """On random subsets of the responses to each labelled query."""
        from sklearn.feature_extraction import DictVectorizer
        from sklearn.linear_model import LogisticRegression

        catalog, rng, queries = recording.catalog, np.random.default_rng(0), list(_recorded_opinions(recording))
        confidences, counts = defaultdict[str, list[float]](list), defaultdict[tuple[str, str], Counter[int]](Counter)
        for predicate, opinions in queries:
            for resource, code, confidence in opinions:
                confidences[resource].append(confidence)
                counts[predicate, resource][code] += 1
        model = cls({}, {name: np.quantile(own, [0.1, 0.3, 0.6]).tolist() for name, own in confidences.items()}, {}, {})
        for (predicate, _), own in counts.items():
            if not (choices := catalog.questions[predicate].choices):
                model.commonest[predicate] = max(model.commonest.get(predicate, 0), max(own.values()) / own.total())
            for code in own.keys() & choices:
                name = f"choice {predicate} {code}"
                model.luck[name] = max(model.luck.get(name, 0), own[code] / own.total())
        cases = []
        for number in range(QUERIES_FITTED if queries else 0):
            predicate, opinions = queries[number % len(queries)]
            heard = [model.opinion(*opinions[place]) for place in rng.permutation(len(opinions))[: 2 + number % 3]]
            cases += [case[1:] for case in model.witnessed(predicate, heard, ())]
        if len({agrees for _, agrees in cases}) == 2:
            names, agrees = DictVectorizer(), [agrees for _, agrees in cases]
            terms = names.fit_transform(dict.fromkeys(case.terms(), 1) for case, _ in cases)
            fitted = LogisticRegression(C=len(queries) / QUERIES_FITTED / 2, max_iter=300).fit(terms, agrees)
            model.weights.update(
                zip(names.feature_names_, fitted.coef_[0].tolist(), strict=True), base=fitted.intercept_.item()
            )
        elif cases and cases[0][1]:
            model.weights["base"] = math.log(len(queries) + 1)
        return model

    def opinion(self, resource: str, code: int, confidence: float) -> Opinion:
        return resource, code, bisect_left(self.edges.get(resource, ()), confidence)

    def witnessed(
        self, predicate: str, opinions: list[Opinion], untrusted: Collection[str]
    ) -> Iterator[tuple[int, Case, bool]]:
        """For each opinion that has a trusted witness: its code, its case, and whether the two agree."""
        trusted = [each for each in opinions if each[0] not in untrusted] if untrusted else opinions
        for own in opinions:
            if not (others := [each for each in trusted if each is not own]):
                continue
            codes = [code for _, code, _ in others]
            said = max(codes, key=codes.count)
            witness, _, sureness = others[codes.index(said)]
            support = NO_VALUE if predicate in self.commonest else said, min(codes.count(said), 3), min(len(codes), 3)
            yield own[1], Case(predicate, own[0], own[2], witness, sureness, *support), own[1] == said

    def evidence(self, case: Case, agrees: bool) -> float:
        """What one case adds to S."""
        terms = case.terms()
        luck = min(max(self.luck.get(terms[0], 0), LEAST_LUCK), 1 - LEAST_LUCK)
        odds = self.weights.get("base", -20) + sum(self.weights.get(term, 0) for term in terms)
        usual = luck + (1 - BENEFIT_OF_DOUBT) * max(1 / (1 + math.exp(-odds)) - luck, 0)
        return math.log(luck / usual if agrees else (1 - luck) / (1 - usual)) - TOLERANCE

    def state(self) -> State:
        return dict(vars(self))


class AgreementTest:
    """Takes the opinions of one query at a time, and keeps the `evidence` against each resource."""

    def __init__(self, model: AgreementModel) -> None:
        self.evidence = dict.fromkeys(model.edges, 0.0)
        self.model, self._evidence_of = model, lru_cache(MOST_CASES)(model.evidence)
        self._recent = defaultdict[tuple[str, str], Counter[int]](Counter)  # by resource and predicate
        self._counted = Counter[tuple[str, str]]()

    def add(self, predicate: str, opinions: list[Opinion], untrusted: Collection[str]) -> None:
        opinions, borne_out = [each for each in opinions if each[0] in self.evidence], set()
        for code, case, agrees in self.model.witnessed(predicate, opinions, untrusted) if len(opinions) > 1 else ():
            self._gain(case.resource, self._evidence_of(case, agrees), untrusted)
            borne_out.add(code if agrees else NO_VALUE)
        if (commonest := self.model.commonest.get(predicate)) is None:
            return
        for resource, code, _ in opinions:
            recent = self._recent[key := (resource, predicate)]
            self._counted[key] += 1
            if self._counted[key] % REPEAT_WINDOW == 0:
                recent.clear()
            # A value that is borne out starts so low that it cannot reach the limit in this window.
            recent[code] = -REPEAT_WINDOW if code in borne_out else recent[code] + 1
            if recent[code] > MOST_COPIES + USUAL_FACTOR * commonest * (self._counted[key] % REPEAT_WINDOW):
                self._gain(resource, STUCK_EVIDENCE, untrusted)

    def blame(self, untrusted: Collection[str]) -> set[str]:
        """The resources that have raised an alarm. The others start afresh, as they were measured against these."""
        trusted = {name: evidence for name, evidence in self.evidence.items() if name not in untrusted}
        if max(trusted.values(), default=0) < ALARM:
            return set()
        suspects = suspects_among(np.array(list(trusted.values())))
        if blamed := {name for name, suspect in zip(trusted, suspects, strict=True) if suspect}:
            self.evidence |= {name: ALARM * (name in blamed) for name in trusted}
        return blamed

    def _gain(self, resource: str, amount: float, untrusted: Collection[str]) -> None:
        self.evidence[resource] = min(
            max(self.evidence[resource] + amount, 0), ALARM if resource in untrusted else math.inf
        )


def _recorded_opinions(recording: Recording) -> Iterator[tuple[str, list[tuple[str, int, float]]]]:
    """Of some labelled queries that take a value: the predicate, and each resource with its code and confidence."""
    catalog, labels = recording.catalog, recording.labels
    rows = np.random.default_rng(0).permutation(np.flatnonzero(catalog.takes_value[labels.predicate]))[:QUERIES_FITTED]
    firsts = defaultdict[str, list[tuple[str, int, int]]](list)
    for feature, column in catalog.value_columns.items():
        poll, about, signal = catalog.features[feature]
        if signal == VALUE_SIGNALS[0] and not catalog.free[poll]:
            firsts[about].append((catalog.polls[poll].resource, feature, column))
    for instance, number, codes in zip(
        labels.instance[rows], labels.predicate[rows], recording.value_codes(labels.instance[rows]), strict=True
    ):
        predicate, scores = catalog.predicates[number], recording.scores[instance]
        said = ((name, codes.item(column), scores.item(feature)) for name, feature, column in firsts[predicate])
        yield predicate, [each for each in said if each[1] != NO_VALUE]
