"""A log's labelled queries as a table: which resource was asked about each, and what a rule could have read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.catalog import VALUE_SIGNALS, Catalog, Poll
from askworld.core.gates import SILENT, UNASKED, Kind, Reading
from askworld.core.recording import Recording
from askworld.core.sampling import first_of
from askworld.core.status import NOT_MADE

ENOUGH_ALONE = 400  # labels; predicates with fewer are taken to share a rule
MOST_TESTED = 20_000  # rows
MOST_SIGNALS, MOST_CHOICES = 8, 12  # of one resource
MOST_COMPARED = 6  # resources
HIGHEST = " highest"  # of all the scores of a poll; a source's own signals never start with a space


class Column(NamedTuple):
    """A `Reading`, named so that it means the same for every predicate."""

    kind: Kind
    resources: tuple[int, ...]  # places in `Calls.resources`
    about: str = ""  # a signal, HIGHEST or a choice


@dataclass(frozen=True, eq=False)
class Calls:
    """Some labelled queries, in the log's order. Each has one poll of each resource: that about its own predicate."""

    recording: Recording
    rows: Ints  # of the labels
    resources: tuple[str, ...]
    labelled: float = np.inf  # rows from this one on have no real label

    @classmethod
    def groups(cls, recording: Recording) -> Iterator[Self]:
        """All the labels, in groups that can be taken to follow one rule."""
        catalog, predicate = recording.catalog, recording.labels.predicate
        groups = defaultdict(list)
        for number, count in enumerate(np.bincount(predicate).tolist()):
            name = catalog.predicates[number]
            resources = tuple(each for each in catalog.resources if _own_poll(catalog, each, name) is not None)
            if count and resources:
                answers = tuple(catalog.questions[name].answers) if name in catalog.questions else None
                alone = name if count >= ENOUGH_ALONE else None
                groups[resources, answers, alone].append(number)
        for (resources, *_), numbers in groups.items():
            yield cls(recording, np.flatnonzero(np.isin(predicate, numbers)), resources)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: Ints | Bools) -> Self:
        return replace(self, rows=self.rows[which])

    @cached_property
    def instance(self) -> Ints:
        return self.recording.labels.instance[self.rows]

    @cached_property
    def predicate(self) -> Ints:
        return self.recording.labels.predicate[self.rows]

    @cached_property
    def predicates(self) -> list[str]:
        return [self.recording.catalog.predicates[number] for number in np.unique(self.predicate)]

    @cached_property
    def polls(self) -> Ints:
        """[rows, resources]."""
        by_predicate = np.array([self.polls_about(name) for name in self.predicates], dtype=np.intp)
        return by_predicate[np.unique(self.predicate, return_inverse=True)[1]]

    def polls_about(self, predicate: str) -> list[int]:
        return [_own_poll(self.recording.catalog, name, predicate) or 0 for name in self.resources]

    @cached_property
    def made(self) -> Bools:
        """[rows, resources]. A poll that failed was made."""
        made: Bools = self.recording.outcome[self.instance[:, None], self.polls] != NOT_MADE
        return made

    @cached_property
    def topped_up(self) -> Bools:
        """[rows]: the instances that are complete, in the order that `record` takes them, up to the first gap."""
        names = [self.recording.instances[each] for each in self.instance.tolist()]
        ranks = {name: rank for rank, name in enumerate(first_of(names))}
        rank = np.array([ranks[name] for name in names])
        return np.asarray(rank < rank[~self.made.all(axis=1)].min(initial=len(ranks)))

    @cached_property
    def opinion(self) -> Bools:
        """[rows, resources]."""
        highest = self.read([Column("score", (place,), HIGHEST) for place in range(len(self.resources))])
        return (highest > SILENT) & self.made

    @cached_property
    def tested(self) -> Bools:
        """[rows]: those that tests of significance count. Copies, and queries about one instance, count once."""
        first = np.unique(self.recording.label_entities[self.rows], return_index=True)[1]
        first = first[self.rows[first] < self.labelled]
        return np.isin(np.arange(len(self)), np.random.default_rng(0).permutation(first)[:MOST_TESTED])

    @cached_property
    def columns(self) -> list[Column]:
        """What a rule may have read: scores, confidences, choices, and whether two resources agree.

        The first are each resource's highest score, in order.
        """
        catalog, places = self.recording.catalog, range(len(self.resources))
        question = catalog.questions.get(self.predicates[0])
        columns = [Column("score", (place,), HIGHEST) for place in places]
        for place, poll in enumerate(self.polls_about(self.predicates[0])):
            features = [each for each in catalog.features if each.poll == poll]
            signals = [each.signal for each in features if each.predicate == self.predicates[0]]
            columns += [Column("score", (place,), signal) for signal in signals[:MOST_SIGNALS] if len(features) > 1]
            if question and len(question.choices) <= MOST_CHOICES:
                columns += [Column("is value", (place,), choice) for choice in question.choices.values()]
        busiest = sorted(np.argsort(-self.made.sum(axis=0), kind="stable")[:MOST_COMPARED].tolist())
        kinds: Sequence[Kind] = ("same value",) if question else ("same side", "distance")
        return columns + [Column(kind, pair) for kind in kinds for pair in combinations(busiest, 2)]

    def reading(self, column: Column, predicate: str) -> Reading:
        """The column for one predicate. If a resource never gave what it reads, it is always silent."""
        catalog = self.recording.catalog
        polls = tuple(self.polls_about(predicate)[place] for place in column.resources)
        if column.about == HIGHEST:
            return Reading("score", polls, tuple(np.flatnonzero(catalog.feature_poll == polls[0]).tolist()))
        of_values = column.kind in ("same value", "is value")
        signal = VALUE_SIGNALS[0] if of_values else column.about
        features = [catalog.feature_numbers.get((poll, predicate, signal), -1) for poll in polls]  # type: ignore[call-overload]
        if -1 in features:
            return Reading("score", polls, ())
        if not of_values:
            return Reading(column.kind, polls, tuple(features))
        code = catalog.questions[predicate].code(column.about) if column.about else 0
        return Reading(column.kind, polls, tuple(catalog.value_columns[each] for each in features), code)

    def read(self, columns: Sequence[Column]) -> Floats:
        """[rows, columns], whether or not the polls were made."""
        recording, table = self.recording, np.empty((len(self), len(columns)))
        for name in self.predicates:
            rows = np.flatnonzero(self.predicate == recording.catalog.predicate_number(name))
            responses = recording.scores[self.instance[rows]], recording.value_codes(self.instance[rows])
            for place, column in enumerate(columns):
                table[rows, place] = self.reading(column, name).of(*responses)
        return table

    @cached_property
    def readings(self) -> Floats:
        """[rows, columns]."""
        return self.read(self.columns)

    def readings_of(self, resources: Sequence[int], asked: Bools) -> tuple[list[Column], Floats]:
        """The columns that need only these resources, as a gate would read them if just those `asked` were."""
        places = [place for place, column in enumerate(self.columns) if {*resources}.issuperset(column.resources)]
        table = self.readings[:, places]
        for own, place in zip(table.T, places, strict=True):
            own[~asked[:, self.columns[place].resources].all(axis=1)] = UNASKED
        return [self.columns[place] for place in places], table

    @cached_property
    def label(self) -> Ints:
        """[rows]: the class of each label, from 0. Open values have none, and so are all alike."""
        question = self.recording.catalog.questions.get(self.predicates[0])
        if question and not 0 < len(question.choices) <= 4 * MOST_CHOICES:
            return np.zeros(len(self), dtype=np.intp)
        return np.unique(self.recording.label_codes[self.rows], return_inverse=True)[1]

    @cached_property
    def right(self) -> Bools:
        """[rows, resources]: whether each response leans towards the label."""
        recording, right = self.recording, np.zeros(self.polls.shape, dtype=bool)
        if self.predicates[0] in recording.catalog.questions:
            said = recording.value_codes(self.instance) == recording.label_codes[self.rows, None]
            first = [
                recording.catalog.features[each].signal == VALUE_SIGNALS[0] for each in recording.catalog.value_features
            ]
            poll = recording.catalog.feature_poll[recording.catalog.value_features]
            for column in np.flatnonzero(first):
                right |= (self.polls == poll[column]) & said[:, [column]]
            return right & self.made
        own = self.read([Column("score", (place,)) for place in range(len(self.resources))])
        for place, scores in enumerate(own.T):
            if len(given := scores[scores > SILENT]):
                middle = 0.5 if 0 <= given.min() <= given.max() <= 1 else np.median(given)
                right[:, place] = (scores > SILENT) & ((scores > middle) == recording.labels.truth[self.rows])
        return right & self.made


def _own_poll(catalog: Catalog, resource: str, predicate: str) -> int | None:
    return catalog.poll_numbers.get(Poll(resource, predicate), catalog.poll_numbers.get(Poll(resource, None)))
