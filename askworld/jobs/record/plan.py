"""The polls that a recording lacks."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from askworld.core.arrays import Bools, Ints
from askworld.core.catalog import Poll
from askworld.core.errors import ConfigError
from askworld.core.recording import Recording
from askworld.core.resource import Resource, Terms
from askworld.core.sampling import first_of
from askworld.core.status import NOT_MADE, OK
from askworld.data.labels import Label, predicate_key, two_spellings
from askworld.data.recording_reader import check_size

PRICES_SAMPLED, QUOTES_SAMPLED = 10, 200


class RecordPlan:
    """`due` is [instances, polls]: what is wanted, and has not been answered.

    Attributes:
        leader: The one resource that may be polled about the instances that are held.
        stopped: Set it to launch no more polls.
    """

    def __init__(
        self,
        labels: list[Label],
        resources: Sequence[Resource],
        recording: Recording | None,
        only: Collection[str] | None = None,
    ) -> None:
        """`only` limits it to some instances."""
        predicates = sorted({label.predicate for label in labels})
        labels = [label for label in labels if only is None or label.instance in only]
        # Shuffled, so that a recording that stops early is a fair sample however the labels were sorted.
        self.instances = first_of(label.instance for label in labels)
        self.resources = {resource.name: resource for resource in resources}
        self.polls = [poll for resource in resources for poll in _polls_of(resource, predicates)]
        self.unserved = [about for about in predicates if not any(resource.serves(about) for resource in resources)]
        check_size(
            len({*self.instances, *(recording.instances if recording else ())}),
            len({*self.polls, *(recording.catalog.polls if recording else ())}),
            0,
        )
        self._rows = {name: row for row, name in enumerate(self.instances)}
        self._columns = {poll: column for column, poll in enumerate(self.polls)}
        terms = {resource.name: resource.terms() for resource in resources}
        costs = np.array([terms[name].cost_of(about) for name, about in self.polls], dtype=float).reshape(-1, 2)
        self.seconds, self.price = costs.T
        wanted, outcome = self._wanted(labels), self._outcome(recording)
        self.due = wanted & (outcome != OK)
        self.failed_before = self.due & (outcome != NOT_MADE)
        self.answered_before = int((wanted & (outcome == OK)).sum())
        self.leader: str | None = None
        self.stopped, self._held = False, np.zeros(len(self.instances), dtype=bool)

    def hold(self, instances: Iterable[str], leader: str) -> None:
        """Poll only the `leader` about these instances, until each is released."""
        self._held[[self._rows[name] for name in instances]] = True
        self.leader = leader if self._held.any() else None

    def release(self, instance: str) -> None:
        self._held[self._rows[instance]] = False

    def drop(self, instance: str) -> None:
        """Make no more polls about it."""
        self.due[self._rows[instance]] = False

    def expect_prices(self, recording: Recording | None, quote: Callable[[Poll, str], float | None]) -> None:
        """Plan on what such calls really cost when they were recorded, or else on what a few instances are quoted."""
        for column, poll in enumerate(self.polls):
            number = recording.catalog.poll_numbers.get(poll) if recording else None
            if recording and number is not None and (recording.outcome[:, number] == OK).sum() >= PRICES_SAMPLED:
                self.price[column] *= recording.catalog.billing.usual[number]
            else:
                quotes = (
                    quote(poll, self.instances[row]) for row in np.flatnonzero(self.due[:, column])[:QUOTES_SAMPLED]
                )
                if known := list(takewhile(lambda each: each is not None, quotes)):
                    self.price[column] = np.mean(np.array(known))

    def columns_of(self, resource: str) -> Ints:
        return np.flatnonzero([poll.resource == resource for poll in self.polls])

    def is_due(self, instance: str, resource: str, predicate: str) -> bool:
        """Whether the poll behind such a score is still to be made."""
        column = self._columns.get(Poll(resource, predicate), self._columns.get(Poll(resource, None)))
        return column is not None and instance in self._rows and bool(self.due[self._rows[instance], column])

    def cells(self, resource: str, rows: Ints) -> Iterator[tuple[int, int]]:
        """The row and column of each of the resource's due polls, instance by instance."""
        columns = self.columns_of(resource)
        for row in rows.tolist():
            if not self.stopped and (resource == self.leader or not self._held[row]):
                yield from ((row, column) for column in columns[self.due[row, columns]].tolist())

    def affordable(self, money: float) -> Ints:
        """The first rows whose due polls can all be paid for: half an instance teaches little."""
        rows = np.flatnonzero(self.due.any(axis=1))
        price = np.einsum("ij,j->i", self.due, self.price)[rows]
        return rows[np.cumsum(price) <= money + 1e-9]

    def _wanted(self, labels: list[Label]) -> Bools:
        crossing = (
            self.resources[name].cross_predicate and about not in self.resources[name].questions
            for name, about in self.polls
        )
        wanted = np.tile(cross := np.fromiter(crossing, dtype=bool), (len(self.instances), 1))
        for name in {poll.resource for poll, crosses in zip(self.polls, cross, strict=True) if not crosses}:
            for label in labels:
                if (column := self._columns.get(Poll(name, label.predicate))) is not None:
                    wanted[self._rows[label.instance], column] = True
        return wanted

    def _outcome(self, recording: Recording | None) -> Ints:
        outcome = np.full((len(self.instances), len(self.polls)), NOT_MADE, dtype=np.int8)
        if recording is not None:
            rows = np.array([self._rows.get(name, -1) for name in recording.instances], dtype=np.intp)
            columns = np.array([self._columns.get(poll, -1) for poll in recording.catalog.polls], dtype=np.intp)
            outcome[np.ix_(rows[rows >= 0], columns[columns >= 0])] = recording.outcome[np.ix_(rows >= 0, columns >= 0)]
        return outcome


