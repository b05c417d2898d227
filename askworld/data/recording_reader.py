"""Turning a recording's long tables into dense arrays."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple, TypeVar

import numpy as np

from askworld.core.arrays import Floats, Ints
from askworld.core.billing import Billing
from askworld.core.catalog import VALUE_SIGNALS, Catalog, Feature, Poll
from askworld.core.costs import Costs, declared_prices
from askworld.core.errors import ConfigError, DataError, unknown
from askworld.core.question import Question
from askworld.core.recording import Labels, RecordedValues, Recording, measured_latency
from askworld.core.resource import Terms
from askworld.core.status import NOT_MADE, OK, STATUS_NAMES
from askworld.data.borrowed import read_borrowed
from askworld.data.cells import RowBlock, appearance
from askworld.data.labels import LABEL_COLUMNS, Label, predicate_key, read_labels, two_spellings
from askworld.data.recorded_values import ValueNumbers, ranked
from askworld.data.tables import Table, TableSource

FALSE, UNLABELLED, IRRELEVANT = range(3)  # what the labels say of an instance and a predicate
MIN_ROWS_TO_JUDGE = 20  # with no polls table, a few missing responses may only be no opinion
MAX_POLLS = 10_000
MAX_CELLS = 200_000_000  # instances × polls, and instances × features
RESPONSES_HEADER = ("instance", "resource", "predicate", "signal", "score", "value")
POLLS_HEADER = ("instance", "resource", "predicate", "status", "seconds", "price", "quote")
DRAWN_HEADER = ("instance", "predicate")

Key = TypeVar("Key", bound=Hashable)


class SparseRows(NamedTuple):
    """Rows of the responses or the polls table: each one's instance number, key number and values."""

    instance: Ints
    column: Ints
    values: tuple[Floats, ...]


def _numbered(keys: Iterable[Key], numbers: defaultdict[Key, int]) -> Ints:
    return np.fromiter(map(numbers.__getitem__, keys), dtype=np.int32)


