"""Noticing that a resource has changed, from the stream of its responses."""

import itertools
import logging
import math
from bisect import bisect_left
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from askworld.certify.agreement import AgreementTest
from askworld.certify.change_test import ALARM, GROUP, ChangeTest
from askworld.certify.expected import ExpectedResponses
from askworld.certify.ranges import signals_of
from askworld.certify.response_model import (
    NO_OPINION,
    OUT_OF_RANGE,
    REPEAT_WINDOW,
    STUCK,
    UNHEARD,
)
from askworld.core.answer import OUTSIDE_RANGE, SET_ASIDE, QueryResult
from askworld.core.arrays import Floats
from askworld.core.catalog import Catalog

CALM = 1.5  # evidence under which a resource counts as unchanged
PROBE_EVERY = 16  # queries
# After an alarm every query probes, so that a brief fault, or a resource blamed with another, is soon cleared.
LONGEST_TRIAL, SHORTEST_TRIAL = 400, 64  # queries
MOST_COPIES = 10  # a continuous score that comes more often than this is stuck; until then it is taken for a copy
UNCONFIRMED_RESPONSES, UNCONFIRMED_QUERIES = 48, 2048  # the fewer of the two may hide a change that is yet to show
MOST_WAITING = 16 * GROUP
REMEMBERED_ENTITIES, REMEMBERED_QUERIES = 256, 50_000

log = logging.getLogger("askworld")


def advice(resources: Sequence[str]) -> str:
    """What to do about changed resources."""
    discards = " ".join(f"--discard {name}" for name in resources)
    return f"to use it again, run `askworld record LABELS -o RECORDING {discards}`, and train again"


@dataclass
class Change:
    """The results, by serial, in which a resource's responses cannot be trusted."""

    resource: str
    after: int
    until: float = math.inf