def _polls_of(resource: Resource, labelled: list[str]) -> list[Poll]:
    if resource.scope == "instance":
        return [Poll(resource.name, None)]
    spellings = {predicate_key(name): name for name in labelled}
    for name in resource.predicates or ():
        if (usual := spellings.get(predicate_key(name), name)) != name:
            raise ConfigError(f"resource {resource.name!r}: {two_spellings('predicate', name, usual)}")
    # A predicate that a resource names is evidence even if nothing is labelled with it.
    return [Poll(resource.name, about) for about in dict.fromkeys(resource.predicates or labelled)]


def updated_terms(
    recorded: Mapping[str, Terms],
    resources: Sequence[Resource],
    recording: Recording | None,
    same_scores: Collection[str],
) -> dict[str, Terms]:
    """The recording's resources, at today's terms. Scores that mean something new are never mixed with the old."""
    updated = dict(recorded)
    for resource in resources:
        name, now = resource.name, resource.terms()
        then = recorded.get(name, now)
        outcomes, anew = _outcomes_of(name, recording), f"pass --discard {name} to record it anew"
        if then.scope != now.scope and (outcomes != NOT_MADE).any():
            raise ConfigError(f"resource {name!r} was recorded with scope {then.scope!r}; {anew}")
        changed = then.fingerprint and now.fingerprint not in ("", then.fingerprint)
        if changed and name not in same_scores and (outcomes == OK).any():
            raise ConfigError(
                f"resource {name!r} has changed how it scores since it was recorded; {anew},"
                f" or --same-scores {name} if its scores still mean the same"
            )
        updated[name] = replace(now, fingerprint=now.fingerprint or then.fingerprint)
    return updated


def _outcomes_of(resource: str, recording: Recording | None) -> Ints:
    if recording is None:
        return np.empty(0, dtype=np.int8)
    return recording.outcome[:, [poll.resource == resource for poll in recording.catalog.polls]]