class RecordingReader:
    """Numbers the names as it meets them, then lays the long tables out as dense arrays."""

    def __init__(
        self, tables: Mapping[str, TableSource], resources: dict[str, Terms], questions: Mapping[str, Question]
    ) -> None:
        self.resources, self.questions = resources, questions
        self.labels = read_labels(tables["labels"], self.questions) if "labels" in tables else []
        named = {*self.questions, *(label.predicate for label in self.labels)}
        self.spellings = {predicate_key(name): name for name in named}
        self.values = ValueNumbers(self.questions)
        self.instances: defaultdict[str, int] = defaultdict(count().__next__)
        self.label_instances = _numbered((label.instance for label in self.labels), self.instances)
        self.score_keys: defaultdict[tuple[str, ...], int] = defaultdict(count().__next__)
        self.poll_keys: defaultdict[tuple[str, ...], int] = defaultdict(count().__next__)
        responses = Table(tables["responses"], RESPONSES_HEADER[:3], RESPONSES_HEADER[3:])
        if not {"score", "value"}.intersection(responses.columns):
            raise DataError(f"{responses.name} has no column 'score', nor 'value'")
        self.responses = self._with_ranks([self._response_entries(block) for block in responses.blocks()])
        self.has_polls = "polls" in tables
        blocks = Table(tables["polls"], POLLS_HEADER[:5], POLLS_HEADER[5:]).blocks() if self.has_polls else iter(())
        self.polls = [self._poll_entries(block) for block in blocks]
        self.fields = read_fields(self.labels, tables.get("instances"))
        self.drawn = frozenset(read_drawn(self.labels, tables.get("drawn")))
        self.borrowed = read_borrowed(self.labels, tables.get("borrowed"))
        _numbered(self.fields, self.instances)

    def recording(self) -> Recording:
        self._check_instances()
        catalog = self._catalog()
        check_size(len(self.instances), len(catalog.polls), len(catalog.features))
        declared = Costs.declared(catalog, catalog.resources).seconds
        outcome = np.full((len(self.instances), len(catalog.polls)), NOT_MADE if self.has_polls else OK, dtype=np.int8)
        seconds = np.broadcast_to(declared, outcome.shape)
        seconds = seconds.copy() if self.polls else seconds
        poll_of = np.array([catalog.poll_numbers[self._poll(*key)] for key in self.poll_keys], dtype=np.intp)
        for instance, column, (status, took, *_) in self.polls:
            outcome[instance, poll_of[column]] = status
            seconds[instance, poll_of[column]] = np.where(np.isnan(took), declared[poll_of[column]], took)

        # One spare column takes the scores of polls that were never made.
        scores = np.full((len(self.instances), len(catalog.features) + 1), np.nan)
        features = [self._feature(catalog.poll_numbers, *key) for key in self.score_keys]
        feature_of = np.array([catalog.feature_numbers.get(feature, -1) for feature in features], dtype=np.intp)
        proposed = np.zeros((len(self.instances), len(catalog.value_features) + 1), dtype=np.int32)
        column_of = np.array([catalog.value_columns.get(feature, -1) for feature in feature_of], dtype=np.intp)
        for instance, column, (score, text) in self.responses:
            scores[instance, feature_of[column]], proposed[instance, column_of[column]] = score, text
        scores = np.where(outcome[:, catalog.feature_poll] == OK, scores[:, :-1], np.nan)
        proposed = proposed[:, :-1] * ~np.isnan(scores[:, catalog.value_features])
        texts = [self.values[about, truth] if isinstance(truth, str) else 0 for _, about, truth, *_ in self.labels]
        has_values = bool(self.questions) or len(self.values.texts) > 1

        labels = Labels(
            self.label_instances.astype(np.intp),
            np.array([catalog.predicate_number(label.predicate) for label in self.labels], dtype=np.intp),
            np.array([bool(label.truth) for label in self.labels], dtype=bool),
            np.array([label.test for label in self.labels], dtype=bool),
            np.array(texts, dtype=np.intp) if has_values else None,
        )
        outside_test = outcome.copy()
        if not labels.test.all():
            outside_test[labels.instance[labels.test]] = NOT_MADE
        latency = measured_latency(outside_test, seconds, declared)
        prices, quotes = (self._money(column, poll_of, outcome.shape) for column in (2, 3))
        if prices is not None or quotes is not None:
            ceilings = declared_prices(catalog.polls, catalog.resources)
            prices = (
                np.broadcast_to(ceilings, outcome.shape)
                if prices is None
                else np.where(np.isnan(prices), ceilings, prices)
            )
            catalog.billing = Billing.measure(ceilings, prices, quotes, outside_test == OK)
        names = list(self.instances)
        return Recording(
            catalog,
            self.resources,
            names,
            labels,
            outcome,
            seconds,
            scores,
            latency,
            self.fields,
            self.has_polls,
            self.drawn,
            prices,
            quotes,
            RecordedValues(self.values.texts, np.array(self.values.codes), proposed) if has_values else None,
            borrowed=self.borrowed,
        )

    def _money(self, value: int, poll_of: Ints, shape: tuple[int, ...]) -> Floats | None:
        """[instances, polls]: one of the polls table's optional amounts, or None if it has none."""
        if all(np.isnan(entries.values[value]).all() for entries in self.polls):
            return None
        amounts = np.full(shape, np.nan)
        for instance, column, values in self.polls:
            amounts[instance, poll_of[column]] = values[value]
        return amounts

    def _catalog(self) -> Catalog:
        predicates = sorted({label.predicate for label in self.labels} or self._asked_about())
        found = {self._poll(*key[:2]) for key in (self.poll_keys if self.has_polls else self.score_keys)}
        if not self.has_polls:
            found |= {self._poll(name, predicate) for name in self.resources for predicate in predicates}
        if not found:
            raise DataError("the recording holds no polls")
        order = {name: place for place, name in enumerate(self.resources)}
        polls = sorted(found, key=lambda poll: (order[poll.resource], poll.predicate or ""))
        numbers = {poll: number for number, poll in enumerate(polls)}
        features = sorted({self._feature(numbers, *key) for key in self.score_keys})
        for name in self._own_predicate_resources():
            self.resources[name] = replace(self.resources[name], cross_predicate=False)
        used = {poll.resource: self.resources[poll.resource] for poll in polls}
        return Catalog(
            predicates, polls, [feature for feature in features if feature.poll >= 0], used, None, self.questions
        )

    def _asked_about(self) -> set[str]:
        """The predicates of a recording that has no labels."""
        return {*self.questions, *(key[1] for key in (*self.score_keys, *self.poll_keys) if key[1])}

    def _own_predicate_resources(self) -> list[str]:
        """Resources that a log polled only, or nearly only, about each query's own predicate.

        Such a resource is marked `cross_predicate=False`, or a policy would learn that a poll's mere presence gives
        away another label. One that was asked about everything has rows for unlabelled pairs about as often as for
        pairs labelled no. These have under a tenth as many.
        """
        keys, entries = (self.poll_keys, self.polls) if self.has_polls else (self.score_keys, self.responses)
        predicates: defaultdict[str, int] = defaultdict(count().__next__)
        labelled_about = _numbered((label.predicate for label in self.labels), predicates)
        about = _numbered((key[1] for key in keys), predicates)
        kind = np.full((len(self.instances), len(predicates)), IRRELEVANT, dtype=np.int8)
        # A predicate that takes a value is never asked about for another's sake, so its absence shows nothing.
        yes_no = labelled_about[[label.predicate not in self.questions for label in self.labels]]
        kind[self.label_instances[:, None], np.unique(yes_no)] = UNLABELLED
        kind[self.label_instances, labelled_about] = [IRRELEVANT if label.truth else FALSE for label in self.labels]
        seen = np.zeros((len(keys), 3))
        for instance, column, _ in entries:
            np.add.at(seen, (column, kind[instance, about[column]]), 1)
        pairs = np.stack([(kind == each).sum(axis=0) for each in (FALSE, UNLABELLED)], axis=1)

        found = []
        for name in (name for name, terms in self.resources.items() if terms.scope == "predicate"):
            own = np.array([key[0] == name for key in keys], dtype=bool)
            false, unlabelled, _ = seen[own].sum(axis=0)
            false_pairs, unlabelled_pairs = pairs[about[own]].sum(axis=0)
            expected = false / max(false_pairs, 1) * unlabelled_pairs
            if unlabelled < expected / 10 and (self.has_polls or min(false, expected) >= MIN_ROWS_TO_JUDGE):
                found.append(name)
        return found

    def _poll(self, resource: str, predicate: str) -> Poll:
        return Poll(resource, predicate if self.resources[resource].scope == "predicate" else None)

    def _feature(self, polls: Mapping[Poll, int], resource: str, predicate: str, signal: str) -> Feature:
        return Feature(polls.get(self._poll(resource, predicate), -1), predicate, signal)

    def _response_entries(self, block: RowBlock) -> SparseRows:
        predicates, signals = block.names("predicate", required=True), block.names("signal")
        scores, cells = block.numbers("score", blank=np.nan), block.text("value")
        texts: Any = np.zeros(len(block), dtype=np.int32)
        for row in range(len(block)) if any(cells) or self.questions else ():
            try:
                texts[row] = text = self.values[predicates[row], cells[row]]
            except ConfigError as error:
                raise block.error(row, str(error)) from None
            if text and signals[row]:
                raise block.error(row, "a row has a value or a signal, not both")
            if text or (predicates[row] in self.questions and np.isnan(scores[row])):
                signals[row] = VALUE_SIGNALS[0]
            elif predicates[row] in self.questions:
                raise block.error(row, f"{predicates[row]!r} is not yes/no, so a score about it needs a value")
        scores[np.isnan(scores) & (texts > 0)] = 1
        return self._entries(block, self.score_keys, (predicates, signals), (scores, texts))

    def _with_ranks(self, blocks: list[SparseRows]) -> list[SparseRows]:
        """The responses, with each value moved to the feature of its rank."""
        if len(self.values.texts) == 1:
            return blocks
        instance, column, score, text = map(
            np.concatenate, zip(*((*rows[:2], *rows.values) for rows in blocks), strict=True)
        )
        rows, keys = np.flatnonzero(text), list(self.score_keys)
        pairs = _numbered((key[:2] for key in keys), defaultdict(count().__next__))
        response = instance.astype(np.int64) * len(keys) + pairs[column]
        if (both := np.isin(response[rows], response[(text == 0) & ~np.isnan(score)])).any():
            name, (resource, about, _) = list(self.instances)[instance[rows[both][0]]], keys[column[rows[both][0]]]
            raise DataError(f"resource {resource!r} has both a score and a value about {about}({name!r}); keep one")
        kept, rank = ranked(response[rows], np.array(self.values.codes)[text[rows]], score[rows])
        for row, place in zip(rows[kept[rank > 0]].tolist(), rank[rank > 0].tolist(), strict=True):
            column[row] = self.score_keys[*keys[column[row]][:2], VALUE_SIGNALS[place]]
        rows = np.append(np.flatnonzero(text == 0), rows[kept])
        return [SparseRows(instance[rows], column[rows], (score[rows], text[rows]))]

    def _poll_entries(self, block: RowBlock) -> SparseRows:
        statuses = list(map(str.casefold, block.names("status", required=True)))
        if strays := set(statuses).difference(STATUS_NAMES):
            raise block.error(statuses.index(min(strays)), unknown("status", min(strays), STATUS_NAMES))
        amounts = [block.numbers(name, blank=np.nan) for name in POLLS_HEADER[4:]]
        for name, amount in zip(POLLS_HEADER[4:], amounts, strict=True):
            if (amount < 0).any():
                raise block.error(int(np.argmax(amount < 0)), f"{name} is negative")
        outcomes: Any = np.fromiter(map(STATUS_NAMES.index, statuses), dtype=np.int8)
        return self._entries(block, self.poll_keys, (block.names("predicate"),), (outcomes, *amounts))

    def _entries(
        self,
        block: RowBlock,
        numbers: defaultdict[tuple[str, ...], int],
        about: Sequence[list[str]],
        values: tuple[Floats, ...],
    ) -> SparseRows:
        keys = list(zip(block.names("resource", required=True), *about, strict=True))
        for key in sorted(set(keys).difference(numbers)):
            if fault := self._key_problem(*key[:2]):
                raise block.error(keys.index(key), fault)
        entries = SparseRows(
            _numbered(block.text("instance", required=True), self.instances), _numbered(keys, numbers), values
        )
        check_size(len(self.instances), 0, len(numbers))
        return entries

    def _key_problem(self, resource: str, predicate: str) -> str | None:
        if resource not in self.resources:
            return unknown("resource", resource, self.resources)
        if self.resources[resource].scope == "instance":
            return None
        if not predicate:
            return f"predicate is blank, but {resource!r} has scope 'predicate'"
        usual = self.spellings.get(predicate_key(predicate), predicate)
        return None if usual == predicate else two_spellings("predicate", predicate, usual)

    def _check_instances(self) -> None:
        """Refuse an instance that two tables spell differently, as its labels would be cut off from its responses."""
        names, labelled = list(self.instances), int(self.label_instances.max(initial=-1)) + 1
        if labelled == len(names):
            return
        polled = np.zeros(len(names), dtype=bool)
        for entries in self.polls:
            polled[entries.instance] = True
        looks = {appearance(name): number for number, name in enumerate(names[:labelled])}
        for number in range(labelled, len(names)):
            twin = looks.get(appearance(names[number]))
            if twin is not None and not (polled[twin] and polled[number]):
                raise DataError(f"in the recording, {two_spellings('instance', names[twin], names[number])}")


