"""The queries in progress, and the one episode in which each has a row."""

import asyncio
import math
from collections.abc import Callable, Sequence

import numpy as np

from askworld.core.answer import Candidate, Hindrance, QueryResult, Reason
from askworld.core.arrays import Ints
from askworld.core.episode import Episode
from askworld.core.query import Limits, Query
from askworld.core.question import NO_VALUE, Question
from askworld.runtime.clock import rounded
from askworld.runtime.lag import LagMonitor
from askworld.runtime.pending_poll import PendingPoll, PollOwner

NO_ROW = -1
SHORTENED = 0.9  # a query that had less than this share of its deadline counts as having had a shorter one


class LiveQuery(PollOwner):
    """A query in progress. What the policy may see of it is in row `row` of the shared episode."""

    def __init__(
        self, query: Query, limits: Limits, began: float, max_spend: float, lag: LagMonitor, on_end: Callable[[], None]
    ) -> None:
        deadline = limits.deadline
        super().__init__(began, began + deadline - lag.margin(deadline, began), max_spend, lag.stalled)
        self.query, self.limits, self.on_end = query, limits, on_end
        self.row = NO_ROW
        self.polls: dict[int, PendingPoll] = {}  # in flight, by number
        self.unavailable: dict[str, Hindrance] = {}
        self.failed: list[str] = []
        self.proposed: dict[int, tuple[int, str]] = {}  # by code: the highest `Catalog.spelling_trust`, with its text
        self.future: asyncio.Future[QueryResult] = asyncio.get_running_loop().create_future()
        self.wake_at = math.inf  # when it is to be stepped again even if nothing lands
        self.gathering = False  # whether it waits for all its polls, not only the next
        self.expired = False

    @property
    def met_total_cap(self) -> bool:
        """Whether it had to do without a poll because the world's or the job's money had run out."""
        return "total spend" in self.unavailable.values()

    def clock(self, now: float) -> float:
        """Seconds since it began, as the policy sees them."""
        self.expired = now >= self.due
        return (self.due if self.expired else now) - self.began

    def wait_until(self, clock: float) -> None:
        # Rounding must not bring it back an instant too soon, or the policy would ask for the same time again.
        self.wake_at = min(self.began + clock + 1e-9, self.due)

    def widen_margin(self, margin: float) -> None:
        """Stop waiting at least `margin` seconds before the deadline."""
        self.due = min(self.due, self.began + self.limits.deadline - margin)
        self.wake_at = min(self.wake_at, self.due)

    def candidates(self, question: Question, codes: list[int], probabilities: list[float]) -> list[Candidate]:
        """Its row of `Candidates`, with each code spelt as the question declares it or as a source wrote it."""
        return [
            Candidate(question.choices.get(code) or self.proposed[code][1], probability)
            for code, probability in zip(codes, probabilities, strict=True)
            if code != NO_VALUE
        ]

    def result(self, belief: float, reason: Reason, now: float, total_ceiling: float) -> QueryResult:
        """`total_ceiling` is that of all polls together, past which a cap makes no difference."""
        predicate, instance, _ = self.query
        responded = "ok" in [trace.status for trace in self.traces]
        spent, seconds = abs(round(self.account.spent, 9)), rounded(now - self.began)
        limits = self.limits
        # The certificate is for what it could really use: the total cap, or a slow loop, may have left it less.
        money = spent if self.met_total_cap else self.account.cap
        if money < min(limits.max_spend, total_ceiling):
            limits = limits._replace(max_spend=money)
        if self.due - self.began < SHORTENED * limits.deadline:
            limits = limits._replace(deadline=float(f"{self.due - self.began:.2g}"))
        ending = self.traces, self.unavailable or None, limits, self.failed or None
        return QueryResult(instance, predicate, belief, responded, reason, spent, seconds, *ending)


class SharedEpisode:
    """An episode that lends a row to each live query, so that many can be stepped as one batch."""

    def __init__(self, empty: Episode) -> None:
        self.episode = empty
        self._free: list[int] = []

    def add(self, queries: Sequence[LiveQuery], begun: Episode) -> None:
        if len(self._free) == len(self.episode):  # no other query has a row, so nothing need be copied
            self.episode, self._free = begun, []
            for row, query in enumerate(queries):
                query.row = row
            return
        if len(queries) > len(self._free):
            size = len(self.episode)
            self.episode = self.episode[np.arange(2 * size + len(queries)) % size]  # new rows start as copies
            self._free[:0] = reversed(range(size, len(self.episode)))
        for query in queries:
            query.row = self._free.pop()
        self.episode[rows_of(queries)], self.episode.costs = begun, begun.costs

    def update(self, queries: Sequence[LiveQuery], now: float) -> None:
        """Bring their rows' clocks, spends and counts of polls up to date."""
        clock, spent, flying = self.episode.clock, self.episode.spent, self.episode.flying
        for query in queries:
            row = query.row
            clock[row], spent[row], flying[row] = query.clock(now), query.account.spent, len(query.polls)

    def remove(self, query: LiveQuery) -> None:
        if query.row != NO_ROW:
            self._free.append(query.row)


def rows_of(queries: Sequence[LiveQuery]) -> slice | Ints:
    """Their rows. One query's is a slice, which makes its episode a view."""
    if len(queries) == 1:
        return slice(queries[0].row, queries[0].row + 1)
    return np.array([query.row for query in queries])
