"""Laying out a query's proposed values as candidates, so that one network can score them all.

Each value proposed has a row, in which every response is either for it or against it. A softmax joins a query's rows
with "none of these", or with the choices that were not proposed. A yes/no query has one row, which is for "yes".
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints, State, logit, true_cells
from askworld.core.catalog import VALUE_SIGNALS, Catalog
from askworld.core.policy import MOST_CANDIDATES
from askworld.core.question import NO_VALUE, YES
from askworld.core.recording import Recording

MOST_PROPOSED = 32  # different open values in one query; later ones only count against these
MOST_CATEGORIES, FEWEST_OF_CATEGORY = 400, 5
MOST_COMMON = 48  # choices of one predicate that get a term of their own; the rest are weighed like open values
RARE = -1  # the place of such a choice
IMPOSSIBLE = np.float32(-1e4)  # a logit
SCATTER = 0x1F3D5B79A1C3E57  # mixes a small number into a code


class CandidateTable(NamedTuple):
    """[queries, places]. Place 0 is "no" or "none of these". Then come "yes" or other values, and common choices."""

    code: Ints
    row: Ints  # whose log-odds the place takes,
    scored: Bools  # if it takes any
    offset: Floats  # 0, or IMPOSSIBLE
    is_choice: Bools  # [queries, 1]


class CandidateRows(NamedTuple):
    """What the encoding reads. Each query has a first row even if nothing was proposed; further values follow."""

    query: Ints
    scores: Floats  # the plain features, then for each slot its confidence if it is for the row's value, then if not
    categories: Bools  # [queries, categories]
    table: CandidateTable


@dataclass(frozen=True, eq=False)
class ProposalLayout:
    """A slot is one resource's first, or second, ... value about the query's own predicate.

    A category is a value that one poll gives often, and whose meaning is learned: a country in a field, a vendor's own
    name for a class, or the choice that a source tends to give in place of another. No open value is one.
    """

    plain: Ints  # the features that are not proposals
    slot_feature: Ints  # [predicates, slots], or -1
    slot_column: Ints  # the same, as columns of `Episode.values`
    is_probability: Bools  # [slots]: such confidences crowd near 1, so they are read as log-odds
    category_column: Ints  # [categories]
    category_code: Ints
    blank_code: Ints  # [predicates, places]: the table of a query with no proposal
    blank_offset: Floats
    is_open: Bools  # [predicates]
    first_choice: int  # the place
    choice_key: Ints  # of each predicate and choice, sorted
    choice_place: Ints

    @classmethod
    def fit(cls, recording: Recording) -> Self | None:
        """None if it has nothing but yes/no predicates and scores."""
        catalog = recording.catalog
        if not (catalog.takes_value.any() or len(catalog.value_features)):
            return None
        slot_feature, slot_column, _ = slots_of(catalog)
        plain = np.flatnonzero([about not in catalog.questions for _, about, _ in catalog.features])
        rows = np.unique(recording.labels.instance)
        beyond = np.append(((recording.scores[rows] < 0) | (recording.scores[rows] > 1)).any(axis=0), False)
        choices = [_by_frequency(recording, number) for number in range(len(catalog.predicates))]
        sizes = np.array(list(map(len, choices)))
        has_rest = catalog.takes_value & ((sizes == 0) | (sizes > MOST_COMMON))
        first_choice = 1 + max(min(slot_feature.shape[1], MOST_PROPOSED) * has_rest.any(), MOST_CANDIDATES)

        owner, codes = np.repeat(np.arange(len(sizes)), sizes), np.concatenate(choices)
        common = np.arange(len(owner)) - owner.searchsorted(owner) < MOST_COMMON
        places = np.where(common, first_choice - 1 + common.cumsum(), RARE)
        blank = np.full((len(sizes), first_choice + common.sum()), NO_VALUE, dtype=np.int64)
        blank[~catalog.takes_value, 1], blank[owner[common], places[common]] = YES, codes[common]
        possible = blank != NO_VALUE
        possible[:, 0] = has_rest | ~catalog.takes_value
        keys = np.append(codes + SCATTER * owner, np.iinfo(np.int64).max)  # so that any search finds something
        is_probability, is_open = np.asarray(~beyond[slot_feature].any(axis=0)), catalog.takes_value & (sizes == 0)
        slots, offset = (slot_feature, slot_column, is_probability), IMPOSSIBLE * ~possible
        lookup = np.sort(keys), np.append(places, 0)[keys.argsort()]
        return cls(plain, *slots, *_categories(recording, rows), blank, offset, is_open, first_choice, *lookup)

    def __call__(self, predicate: Ints, scores: Floats, values: Ints) -> CandidateRows:
        """`scores` and `values` are as in an `Episode`."""
        count, queries = len(predicate), np.arange(len(predicate))[:, None]
        column = self.slot_column[predicate]
        said = values.take(queries * values.shape[1] + column) * (column >= 0)
        query, slot = true_cells(said != NO_VALUE)
        stated, confidence = scores[query, self.slot_feature[predicate[query], slot]], np.full(said.shape, np.nan)
        confidence[query, slot] = np.where(self.is_probability[slot], logit(stated), stated)

        first = np.sort(np.unique(said[query, slot] + SCATTER * query, return_index=True)[1])
        query, code = query[first], said[query[first], slot[first]]
        place = self._places(predicate[query], query, code)
        query, code, place = query[place > 0], code[place > 0], place[place > 0]

        blank = self.blank_code[predicate]
        table = CandidateTable(
            blank,
            queries.repeat(self.blank_code.shape[1], axis=1),
            blank == YES,
            self.blank_offset[predicate],
            self._is_choice[predicate, None],
        )
        further = np.diff(query, prepend=-1) == 0
        row = np.where(further, count - 1 + further.cumsum(), query)
        table.code[query, place], table.row[query, place] = code, row
        table.scored[query, place], table.offset[query, place] = True, 0

        query, proposed, code = np.append(queries, query[further]), code, np.full(count + further.sum(), YES)
        code[row] = proposed
        backs, confidence = said[query] == code[:, None], confidence[query]
        parts = scores[:, self.plain][query], np.where(backs, confidence, np.nan), np.where(backs, np.nan, confidence)
        return CandidateRows(query, np.hstack(parts), values[:, self.category_column] == self.category_code, table)

    def state(self) -> State:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def _places(self, predicate: Ints, query: Ints, code: Ints) -> Ints:
        """Where each proposed value goes in its query's table; 0 if it is none of the choices, or one too many."""
        rank = 1 + np.arange(len(query)) - query.searchsorted(query)
        found = self.choice_key.searchsorted(key := code + SCATTER * predicate)
        place = np.where(self.is_open[predicate], RARE, self.choice_place[found] * (self.choice_key[found] == key))
        return np.where(place == RARE, rank * (rank < self.first_choice), place)

    @cached_property
    def _is_choice(self) -> Bools:
        return np.asarray((self.blank_code > YES).any(axis=1))


