"""Telling whether a JSON API's reply is an answer, a miss, or neither."""

import json
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from askworld.core.errors import PollError
from askworld.core.resource import Request
from askworld.plugins.remote.complaints import FAILURE, NOT_FOUND, plain_words, tells_of_outage
from askworld.plugins.remote.error_signs import ErrorSign, error_signs
from askworld.plugins.remote.json_paths import JsonPath, Node, PathWalk
from askworld.plugins.remote.proposals import ProposalReader, WithConfidence
from askworld.plugins.remote.responses import HttpResponse
from askworld.plugins.remote.templates import map_leaves

CONDITIONS = "miss_if = \"status == 'not_found'\""


class ReplyForm:
    """The form of one API's replies. The arguments are the keys of `Http`."""

    def __init__(
        self,
        score: str | Mapping[str, Any],
        confidence: str | Mapping[str, str] | None,
        miss_if: str | None,
        error_if: str | None,
        optional_keys: Collection[str],
    ) -> None:
        self._read: set[str] = set()
        self._score_text = str(score)
        self._paths = map_leaves(score, str, self._score_path)
        self._confidence = map_leaves(confidence, str, partial(JsonPath, "confidence"))
        self._miss_if = None if miss_if is None else JsonPath("miss_if", miss_if)
        self._error_if = None if error_if is None else JsonPath("error_if", error_if)
        self._optional = frozenset(optional_keys)

    def found_in(self, reply: HttpResponse, request: Request, proposals: ProposalReader) -> object:
        """What the score's paths lead to, or None for a miss. Raises `PollError` if the reply is neither.

        A value comes with its confidence.
        """
        document = reply.json()
        self._check_declared_error(reply, document)
        walk = PathWalk(document, self._optional)
        found = map_leaves(self._paths, JsonPath, walk.follow)
        signs = [] if self._error_if else self._signs(document, walk, found, request.instance)
        if self._is_declared_miss(document, signs):
            return None
        if signs:
            raise _reported(reply, signs[0])
        if (step := walk.dead_end()) is not None:
            raise _other_shape(reply, step, document)
        if walk.misfit is not None:
            raise walk.misfit
        if self._confidence is None:
            return found

        def joined(about: str, value: object) -> object:
            if proposals.question(about) is None or proposals.is_silent(value):  # a miss needs no confidence
                return value
            return WithConfidence(value, self._confidence_of(about, document))

        if request.predicate is not None:
            return joined(request.predicate, found)
        return {about: joined(about, value) for about, value in found.items()} if isinstance(found, dict) else found

    def raise_if_error(self, reply: HttpResponse) -> None:
        """Raise `PollError` if a reply in which no score is to be found tells of an error."""
        self._check_declared_error(reply, reply.json())
        if failure := self.error_around(reply, empty=True):
            raise failure

    def error_around(self, reply: HttpResponse, *, empty: bool) -> PollError | None:
        """The error that the top of a reply tells of, by the built-in signs. `empty` is whether it has no score."""
        sign = None if self._error_if else next(error_signs(reply.json(), empty=empty), None)
        return None if sign is None else _reported(reply, sign)

    def _confidence_of(self, predicate: str, document: object) -> object:
        """One that is missing fails the poll, since a value without a confidence counts as sure."""
        path = self._confidence.get(predicate) if isinstance(self._confidence, dict) else self._confidence
        if not isinstance(path, JsonPath):
            return None
        walk = PathWalk(document, self._optional)
        found = walk.follow(path)
        if walk.misfit is not None or walk.dead_end() is not None:
            raise PollError(
                f"the reply has a value but no {path.text!r}; correct key 'confidence', or set optional_keys"
            )
        return found.get(predicate) if isinstance(found, dict) else found

    def _check_declared_error(self, reply: HttpResponse, document: object) -> None:
        if self._error_if is not None and self._error_if.holds(document):
            raise reply.reported_failure("the reply is an error, by key 'error_if'", plain_words(document))

    def _score_path(self, text: str) -> JsonPath:
        path = JsonPath("score", text)
        self._read |= path.names
        return path

    def _is_declared_miss(self, document: object, signs: list[ErrorSign]) -> bool:
        if self._miss_if is None or not self._miss_if.holds(document):
            return False
        # A condition such as "!results" is true of errors too, so it overrules one only by naming its field.
        return not signs or any(sign.key in self._miss_if.names for sign in signs)

    def _signs(self, document: object, walk: PathWalk, found: object, instance: str) -> list[ErrorSign]:
        empty = walk.met_empty or _is_nothing(found)
        signs = error_signs(document, walk.entered.values(), empty=empty, asked=instance)
        return [sign for sign in signs if not self._is_data(sign, found)]

    def _is_data(self, sign: ErrorSign, found: object) -> bool:
        """A field that the score reads is data, unless a path like `status == 'listed'` would score an error's text."""
        if sign.key not in self._read:
            return False
        value = sign.holder[sign.key]
        if not isinstance(value, str) or value in self._score_text or found == value:
            return True
        if isinstance(found, dict) and value in found.values():
            return True
        words = plain_words(value)
        return not (tells_of_outage(words) or FAILURE.search(words))


def _is_nothing(found: object) -> bool:
    return all(map(_is_nothing, found.values())) if isinstance(found, dict) else found is None


def _reported(reply: HttpResponse, sign: ErrorSign) -> PollError:
    words = sign.words()
    message = (
        f"the reply's {sign.key!r} tells of an error; if such a reply is a miss, declare it, as in"
        f" miss_if = \"{sign.key} == 'not found'\"; if it is an answer, declare what errors are with error_if"
    )
    failure = reply.reported_failure(message, words, sign.status())
    failure.maybe_miss = not tells_of_outage(words) and (not words or bool(NOT_FOUND.search(words)))
    return failure


def _other_shape(reply: HttpResponse, step: Node, document: object) -> PollError:
    if step["type"] == "field":
        name = step["value"]
        problem, fix = f"has no {name!r}", f"optional_keys = [{json.dumps(name)}] or {CONDITIONS}"
    else:
        problem, fix = "lacks a list or an object that key 'score' goes through", CONDITIONS
    message = (
        f"the reply {problem}, and does not look like a miss; correct key 'score', or declare this API's misses"
        f' with {fix}, and its errors with error_if = "code > `0`"'
    )
    if isinstance(document, str):
        return reply.reported_failure(message, plain_words(document))
    return PollError(message, maybe_miss=True)
