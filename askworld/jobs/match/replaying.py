"""Making a match's polls in a recording."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from askworld.core.answer import PollTrace
from askworld.core.catalog import Poll
from askworld.core.query import Query
from askworld.core.recording import Recording
from askworld.core.resource import Terms
from askworld.core.status import NOT_MADE, OK, STATUS_NAMES
from askworld.jobs.match.part import RowPolls, out_of_money
from askworld.runtime.account import SpendAccount


class ReplayPoller:
    """A `Poller`. A poll that was not recorded cannot be made."""

    def __init__(self, recording: Recording, account: SpendAccount) -> None:
        self._recording, self.account = recording, account
        self.on_paid: Callable[[float], object] = float
        self.terms: Mapping[str, Terms] = recording.catalog.resources

    def open(self, first: int, queries: Sequence[Query]) -> list[RowPolls]:
        return [RowPolls(place, query, [], []) for place, query in enumerate(queries, first)]

    def stated_price(self, resource: str, query: Query) -> float | None:
        recording, poll = self._recording, self._number(resource, query.predicate)
        if (
            poll is None
            or recording.outcome.item(cell := (recording.instance_number(query.instance), poll)) == NOT_MADE
        ):
            return None
        if recording.quotes is not None and not np.isnan(quote := recording.quotes.item(cell)):
            return float(quote)
        return self.terms[resource].cost_of(query.predicate).price

    def call_key(self, resource: str, row: RowPolls) -> int:
        return row.place

    def poll(self, due: Mapping[str, Sequence[RowPolls]]) -> None:
        recording = self._recording
        for name, rows in due.items():
            instance = np.array([recording.instance_number(row.query.instance) for row in rows])
            poll = np.array([self._number(name, row.query.predicate) for row in rows])
            outcome, price = recording.outcome[instance, poll], recording.price(instance, poll)
            if not self.account.reserve(float(price.sum())):
                raise out_of_money(self.account)
            columns = poll.tolist(), outcome.tolist(), recording.seconds[instance, poll].tolist(), price.tolist()
            responses = recording.responses_to(instance, poll, outcome == OK)
            for row, scores, number, status, took, paid in zip(rows, responses, *columns, strict=True):
                about = recording.catalog.polls[number].predicate
                row.polls.append(PollTrace(name, about, STATUS_NAMES[status], 0.0, took, paid, scores))
                if status != OK:
                    row.failed.append(name)
            self.on_paid(float(price.sum()))

    def recall(self, resource: str, rows: Sequence[RowPolls]) -> None:
        """A replay pays for each row, as a batch's does."""

    def _number(self, resource: str, predicate: str) -> int | None:
        about = predicate if self.terms[resource].scope == "predicate" else None
        return self._recording.catalog.poll_numbers.get(Poll(resource, about))
