"""What becomes of a call that has left, once no poll waits for it."""

import asyncio

from askworld.core.resource import Source
from askworld.runtime.call import Call
from askworld.runtime.clock import wait_at_most
from askworld.runtime.runner import GRACE

LONGEST_PROBE = 10.0
LONGEST_HEARING = 60.0
LAST_HEARING = 10.0  # how long the end of a job or a world waits for real prices
TIME_TO_LEAVE = 0.25


class UnawaitedCalls:
    """Cancels each such call, at once or after what it can still show: its price, its response, or a free slot."""

    def __init__(self, source: Source, *, holds_slots: bool, in_thread: bool) -> None:
        self._source, self._holds_slots, self._in_thread = source, holds_slots, in_thread
        self.has_seen_price = False
        self.keeps_responses = False  # so that one which was paid for is worth having
        self._heard: set[Call] = set()
        self._silence = asyncio.Event()

    def stop(self, call: Call, now: float, *, cancel: bool) -> None:
        """With `cancel`, the caller has gone, and only a real price is waited for."""
        assert call.task is not None
        on_server = self._source.outlives_cancel
        if (on_server or self._in_thread) and (self.has_seen_price or self._source.reports_prices()):
            self._heard.add(call)
            call.task.cancel_later(LONGEST_HEARING)
        elif cancel:
            call.task.cancel()
        elif call.is_probe:  # only its response can show that the resource is slow rather than down
            call.task.cancel_later(LONGEST_PROBE)
        elif (on_server and self._holds_slots) or (self.keeps_responses and call.ceiling):
            call.task.cancel_later(GRACE)
        elif on_server and (left := call.sent_at + TIME_TO_LEAVE - now) > 0:
            call.task.cancel_later(left)  # it is charged, so it must not be cut off while it connects
        else:
            call.task.cancel()

    def ended(self, call: Call) -> None:
        self._heard.discard(call)
        if not self._heard:
            self._silence.set()

    async def hear_out(self) -> None:
        """Wait a while for the calls whose real price is yet to come."""
        if self._heard:
            self._silence.clear()
            await wait_at_most(LAST_HEARING, self._silence)
            self._heard.clear()
