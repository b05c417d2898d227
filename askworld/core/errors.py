"""One exception tree. Every message is a single line that names the cause."""

import difflib
from collections.abc import Iterable


class AskWorldError(Exception):
    """The base of everything that AskWorld raises on purpose."""


class DataError(AskWorldError):
    """A table, recording or knowledge base is malformed, too large, or too small to learn from."""


class ConfigError(AskWorldError):
    """A resource or `askworld.toml` is declared wrongly, or does not fit the model."""


class PluginError(AskWorldError):
    """A plugin is unknown or cannot be loaded."""


class ModelError(AskWorldError):
    """A model cannot be read, built or converted."""


class QueryError(AskWorldError, ValueError):
    """A query or its budget makes no sense."""


class PollError(AskWorldError):
    """Raised by a source to fail one poll. Its message goes into the answer's trace, so it must hold no secret.

    Args:
        retry: The failure may pass, as a 503 does.
        retry_after: The same, and no query is to call the resource for this many seconds.
        refused_request: The request was refused for its own content, as by a 400, while others may be answered. The
            call is not held against the resource.
        maybe_miss: The reply may be how this source says that it knows nothing, which its settings do not declare.
        rate_limited: The service asks for fewer calls, as by a 429. Without `retry_after`, calls back off.
        price: What the failed call was billed, such as 0 if it never left. By default it costs what was reserved.
        adapted: The source has learnt from this failure and will ask differently, so trying again uses up no retry.
    """

    def __init__(
        self,
        message: str,
        *,
        retry: bool = False,
        retry_after: float | None = None,
        refused_request: bool = False,
        maybe_miss: bool = False,
        rate_limited: bool = False,
        price: float | None = None,
        adapted: bool = False,
    ) -> None:
        super().__init__(message)
        self.retry = retry or adapted or rate_limited or retry_after is not None
        self.retry_after = retry_after
        self.refused_request = refused_request
        self.maybe_miss = maybe_miss
        self.rate_limited = rate_limited
        self.price = price
        self.adapted = adapted


class RequestError(PollError):
    """A request that a source cannot send, such as one that lacks a field. It says nothing of the source's health."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among the known ones, with the likeliest fix."""
    names = sorted(known)
    if close := difflib.get_close_matches(name, names, n=1):
        return f"unknown {what} {name!r}; did you mean {close[0]!r}?"
    return f"unknown {what} {name!r}; known: {listed(names) or 'none'}"


def listed(names: Iterable[str], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    shown = [name if name.isprintable() else repr(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")
