"""What a service's own words about a failure mean for the poll."""

import re

from askworld.core.errors import PollError
from askworld.plugins.remote.secrets import Secrets

PASSING = re.compile(
    r"rate ?limit|quota|too many (requests|calls)|throttl|(query|request|usage|call) limit|limit (exceeded|reached)"
    r"|exhausted|try again|retry|slow down|\bbusy|overload|time(d )?out|unavailable|maintenance|temporar"
    r"|(internal|server|upstream|backend) error|\b(pending|queued|processing|in progress|loading)\b"
)
# Waiting a moment cures none of these, and no other request would fare better.
ACCOUNT = re.compile(
    r"\b(api|access|subscription) ?(key|token)|(invalid|expired|missing|bad) (key|token)|(key|token) (is )?(invalid"
    r"|expired|revoked)|unauthori[sz]ed|unauthenticated|credentials|\bcredit(s| balance)|billing|subscription"
    r"|insufficient (quota|funds|balance)|(daily|monthly) (\w+ )?(limit|quota)"
)
RATE_LIMIT = re.compile(r"rate ?limit|too many (requests|calls)|throttl|slow down|over query limit|resource exhausted")
NO_CREDIT = re.compile(r"insufficient (quota|funds|balance|credit)|credit balance")
FAILURE = re.compile(r"error|\bfail|exception|denied|forbidden|exceeded|invalid request|bad request|\b(notok|nok|ko)\b")
# For text that may well be about something else, as beside a score or from a model.
CLEAR_OUTAGE = re.compile(
    r"(quota|limit|credits) ((?!nearly|almost|will)\w+ ){0,2}(exceeded|reached|exhausted)|rate limited|try again"
    r"|(exceeded|reached) (your|the|its) (\w+ ){0,2}(quota|limit)|too many requests|invalid (api )?key"
    r"|(service|temporarily) unavailable|(internal|server) error"
)
# All of a text that stands where a value should.
BARE_ERROR = re.compile(
    r"error( \d+)?|([45]\d\d )?(unauthori[sz]ed|forbidden|(access|request) denied|bad (request|gateway))"
    r"|(invalid|incorrect|missing|expired) (api |access )?(key|token)( provided.*)?|insufficient (quota|credits?)"
    r"|over query limit|(request |gateway )time(d )?out"
)
NOT_FOUND = re.compile(
    r"not ?(found|listed|known|exist)|\b(no|zero|0) (\w+ )?(result|match|record|data|hit|entr|item|row|content|such)"
    r"|\bno .*\bfound|nothing|\b(miss|empty|unknown|unlisted|unmatched)\b"
)


def plain_words(value: object) -> str:
    """The start of a text or a JSON value in small letters, with codes such as `OVER_QUERY_LIMIT` split into words."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(value)[:2000])
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def check_is_value(text: str, secrets: Secrets, *, by_words: bool = True) -> None:
    """Raise `PollError` if a text that came in a value's place holds a key, or `by_words` is an error message."""
    words = plain_words(text)
    is_error = CLEAR_OUTAGE.search(words) or BARE_ERROR.fullmatch(words) or text.lstrip().lower().startswith("error:")
    if (by_words and is_error) or secrets.are_in(text):
        raise PollError(f"the reply is an error and no value: {secrets.explanation(text)}", retry=may_pass(words))


def may_pass(words: str) -> bool:
    return bool(PASSING.search(words)) and not ACCOUNT.search(words)


def tells_of_outage(words: str) -> bool:
    """Whether they are about the service or the account, and so not about one request."""
    return bool(PASSING.search(words) or ACCOUNT.search(words))
