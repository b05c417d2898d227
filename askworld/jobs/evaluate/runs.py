"""Replaying the test labels under one budget, just as `batch --replay` would."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askworld.core.answer import Answer
from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.query import Budget
from askworld.core.recording import Recording
from askworld.core.replay import Launches, replay_queries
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
    steering = Steering(model, recording.resources)
    labels, draws = recording.labels, recording.label_draws
    answers: list[Answer] = []
    launches = np.zeros(len(model.catalog.polls), dtype=np.intp)
    while len(answers) < len(recording):
        rows = slice(len(answers), len(answers) + steering.block_rows(budget, len(answers)))
        limits = steering.limits(budget)
        played = replay_queries(
            model.policy, recording, labels.instance[rows], labels.predicate[rows], limits, available, draws[rows]
        )
        launches += np.bincount(played.launches.poll, minlength=len(launches))
        # Nothing here reads the traces, and spelling them out would take most of the time.
        query, poll, started = played.launches
        block = replace(played, launches=Launches(query[:0], poll[:0], started[:0])).answers()
        steering.conclude(block, budget, limits)
        answers += block
    verdict = np.array([answer.verdict for answer in answers])
    probability, spent, seconds = np.array([(answer.probability, answer.spent, answer.seconds) for answer in answers]).T
    note = next((answer.note for answer in answers if answer.note), None)
    return Run(verdict == "yes", verdict == "no", probability, spent, seconds, launches, note)
