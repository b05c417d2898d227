"""Recent responses, kept to make repeats free."""

from collections import OrderedDict
from collections.abc import Hashable

from askworld.core.answer import Scores


class Cache:
    """Keeps the `size` responses that were used last, each for `seconds`."""

    def __init__(self, size: int, seconds: float) -> None:
        self._size, self._seconds = size, seconds
        self._kept: OrderedDict[Hashable, tuple[float, Scores]] = OrderedDict()

    def get(self, key: Hashable, now: float) -> Scores | None:
        kept = self._kept.get(key)
        if kept is None or now >= kept[0]:
            return None
        self._kept.move_to_end(key)
        return copied(kept[1])

    def put(self, key: Hashable, scores: Scores, now: float) -> None:
        self._kept[key] = now + self._seconds, copied(scores)
        self._kept.move_to_end(key)
        if len(self._kept) > self._size:
            self._kept.popitem(last=False)


def copied(scores: Scores) -> Scores:
    """Scores end up in answers, which their owners may change."""
    return {about: dict(score) if isinstance(score, dict) else score for about, score in scores.items()}
