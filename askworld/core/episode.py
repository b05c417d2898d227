"""The rules of a query, written once, for a batch of queries, with no I/O and no clock of their own."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Final, Self

import numpy as np
from numpy.typing import NDArray

from askworld.core.answer import Reason
from askworld.core.arrays import Bools, Floats, Ints, row_dots, some
from askworld.core.catalog import Catalog
from askworld.core.costs import Costs
from askworld.core.query import Limits
from askworld.core.status import ERROR, FLYING, NOT_MADE, OK, UNAVAILABLE

# Actions: answer now, wait for the next response, or `LAUNCH + j` to launch poll j.
ANSWER: Final = 0
WAIT: Final = 1
LAUNCH: Final = 2

# Lets three polls of 0.1 fit a cap of 0.3.
ROUNDING: Final = 1 + 1e-12

# The fields of `Limits`, each as one value or as one for every query of a batch.
BatchLimits = Sequence[Floats | float] | Floats

REASONS: Final[tuple[Reason, ...]] = ("settled", "deadline", "budget", "no response")


@dataclass(slots=True, eq=False)
class Episode:
    """A batch of queries in progress. A driver moves `clock` and lands polls; a policy only reads."""

    catalog: Catalog
    costs: Costs

    predicate: Ints
    draw: Floats  # in [0, 1), fixed by the query, so that even a random policy decides alike every time
    deadline: Floats
    max_spend: Floats
    concurrency: Floats
    mean_spend: Floats
    settle_yes: Floats
    settle_no: Floats

    clock: Floats  # seconds since the query began
    spent: Floats  # with the ceilings of the polls in flight
    flying: Ints  # polls in flight
    status: NDArray[np.int8]  # [queries, polls]
    started: Floats  # [queries, polls]: the clock at launch
    scores: Floats  # [queries, features]: NaN until seen, and for no opinion
    values: Ints  # [queries, catalog.value_features]: the code of each value seen, else NO_VALUE
    quotes: Floats  # [queries, polls]: NaN where a source gave none. No columns if none ever does.

    @classmethod
    def begin(
        cls,
        catalog: Catalog,
        costs: Costs,
        predicate: Ints,
        draw: Floats,
        limits: BatchLimits,
        available: Bools,
        quotes: Floats | None = None,
    ) -> Self:
        """Start queries. `available`, [polls] or [queries, polls], says which polls can be made at all."""
        count = len(predicate)
        status = np.where(costs.allowed[predicate] & available, np.int8(NOT_MADE), np.int8(UNAVAILABLE))
        per_query = np.empty((len(Limits._fields), count))
        for row, limit in zip(per_query, limits, strict=True):
            row[:] = limit
        deadline, max_spend, concurrency, mean_spend, settle_yes, settle_no = per_query
        return cls(
            *(catalog, costs, predicate.copy(), draw.copy()),
            *(deadline, max_spend, concurrency, mean_spend, settle_yes, settle_no),
            clock=np.zeros(count),
            spent=np.zeros(count),
            flying=np.zeros(count, dtype=np.intp),
            status=status,
            started=np.zeros(status.shape),
            scores=np.full((count, len(catalog.features)), np.nan),
            values=np.zeros((count, len(catalog.value_features)), dtype=np.int64),
            quotes=np.empty((count, 0)) if quotes is None else quotes,
        )

    def __len__(self) -> int:
        return len(self.predicate)

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        """Some of the queries: a view for a slice, else a copy."""
        return type(self)(self.catalog, self.costs, *[getattr(self, name)[rows] for name in PER_QUERY])

    def __setitem__(self, rows: Ints | Bools | slice, other: Self) -> None:
        for name in PER_QUERY:
            getattr(self, name)[rows] = getattr(other, name)

    @property
    def time_left(self) -> Floats:
        return self.deadline * ROUNDING - self.clock

    @property
    def poll_seconds_left(self) -> Floats:
        """The seconds of polling that still fit, over all slots. At `concurrency=1` it is the time left."""
        total = np.maximum(self.time_left, 1e-12) * self.concurrency
        if self.flying.any():
            to_go = self.started + self.costs.seconds - self.clock[:, None]
            total -= row_dots(np.maximum(to_go, 0), self.status == FLYING)
        return np.asarray(np.maximum(total, 0))

    @property
    def money_left(self) -> Floats:
        return self.max_spend * ROUNDING - self.spent

    @property
    def price(self) -> Floats:
        """What each poll is expected to cost: [polls], or with quotes [queries, polls]."""
        if not self.quotes.shape[1]:
            return self.costs.price
        slope, base, dearest = self.costs.quoting
        quoted = (base + slope * self.quotes).clip(0.1 * slope * self.quotes, dearest * self.quotes)
        return np.where(np.isnan(self.quotes), self.costs.price, quoted)

    @property
    def ceiling(self) -> Floats:
        """What each poll may cost at most, in the same shape."""
        if not self.quotes.shape[1]:
            return self.costs.ceiling
        return np.where(np.isnan(self.quotes), self.costs.ceiling, self.costs.quoting[2] * self.quotes)

    @property
    def answered(self) -> Bools:
        """[queries, polls]: the polls whose response, or lack of an opinion, is evidence."""
        answered: Bools = self.status == OK
        return answered

    @property
    def responded(self) -> Bools:
        """Whether any response has arrived."""
        responded: Bools = np.logical_or.reduce(self.answered, axis=1)
        return responded

    def legal(self) -> Bools:
        """[queries, polls]: the polls that may be launched now. This is where the budget lives."""
        money = np.where(self.flying < self.concurrency, self.money_left, -1.0)
        legal: Bools = self.status == NOT_MADE
        legal &= self.ceiling <= money[:, None]
        legal &= self.costs.soonest <= self.time_left[:, None]
        if self.catalog.gates:
            legal &= self._open_polls()
        return legal

    def _open_polls(self) -> Bools:
        lost = (self.status == ERROR) | (self.status == UNAVAILABLE)
        return self.catalog.open_polls(self.predicate, self.answered, lost, self.scores, self.values)

    def action_masks(self) -> Bools:
        """[queries, actions]: `legal`, after answering and waiting."""
        return np.column_stack([np.ones(len(self), dtype=bool), self.flying > 0, self.legal()])

    def first_that_fit(self, chosen: Bools, ceiling: Floats, at_once: float = np.inf) -> Bools:
        """The first of each row's `chosen` polls, for as long as their `ceiling` and their number fit the caps."""
        slots = np.minimum(self.concurrency, at_once) - self.flying
        if some(self.max_spend < np.inf):
            chosen = chosen & ((ceiling * chosen).cumsum(axis=1) <= self.money_left[:, None])
        if some(slots < np.inf):
            chosen = chosen & (chosen.cumsum(axis=1, dtype=np.int32) <= slots[:, None])
        return chosen

    def launch(self, chosen: Bools, legal: Bools) -> Bools:
        """Launch the `chosen` polls among the `legal` ones, reserving their ceilings, as far as the caps allow."""
        launched = chosen & legal
        if not some(launched):
            return launched
        price = total_of(self.ceiling, launched)
        count = np.add.reduce(launched, axis=1, dtype=np.intp)
        over = (price > self.money_left) | (self.flying + count > self.concurrency)
        if some(over):  # each poll fits alone, but not all together
            launched = self.first_that_fit(launched, self.ceiling)
            price, count = total_of(self.ceiling, launched), launched.sum(axis=1)
        self.status[launched] = FLYING
        np.copyto(self.started, self.clock[:, None], where=launched)
        self.spent += price
        self.flying += count
        return launched

    def receive(self, rows: Ints, polls: Ints, ok: Bools) -> None:
        """Land polls that were in flight. The driver writes their `scores`."""
        self.status[rows, polls] = np.where(ok, OK, ERROR)
        np.subtract.at(self.flying, rows, 1)

    def reasons(self, wanted: Bools | None, settled: Bools) -> Ints:
        """Why each query ends here, as an index into `REASONS`. `wanted` is what the policy would still poll."""
        pending = self.status == NOT_MADE if wanted is None else wanted & (self.status == NOT_MADE)
        is_open = self._open_polls() if self.catalog.gates else True
        pending &= is_open
        silent = ~self.responded
        if not (some(pending) or some(silent) or some(self.flying)):
            return np.zeros(len(self), dtype=np.intp)
        too_dear = self.ceiling > self.money_left[:, None]
        too_slow = self.costs.soonest > self.time_left[:, None]
        free = (pending & ~too_dear & ~too_slow).any(axis=1)
        late = (pending & too_slow & ~too_dear).any(axis=1) & ~free | (self.flying > 0) & (self.clock >= self.deadline)
        reason = np.where(late, 1, 2 * (pending.any(axis=1) & ~free)) * ~settled

        if some(silent):
            idle = (self.status == NOT_MADE) & is_open
            tried = (self.flying > 0) | (self.status == ERROR).any(axis=1) | ~idle.any(axis=1)
            no_time = (idle & too_slow).any(axis=1) & ~(idle & ~too_slow).any(axis=1)
            reason = np.where(silent, np.where(tried, 3, np.where(late | no_time, 1, 2)), reason)
        return reason


PER_QUERY: Final = tuple(item.name for item in fields(Episode))[2:]


def total_of(amounts: Floats, polls: Bools) -> Floats:
    """For each query, the sum of `Episode.price` or `Episode.ceiling` over some of its polls."""
    return polls @ amounts if amounts.ndim == 1 else row_dots(amounts, polls)


def amounts_at(amounts: Floats, rows: Ints, polls: Ints) -> Floats:
    """`Episode.price` or `Episode.ceiling` at these places."""
    return amounts[polls] if amounts.ndim == 1 else amounts[rows, polls]


def draws(queries: Iterable[tuple[str, str]]) -> Floats:
    """`Episode.draw` for each (predicate, instance)."""
    codes = [zlib.crc32(f"{predicate}\0{instance}".encode(errors="replace")) for predicate, instance in queries]
    # A CRC is linear, so similar names get related codes. The golden ratio scatters them.
    return np.array([code * 0.6180339887498949 % 1.0 for code in codes])