def slots_of(catalog: Catalog) -> tuple[Ints, Ints, list[str]]:
    """`slot_feature`, `slot_column`, and each slot's signal."""
    slots: dict[tuple[str, str], Ints] = {}
    for feature, column in catalog.value_columns.items():
        poll, about, signal = catalog.features[feature]
        if about in catalog.questions and about in catalog.predicates:
            slot = slots.setdefault((catalog.polls[poll].resource, signal), np.full(len(catalog.predicates), -1))
            slot[catalog.predicate_number(about)] = column
    columns = np.array(list(slots.values()), dtype=np.intp).reshape(len(slots), len(catalog.predicates)).T.copy()
    return np.append(catalog.value_features, -1)[columns], columns, [signal for _, signal in slots]


def _by_frequency(recording: Recording, predicate: int) -> Ints:
    """The codes of its choices, if it has any. Where not all can be common, those with the most labels come first."""
    question = recording.catalog.questions.get(recording.catalog.predicates[predicate])
    codes = list(question.choices) if question else []
    if len(codes) > MOST_COMMON:
        counts = Counter(recording.label_codes[recording.labels.predicate == predicate].tolist())
        codes.sort(key=lambda code: -counts[code])
    return np.array(codes, dtype=np.int64)


def _categories(recording: Recording, instances: Ints) -> tuple[Ints, Ints]:
    """`category_column` and `category_code`: the commonest among a poll's first values about these instances."""
    catalog, values, found = recording.catalog, recording.value_codes(instances), []
    for column, feature in enumerate(catalog.value_features):
        _, about, signal = catalog.features[feature]
        if about not in catalog.questions or (catalog.questions[about].choices and signal == VALUE_SIGNALS[0]):
            codes, counts = np.unique(values[values[:, column] != NO_VALUE, column], return_counts=True)
            found += [(-n, column, code) for code, n in zip(codes, counts, strict=True) if n >= FEWEST_OF_CATEGORY]
    _, columns, codes = np.array(sorted(found)[:MOST_CATEGORIES], dtype=np.int64).reshape(-1, 3).T.copy()
    return columns, codes
