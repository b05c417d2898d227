"""One request on its way to a source."""

import asyncio
import math
from dataclasses import dataclass

from askworld.core.resource import Request
from askworld.runtime.batching import BatchItem
from askworld.runtime.identity import PollKey
from askworld.runtime.limiter import Send
from askworld.runtime.pending_poll import PendingPoll
from askworld.runtime.runner import SourceTask


@dataclass(slots=True, eq=False)
class Call:
    """One call to a source, shared by the `polls` that ask the same thing while it is out. The first of them pays."""

    key: PollKey
    request: Request
    ceiling: float
    polls: list[PendingPoll]
    queued: Send | None = None  # its place in the limiter's queue
    task: SourceTask | BatchItem | None = None
    sent_at: float = math.inf
    is_probe: bool = False  # it tests whether a failing resource is back
    in_transit: asyncio.TimerHandle | None = None
    leader: PendingPoll | None = None  # the first poll of the batch that it left in

    def blamed(self, poll: PendingPoll) -> int:
        """The query to count a failure against. A batch fails once, however many queries it serves."""
        return (self.leader or poll).owner.number
