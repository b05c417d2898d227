"""An HTTP response, and the error that it stands for if it is no answer."""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from http.client import responses
from typing import Any, NamedTuple

from askworld.core.errors import PollError
from askworld.plugins.remote.complaints import ACCOUNT, NO_CREDIT, RATE_LIMIT, may_pass, plain_words, tells_of_outage
from askworld.plugins.remote.secrets import Secrets

RETRY_STATUSES = {408, 425, 429, *range(500, 600)} - {501, 505}
REFUSAL_STATUSES = {400, 404, 410, 413, 414, 422, 431, 451}  # about one request's content
UNFINISHED = {202: "the answer is not ready", 206: "the answer is partial"}
# Google's RetryInfo, as "5s" or as {"seconds": 5}. A gateway may pass it on inside a string.
RETRY_DELAY = re.compile(rb'retry_?delay[\\"\s]*:[\\"\s{]*(?:seconds[\\"\s:]*)?(\d+(?:\.\d+)?)(?![\d.]*m)', re.I)
# The fields of an error that explain it, or hold others that do. Any other may be a copy of the request.
EXPLAINING = re.compile(r"(error|status)?_?(errors?|message|msg|details?|description|reason|code)|title|loc|raw", re.I)
WRAPPING = {"choices", "metadata", "meta"}


class ServiceError(PollError):
    """A failure that the service itself reported, so that it has delivered nothing."""


class HttpResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes
    secrets: Secrets

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300 and self.status not in UNFINISHED

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise PollError("the response is not JSON") from None

    def document(self) -> Any:
        """The body as JSON, or else as text."""
        try:
            return self.json()
        except PollError:
            return self.body.decode(errors="replace")

    def explanation(self) -> str:
        """What the service says went wrong. It may hold a secret."""
        document = self.document()
        if isinstance(document, str) and document.lstrip().startswith("<"):  # a web page
            return ""
        return "; ".join(dict.fromkeys(_explaining_texts(document)))

    def failure(self, detail: str = "") -> PollError:
        """The error for this status."""
        if 300 <= self.status < 400:
            detail = "redirects are not followed, so give the final URL"
        detail = UNFINISHED.get(self.status, detail)
        message = f"HTTP {self.status} {responses.get(self.status, '')}".strip() + (f": {detail}" if detail else "")
        if self.status in UNFINISHED:  # a Retry-After here is about this one answer, and must hold up no other
            return PollError(message, retry=True)
        message, wait = self._explained(message), self._asked_wait()
        words = plain_words(self.body[:2000].decode(errors="replace"))
        if self.status == 429 or (self.status == 403 and wait is not None):
            return _rate_limited(message, wait, passes=not NO_CREDIT.search(words))
        if self.status in RETRY_STATUSES:
            return ServiceError(message, retry=True, retry_after=wait)
        # Some services answer a bad key or an empty account with a 400.
        of_account = self.status == 400 and ACCOUNT.search(words)
        return ServiceError(message, refused_request=self.status in REFUSAL_STATUSES and not of_account)

    def reported_failure(self, message: str, words: str, status: int | None = None) -> PollError:
        """The error for a failure that came with status 200, from the service's own words and status for it."""
        message, wait = self._explained(message), self._asked_wait()
        passes = may_pass(words) or (status in RETRY_STATUSES and not ACCOUNT.search(words))
        if status == 429 or (passes and RATE_LIMIT.search(words)):
            # Gemini speaks of billing even where the quota is for one minute, but then it gives a delay.
            return _rate_limited(message, wait, passes=passes or (wait is not None and not NO_CREDIT.search(words)))
        if passes:
            return ServiceError(message, retry=True, retry_after=wait)
        return ServiceError(message, refused_request=status in REFUSAL_STATUSES and not tells_of_outage(words))

    def _explained(self, message: str) -> str:
        said = self.secrets.explanation(self.explanation())
        return f"{message} (the service says: {said})" if said else message

    def _asked_wait(self) -> float | None:
        if (milliseconds := _seconds_to_wait(self.headers.get("Retry-After-Ms", ""))) is not None:
            return milliseconds / 1000
        if (seconds := _seconds_to_wait(self.headers.get("Retry-After", ""))) is not None:
            return seconds
        in_body = RETRY_DELAY.search(self.body)
        return _seconds_to_wait(in_body[1].decode()) if in_body else None


def _rate_limited(message: str, wait: float | None, *, passes: bool) -> PollError:
    """No service bills for a call that it turned away."""
    failure = ServiceError(message, retry_after=wait if passes else None, rate_limited=True, price=0.0)
    failure.retry = passes
    return failure


def _explaining_texts(value: object, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str) and value.strip():
        yield value
    elif isinstance(value, list) and depth < 6:
        for item in value[:4]:
            yield from _explaining_texts(item, depth + 1)
    elif isinstance(value, dict) and depth < 6:
        for key, item in value.items():
            if key in WRAPPING or EXPLAINING.fullmatch(key):
                yield from _explaining_texts(item, depth + 1)


def _seconds_to_wait(retry_after: str) -> float | None:
    """Read a Retry-After header, which is a number of seconds or a date."""
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
