"""Driving episodes with a virtual clock and recorded responses."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from askworld.core.answer import Candidate, PollTrace, QueryResult
from askworld.core.arrays import Bools, Floats, Ints, true_cells
from askworld.core.episode import REASONS, ROUNDING, BatchLimits, Episode, amounts_at
from askworld.core.policy import MOST_CANDIDATES, Candidates, Policy, Step, step
from askworld.core.query import Limits
from askworld.core.question import NO_VALUE, YES
from askworld.core.recording import Recording
from askworld.core.status import FLYING, NOT_MADE, OK, STATUS_NAMES, TIMEOUT

CHUNK_ROWS = 2048  # fewer pay too often for the steps of a few stragglers; more fall out of the cache
MANY_POLLS = 150


@dataclass(slots=True, eq=False)
class Playback:
    """Episodes whose polls are answered from a recording."""

    recording: Recording
    instance: Ints
    episode: Episode
    due: Floats  # [queries, polls]: when each poll in flight lands

    @classmethod
    def begin(
        cls,
        recording: Recording,
        instance: Ints,
        predicate: Ints,
        draw: Floats,
        limits: BatchLimits,
        available: Bools | None = None,
    ) -> Self:
        made = recording.outcome[instance] != NOT_MADE
        usable = made if available is None else made & available
        quotes = None if recording.quotes is None else recording.quotes[instance]
        episode = Episode.begin(recording.catalog, recording.costs, predicate, draw, limits, usable, quotes)
        return cls(recording, instance.copy(), episode, np.zeros(made.shape))

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(self.recording, self.instance[rows], self.episode[rows], self.due[rows])

    def __setitem__(self, rows: Ints | Bools, other: Self) -> None:
        self.instance[rows], self.episode[rows], self.due[rows] = other.instance, other.episode, other.due

    def advance(self, taken: Step) -> None:
        """Send off what was launched, and move each waiting query on to its next response or `Step.until`."""
        episode, recording = self.episode, self.recording
        rows, polls = true_cells(taken.launched)
        self.due[rows, polls] = episode.clock[rows] + recording.seconds[self.instance[rows], polls]

        rows, polls = true_cells((episode.status == FLYING) & taken.waiting[:, None])
        due, first, last = self.due[rows, polls], np.full(len(episode), np.inf), np.zeros(len(episode))
        np.minimum.at(first, rows, due)
        np.maximum.at(last, rows, due)
        np.copyto(episode.clock, np.minimum(np.where(taken.gather, last, first), taken.until), where=taken.waiting)

        # `until` never passes the deadline, so a response after it is not used.
        in_time = due <= episode.clock[rows] * ROUNDING
        rows, polls = rows[in_time], polls[in_time]
        landed = np.zeros(self.due.shape, dtype=bool)
        landed[rows, polls] = ok = recording.outcome[self.instance[rows], polls] == OK
        episode.receive(rows, polls, ok)
        if recording.prices is not None or not episode.costs.is_flat:
            real = recording.price(self.instance[rows], polls)
            np.add.at(episode.spent, rows, real - amounts_at(episode.ceiling, rows, polls))
        rows, features = true_cells(landed.take(recording.catalog.feature_poll, axis=1))
        episode.scores[rows, features] = recording.scores[self.instance[rows], features]
        if recording.values is not None:
            catalog, (_, codes, proposed) = recording.catalog, recording.values
            rows, columns = true_cells(landed.take(catalog.feature_poll[catalog.value_features], axis=1))
            episode.values[rows, columns] = codes[proposed[self.instance[rows], columns]]


class Launches(NamedTuple):
    """Every launch of a replay, by query and then by time."""

    query: Ints
    poll: Ints
    started: Floats


@dataclass(frozen=True, eq=False)
class Replay:
    """What came of a batch of queries, as arrays. `results` spells it out."""

    recording: Recording
    instance: Ints
    predicate: Ints
    belief: Floats
    responded: Bools
    reason: Ints  # an index into REASONS
    spent: Floats
    seconds: Floats
    limits: list[Floats]  # the fields of `Limits`, for each query
    launches: Launches
    # Each belief that rested on a response, as (query, belief) in order of time.
    beliefs: tuple[Ints, Floats]
    leaders: Ints  # the code of the candidate that each of those beliefs was in
    spent_by: Floats  # what the query had spent when it came to each
    candidates: Candidates  # at the end
    proposers: Ints  # [queries, MOST_CANDIDATES]: the column of `Episode.values` that spells each candidate

    @property
    def says_yes(self) -> Bools:
        return self.responded & (self.belief > 0.5)

    def results(self, *, traced: bool = True) -> list[QueryResult]:
        """One for each query. Spelling out the polls takes most of the time, and is left out unless `traced`."""
        traces = self._traces() if traced else []
        ends = np.bincount(self.launches.query, minlength=len(self.belief)).cumsum().tolist()
        names, predicates = self.recording.instances, self.recording.catalog.predicates
        columns = self.instance, self.predicate, self.belief, self.responded, self.reason
        totals = self.spent.round(9).tolist(), self.seconds.round(9).tolist()
        each_limits = map(lru_cache(None)(Limits), *(limit.tolist() for limit in self.limits))
        results = [
            QueryResult(
                names[row], predicates[about], belief, heard, REASONS[why], spent, took, traces[first:end], None, limits
            )
            for row, about, belief, heard, why, spent, took, limits, first, end in zip(
                *(column.tolist() for column in columns), *totals, each_limits, [0, *ends], ends, strict=False
            )
        ]
        for query in np.flatnonzero(self.recording.catalog.takes_value[self.predicate]).tolist():
            results[query].candidates = self._candidates(query)
        return results

    def _candidates(self, query: int) -> list[Candidate]:
        catalog, values = self.recording.catalog, self.recording.values
        choices = catalog.questions[catalog.predicates[self.predicate[query]]].choices
        assert values is not None  # see `Recording.aligned`
        each = (part[query].tolist() for part in (*self.candidates, self.proposers))
        return [
            Candidate(choices.get(code) or values.texts[values.proposed[self.instance[query], column]], probability)
            for code, probability, column in zip(*each, strict=True)
            if code != NO_VALUE
        ]

    def _traces(self) -> list[PollTrace]:
        recording, (query, poll, started) = self.recording, self.launches
        instance, end = self.instance[query], self.seconds[query]
        took = recording.seconds[instance, poll]
        landed = started + took <= end * ROUNDING
        unfinished = np.where(end >= self.limits[0][query], TIMEOUT, NOT_MADE)
        status = np.where(landed, recording.outcome[instance, poll], unfinished)
        took = np.where(landed, took, (end - started).round(9))
        columns = poll, status, started.round(9), took, recording.price(instance, poll)
        resources, about = zip(*recording.catalog.polls, strict=True)
        return [
            PollTrace(resources[number], about[number], STATUS_NAMES[code], start, seconds, price, scores)
            for number, code, start, seconds, price, scores in zip(
                *(column.tolist() for column in columns), recording.responses_to(instance, poll, landed), strict=True
            )
        ]


def affordable(queries: int, polls: int) -> int:
    """How many of so many queries to replay while training. Each takes longer the more polls there are."""
    return int(queries * min(1.0, MANY_POLLS / polls) ** 0.5)


def replay(policy: Policy, recording: Recording, limits: BatchLimits, available: Bools | None = None) -> Replay:
    """Run every labelled query of a recording. `available`, [polls], can take some polls away."""
    labels = recording.labels
    return replay_queries(
        policy, recording, labels.instance, labels.predicate, limits, available, recording.label_draws
    )


def replay_queries(
    policy: Policy,
    recording: Recording,
    instance: Ints,
    predicate: Ints,
    limits: BatchLimits,
    available: Bools | None = None,
    draw: Floats | None = None,
) -> Replay:
    """Run queries, labelled or not, against a recording that is aligned with the policy's catalog."""
    count = len(instance)
    draw = recording.draws(instance, predicate) if draw is None else draw
    each = [np.broadcast_to(limit, count) for limit in limits]
    belief, seconds = np.zeros((2, count))
    responded, reason = np.zeros(count, dtype=bool), np.zeros(count, dtype=np.intp)
    usable = np.broadcast_to(True if available is None else available, (count, len(recording.catalog.polls)))
    nothing = np.zeros(0, dtype=np.intp)
    launches: list[tuple[Any, ...]] = [(nothing, nothing, belief[:0])]
    beliefs: list[tuple[Any, ...]] = [(nothing, belief[:0], nothing, belief[:0])]
    code, proposers = np.zeros((2, count, MOST_CANDIDATES), dtype=np.int64)
    probability = np.zeros(code.shape)

    for first in range(0, count, CHUNK_ROWS):
        chunk = np.arange(first, min(count, first + CHUNK_ROWS))
        part = [limit[chunk] for limit in each]
        playback = Playback.begin(recording, instance[chunk], predicate[chunk], draw[chunk], part, usable[chunk])
        for live, episode, taken in play(policy, playback):
            query, heard = chunk[live], episode.responded
            rows, polls = true_cells(taken.launched)
            launches.append((query[rows], polls, episode.clock[rows]))
            leader = np.full(len(query), YES) if taken.candidates is None else taken.candidates.code[:, 0]
            paid = episode.spent - np.bincount(rows, amounts_at(episode.ceiling, rows, polls), len(query))
            beliefs.append((query[heard], taken.belief[heard], leader[heard], paid[heard]))
            if taken.done.any():
                ended = query[taken.done]
                belief[ended], responded[ended] = taken.belief[taken.done], heard[taken.done]
                seconds[ended] = episode.clock[taken.done]
                reason[ended] = taken.reasons(episode)
                if taken.candidates is not None:
                    code[ended], probability[ended] = taken.candidates.take(taken.done)
                    if episode.values.size:
                        said = code[ended, :, None] == episode.values[taken.done, None]
                        proposers[ended] = (said * recording.catalog.spelling_trust).argmax(axis=2)

    made = Launches(*_by_query(launches))
    spent = np.bincount(made.query, recording.price(instance[made.query], made.poll), count).astype(float)
    outcome = belief, responded, reason, spent, seconds, each
    query, passing, leaders, spent_by = _by_query(beliefs)
    ending = Candidates(code, probability), proposers
    return Replay(recording, instance, predicate, *outcome, made, (query, passing), leaders, spent_by, *ending)


def play(policy: Policy, playback: Playback) -> Iterator[tuple[Ints, Episode, Step]]:
    """Step a playback to its end, yielding the rows still live, their episode and the step just taken."""
    live = np.arange(len(playback.instance))
    while len(live):
        taken = step(playback.episode, policy)
        yield live, playback.episode, taken
        playback.advance(taken)
        if taken.done.any():
            live, playback = live[~taken.done], playback[np.flatnonzero(~taken.done)]


def _by_query(parts: list[tuple[Any, ...]]) -> list[Any]:
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return [column[order] for column in columns]
