"""Replaying the test labels under one budget, just as `batch --replay` would."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from askworld.core.answer import QueryResult
from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.episode import Limits
from askworld.core.query import Budget
from askworld.core.recording import Recording
from askworld.core.replay import replay_queries
from askworld.jobs.loop import answer_in_blocks
from askworld.model import Model
from askworld.world.steering import Steering


class Run(NamedTuple):
    """One entry for each label, but for `launches`."""

    says_yes: Bools
    says_no: Bools
    probability: Floats
    spent: Floats
    seconds: Floats
    launches: Ints  # how often each poll was made
    note: str | None  # why a precision could not be certified


def run(model: Model, recording: Recording, budget: Budget, available: Bools | None = None) -> Run:
    """`recording` is aligned with the model. `available` can take some polls away."""
    labels, launches = recording.labels, np.zeros(len(model.catalog.polls), dtype=np.intp)

    def replay_block(block: Sequence[int], limits: Limits) -> list[QueryResult]:
        rows = np.array(block)
        instance, predicate, draw = labels.instance[rows], labels.predicate[rows], recording.label_draws[rows]
        played = replay_queries(model.policy, recording, instance, predicate, limits, available, draw)
        np.add.at(launches, played.launches.poll, 1)
        return played.results(traced=False)

    count, steering = len(recording), Steering(model, recording.resources)
    answers = list(chain.from_iterable(answer_in_blocks(range(count), count, replay_block, steering, budget)))
    verdict = np.array([answer.verdict for answer in answers])
    probability, spent, seconds = np.array([(answer.probability, answer.spent, answer.seconds) for answer in answers]).T
    note = next((answer.note for answer in answers if answer.note), None)
    return Run(verdict == "yes", verdict == "no", probability, spent, seconds, launches, note)
