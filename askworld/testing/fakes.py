"""Resources that cost nothing and fail on demand."""

import asyncio
import random
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from askworld.core.errors import PollError, QueryError, RequestError
from askworld.core.recording import Recording
from askworld.core.resource import Opinion, Priced, Request, Resource, Score, Source
from askworld.core.status import ERROR, NOT_MADE, TIMEOUT
from askworld.data.recording_files import RecordingSource, read_recording


@dataclass(eq=False)
class FakeSource(Source):
    """A source for tests, in either scope. It keeps every request in `requests`, and may be changed while it runs.

    Args:
        scores: `scores[predicate][instance]` is its answer: a score, a value or several. It has no opinion of the rest.
        seconds: How long a poll takes. By default, as long as the resource declares.
        failure_rate: The share of polls that fail, with an error that may be retried.
        hang_rate: The share of polls that never return.
        seed: Decides which polls fail or hang.
    """

    scores: Mapping[str, Mapping[str, Score]] = field(default_factory=dict)
    _: KW_ONLY
    seconds: float | None = None
    failure_rate: float = 0.0
    hang_rate: float = 0.0
    seed: int = 0
    requests: list[Request] = field(default_factory=list, init=False)

    async def start(self, resource: Resource) -> None:
        self._resource, self._random = resource, random.Random(self.seed)

    async def poll(self, request: Request) -> Opinion:
        self.requests.append(request)
        draw = self._random.random()
        if draw >= 1 - self.hang_rate:
            await asyncio.Event().wait()
        declared = self._resource.cost_of(request.predicate).seconds
        await asyncio.sleep(declared if self.seconds is None else self.seconds)
        if draw < self.failure_rate:
            raise PollError("simulated failure", retry=True)
        if request.predicate is None:
            return {predicate: known.get(request.instance) for predicate, known in self.scores.items()}
        return self.scores.get(request.predicate, {}).get(request.instance)


class RecordedSource(Source):
    """Gives one resource's recorded responses and failures."""

    def __init__(self, recording: Recording, name: str, delays: bool) -> None:
        self._recording, self._delays = recording, delays
        catalog = recording.catalog
        self._polls = {poll.predicate: number for number, poll in enumerate(catalog.polls) if poll.resource == name}
        self._features = {poll: np.flatnonzero(catalog.feature_poll == poll) for poll in self._polls.values()}

    async def poll(self, request: Request) -> Opinion | Priced:
        recording, poll = self._recording, self._polls.get(request.predicate)
        try:
            row = recording.instance_number(request.instance)
        except QueryError as error:
            raise RequestError(str(error)) from None
        if poll is None or (outcome := recording.outcome[row, poll]) == NOT_MADE:
            raise RequestError("this poll was not recorded")
        await asyncio.sleep(float(recording.seconds[row, poll]) if self._delays else 0)
        if outcome in (ERROR, TIMEOUT):
            raise PollError("this poll failed when it was recorded")
        features = self._features[poll]
        (scores,) = recording.responses(1, np.zeros_like(features), np.full_like(features, row), features)
        opinion = scores if request.predicate is None else scores.get(request.predicate)
        return opinion if recording.prices is None else Priced(opinion, float(recording.prices[row, poll]))


class QuotingRecordedSource(RecordedSource):
    """Also gives the recorded quotes."""

    def quote(self, request: Request) -> float | None:
        assert self._recording.quotes is not None
        return float(
            self._recording.quotes[self._recording.instance_number(request.instance), self._polls[request.predicate]]
        )


def recorded_resources(recording: RecordingSource, *, delays: bool = True) -> list[Resource]:
    """Make stand-ins for a recording's resources, to run a real model without its sources.

    Args:
        recording: Anything that `read_recording` takes.
        delays: Whether each poll takes as long as it did when it was recorded.

    Returns:
        Resources for `askworld.open`. A poll that was not recorded fails.
    """
    data = read_recording(recording)
    return [
        Resource(
            name,
            (RecordedSource if data.quotes is None else QuotingRecordedSource)(data, name, delays),
            seconds=terms.cost.seconds,
            price=terms.cost.price,
            scope=terms.scope,
            costs=terms.overrides,
            cross_predicate=terms.cross_predicate or terms.scope == "instance",
            questions=data.catalog.questions,
        )
        for name, terms in data.resources.items()
    ]
