"""The values in a recording's tables, numbered and ranked."""

from collections.abc import Mapping

import numpy as np

from askworld.core.arrays import Floats, Ints
from askworld.core.question import CATEGORIES, MOST_PROPOSALS, NO_VALUE, Question, check_length


class ValueNumbers(dict[tuple[str, str], int]):
    """Gives each (predicate, text) its place in `texts` and `codes`. Raises `ConfigError` for one that has no code."""

    def __init__(self, questions: Mapping[str, Question]) -> None:
        self._questions = questions
        self.texts, self.codes = [""], [NO_VALUE]

    def __missing__(self, key: tuple[str, str]) -> int:
        predicate, text = key
        if not text.strip():
            return self.setdefault(key, 0)
        check_length(text)
        self.codes.append(self._questions.get(predicate, CATEGORIES).code(text))
        self.texts.append(text)
        return self.setdefault(key, len(self.texts) - 1)


def ranked(response: Ints, code: Ints, confidence: Floats) -> tuple[Ints, Ints]:
    """Which proposals to keep, and the rank of each in its `response`: surest first, and else in their order.

    Where a response lists one value twice, the later counts.
    """
    order = np.lexsort((code, response))
    last = (np.diff(response[order], append=-1) != 0) | (np.diff(code[order], append=-1) != 0)
    kept = np.sort(order[last])
    kept = kept[np.lexsort((-confidence[kept], response[kept]))]
    rank = np.arange(len(kept)) - response[kept].searchsorted(response[kept])
    return kept[rank < MOST_PROPOSALS], rank[rank < MOST_PROPOSALS]
