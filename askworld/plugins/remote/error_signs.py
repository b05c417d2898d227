"""Finding the fields by which a JSON reply with status 200 says that it is no answer."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from askworld.plugins.remote.complaints import CLEAR_OUTAGE, FAILURE, NOT_FOUND, plain_words, tells_of_outage

Role = Literal["error", "success", "partial", "status", "code", "message", "note", "envelope"]

# Field names without case, `_` and `-`.
ROLES: dict[Role, re.Pattern[str]] = {
    "error": re.compile(
        r"(has|is)?(err|errors?|fault|exception)(code|no|id|type|msg|messages?|text|info|description|details?|list)?"
    ),
    "success": re.compile(r"(is)?(success|successful|succeeded|ok)"),
    "partial": re.compile(r"timedout|(is)?partial(results?)?|incomplete(results)?"),
    "status": re.compile(r"(http|response)?status(code|text)?|stat"),
    "code": re.compile(r"(response|result|ret|return)?code|state|result|response"),
    "message": re.compile(r"(status)?(message|msg)|detail"),
    "note": re.compile(r"notes?|notice|info|information|warnings?|reason|remark|messages"),
    "envelope": re.compile(r"meta|metadata|head|header|responseheader"),
}
NO_ERROR = re.compile(r"|0+|200|ok|okay|no|none|null|nil|false|n a|no errors?|success(ful)?")
ALL_WELL = re.compile(
    r"^(1|20[014]|true)$|(?<!not )\b(ok|okay|success\w*|succeeded|done|completed?|finished|ready|found|fetched"
    r"|retrieved|(in)?active|valid|clean|clear|safe|good|no errors?)\b"
)
# A status that may describe the thing asked about, as "unavailable" does a domain, is no error beside a score.
ABOUT_THE_THING = re.compile(r"unavailable|temporary")


class ErrorSign(NamedTuple):
    """A field that tells of an error. `holder` is the object that has it."""

    key: str
    holder: dict[str, Any]

    def words(self) -> str:
        """All that the holder says of the error."""
        said = (value for key, value in self.holder.items() if _role(key) and isinstance(value, str | dict | list))
        return plain_words([value for value in said if value])

    def status(self) -> int | None:
        """The HTTP status that the error would have had, if it gives one."""
        value = self.holder[self.key]
        inner = value[0] if isinstance(value, list) and value else value
        fields = [*(inner.items() if isinstance(inner, dict) else ()), *self.holder.items()]
        return next((status for key, item in fields if _role(key) and (status := _error_status(item))), None)


def error_signs(
    document: object, entered: Iterable[dict[str, Any]] = (), *, empty: bool = False, asked: str = ""
) -> Iterator[ErrorSign]:
    """The signs at the top of a reply, and in the objects that were `entered` on the way to the score.

    Args:
        empty: The results are empty, so that a status must say that all is well.
        asked: The instance, which a message may quote.
    """
    if isinstance(document, dict):
        yield from _signs_in(document, asked, top=True, empty=empty)
    for holder in (*(document[:1] if isinstance(document, list) else ()), *entered):
        if isinstance(holder, dict) and holder is not document:
            yield from _signs_in(holder, asked, top=False, empty=empty)


def _signs_in(holder: dict[str, Any], asked: str, *, top: bool, empty: bool) -> Iterator[ErrorSign]:
    for key, value in holder.items():
        if (role := _role(key)) is None or value is None:
            continue
        if role == "error":
            is_sign = _is_error(value)
        elif role == "success":
            is_sign = value in (False, "false", "False", "0")
        elif role == "partial":
            is_sign = value is True and (top or empty)
        elif isinstance(value, dict):
            if top and role != "note":
                # Only these wrap a report on the call. A `result` holds data.
                yield from _signs_in(value, asked, top=role in ("envelope", "status"), empty=empty)
            continue
        elif role == "envelope" or not (top or empty or role == "status"):
            continue
        else:
            is_sign = _is_bad_news(role, value, asked, top=top, empty=empty)
        if is_sign:
            yield ErrorSign(key, holder)


def _is_bad_news(role: Role, value: object, asked: str, *, top: bool, empty: bool) -> bool:
    """Judge a status or a message. Below the top of a reply these mostly describe the thing asked about."""
    if isinstance(value, bool):
        return top and role == "status" and not value
    if isinstance(value, float) or (isinstance(value, list) and role == "code"):
        return False
    text = str(value)[:500]
    if len(asked) > 2 and role in ("message", "note") and asked in text:
        text = re.sub(rf"(?<!\w){re.escape(asked)}(?!\w)", " ", text)
    return _belies_a_miss(role, text, top) if empty else _belies_a_score(role, text, top)


@lru_cache(1024)
def _belies_a_score(role: Role, text: str, top: bool) -> bool:
    words = plain_words(text)
    if role in ("message", "note"):
        return bool(CLEAR_OUTAGE.search(words))
    if role == "status" and top and not NO_ERROR.fullmatch(words):
        outage = tells_of_outage(words) and not ABOUT_THE_THING.fullmatch(words)
        return bool(outage or FAILURE.search(words) or _error_status(text))
    return words in ("error", "429") or bool(CLEAR_OUTAGE.search(words))


@lru_cache(1024)
def _belies_a_miss(role: Role, text: str, top: bool) -> bool:
    if NO_ERROR.fullmatch(words := plain_words(text)):
        return False
    if tells_of_outage(words) or FAILURE.search(words):
        return True
    must_be_good = top and (role in ("status", "message") or (role == "code" and words.isdigit()))
    return must_be_good and not (ALL_WELL.search(words) or NOT_FOUND.search(words))


def _is_error(value: object, depth: int = 0) -> bool:
    """Services fill the field on success too: with null, false, 0, "none", or an object of those."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return depth > 4 or any(_is_error(item, depth + 1) for item in items)
    # A fraction is a margin of error.
    return bool(value) and not isinstance(value, float) and not NO_ERROR.fullmatch(plain_words(value))


def _error_status(value: object) -> int | None:
    return int(str(value)) if isinstance(value, int | str) and re.fullmatch("[45][0-9][0-9]", str(value)) else None


@lru_cache(4096)
def _role(key: str) -> Role | None:
    name = re.sub(r"[\W_]", "", key.lower())
    return next((role for role, names in ROLES.items() if names.fullmatch(name)), None)
