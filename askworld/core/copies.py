"""Finding the instances of a recording that are one entity under several ids.

A missed copy makes a certificate too bold, and a false one throws labels away. So equal scores count only where chance
cannot explain them, and equal fields only where the responses bear them out.
"""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from askworld.core.arrays import Bools, Floats, Ints

CHANCE_TWINS = 0.02  # scores mark a copy if fewer other entities than this are expected to have them too
MIN_VALUES = 16  # a score with fewer different values is coarse
MAX_DISSENT = 0.25  # the share of a group's labels that may go against its majority
MAX_DISTANCE = 0.5  # between copies' responses, as a share of that between other instances with the same labels
MIN_GROUPS = 5  # fewer cannot show what a field means
DEFAULTS = (-1, 0, 0.5, 1)  # what a resource may give every instance that it knows nothing about
CELLS_AT_ONCE = 1 << 16
CELLS_STUDIED = 10_000_000
GAPS_AT_ONCE = 8


class CopyFinder(NamedTuple):
    """The parts of a recording that show copies. A grouping gives each instance a number, shared by those alike."""

    scores: Floats  # [instances, features]
    resource: Ints  # [features]
    complete: Bools  # [features]: its poll never failed
    fields: Sequence[Mapping[str, str]]  # [instances], or empty if there are none
    instance: Ints  # [labels], as are the next two
    predicate: Ints
    truth: Bools

    def entities(self) -> Ints:
        """[instances]: the lowest instance number among each one's copies."""
        entity = np.arange(len(self.scores))
        groupings = [*self._by_scores(), *self._by_fields()]
        while True:
            before = entity
            for group in groupings:
                lowest = np.full(len(entity), len(entity))
                np.minimum.at(lowest, group, entity)
                entity = entity[lowest[group]]
            if np.array_equal(entity, before):
                return entity

    def _by_scores(self) -> Iterator[Ints]:
        # A failed poll must not hide a copy, so the polls that never failed are also compared on their own.
        some_failed = self.complete.any() and not self.complete.all()
        for columns in [np.arange(len(self.resource)), np.flatnonzero(self.complete)][: 1 + some_failed]:
            hashes = _row_hashes(self.scores, columns)
            _, first, group, size = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
            if len(repeated := np.flatnonzero((size > 1) & self._labels_agree(group)[: len(size)])):
                copies = repeated[self._chance_twins(first, repeated, columns, hashes) < CHANCE_TWINS]
                yield _only(group, np.isin(group, copies))

    def _chance_twins(self, distinct: Ints, repeated: Ints, columns: Ints, hashes: NDArray[Any]) -> Floats:
        """For the `repeated` ones among the `distinct` rows, how many entities should match all their scores."""
        sample = distinct[repeated[:: 1 + len(repeated) // 500]]
        filled = (~np.isnan(self.scores[np.ix_(sample, columns)])).sum(axis=0)
        studied = np.argsort(-filled, kind="stable")[: max(4, CELLS_STUDIED // len(distinct))]
        # One resource's scores may all follow from one another, so only the rarest of them counts.
        chances: dict[int, Floats] = {}
        for column in columns[studied[filled[studied] > 0]].tolist():
            chance = _chance_of_equal(self.scores[distinct, column], repeated)
            chances[self.resource[column]] = np.minimum(chances.get(self.resource[column], 1), chance)
        twins: Floats = len(distinct) * np.prod([np.ones(len(repeated)), *chances.values()], axis=0)
        # Resources may also go together, as where all fill in a gap. Rows that differ in just one of them show that.
        for resource, chance in chances.items():
            if (chance < 1).any():
                rest = hashes - _row_hashes(self.scores, columns[self.resource[columns] == resource])
                _, alike, count = np.unique(rest[distinct], return_inverse=True, return_counts=True)
                twins = np.maximum(twins, (count[alike[repeated]] - 1) * chance * (chance < 1))
        return twins

    def _by_fields(self) -> Iterator[Ints]:
        names = dict.fromkeys(name for own in self.fields for name in own)
        columns = [_text_groups([own.get(name, "") for own in self.fields]) for name in names]
        # A column whose values all differ is an id, which would hide the copies.
        if not (shared := [column for column in columns if np.bincount(column)[1:].max(initial=0) > 1]):
            return
        if len(shared) > 1:
            table = np.column_stack(shared).astype(float)
            joint = np.unique(_row_hashes(table, np.arange(len(shared))), return_inverse=True)[1]
            shared.append(np.where(table.any(axis=1), joint + 1, 0))
        profiles, strangers = self._profiles(), self._strangers()
        usual = np.square(profiles - profiles[strangers]).sum(axis=1)
        for column in shared:
            group = _only(np.unique(column, return_inverse=True)[1], column > 0)
            yield _only(group, self._borne_out(group, profiles, usual)[group])

    def _borne_out(self, group: Ints, profiles: Floats, usual: Floats) -> Bools:
        """By group: whether its members are copies. `usual` is each instance's distance from a stranger."""
        order = np.argsort(group, kind="stable")
        paired = np.diff(group[order]) == 0
        one, other, count = order[:-1][paired], order[1:][paired], len(group)
        pairs = np.bincount(group[one], minlength=count)
        within, between = (
            np.bincount(group[one], distance, count) / np.maximum(pairs, 1)
            for distance in (np.square(profiles[one] - profiles[other]).sum(axis=1), usual[one])
        )
        several, agree = pairs > 0, self._labels_agree(group)
        closer = (between - within)[several]
        if (
            len(closer) < MIN_GROUPS
            or within.sum() >= MAX_DISTANCE * between.sum()
            or closer.mean() <= 3 * closer.std() / np.sqrt(len(closer))
            or agree[several].mean() < 1 - MAX_DISSENT
        ):
            return np.zeros(count, dtype=bool)
        # A placeholder such as "n/a" makes one large group of strangers, in a field that otherwise names entities.
        borne_out: Bools = agree & ((pairs < MIN_GROUPS) | (within <= (1 + MAX_DISTANCE) / 2 * between))
        return borne_out

    def _profiles(self) -> Floats:
        """[instances, resources]: the quantile of the sum of each resource's scores."""
        resources = np.unique(self.resource)
        profiles = np.zeros((len(self.scores), len(resources)))
        for place, resource in enumerate(resources):
            blocks = _blocks(self.scores, np.flatnonzero(self.resource == resource))
            total = np.concatenate([np.nansum(block, axis=1) for block in blocks])
            _, value, count = np.unique(total, return_inverse=True, return_counts=True)
            profiles[:, place] = (count.cumsum() - count / 2)[value] / len(total)
        return profiles

    def _strangers(self) -> Ints:
        """For each instance a random other, which has the same labels if any has."""
        rng = np.random.default_rng(0)
        marks = rng.integers(1 << 40, size=2 * self.predicate.max(initial=0) + 2)
        labels = np.zeros(len(self.scores), dtype=np.int64)
        np.add.at(labels, self.instance, marks[2 * self.predicate + self.truth])
        order = np.lexsort((rng.random(len(labels)), labels))
        strangers, after = np.empty_like(order), np.roll(order, -1)
        strangers[order] = np.where(labels[after] == labels[order], after, np.roll(order, 1))
        return strangers

    def _labels_agree(self, group: Ints) -> Bools:
        """By group: whether its members' labels are, bar a slip, those of one entity."""
        width = int(self.predicate.max(initial=0)) + 1
        queries, query, count = np.unique(
            group[self.instance] * width + self.predicate, return_inverse=True, return_counts=True
        )
        yes = np.bincount(query, self.truth, len(queries))
        dissent, compared = (
            np.bincount(queries // width, part, len(group))
            for part in (np.minimum(yes, count - yes), count * (count > 1))
        )
        return dissent <= MAX_DISSENT * compared


def _only(group: Ints, kept: Bools) -> Ints:
    """The grouping, with each instance that is not `kept` on its own."""
    return np.unique(np.where(kept, group, -1 - np.arange(len(group))), return_inverse=True)[1]


def _text_groups(texts: list[str]) -> Ints:
    """A number for each text, whatever its case and spacing. A blank is 0."""
    numbers = {"": 0}
    return np.array([numbers.setdefault(" ".join(text.casefold().split()), len(numbers)) for text in texts])


def _blocks(table: Floats, columns: Ints) -> Iterator[Floats]:
    """Copies of those columns, few enough rows at a time to stay in the processor's cache."""
    rows = 1 + CELLS_AT_ONCE // (1 + len(columns))
    return (table[first : first + rows].take(columns, axis=1) for first in range(0, len(table) + 1, rows))


def _row_hashes(table: Floats, columns: Ints) -> NDArray[Any]:
    """A number for each row, which is the sum of a number for each of its cells in those columns."""
    factors = np.random.default_rng(0).integers(1 << 63, size=(table.shape[1],), dtype=np.uint64)[columns] * 2 + 1
    hashes = []
    for block in _blocks(table, columns):
        bits = np.fmin(block + 0.0, np.inf, dtype=float).view(np.uint64)  # one form for zero, and one for NaN
        hashes.append((bits ^ (bits >> 32)) @ factors)
    return np.concatenate(hashes)


def _chance_of_equal(column: Floats, rows: Ints) -> Floats:
    """For those rows, the chance that another entity has the same score; 1 where the score says little."""
    chance = np.ones(len(rows))
    values, count = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) < MIN_VALUES:
        return chance
    place = np.searchsorted(values, column[rows])
    inside = (place > 0) & (place < len(values) - 1)  # a score that saturates does so at an end
    place = place[inside]
    low, high = np.maximum(place - GAPS_AT_ONCE, 0), np.minimum(place + GAPS_AT_ONCE, len(values) - 1)
    # The share of the possible values nearby that are taken.
    crowding = np.minimum(1, _grain(values) * (high - low) / (values[high] - values[low]))
    # A value far commoner than its neighbours was filled in, as other resources' tend to be for the same instances.
    total = count.cumsum()
    filled_in = count[place] > 4 * (total[high] - total[low] + count[low] - count[place]) / (high - low)
    chance[inside] = np.where(filled_in, 1, (count[place] - 1 + crowding) / len(column))
    return np.where((chance > 1 / MIN_VALUES) | np.isin(column[rows], DEFAULTS), 1, chance)


def _grain(values: Floats) -> float:
    """The step between the values that a score can take, judged by the sorted ones that it took."""
    gaps = np.diff(values)
    runs = gaps[: len(gaps) // GAPS_AT_ONCE * GAPS_AT_ONCE].reshape(-1, GAPS_AT_ONCE)
    if np.median(runs.min(axis=1) / runs.mean(axis=1)) > 0.3:  # evenly spaced; at random it is 0.09
        return np.inf
    for decimals in range(9):
        if np.allclose(values.round(decimals), values, rtol=2e-7 * (decimals < 5), atol=1e-13):
            return 10.0**-decimals
    sample = values[:: 1 + len(values) // 20].tolist()
    is_ratio = all(abs(Fraction(value).limit_denominator(1000) - Fraction(value)) < 1e-13 for value in sample)
    return np.inf if is_ratio else 0.0