class ChangeMonitor:
    """Follows the responses of one world or batch. `changed` names the resources whose responses are not to be used."""

    def __init__(self, catalog: Catalog, expected: ExpectedResponses, prior: Floats) -> None:
        model, self._agreement = expected.stream, AgreementTest(expected.agreement)
        self.changed: list[str] = []
        self.changes: list[Change] = []  # all so far
        self._takes_back = True  # a changed resource that fits again
        self.serials = itertools.count(1)  # results are numbered as they end
        self._latest = {name: deque[int](maxlen=UNCONFIRMED_RESPONSES) for name in catalog.resources}  # as serials
        self._confirmed = dict.fromkeys(catalog.resources, 0)  # the serial up to which it is taken to be unchanged
        self.identifying_fields = model.identifying_fields
        self._catalog, self._test = catalog, ChangeTest(model, prior)
        self._names = np.array([channel.resource for channel in model.channels], dtype=object)
        self._trusted = np.ones(len(model.channels), dtype=bool)
        self._readers: dict[str, list[tuple[int, str, str, list[float], dict[float, int] | None]]] = {
            name: [] for name in catalog.resources
        }
        for number, (name, signal, about) in enumerate(model.channels):
            repeats: dict[float, int] | None = {} if model.continuous[number] else None
            self._readers[name].append((number, signal, about, model.edges[number].tolist(), repeats))
        self._counted = [0] * len(model.channels)  # scores that were checked for repeats
        self._predicates: list[int] = []  # of the queries that wait to be tested
        self._symbols: list[bytearray] = []
        self._unheard = bytearray([UNHEARD] * len(model.channels))
        self._served_by = {
            name: frozenset(poll.resource for poll in catalog.polls if poll.predicate in (None, name))
            for name in catalog.predicates
        }
        self._entities: set[Hashable] = set()
        self._earlier: dict[tuple[Hashable, str], bytes] = {}
        self._observed = self._started = self._trial_left = 0

    @property
    def on_trial(self) -> bool:
        """Whether a resource was set aside so lately that it may well be back soon."""
        return self._trial_left > 0 and bool(self.changed)

    @contextmanager
    def taking_none_back(self) -> Iterator[None]:
        """Meanwhile, a resource that is set aside stays so."""
        self._takes_back, self._trial_left = False, 0
        try:
            yield
        finally:
            self._takes_back = True

    def is_probe(self) -> bool:
        """Whether the query that starts now may poll changed resources, to see whether they fit again."""
        self._started += 1
        return self._started % PROBE_EVERY == 0 or (self.on_trial and self._takes_back)

    def observe(self, results: Sequence[QueryResult]) -> None:
        """Take in the responses of queries that have ended, in the order in which they began.

        In the order of ending, those that were easy would come together, and look like a rubber stamp.
        """
        for result in results:
            result.serial = result.serial or next(self.serials)
            self._observed += 1
            if self._observed % REMEMBERED_ENTITIES == 0:
                self._entities.clear()
            if result.polls and (symbols := self._read(result)) is not None:
                self._predicates.append(self._catalog.predicate_number(result.predicate))
                self._symbols.append(symbols)
                if len(self._symbols) >= MOST_WAITING:
                    self._test_waiting()
        while len(self._symbols) >= GROUP:
            self._test_waiting()

    def tainted(self, result: QueryResult) -> list[str]:
        """The resources that it heard from after they had changed, and before that was noticed."""
        known = result.unavailable or {}  # a probe of these was only made to see whether they fit again
        heard = [
            poll.resource
            for poll in result.polls
            if poll.status == "ok" or (poll.error == OUTSIDE_RANGE and known.get(poll.resource) != "changed")
        ]
        return [
            each.resource
            for each in self.changes
            if each.after < result.serial <= each.until and each.resource in heard
        ]

    def is_outdated(self, result: QueryResult) -> bool:
        """Whether it rests on a resource that had changed, or did without one that is back."""
        missed = (name for name, why in (result.unavailable or {}).items() if why == "changed")
        return any(name not in self.changed for name in missed) or bool(self.tainted(result))

    def confirmed(self, result: QueryResult) -> bool:
        """Whether enough has been seen since to know that none of its resources had changed."""
        for poll in result.polls:
            if result.serial > self._confirmed[poll.resource] and poll.resource not in self.changed:
                return False
        return True

    def _read(self, result: QueryResult) -> bytearray | None:
        """The query's symbol on each channel. None if it is a repeat, which is no further evidence."""
        symbols, predicate = self._unheard.copy(), result.predicate
        scores: list[tuple[int, float, dict[float, int]]] = []
        heard, opinions, question = set(), [], self._catalog.questions.get(predicate)
        for poll in result.polls:
            if poll.status != "ok" and poll.error != SET_ASIDE:
                if poll.error == OUTSIDE_RANGE:
                    heard.add(poll.resource)
                    for channel, *_ in self._readers[poll.resource]:
                        symbols[channel] = OUT_OF_RANGE
                continue
            heard.add(poll.resource)
            if question is not None and isinstance(said := poll.scores.get(predicate), list):
                sureness = 1.0 if said[0].confidence is None else said[0].confidence
                opinions.append(self._agreement.model.opinion(poll.resource, question.code(said[0].value), sureness))
            for channel, signal, about, edges, repeats in self._readers[poll.resource]:
                about = about or predicate
                if (poll.predicate or about) != about or symbols[channel] != UNHEARD:
                    continue
                score = poll.scores.get(about)
                if signal or not isinstance(score, float):  # a bare float is the usual case, and the quickest test
                    score = None if score is None else signals_of(score).get(signal)
                if score is None:
                    symbols[channel] = NO_OPINION
                    continue
                symbols[channel] = bisect_left(edges, score)
                if repeats is not None:
                    scores.append((channel, score, repeats))
        if self._is_repeat(result.entity or result.instance, predicate, symbols):
            return None
        if opinions:
            self._agreement.add(predicate, opinions, self.changed)
        for name in heard:  # only what is tested can vouch for a resource
            self._latest[name].append(result.serial)
        for channel, score, repeats in scores:
            self._counted[channel] += 1
            if self._counted[channel] % REPEAT_WINDOW == 0:
                commonest, count = max(repeats.items(), key=itemgetter(1))
                repeats.clear()
                repeats[commonest] = count // 2  # it may be a score that has only just stuck
            repeats[score] = count = repeats.get(score, 0) + 1
            if count > 1:
                symbols[channel] = STUCK if count > MOST_COPIES else UNHEARD
        return symbols

    def _is_repeat(self, entity: Hashable, predicate: str, symbols: bytearray) -> bool:
        """Whether the entity has only just come before these resources, or the query has and none says otherwise."""
        if (seen := (entity, self._served_by[predicate])) in self._entities:
            return True
        self._entities.add(seen)
        if len(self._earlier) >= REMEMBERED_QUERIES:
            self._earlier.clear()
        earlier, self._earlier[entity, predicate] = self._earlier.get((entity, predicate)), bytes(symbols)
        return earlier is not None and all(
            then == now or UNHEARD in (then, now) for then, now in zip(earlier, symbols, strict=True)
        )

    def _test_waiting(self) -> None:
        """Test the queries that wait, in whole groups, up to the first alarm."""
        count = len(self._symbols) // GROUP * GROUP
        symbols = np.frombuffer(b"".join(self._symbols[:count]), np.uint8).reshape(count, -1).astype(np.intp)
        tested, evidence, blamed = self._test.add(np.array(self._predicates[:count]), symbols, self._trusted)
        del self._symbols[:tested], self._predicates[:tested]

        now, guilty = next(self.serials), set(self._names[blamed]) | self._agreement.blame(self.changed)
        doubts = [*zip(self._names, evidence.tolist(), strict=True), *self._agreement.evidence.items()]
        doubted = {name for name, against in doubts if against >= CALM}
        self._trial_left = LONGEST_TRIAL if guilty else self._trial_left - tested
        if self._trial_left <= LONGEST_TRIAL - SHORTEST_TRIAL and len(self.changed) == 1:
            self._trial_left *= all(
                against < ALARM for name, against in doubts if name in self.changed
            )  # no sign of mending
        for name, latest in self._latest.items():
            if name in guilty:
                self.changes.append(Change(name, self._confirmed[name]))
                self._mark([*self.changed, name])
                log.warning("resource %r has changed since it was recorded, and is not used; %s", name, advice([name]))
            elif guilty or name in doubted or (name in self.changed and not self._takes_back):
                continue
            elif name in self.changed:
                next(each for each in reversed(self.changes) if each.resource == name).until = now
                self._confirmed[name] = now
                self._mark([other for other in self.changed if other != name])
                log.warning("resource %r fits its recording again, and is back in use", name)
            else:
                oldest = min(latest) if len(latest) == UNCONFIRMED_RESPONSES else 0
                self._confirmed[name] = max(self._confirmed[name], oldest, now - UNCONFIRMED_QUERIES)

    def _mark(self, changed: list[str]) -> None:
        self.changed, self._trusted = changed, np.array([name not in changed for name in self._names], dtype=bool)
