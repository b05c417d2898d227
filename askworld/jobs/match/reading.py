"""Reading responses into the arrays that a match learns from."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache

from askworld.core.answer import Scores
from askworld.core.errors import DataError
from askworld.core.question import CATEGORIES, NO_VALUE, YES, Question
from askworld.core.reference import said
from askworld.matching.evidence import NO, READINGS

OWN = "", ""  # the reading that every source has room for: its score or surest value about the row's own predicate
VALUES_KEPT = 2


class ResponseReader:
    """Gives each of a source's other readings a slot when it first comes, while there is room."""

    def __init__(self, reference: str, questions: Mapping[str, Question]) -> None:
        self._reference, self.questions = reference, questions
        self._slots = defaultdict[str, dict[tuple[str, str], int]](lambda: {OWN: 0})
        self.code = lru_cache(10_000)(lambda about, text: questions.get(about, CATEGORIES).code(text))

    def readings(self, source: str, predicate: str, scores: Scores) -> Iterator[tuple[int, int, float]]:
        """The slot, code and number of each. What a response says of other predicates counts if it has no more."""
        slots = self._slots[source]
        for about in [predicate] if predicate in scores else scores:
            score, name = scores[about], "" if about == predicate else about
            if isinstance(score, list):
                found = [
                    (" " * rank, self.code(about, each.value), 1.0 if each.confidence is None else each.confidence)
                    for rank, each in enumerate(score[:VALUES_KEPT])
                ]
            else:
                signals = score.items() if isinstance(score, dict) else [("", score)]
                found = [(signal, NO_VALUE, number) for signal, number in signals]
            for signal, code, number in found:
                if (name, signal) in slots or len(slots) < READINGS:
                    yield slots.setdefault((name, signal), len(slots)), code, number

    def answer(self, predicate: str, scores: Scores) -> int:
        """The code of what the reference said. Raises `DataError` if that is no answer."""
        try:
            answer = said(scores, predicate, predicate in self.questions)
        except DataError as error:
            raise DataError(f"the reference {self._reference!r} {error}") from None
        if isinstance(answer, str):
            return int(self.code(predicate, answer))
        return NO_VALUE if answer is None else YES if answer else NO
