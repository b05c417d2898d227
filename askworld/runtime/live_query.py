"""One query in progress: its polls in flight, and the answer that it will become."""

import asyncio
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from askworld.core.answer import Answer, Hindrance, Reason, likelier_side
from askworld.core.episode import IDLE, UNAVAILABLE, Limits
from askworld.core.query import Query
from askworld.runtime.clock import rounded
from askworld.runtime.pending_poll import Asker, PendingPoll

if TYPE_CHECKING:
    from askworld.runtime.engine import Engine

NO_ROW = -1


class Live(Asker):
    """A query in progress. What the policy may see of it is in row `row` of the engine's episode."""

    def __init__(self, engine: "Engine", query: Query, limits: Limits, began: float, due: float) -> None:
        self.predicate = engine.catalog.predicate_number(query.predicate)
        super().__init__(began, due)
        self.engine, self.query, self.limits = engine, query, limits
        self.row, self.expired = NO_ROW, False
        self.errands: dict[int, PendingPoll] = {}  # in flight, by poll
        self.unavailable: dict[str, Hindrance] = {}
        self.answer: asyncio.Future[Answer] = engine.loop.create_future()
        self.answer.add_done_callback(self.cancel)
        self.until = math.inf
        self.gathering = False  # whether it waits for all its polls, not only the next

    def clock(self, now: float) -> float:
        """Seconds since it began, as the policy sees them."""
        self.expired = now >= self.due
        return (self.due if self.expired else now) - self.began

    def wait(self, until: float) -> float:
        """Note when, on its own clock, it is to be stepped again even if nothing lands. Return that on the loop's."""
        # Rounding must not bring it back an instant too soon, or the policy would ask for the same time again.
        self.until = min(self.began + until + 1e-9, self.due)
        return self.until

    def hasten(self, margin: float) -> float:
        """End at least `margin` before the deadline. Return when it is to be stepped again."""
        self.due = min(self.due, self.began + float(self.limits.deadline) - margin)
        if self.row != NO_ROW:
            self.engine.episode.deadline[self.row] = self.due - self.began
        return self.wait(self.until - self.began)

    def stalled(self, now: float) -> float:
        return self.engine.pulse.stalled(now)

    def afford_retry(self, errand: PendingPoll) -> bool:
        episode = self.engine.episode
        if errand.price > episode.money_left[self.row]:
            return False
        episode.spent[self.row] += errand.price
        return True

    def settle(self, errand: PendingPoll) -> None:
        episode, trace = self.engine.episode, errand.trace
        del self.errands[errand.poll]
        # The episode was charged for every attempt, but one may have been refused, shared, cached or cheaper.
        if unspent := errand.attempts * errand.price - errand.paid:
            episode.spent[self.row] -= unspent
        episode.receive(self.row, errand.poll, trace is not None and trace.status == "ok")
        if trace is None:
            self._go_without(errand)
        elif trace.status == "ok":
            self._note_scores(errand)
        self._note_timing(errand)
        if not (self.gathering and trace is not None and episode.flying[self.row]):
            self.engine.wake(self)

    def finish(self, belief: float, reason: Reason, settled: bool) -> None:
        now = self.engine.now()
        self.release(cancel=False)
        if not settled and "total spend" in self.unavailable.values():
            reason = "budget"
        spent = round(sum([trace.price for trace in self.traces], 0.0), 9)
        responded = "ok" in [trace.status for trace in self.traces]
        verdict, took = likelier_side(belief, responded), rounded(now - self.began)
        predicate, instance, _ = self.query
        answer = Answer(instance, predicate, verdict, round(belief, 6), reason, spent, took, self.traces)
        answer.unavailable = self.unavailable or None
        self.answer.set_result(answer)

    def fail(self, error: Exception) -> None:
        self.release(cancel=True)
        if not self.answer.done():
            self.answer.set_exception(error)

    def cancel(self, _answer: object) -> None:
        self.release(cancel=True)

    def release(self, *, cancel: bool) -> None:
        """Give up its polls and its row."""
        self.answer.remove_done_callback(self.cancel)
        for errand in self.errands.values():
            in_flight = errand.sent_at is not None
            errand.abandon(timed_out=self.expired, cancel=cancel)
            if in_flight:
                self._note_timing(errand)
        self.errands.clear()
        self.engine.forget(self)

    def _go_without(self, errand: PendingPoll) -> None:
        assert errand.hindrance is not None
        status = self.engine.episode.status[self.row]
        status[errand.poll] = UNAVAILABLE
        if errand.hindrance != "total spend":  # which may still cover the resource's cheaper polls
            polls = self.engine.outlook.polls_of[errand.gate]
            status[polls[status[polls] == IDLE]] = UNAVAILABLE
        self.unavailable[errand.gate.resource.name] = errand.hindrance

    def _note_scores(self, errand: PendingPoll) -> None:
        assert errand.trace is not None
        numbers: Mapping[tuple[int, str, str], int] = self.engine.catalog.feature_numbers  # type: ignore[assignment]
        for about, score in errand.trace.scores.items():
            for signal, value in score.items() if isinstance(score, dict) else (("", score),):
                if (feature := numbers.get((errand.poll, about, signal))) is not None:
                    self.engine.episode.scores[self.row, feature] = value

    def _note_timing(self, errand: PendingPoll) -> None:
        if errand.own and errand.trace is not None and errand.trace.status != "error":
            self.engine.outlook.observe(errand.poll, errand.took, errand.trace.status == "ok")
