"""Replaying the test labels under one budget, just as `batch --replay` would."""

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from askworld.core.answer import Answer
from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.query import Budget
from askworld.core.question import NO_VALUE, YES, Question
from askworld.core.recording import Recording
from askworld.jobs.loop import answer_in_blocks
from askworld.jobs.replaying import ReplayRunner
from askworld.model import Model
from askworld.world.steering import Steering


class Run(NamedTuple):
    """One entry for each label, but for `usage`."""

    leader: Ints  # the code of what `probability` is about: YES, or the leading candidate if there is one
    said: Ints  # the code of the answer; NO_VALUE for no and for unknown
    says_no: Bools
    probability: Floats
    spent: Floats
    seconds: Floats
    usage: Floats  # [2, polls]: how often each poll was made, and what that cost
    note: str | None  # why a precision could not be certified


def run(model: Model, recording: Recording, budget: Budget, available: Bools | None = None) -> Run:
    """`recording` is aligned with the model. `available` can take some polls away."""
    steering = Steering(model, recording.resources)
    runner = ReplayRunner(model, recording, steering.monitor, traced=False)
    if available is not None:
        runner.available = available
    queries = zip(recording.labels.instance.tolist(), recording.labels.predicate.tolist(), strict=True)
    answers = list(chain.from_iterable(answer_in_blocks(queries, len(recording), runner, steering, budget)))
    verdict = np.array([answer.verdict for answer in answers])
    probability, spent, seconds = np.array([(answer.probability, answer.spent, answer.seconds) for answer in answers]).T
    note = next((answer.note for answer in answers if answer.note), None)
    leader = np.array([_leader(answer, model.catalog.questions) for answer in answers])
    said = np.where((verdict == "yes") | (verdict == "answered"), leader, NO_VALUE)
    return Run(leader, said, verdict == "no", probability, spent, seconds, runner.usage, note)


def _leader(answer: Answer, questions: Mapping[str, Question]) -> int:
    if answer.predicate not in questions:
        return YES
    return questions[answer.predicate].code(answer.candidates[0].value) if answer.candidates else NO_VALUE
