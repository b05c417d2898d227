"""Turning whatever a source returns or raises into checked scores, or an error that is safe to show."""

import math
import traceback
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from pathlib import Path

import msgspec
import numpy as np

from askworld.core.answer import Scores
from askworld.core.errors import AskWorldError, PollError, RequestError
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
    """An opinion as finite floats by predicate. Raises `PollError` if it is anything else."""
    if opinion is None:
        return {}
    if request.predicate is not None:
        score = _score(opinion)
        return {} if score is None else {request.predicate: score}
    if not isinstance(opinion, Mapping):
        raise PollError(f"scope 'instance' needs a dict of scores by predicate, not a {type(opinion).__name__}")
    scores = {_name(about): _score(score) for about, score in opinion.items()}
    if not all(map(str.strip, scores)):
        raise PollError("a score is for a predicate whose name is blank")
    return {about: score for about, score in scores.items() if score is not None and resource.serves(about)}


def copied(scores: Scores) -> Scores:
    """Scores of their own, for each answer that a response ends up in, since the caller may change them."""
    return {about: dict(score) if isinstance(score, dict) else score for about, score in scores.items()}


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


def _score(score: object) -> float | dict[str, float] | None:
    if score is None:
        return None
    if isinstance(score, (float, int)) or not isinstance(score, Mapping):
        return _number(score, "score")
    return {_name(signal): _number(value, "score") for signal, value in score.items() if value is not None} or None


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
