"""A recording in memory: labelled queries, with what every poll returned and how long it took."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from askworld.core.answer import Scores
from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.catalog import Catalog, Feature
from askworld.core.copies import CopyFinder
from askworld.core.costs import LATENCY_LEVELS, Costs, declared_prices
from askworld.core.episode import draws
from askworld.core.errors import DataError, QueryError, listed
from askworld.core.query import NO_FIELDS
from askworld.core.question import NO_VALUE, YES, Proposal
from askworld.core.resource import Terms
from askworld.core.status import ERROR, NOT_MADE, OK, TIMEOUT

Borrowed = Mapping[tuple[str, str], str]  # by instance and predicate, the resource that a label was taken from


class Labels(NamedTuple):
    """One entry for each labelled query."""

    instance: Ints
    predicate: Ints
    truth: Bools  # true for a label that is a value
    test: Bools
    text: Ints | None = None  # its place in `RecordedValues.texts`, which is 0 for yes/no

    def take(self, rows: Ints | Bools) -> "Labels":
        return Labels(*(None if column is None else column[rows] for column in self))  # type: ignore[arg-type]


class RecordedValues(NamedTuple):
    """The values that sources proposed and that labels hold. The first text is blank, and stands for none."""

    texts: Sequence[str]  # as they were written
    codes: Ints  # [texts]
    proposed: Ints  # [instances, catalog.value_features]: places in `texts`


@dataclass(frozen=True, eq=False)
class Recording:
    """Labelled queries and every poll's response to them, from `read_recording`. Subsets share the response arrays."""

    catalog: Catalog
    resources: Mapping[str, Terms]  # as recorded; after `aligned`, the catalog holds the model's copy
    instances: Sequence[str]
    labels: Labels
    outcome: NDArray[np.int8]  # [instances, polls]
    seconds: Floats  # [instances, polls]
    scores: Floats  # [instances, features]; NaN where there was no opinion or no response
    latency: Floats  # [polls, LATENCY_LEVELS], measured outside the test split
    fields: Mapping[str, Mapping[str, str]]  # by instance
    polls_listed: bool  # False when there was no polls table, so that every poll counts as made
    drawn: frozenset[tuple[str, str]] = frozenset()  # the instance and predicate of each negative that was drawn
    prices: Floats | None = None  # [instances, polls]: what each call really cost, if any differs from the declared
    quotes: Floats | None = None  # [instances, polls]: NaN where there was none
    values: RecordedValues | None = None
    whole: "Recording | None" = None  # the recording that this is a subset of
    borrowed: Borrowed = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels.truth)

    @cached_property
    def costs(self) -> Costs:
        return replace(Costs.declared(self.catalog, self.resources), latency=self.latency)

    @cached_property
    def label_draws(self) -> Floats:
        """`Episode.draw` of each labelled query."""
        return self.draws(self.labels.instance, self.labels.predicate)

    @cached_property
    def label_codes(self) -> Ints:
        """[labels]: the code of the right value; for yes/no, YES or NO_VALUE."""
        codes = np.where(self.labels.truth, YES, NO_VALUE)
        if self.values is None or self.labels.text is None:
            return codes
        return np.where(self.labels.text > 0, self.values.codes[self.labels.text], codes)

    def value_codes(self, instance: Ints) -> Ints:
        """[len(instance), catalog.value_features]: the codes of the values proposed about these instances."""
        if self.values is None:
            return np.zeros((len(instance), len(self.catalog.value_features)), dtype=np.int64)
        return self.values.codes[self.values.proposed[instance]]

    def responses(self, count: int, response: Ints, instance: Ints, feature: Ints) -> list[Scores]:
        """`count` responses as sources give them. Each `feature` of an `instance` goes into the `response` named."""
        catalog, scores = self.catalog, self.scores[instance, feature]
        found: list[dict[str, Any]] = [{} for _ in range(count)]
        given = ~np.isnan(scores)
        for at, row, number, score in zip(
            *(part[given].tolist() for part in (response, instance, feature, scores)), strict=True
        ):
            _, about, signal = catalog.features[number]
            if not signal:
                found[at][about] = score
            elif self.values is not None and number in catalog.value_columns:
                text = self.values.texts[self.values.proposed.item(row, catalog.value_columns[number])]
                found[at].setdefault(about, []).append(Proposal(text, None if score == 1 else score))
            else:
                signals = found[at].get(about, {})
                found[at][about] = (signals if isinstance(signals, dict) else {"": signals}) | {signal: score}
        return found

    def responses_to(self, instance: Ints, poll: Ints, landed: Bools) -> list[Scores]:
        """The response to each of these calls; an empty one unless it `landed`."""
        # A poll's features are numbered in one run, so each call expands to a range of them.
        first = np.searchsorted(self.catalog.feature_poll, poll)
        width = (np.searchsorted(self.catalog.feature_poll, poll, side="right") - first) * landed
        call = np.repeat(np.arange(len(poll)), width)
        feature = np.arange(len(call)) + (first - width.cumsum() + width)[call]
        return self.responses(len(poll), call, instance[call], feature)

    @cached_property
    def entities(self) -> Ints:
        """[instances]: a number that copies of one entity share, whatever their ids."""
        if self.whole is not None:
            return self.whole.entities
        poll = self.catalog.feature_poll
        resource = np.unique([each.resource for each in self.catalog.polls], return_inverse=True)[1]
        failed = ((self.outcome == ERROR) | (self.outcome == TIMEOUT)).any(axis=0)
        fields = [self.fields.get(name, NO_FIELDS) for name in self.instances] if self.fields else []
        return CopyFinder(self.scores, resource[poll], ~failed[poll], fields, *self.labels[:3]).entities()

    @property
    def label_entities(self) -> Ints:
        """[labels]: the entity that each is about."""
        return self.entities[self.labels.instance]

    @cached_property
    def _instance_numbers(self) -> dict[str, int]:
        return {instance: number for number, instance in enumerate(self.instances)}

    def price(self, instance: Ints, poll: Ints) -> Floats:
        """What these calls cost."""
        return self._declared_prices[poll] if self.prices is None else self.prices[instance, poll]

    @cached_property
    def _declared_prices(self) -> Floats:
        return declared_prices(self.catalog.polls, self.resources)

    def instance_number(self, instance: str) -> int:
        """The instance's row in the arrays. Raises `QueryError` if it was not recorded."""
        if instance not in self._instance_numbers:
            raise QueryError(f"the recording has no instance {instance!r}")
        return self._instance_numbers[instance]

    def draws(self, instance: Ints, predicate: Ints) -> Floats:
        pairs = zip(predicate.tolist(), instance.tolist(), strict=True)
        return draws((self.catalog.predicates[about], self.instances[number]) for about, number in pairs)

    def answered(self) -> Bools:
        """[labels, polls]: the responses that each labelled query could get."""
        answered: Bools = (self.outcome[self.labels.instance] == OK) & self.costs.allowed[self.labels.predicate]
        return answered & self.open_polls(slice(None), answered) if self.catalog.gates else answered

    def open_polls(self, rows: Ints | slice, heard: Bools) -> Bools:
        """[rows, polls]: those that no gate holds back, for these labels, once the polls `heard` have answered."""
        instance = self.labels.instance[rows]
        responses = self.outcome[instance] != OK, self.scores[instance], self.value_codes(instance)
        return self.catalog.open_polls(self.labels.predicate[rows], heard, *responses)

    def graded_resources(self) -> set[str]:
        """The resources that gave a score other than 0 and 1."""
        polls = self.catalog.feature_poll
        graded = (self.outcome == OK)[:, polls] & ~np.isnan(self.scores) & (self.scores != 0) & (self.scores != 1)
        return {self.catalog.polls[poll].resource for poll in polls[graded.any(axis=0)].tolist()}

    def subset(self, rows: Ints | Bools) -> Self:
        """The same responses, with only these labels."""
        return replace(self, labels=self.labels.take(rows), whole=self if self.whole is None else self.whole)

    @property
    def _queries(self) -> Ints:
        """[labels]: a number that only a label's repeats share."""
        return self.labels.instance * len(self.catalog.predicates) + self.labels.predicate

    def mean_repeats(self) -> float:
        """How often a label is there, on average: 1, unless some stand in for others."""
        _, repeats = np.unique(self._queries, return_counts=True)
        return float(repeats @ repeats / max(len(self), 1))

    def without_repeats(self) -> Self:
        """A fair sample with no label repeated. Where some stand in for others, the rest are thinned to match."""
        _, first, member, repeats = np.unique(self._queries, return_index=True, return_inverse=True, return_counts=True)
        if len(first) == len(self):
            return self
        luck = np.random.default_rng(0).random(len(first))
        return self.subset(np.sort(first[luck * np.quantile(repeats[member], 0.9) < repeats]))

    def withheld(self) -> Bools:
        """[labels]: those about an entity that has a test row."""
        return np.isin(self.label_entities, self.label_entities[self.labels.test])

    def training(self) -> Self:
        """The labels that may be learned from: those of instances with no test row, and no copy that has one."""
        return self.subset(~self.withheld())

    def testing(self) -> Self:
        """The labels with split=test."""
        return self.subset(self.labels.test)

    def folds(self, count: int, seed: int) -> Ints:
        """A fold for each label. An entity stays in one fold, and the folds get like shares of each class."""
        entities, first, member = np.unique(self.label_entities, return_index=True, return_inverse=True)
        if len(entities) < count:
            copies = " (copies count once)" if len(entities) < len(np.unique(self.labels.instance)) else ""
            raise DataError(
                f"training needs labels on at least {count} instances, and there are {len(entities)}{copies}"
            )
        kind = np.full(len(entities), -1)
        np.maximum.at(kind, member[self.labels.truth], self.labels.predicate[self.labels.truth])
        order = np.lexsort((np.random.default_rng(seed).random(len(entities)), self.labels.predicate[first], kind))
        fold = np.empty(len(entities), dtype=np.intp)
        fold[order] = np.arange(len(entities)) % count
        return fold[member]

    def drawn_note(self) -> str | None:
        """What figures on these labels mean, if some of the negatives were drawn."""
        if not self.drawn:
            return None
        false = self.labels.take(~self.labels.truth)
        pairs = zip(false.instance.tolist(), false.predicate.tolist(), strict=True)
        drawn = sum((self.instances[row], self.catalog.predicates[about]) in self.drawn for row, about in pairs)
        if not drawn:
            return None
        return (
            f"{drawn:,} of the {len(false.truth):,} negatives were drawn, not observed. Probabilities, precision and F1"
            " describe telling true labels from drawn ones. They hold for your queries only if the false ones are no"
            " harder than that, so label some real ones to be sure."
        )

    def references(self) -> Counter[str]:
        """How many of these labels were taken from each resource."""
        labels = self.labels.take(np.unique(self._queries, return_index=True)[1])
        pairs = zip(labels.instance.tolist(), labels.predicate.tolist(), strict=True) if self.borrowed else ()
        names = (self.borrowed.get((self.instances[row], self.catalog.predicates[about])) for row, about in pairs)
        return Counter(filter(None, names))

    def reference_note(self) -> str | None:
        """What figures on these labels mean, if some were taken from a resource."""
        if not (references := self.references()):
            return None
        count = len(np.unique(self._queries))
        return (
            f"{references.total():,} of the {count:,} labels are what {listed(references)} said, not the truth."
            " On those, accuracy and precision mean agreement with it, mistakes included, and they cover only the"
            " queries on which it has an opinion."
        )

    def aligned(self, catalog: Catalog) -> Self:
        """This recording in a model's numbering. Labels of predicates that the model does not know are dropped."""
        if catalog is self.catalog:
            return self
        own = self.catalog
        declared = Costs.declared(catalog, self.resources)
        polls = np.array([own.poll_numbers.get(poll, -1) for poll in catalog.polls], dtype=np.intp)
        features = np.array(
            [own.feature_numbers.get(Feature(polls[poll], *rest), -1) for poll, *rest in catalog.features], np.intp
        )
        for name in sorted({*own.predicates, *(each.predicate for each in own.features)} & {*catalog.predicates}):
            recorded, asked = own.questions.get(name), catalog.questions.get(name)
            if asked and not recorded:
                raise DataError(
                    f"predicate {name!r} takes a value in the model, but is not in the recording's predicates.csv"
                )
            if (recorded or asked) and not (recorded and asked and recorded.asks_as(asked)):
                raise DataError(f"predicate {name!r} takes other answers in the recording than in the model")
        values = self.values
        if values is None and catalog.questions:
            values = RecordedValues([""], np.array([NO_VALUE]), np.zeros((len(self.instances), 0), dtype=np.intp))
        if values is not None:
            columns = [own.value_columns.get(feature, -1) for feature in features[catalog.value_features].tolist()]
            values = values._replace(proposed=_columns(values.proposed, np.array(columns, np.intp), 0))  # type: ignore[arg-type]
        known = {name: number for number, name in enumerate(catalog.predicates)}
        predicate = np.array([known.get(name, -1) for name in own.predicates], dtype=np.intp)[self.labels.predicate]
        return replace(
            self,
            catalog=catalog,
            values=values,
            labels=self.labels._replace(predicate=predicate).take(predicate >= 0),
            outcome=_columns(self.outcome, polls, np.int8(NOT_MADE if self.polls_listed else OK)),  # type: ignore[arg-type]
            seconds=_columns(self.seconds, polls, declared.seconds),
            prices=None if self.prices is None else _columns(self.prices, polls, declared.price),
            quotes=None if self.quotes is None else _columns(self.quotes, polls, np.nan),
            scores=_columns(self.scores, features, np.nan),
            latency=np.where((polls >= 0)[:, None], self.latency[polls], declared.latency),
        )


