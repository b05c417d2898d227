"""A batch answered from a recording. It costs nothing to run again, so its output is written whole or not at all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from askworld.core.answer import Answer
from askworld.core.arrays import Ints, State
from askworld.core.episode import ROUNDING, Limits
from askworld.core.policy import Policy
from askworld.core.recording import Recording
from askworld.core.replay import CHUNK_ROWS, replay_queries
from askworld.jobs.batch.queries import Row
from askworld.jobs.cluster import Map
from askworld.jobs.summary import Summary
from askworld.model import Model
from askworld.registry import registry
from askworld.world.steering import Steering

Chunk = tuple[Ints, Ints, Limits]  # instances and predicates, by number


@dataclass(frozen=True, eq=False)
class Player:
    """All that a worker needs to answer a chunk."""

    agent: str
    policy: Policy
    recording: Recording

    def __call__(self, chunk: Chunk) -> list[Answer]:
        return replay_queries(self.policy, self.recording, *chunk).answers()

    def __reduce__(self) -> tuple[Any, ...]:
        # A policy need not pickle, but its agent can always rebuild it from its state.
        return _rebuilt, (self.agent, self.policy.state(), self.recording)


def _rebuilt(agent: str, state: State, recording: Recording) -> Player:
    return Player(agent, registry().agents[agent].load(state, recording.catalog), recording)


class Replayed:
    """A `Driver` over a recording that is aligned with the model."""

    def __init__(
        self,
        model: Model,
        recording: Recording,
        mapped: Map,
        total_spend: float,
        keep: Callable[[Sequence[Row], Sequence[Answer]], None],
    ) -> None:
        self.steering = Steering(model, recording.resources)
        self.summary, self.spent, self.keep = Summary(), 0.0, keep
        self._recording, self._total_spend = recording, total_spend
        self._player, self._mapped = Player(model.agent, model.policy, recording), mapped

    def ask(self, rows: Sequence[Row], limits: Limits) -> list[Answer]:
        askable = [row for row in rows if not row.fault]
        answers, left = self._replay(askable, limits), max(0.0, self._total_spend - self.spent)
        if _spend(answers) > left * ROUNDING:
            answers = self._replay(
                askable, limits._replace(max_spend=min(float(limits.max_spend), left / len(askable)))
            )
        self.spent += _spend(answers)
        return answers

    def _replay(self, rows: Sequence[Row], limits: Limits) -> list[Answer]:
        return list(chain.from_iterable(self._mapped(self._player, self._chunks(rows, limits))))

    def _chunks(self, rows: Sequence[Row], limits: Limits) -> Iterator[Chunk]:
        instance = np.array([self._recording.instance_number(row.instance) for row in rows])
        predicate = np.array([self._recording.catalog.predicate_number(row.predicate) for row in rows])
        for first in range(0, len(rows), CHUNK_ROWS):
            yield instance[first : first + CHUNK_ROWS], predicate[first : first + CHUNK_ROWS], limits


def _spend(answers: Iterable[Answer]) -> float:
    return sum(answer.spent for answer in answers)
