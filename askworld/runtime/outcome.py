"""Turning whatever a source returns or raises into checked scores, or an error that is safe to show."""

import math
import traceback
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Integral, Real
from pathlib import Path

import msgspec
import numpy as np

from askworld.core.answer import Scores
from askworld.core.errors import AskWorldError, PollError, RequestError
from askworld.core.question import CATEGORIES, LONGEST_VALUE, MOST_PROPOSALS, NUMBER, Proposal, Question
from askworld.core.resource import Priced, Request, Resource

PACKAGE = str(Path(__file__).parents[1])
NUMBERS = (float, int, Real, Decimal, np.bool_)  # the commonest first, as a check for `Real` is slow


class Outcome(msgspec.Struct, frozen=True, gc=False):
    """What came of one call."""

    scores: Scores
    error: str | None = None
    price: float | None = None  # if the source reported one
    retry: bool = False
    retry_after: float | None = None
    refused_request: bool = False  # unfit to send, or refused for its content: that says nothing about the resource
    maybe_miss: bool = False  # the reply may be a miss of a form that the source was not told of
    rate_limited: bool = False  # the service asks for fewer calls
    adapted: bool = False  # the source will ask differently, so another attempt uses up no retry

    @classmethod
    def of(cls, result: object, request: Request, resource: Resource) -> "Outcome":
        """From what a source returned, or the exception that it raised."""
        if isinstance(result, BaseException):
            return cls._of_error(result)
        try:
            if isinstance(result, Priced):
                return cls(checked(result.opinion, request, resource), price=max(0.0, _number(result.price, "price")))
            # Another process may have checked it already.
            return result if isinstance(result, Outcome) else cls(checked(result, request, resource))
        except Exception as error:
            return cls._of_error(error)

    @classmethod
    def _of_error(cls, error: BaseException) -> "Outcome":
        if isinstance(error, RequestError):
            return cls({}, str(error), price=0.0, refused_request=True)
        if isinstance(error, PollError):
            price: object = error.price
            return cls(
                {},
                str(error),
                price=float(price) if isinstance(price, Real | Decimal) and 0 <= float(price) < math.inf else None,
                retry=error.retry,
                retry_after=float(error.retry_after) if isinstance(error.retry_after, Real) else None,
                refused_request=error.refused_request or error.adapted,
                maybe_miss=error.maybe_miss,
                rate_limited=error.rate_limited,
                adapted=error.adapted,
            )
        return cls({}, describe(error), retry=isinstance(error, ConnectionError | TimeoutError))


def checked(opinion: object, request: Request, resource: Resource) -> Scores:
    """An opinion by predicate, as finite floats or ranked values. Raises `PollError` if it is anything else."""
    if opinion is None:
        return {}
    if request.predicate is not None:
        score = _score(opinion, resource.questions.get(request.predicate))
        return {} if score is None else {request.predicate: score}
    if not isinstance(opinion, Mapping):
        raise PollError(f"scope 'instance' needs a dict of scores by predicate, not a {type(opinion).__name__}")
    scores = {_name(about): _score(score, resource.questions.get(about)) for about, score in opinion.items()}
    if not all(map(str.strip, scores)):
        raise PollError("a score is for a predicate whose name is blank")
    return {about: score for about, score in scores.items() if score is not None and resource.serves(about)}


def copied(scores: Scores) -> Scores:
    """Scores of their own, for each answer that a response ends up in, since the caller may change them."""
    return {about: score if isinstance(score, float) else score.copy() for about, score in scores.items()}


def describe(error: BaseException) -> str:
    """An exception's type, and the line of the source that led to it. Its text may hold a secret, such as a URL."""
    if isinstance(error, AskWorldError):
        return str(error)
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    theirs = [(file, line) for file, line in frames if not file.startswith(PACKAGE)]
    if not theirs:
        return type(error).__name__
    file, line = next(place for place in reversed(theirs) if place[0] == theirs[0][0])
    return f"{type(error).__name__} at {Path(file).name}:{line}"


def _score(score: object, question: Question | None) -> float | dict[str, float] | list[Proposal] | None:
    if score is None:
        return None
    if question is None and isinstance(score, (float, int)):
        return _number(score, "score")
    if question is None and isinstance(score, str) and NUMBER.fullmatch(score.strip()):
        raise PollError("a score must be a number, not a str; wrap it in `Proposal` if it names a category")
    if question is not None or isinstance(score, (str, Proposal, list, tuple)):
        return _ranked(score if isinstance(score, (list, tuple)) else [score], question or CATEGORIES) or None
    if not isinstance(score, Mapping):
        return _number(score, "score")
    return {_name(signal): _number(value, "score") for signal, value in score.items() if value is not None} or None


def _ranked(values: Sequence[object], question: Question) -> list[Proposal]:
    """The surest of the different values, in order."""
    proposals = [
        proposal for value in values if value is not None and (proposal := _proposal(value, question)).value.strip()
    ]
    if len(proposals) < 2 and not callable(question.same):  # which must see it now, while it can still fail the poll
        return proposals
    proposals.sort(key=lambda proposal: -1 if proposal.confidence is None else -proposal.confidence)
    different: dict[str, Proposal] = {}
    for proposal in proposals:
        if len(different) < MOST_PROPOSALS:
            different.setdefault(question.key(proposal.value), proposal)
    return list(different.values())


def _proposal(given: object, question: Question) -> Proposal:
    value, confidence = (given.value, given.confidence) if isinstance(given, Proposal) else (given, None)
    if not isinstance(value, str):
        value = _number_as_text(value, question)
    if len(value) > LONGEST_VALUE:
        raise PollError(f"a value has {len(value):,} characters; the limit is {LONGEST_VALUE:,}", refused_request=True)
    text = value.encode(errors="replace").decode().replace("\0", "")  # so that any file can hold it
    return Proposal(text, None if confidence is None else _number(confidence, "confidence"))


def _number_as_text(value: object, question: Question) -> str:
    """A whole number has one spelling. A float is more likely a score, or a confidence that was not wrapped."""
    is_whole = isinstance(value, Integral | Decimal) and not isinstance(value, bool) and question is not CATEGORIES
    if is_whole or (question.same == "number" and isinstance(value, float) and math.isfinite(value)):
        return str(value)
    raise PollError(f"a value must be text or a `Proposal`, not a {type(value).__name__}")


def _number(value: object, what: str) -> float:
    if not isinstance(value, NUMBERS):
        raise PollError(f"a {what} must be a number, not a {type(value).__name__}")
    if not math.isfinite(number := float(value)):
        raise PollError(f"a {what} must be finite, not {number}")
    return number


def _name(key: object) -> str:
    if not isinstance(key, str):
        raise PollError(f"scores must be named by text, not by a {type(key).__name__}")
    return str(key)
