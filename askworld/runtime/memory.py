"""The responses that need not be bought again: a resource's cache, and those of the batch that is running."""

import math
from collections.abc import Callable
from typing import Protocol

from cachetools import TTLCache

from askworld.certify.monitor import ChangeMonitor
from askworld.core.answer import Scores
from askworld.core.resource import Resource
from askworld.runtime.clock import running_clock
from askworld.runtime.identity import PollKey
from askworld.runtime.outcome import Outcome, copied

InRange = Callable[[str | None, Scores], bool]  # of a poll's predicate and its response


class ResponseStore(Protocol):
    """Somewhere to keep one resource's responses."""

    def get(self, key: PollKey) -> Scores | None: ...

    def put(self, key: PollKey, scores: Scores) -> None: ...

    def clear(self) -> None: ...


class ResponseCache:
    """The latest `cache_size` responses, each for `cache_seconds`."""

    def __init__(self, resource: Resource) -> None:
        self._scores = TTLCache[PollKey, Scores, float](resource.cache_size, resource.cache_seconds, running_clock())

    def get(self, key: PollKey) -> Scores | None:
        return None if (scores := self._scores.get(key)) is None else copied(scores)

    def put(self, key: PollKey, scores: Scores) -> None:
        self._scores[key] = copied(scores)

    def clear(self) -> None:
        self._scores.clear()


class ResponseMemory:
    """Serves a resource's responses again from `store`, but none that would outlast a fault of the resource."""

    def __init__(self, resource: Resource) -> None:
        self.store: ResponseStore | None = ResponseCache(resource) if resource.cache_size else None
        self._name, self._now = resource.name, running_clock()
        self._monitor: ChangeMonitor | None = None
        self._in_range: InRange = lambda *_: True
        self._changes_seen = 0
        self._doubted_at = -math.inf

    def watch(self, monitor: ChangeMonitor, in_range: InRange) -> None:
        """Serve only what is in range, and nothing from before or during a change."""
        self._monitor, self._in_range = monitor, in_range

    def recall(self, key: PollKey, predicate: str | None) -> Outcome | None:
        assert self.store is not None
        if not self.review() or (scores := self.store.get(key)) is None or not self._in_range(predicate, scores):
            return None
        return Outcome(scores)

    def keep(self, key: PollKey, scores: Scores, sent_at: float) -> None:
        assert self.store is not None
        if self.review() and sent_at > self._doubted_at:
            self.store.put(key, scores)

    def review(self) -> bool:
        """Forget everything if the resource has been found changed. Returns whether it is trusted now."""
        if self._monitor is None or not (changes := self._monitor.changes):
            return True
        news, self._changes_seen = changes[self._changes_seen :], len(changes)
        if self.store is not None and any(change.resource == self._name for change in news):
            self.store.clear()
        elif self._name not in self._monitor.changed:
            return True
        self._doubted_at = self._now()
        return False