def yes_shares(catalog: Catalog, predicate: Ints, truth: Bools) -> Floats:
    """Each predicate's share of yes among these labels, with an imaginary one of each class; ½ if it takes a value."""
    yes, total = (np.bincount(predicate, weight, len(catalog.predicates)) for weight in (truth, None))
    return np.where(catalog.takes_value, 0.5, (yes + 1) / (total + 2))


def measured_latency(outcome: NDArray[np.int8], seconds: Floats, declared: Floats) -> Floats:
    """[polls, LATENCY_LEVELS], from the polls that returned or timed out; the `declared` seconds where none did."""
    latency = np.repeat(declared[:, None], len(LATENCY_LEVELS), axis=1)
    for poll, timed in enumerate(((outcome == OK) | (outcome == TIMEOUT)).T):
        if timed.any():
            latency[poll] = np.quantile(seconds[timed, poll], LATENCY_LEVELS)
    return latency


def _columns(array: NDArray[np.generic], columns: Ints, missing: object) -> Floats:
    """The given columns of `array`, with `missing` for a column of -1."""
    if np.array_equal(columns, np.arange(array.shape[1])):
        return array  # type: ignore[return-value]
    padded = np.pad(array, ((0, 0), (0, 1)))
    return np.where(columns >= 0, padded[:, columns], missing)  # type: ignore[call-overload,no-any-return]


