"""Running a job's queries against a recording."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from askworld.certify.monitor import ChangeMonitor
from askworld.certify.ranges import ScoreRanges
from askworld.core.answer import OUTSIDE_RANGE, SET_ASIDE, QueryResult
from askworld.core.arrays import Bools, Floats, Ints, State
from askworld.core.policy import Policy
from askworld.core.query import Limits
from askworld.core.recording import Recording
from askworld.core.replay import CHUNK_ROWS, replay_queries
from askworld.core.status import ERROR, OK
from askworld.jobs.cluster import Map
from askworld.model import Model
from askworld.registry import registry
from askworld.runtime.account import SpendAccount

# Instances and predicates by number, a row of limits for each, the polls available to each, and the changed resources.
Chunk = tuple[Ints, Ints, Floats, Bools, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class ChunkReplayer:
    """All that a worker needs to replay a chunk. It gives the results, and each poll's launches and spend."""

    agent: str
    policy: Policy
    ranges: ScoreRanges
    recording: Recording  # aligned with the policy
    traced: bool

    def __call__(self, chunk: Chunk) -> tuple[list[QueryResult], Floats]:
        instance, predicate, limits, available, changed = chunk
        screened, rejected = _screened(self.recording, self.ranges, changed)
        played = replay_queries(self.policy, screened, instance, predicate, limits.T, available)
        results, (query, poll, _) = played.results(traced=self.traced), played.launches
        unused = screened.outcome[instance[query], poll] != self.recording.outcome[instance[query], poll]
        for launch in np.flatnonzero(unused) if self.traced else ():
            trace = results[query[launch]].polls[launch - query.searchsorted(query[launch])]
            if trace.status == "error":
                trace.error = OUTSIDE_RANGE if rejected[instance[query[launch]], poll[launch]] else SET_ASIDE
        for result in results if changed else ():
            result.unavailable = dict.fromkeys(changed, "changed")
        price = self.recording.price(instance[query], poll)
        return results, np.array([np.bincount(poll, weight, rejected.shape[1]) for weight in (None, price)])

    def __reduce__(self) -> tuple[Any, ...]:
        # A policy need not pickle, but its agent can always rebuild it from its state.
        return _rebuilt, (self.agent, self.policy.state(), self.ranges, self.recording, self.traced)


def _rebuilt(agent: str, state: State, ranges: ScoreRanges, recording: Recording, traced: bool) -> ChunkReplayer:
    return ChunkReplayer(agent, registry().agents[agent].load(state, recording.catalog), ranges, recording, traced)


@lru_cache(1)
def _screened(recording: Recording, ranges: ScoreRanges, changed: tuple[str, ...]) -> tuple[Recording, Bools]:
    """The recording with each response that is no evidence turned into an error, and which were out of range."""
    rejected = ranges.rejected(recording)
    unused = rejected | [poll.resource in changed for poll in recording.catalog.polls]
    outcome = np.where(unused & (recording.outcome == OK), np.int8(ERROR), recording.outcome)
    return replace(recording, outcome=outcome), rejected


class ReplayRunner:
    """A `BlockRunner` for pairs of instance and predicate, by number.

    Attributes:
        available: The polls that may be made.
        usage: [2, polls]: how often each poll was made, and what that cost.
    """

    def __init__(
        self,
        model: Model,
        recording: Recording,
        monitor: ChangeMonitor,
        account: SpendAccount | None = None,
        mapped: Map = map,
        *,
        traced: bool = True,
    ) -> None:
        self.account, self._monitor, self._mapped = account or SpendAccount(), monitor, mapped
        self._replayer = ChunkReplayer(model.agent, model.policy, model.expected.ranges, recording, traced)
        self._catalog = model.catalog
        self.available = np.ones(len(model.catalog.polls), dtype=bool)
        self.usage = np.zeros((2, len(model.catalog.polls)))

    def run(self, queries: Sequence[tuple[int, int]], limits: Mapping[str, Limits]) -> list[QueryResult]:
        """If the queries would pass the cap, each gets only an equal share of what is left."""
        instance, predicate = np.array(queries).T
        each = np.array([limits[name] for name in self._catalog.predicates])[predicate]
        available = np.tile(self.available, (len(queries), 1))
        if changed := tuple(self._monitor.changed):
            polls = np.concatenate([self._catalog.polls_of[name] for name in changed])
            available[:, polls] &= np.array([[self._monitor.is_probe()] for _ in queries])

        def replay() -> tuple[list[QueryResult], Floats]:
            parts = [slice(first, first + CHUNK_ROWS) for first in range(0, len(queries), CHUNK_ROWS)]
            chunks = [(instance[part], predicate[part], each[part], available[part], changed) for part in parts]
            results, usage = zip(*self._mapped(self._replayer, chunks), strict=True)
            return [result for part in results for result in part], np.sum(usage, axis=0)

        results, usage = replay()
        if not self.account.reserve(sum(result.spent for result in results)):
            max_spend = each[:, Limits._fields.index("max_spend")]
            np.minimum(max_spend, self.account.left / len(queries), out=max_spend)
            results, usage = replay()
            self.account.charge(sum(result.spent for result in results))
        self.usage += usage
        self._monitor.observe(results)
        return results

    def discard(self, queries: Sequence[tuple[int, int]], results: Sequence[QueryResult]) -> None:
        # A block is replayed whole before it is looked at, so a live run would not have made most of these polls.
        self.account.settle(sum(result.spent for result in results), 0.0)
