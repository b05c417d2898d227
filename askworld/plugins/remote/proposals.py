"""Turning what a service returned into proposed values."""

from collections.abc import Callable, Collection, Mapping
from datetime import date, time
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

from askworld.core.errors import PollError
from askworld.core.question import CATEGORIES, Proposal, Question
from askworld.core.resource import Resource

# Whether the results about yes/no predicates are categories and not scores, or the predicates for which they are.
Categories = bool | list[str]


class WithConfidence(NamedTuple):
    """A value or a list of them, with a confidence or a list of them."""

    value: object
    confidence: object


class ProposalReader:
    """Reads the values about one resource's predicates.

    Args:
        categories: The key of that name.
        silent: The texts that mean no opinion, whatever their case.
        check: Raises `PollError` for a text that is no answer. A declared choice is not checked.
    """

    def __init__(
        self,
        resource: Resource,
        categories: Categories,
        silent: Collection[str] = (),
        check: Callable[[str], object] = str,
    ) -> None:
        self._questions, self._categories, self._check = resource.questions, categories, check
        self._silent = {"", *(text.strip().casefold() for text in silent)}

    def question(self, predicate: str) -> Question | None:
        """What the predicate's values answer, or None if results about it are scores."""
        is_category = self._categories if isinstance(self._categories, bool) else predicate in self._categories
        return self._questions.get(predicate, CATEGORIES if is_category else None)

    def is_silent(self, found: object) -> bool:
        """Whether it stands for no opinion."""
        return found.strip().casefold() in self._silent if isinstance(found, str) else found in (None, [], {})

    def read(self, found: object, question: Question) -> list[Proposal] | None:
        """The values in a piece of JSON, or in a list of `WithConfidence`. None if there are none."""
        proposals = []
        for value, confidence in _pairs(found, question):
            if self.is_silent(text := _text(value, question)):
                continue
            if not _is_choice(text, question):
                self._check(text)
            proposals.append(Proposal(text, _confidence(confidence)))
        return proposals or None


def value_settings(**keys: object) -> dict[str, object]:
    """The keys that are set, for `scoring_settings`, so that a yes/no resource keeps its fingerprint."""
    return {key: value for key, value in keys.items() if value}


def _pairs(found: object, question: Question) -> list[WithConfidence]:
    match found:
        case WithConfidence(value, None):
            return _pairs(value, question)
        case WithConfidence(list() as values, confidence):
            confidences = confidence if isinstance(confidence, list) else [confidence] * len(values)
            if len(values) != len(confidences):
                raise PollError("the values and their confidences are lists of different lengths")
            return list(map(WithConfidence, values, confidences))
        case WithConfidence():
            return [found]
        case list():
            return [pair for item in found for pair in _pairs(item, question)]
        case {"value": value, **rest} if not _is_choice("value", question):
            return _pairs(WithConfidence(value, rest.get("confidence")), question)
        case Mapping() if not found or any(_is_choice(key, question) for key in found):
            return [WithConfidence(*item) for item in found.items() if item[1] is not None]
    return [WithConfidence(found, None)]


def _is_choice(text: str, question: Question) -> bool:
    return bool(question.choices) and question.code(text) in question.choices


def _text(value: object, question: Question) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        if question is CATEGORIES or _is_choice(str(value).lower(), question):
            return str(value).lower()
    elif isinstance(value, int | Decimal | date | time | UUID):
        return str(value)
    elif isinstance(value, float):
        if question is CATEGORIES or question.same == "number":
            return str(int(value) if value.is_integer() else value)
        raise PollError('a fraction is a score and no value, unless the predicate has same = "number"')
    what = "an object without the key 'value'" if isinstance(value, dict) else f"a {type(value).__name__}"
    raise PollError(f"a value must be text or a whole number, not {what}")


def _confidence(value: object) -> float | None:
    try:
        return None if value is None else float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        raise PollError(f"a confidence must be a number, and this {type(value).__name__} is none") from None
