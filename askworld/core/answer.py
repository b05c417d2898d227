"""An answer, with the trace of the polls behind it."""

from typing import Any, Literal, NamedTuple

import msgspec

from askworld.core.query import Limits
from askworld.core.question import Proposal
from askworld.core.status import PollStatus

Verdict = Literal["yes", "no", "answered", "unknown"]
Reason = Literal["settled", "deadline", "budget", "no response", "uncertified", "bad row"]
Hindrance = Literal["failing", "busy", "total spend", "changed"]

# The `error` of a poll whose response arrived, and was not used.
OUTSIDE_RANGE = "its response is outside what was recorded"
SET_ASIDE = "the resource has changed; this poll only tested whether it is back"

# By predicate: one number, one for each named signal, or the values proposed, surest first.
Scores = dict[str, float | dict[str, float] | list[Proposal]]


class Candidate(NamedTuple):
    """A possible answer to a choice or an open question, and the probability that it is right."""

    value: str
    probability: float


class PollTrace(msgspec.Struct, omit_defaults=True, gc=False):
    """One attempt at a poll.

    Attributes:
        predicate: What the resource was asked about; None for scope `instance`.
        started: Seconds from the start of the query.
        price: What it cost. A cache hit or a shared call costs 0.
        scores: By predicate. An `ok` poll with none had no opinion.
        error: Why it failed.
        refused_request: It failed for the request's own content, and not for the resource's health.
        maybe_miss: It failed on a reply that may be a miss, of a form that the resource does not declare.
    """

    resource: str
    predicate: str | None
    status: PollStatus
    started: float
    seconds: float
    price: float
    scores: Scores
    error: str | None = None
    refused_request: bool = False
    maybe_miss: bool = False

    def unused(self) -> "PollTrace":
        """The same attempt, shown as one that was paid for but that no verdict rests on."""
        return msgspec.structs.replace(self, status="cancelled", scores={}) if self.status == "ok" else self


class QueryResult(msgspec.Struct, gc=False):
    """How the polling for a query ended. A `VerdictMaker` turns it into an `Answer`."""

    instance: str
    predicate: str
    belief: float
    responded: bool
    reason: Reason
    spent: float
    seconds: float
    polls: list[PollTrace]
    unavailable: dict[str, Hindrance] | None = None
    limits: Limits = msgspec.field(default_factory=Limits)  # those that it really ran under
    failed: list[str] | None = None  # the resources that failed or hung, through no fault of this query's
    entity: int | None = None  # the same for copies under other ids, if the fields can tell
    serial: int = 0  # from the `ChangeMonitor`, in order of ending
    candidates: list[Candidate] | None = None  # likeliest first; None for yes/no

    @property
    def degraded(self) -> bool:
        """Whether it had to do without a resource."""
        return bool(self.unavailable or self.failed)


class Answer(msgspec.Struct, omit_defaults=True, gc=False):
    """What came of one query.

    Attributes:
        verdict: "yes" or "no"; "answered" for a choice or an open value; or "unknown".
        value: The answer: its text, or for yes/no True or False. None if it is unknown.
        probability: P(yes); for a choice or an open value, that the leading candidate is right.
        candidates: For a choice or an open value: up to five, likeliest first, even if the value is unknown.
        reason: Why the polling ended, or why the verdict is unknown.
        polls: Every attempt at a poll, in order of launch.
        base_rate: The share of true queries that the verdict assumes.
        note: Why a precision could not be certified, or what is wrong with a batch's row.
        unavailable: The resources that it had to do without, and why.
    """

    instance: str
    predicate: str
    verdict: Verdict
    value: bool | str | None
    probability: float
    reason: Reason
    spent: float
    seconds: float
    polls: list[PollTrace]
    base_rate: float | None = None
    note: str | None = None
    unavailable: dict[str, Hindrance] | None = None
    candidates: list[Candidate] = []

    def to_dict(self) -> dict[str, Any]:
        """The answer as plain JSON values."""
        plain: dict[str, Any] = msgspec.to_builtins(self)
        return plain


def likelier_side(probability: float, responded: bool) -> Verdict:
    """The verdict before any precision is asked of it."""
    if not responded:
        return "unknown"
    return "yes" if probability > 0.5 else "no"
