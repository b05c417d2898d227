"""How a source tells the runtime that the call it is making has left for the server."""

from collections.abc import Callable
from contextvars import ContextVar

# Set for each call to a source that `tells_departure`.
on_departure: ContextVar[Callable[[], None]] = ContextVar("on_departure", default=lambda: None)


def depart() -> None:
    """Say that the current call is being sent. Until then it costs nothing."""
    on_departure.get()()