log = logging.getLogger("askworld")


def training_labels(recording: Recording) -> Recording:
    """The part of a recording to learn from. Predicates that have only test labels are left out."""
    data = recording.training()
    check_labels(data)
    _check_values(data)
    catalog = data.catalog
    taught = [catalog.predicates[number] for number in sorted(set(data.labels.predicate.tolist()))]
    if untaught := sorted(set(catalog.predicates).difference(taught)):
        log.warning("left out, as they have no training labels: %s", listed(untaught))
        return data.aligned(catalog.with_predicates(taught))
    return data


def _check_values(data: Recording) -> None:
    """Refuse a choice with labels of one class, and warn of anything else that the model could not learn."""
    catalog, labels = data.catalog, data.labels
    about = np.array([catalog.features[feature].predicate for feature in catalog.value_features], dtype=str)
    for number in np.unique(labels.predicate[catalog.takes_value[labels.predicate]]).tolist():
        name, own = catalog.predicates[number], labels.predicate == number
        choices, codes = catalog.questions[name].choices, data.label_codes[own]
        if choices and (codes == codes[0]).all():
            raise DataError(
                f"every training label of {name!r} is {choices[codes[0]]!r}; at least two choices are needed"
            )
        if missing := sorted(choices[code] for code in choices.keys() - set(codes.tolist())):
            log.warning(
                "these choices of %r have no training label, so they may never be answered: %s", name, listed(missing)
            )
        proposed = data.value_codes(labels.instance[own])[:, about == name]
        if not proposed.any():
            log.warning("no resource proposed a value for %r; check their settings, and the name's spelling", name)
        elif not (choices or (proposed == codes[:, None]).any()):
            log.warning(
                "no value proposed for %r is the same as its label; check how both are written, and `same`", name
            )


def check_labels(data: Recording) -> None:
    """Refuse to learn from no labels, or from yes/no labels of one class."""
    yes_no = data.labels.truth[~data.catalog.takes_value[data.labels.predicate]]
    if len(yes_no) or not len(data):
        check_both_classes(int(yes_no.sum()), len(yes_no))


def check_both_classes(positives: int, total: int) -> None:
    """Refuse training labels that nothing can be learned from."""
    if total == 0:
        raise DataError("there are no labels to train on (rows with split=test are never trained on)")
    if positives in (0, total):
        raise DataError(f"every training label is {'yes' if positives else 'no'}; both yes and no are needed")
