"""A batch answered from a recording. It costs nothing to run again, so it keeps no journal."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from askworld.core.answer import QueryResult
from askworld.core.arrays import Ints, State
from askworld.core.episode import Limits
from askworld.core.policy import Policy
from askworld.core.recording import Recording
from askworld.core.replay import CHUNK_ROWS, replay_queries
from askworld.jobs.batch.queries import Row
from askworld.jobs.cluster import Map
from askworld.registry import registry
from askworld.runtime.account import SpendAccount


@dataclass(frozen=True, eq=False)
class ChunkReplayer:
    """All that a worker needs to replay a chunk of instances and predicates, given by number."""

    agent: str
    policy: Policy
    recording: Recording  # aligned with the policy

    def __call__(self, chunk: tuple[Ints, Ints, Limits]) -> list[QueryResult]:
        return replay_queries(self.policy, self.recording, *chunk).results()

    def __reduce__(self) -> tuple[Any, ...]:
        # A policy need not pickle, but its agent can always rebuild it from its state.
        return _rebuilt, (self.agent, self.policy.state(), self.recording)


def _rebuilt(agent: str, state: State, recording: Recording) -> ChunkReplayer:
    return ChunkReplayer(agent, registry().agents[agent].load(state, recording.catalog), recording)


def replay_block(
    replayer: ChunkReplayer, mapped: Map, account: SpendAccount, rows: Sequence[Row], limits: Limits
) -> list[QueryResult]:
    """Replay rows and charge for them. If that would pass the cap, each gets only an equal share of what is left."""
    instance = np.array([replayer.recording.instance_number(row.instance) for row in rows])
    predicate = np.array([replayer.recording.catalog.predicate_number(row.predicate) for row in rows])
    chunks = [slice(first, first + CHUNK_ROWS) for first in range(0, len(rows), CHUNK_ROWS)]

    def replay(limits: Limits) -> list[QueryResult]:
        return list(
            chain.from_iterable(mapped(replayer, [(instance[part], predicate[part], limits) for part in chunks]))
        )

    results = replay(limits)
    if not account.reserve(sum(result.spent for result in results)):
        results = replay(limits._replace(max_spend=min(float(limits.max_spend), account.left / len(rows))))
        account.charge(sum(result.spent for result in results))
    return results
