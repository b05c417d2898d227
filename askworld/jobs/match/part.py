"""The rows of a match that are in memory, with their polls."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from askworld.core.answer import PollTrace
from askworld.core.arrays import Bools, Floats, true_cells
from askworld.core.errors import AskWorldError
from askworld.core.query import Query
from askworld.core.resource import Terms
from askworld.jobs.match.reading import ResponseReader
from askworld.matching.evidence import REFERENCE, Evidence
from askworld.runtime.account import SpendAccount

FAR_LESS = 0.7
GO_ON = "raise it or lower the agreement, and run it again. No poll is paid for twice"


class RowPolls(NamedTuple):
    """A row, with every attempt at a poll for it so far."""

    place: int  # in the job's random order
    query: Query
    polls: list[PollTrace]
    failed: list[str]  # the resources that were given up for this row

    def response(self, resource: str) -> PollTrace | None:
        return next((poll for poll in self.polls if poll.resource == resource and poll.status == "ok"), None)


class Poller(Protocol):
    """Makes polls, live or in a recording, and pays for them from `account`."""

    account: SpendAccount
    terms: Mapping[str, Terms]
    on_paid: Callable[[float], object]

    def open(self, first: int, queries: Sequence[Query]) -> list[RowPolls]:
        """These rows from place `first` on, with the polls that an earlier run made."""

    def stated_price(self, resource: str, query: Query) -> float | None:
        """As quoted or declared; None if the resource cannot be asked about the query."""

    def call_key(self, resource: str, row: RowPolls) -> int:
        """The same for rows that share one call to the resource, and so pay for it once."""

    def poll(self, due: Mapping[str, Sequence[RowPolls]]) -> None:
        """Poll each resource for its rows, until each row has a response or the resource among its `failed`."""

    def recall(self, resource: str, rows: Sequence[RowPolls]) -> None:
        """Add any response that was bought for an identical row."""


def out_of_money(account: SpendAccount) -> AskWorldError:
    return AskWorldError(f"the match has stopped, as the total spend is used up with {account.left:,.6g} left; {GO_ON}")


class Prices:
    """What each resource has really charged, for each unit that it stated. One not yet called is like the reference."""

    def __init__(self, resources: int) -> None:
        self.paid, self.stated = np.zeros((2, resources))

    @property
    def factors(self) -> Floats:
        factors = self.paid / np.where(self.stated > 0, self.stated, 1)
        return np.where(self.stated > 0, factors, factors[REFERENCE] if self.stated[REFERENCE] else 1.0)


class PolledPart:
    """A `Part` for the matcher. An earlier run's poll is hidden from it until it asks, so a rerun decides alike."""

    def __init__(
        self,
        rows: list[RowPolls],
        resources: Sequence[str],
        predicates: Sequence[str],
        poller: Poller,
        reader: ResponseReader,
        prices: Prices,
    ) -> None:
        """The reference is the last of `resources`."""
        self.rows, self.resources, self.reader, self._poller, self._prices = rows, resources, reader, poller, prices
        stated = np.array([[poller.stated_price(name, row.query) for row in rows] for name in resources], float).T
        self._possible, self.stated = ~np.isnan(stated), np.nan_to_num(stated)
        numbers = {name: number for number, name in enumerate(predicates)}
        predicate = np.array([numbers[row.query.predicate] for row in rows], dtype=np.intp)
        self.evidence = Evidence.blank(predicate, self.stated * prices.factors)

    def poll(self, wanted: Bools) -> None:
        new = wanted & ~self.evidence.heard
        cells = list(zip(*(each.tolist() for each in true_cells(new & self._possible)), strict=True))
        due: dict[str, list[RowPolls]] = {}
        for place, column in cells:
            row, name = self.rows[place], self.resources[column]
            if name not in row.failed and row.response(name) is None:
                due.setdefault(name, []).append(row)
        if due:
            self._poller.poll(due)
        evidence, labels = self.evidence, new[:, REFERENCE]
        evidence.heard[new] = True
        evidence.answer[labels], evidence.chance[labels], evidence.chance[labels, 0] = 0, 0, 1
        for place, column in cells:
            self._read(place, column)
        if cells:
            np.multiply(self.stated, self._prices.factors, out=evidence.price)

    def prices_are_ceilings(self) -> bool:
        return bool(self._prices.factors[REFERENCE] < FAR_LESS)

    def _read(self, place: int, column: int) -> None:
        evidence, row, name = self.evidence, self.rows[place], self.resources[column]
        if (response := row.response(name)) is None:
            return
        self._prices.paid[column] += response.price
        self._prices.stated[column] += self.stated.item(place, column)
        if name == self.resources[REFERENCE]:
            evidence.answer[place, 0] = self.reader.answer(row.query.predicate, response.scores)
            return
        for slot, code, number in self.reader.readings(name, row.query.predicate, response.scores):
            evidence.code[place, column, slot], evidence.number[place, column, slot] = code, number