def check_size(instances: int, polls: int, features: int) -> None:
    """Refuse a recording that would not fit in memory."""
    if polls > MAX_POLLS:
        raise DataError(f"the recording has {polls:,} different polls; the limit is {MAX_POLLS:,}")
    if instances * max(polls, features) > MAX_CELLS:
        raise DataError(
            f"the recording has at least {instances:,} instances × {max(polls, features):,} polls or scores;"
            f" the limit is {MAX_CELLS:,} in all"
        )


def read_drawn(labels: list[Label], drawn: TableSource | None) -> set[tuple[str, str]]:
    """The instance and predicate of each negative that was drawn."""
    if drawn is None:
        return set()
    blocks = Table(drawn, DRAWN_HEADER).kept_blocks()
    listed = {pair for block in blocks for pair in zip(block.text("instance"), block.names("predicate"), strict=True)}
    return {label[:2] for label in labels if not label.truth} & listed


def read_fields(labels: list[Label], instances: TableSource | None) -> dict[str, Mapping[str, str]]:
    """Each instance's fields: its row of the instances table, or else the labels' other columns."""
    fields = {label.instance: label.fields for label in labels if label.fields}
    if instances is not None:
        table = Table(instances, ("instance",), LABEL_COLUMNS)
        for block in table.kept_blocks():
            fields.update(zip(block.text("instance", required=True), block.fields(table.extras), strict=True))
    return fields
