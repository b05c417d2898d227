"""One request on its way to a source."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from askworld.core.resource import Request
from askworld.runtime.identity import PollKey
from askworld.runtime.pending_poll import PendingPoll


class Running(Protocol):
    """The work that a call has set off: a `SourceTask`, or the `Batch` that it is part of."""

    def cancel(self) -> None: ...

    def cancel_later(self, seconds: float) -> None: ...


@dataclass(slots=True, eq=False)
class Call:
    """One call to a source, shared by the `polls` that ask the same thing while it is out. The first of them pays."""

    key: PollKey
    request: Request
    ceiling: float
    polls: list[PendingPoll]
    on_end: Callable[["Call", object], None]
    queued: bool = True  # until the limiter lets it go
    task: Running | None = None
    sent_at: float = math.inf
    is_probe: bool = False  # it tests whether a failing resource is back
    in_transit: asyncio.TimerHandle | None = None
    leader: PendingPoll | None = None  # the first poll of the batch that it left in

    def end(self, result: object) -> None:
        """Hand over what the source returned or raised."""
        self.on_end(self, result)

    def blamed(self, poll: PendingPoll) -> int:
        """The query to count a failure against. A batch fails once, however many queries it serves."""
        return (self.leader or poll).owner.number
