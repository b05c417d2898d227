"""One call to a source, shared by every poll that asks the same thing while it is out."""

import asyncio
from collections.abc import Hashable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from askworld.runtime.cache import copied
from askworld.runtime.limiter import Window
from askworld.runtime.outcome import Outcome
from askworld.runtime.runner import Run

if TYPE_CHECKING:
    from askworld.runtime.client import ResourceClient
    from askworld.runtime.pending_poll import PendingPoll


LONGEST_PROBE = 10.0


class Call:
    """Waits its turn, is paid for by the first of its riders, and runs until it ends or nobody wants it."""

    __slots__ = ("_in_transit", "_probe", "_run", "gate", "key", "price", "request", "riders", "sent")

    def __init__(self, gate: "ResourceClient", key: Hashable, first: "PendingPoll") -> None:
        self.gate, self.key, self.request, self.price = gate, key, first.request, first.price
        self.riders = [first]
        self.sent: float | None = None
        self._probe = False
        self._run: Run | None = None
        self._in_transit: asyncio.TimerHandle | None = None

    def send(self) -> None:
        """Pay and go. The limiter calls this when there is room."""
        gate, payer = self.gate, self.riders[0]
        self.sent = gate.now()
        if window := gate.limiter.window:
            self._in_transit = gate.loop.call_later(window.transit, self._presume_arrived, window)
        if not gate.purse.pay(self.price):
            for rider in self._release():
                rider.refused("total spend")
            return
        for rider in self.riders:
            rider.sent(self.sent, own=rider is payer)
        self._probe = gate.breaker.open
        gate.breaker.sending(self.sent)
        self._run = Run(gate.runner, self.request, payer.asker.context.copy(), self._end)

    def drop(self, rider: "PendingPoll", *, cancel: bool) -> None:
        """Go on without a rider, and stop if it was the last. `cancel` stops even a call that would keep its slot."""
        self.riders.remove(rider)
        if self._run is not None or not self.riders:
            self._close_to_riders()  # or a steady stream of them could keep a hung call alive
        if self.riders:
            return
        if self._run is None:
            self.gate.limiter.withdraw(self.send)
        elif self._probe and not cancel:  # only its response can show that the resource is slow rather than down
            self._run.cancel_later(LONGEST_PROBE)
        elif self.gate.lets_calls_finish and not cancel:
            self._run.cancel_later()
        else:
            self._run.cancel()

    def overdue(self, rider: "PendingPoll") -> None:
        """Take no more riders, and count once as a failure, though a response may yet come."""
        if self.gate.calls.get(self.key) is self:
            self._close_to_riders()
            self.gate.blame(self, rider, "no response in time")

    def _end(self, outcome: Outcome) -> None:
        riders = self._release()
        if self._in_transit is not None and riders:  # a cancelled call may still be on its way
            assert self.gate.limiter.window is not None
            self._in_transit.cancel()
            self.gate.limiter.window.arrive()
        self.gate.learn(self, outcome, riders)
        for rider in riders:
            rider.landed(outcome if rider is riders[0] else replace(outcome, scores=copied(outcome.scores)))

    def _release(self) -> list["PendingPoll"]:
        """Give back its slot, and hand over its riders."""
        assert self.sent is not None
        self._close_to_riders()
        self.gate.limiter.leave(self.gate.now() - self.sent)
        riders, self.riders, self._run = self.riders, [], None
        return riders

    def _close_to_riders(self) -> None:
        if self.gate.calls.get(self.key) is self:
            del self.gate.calls[self.key]

    def _presume_arrived(self, window: Window) -> None:
        if self._run is not None and self.gate.runner.source.still_holds(self.request):
            self._in_transit = self.gate.loop.call_later(window.transit, self._presume_arrived, window)
        else:
            self._in_transit = None
            window.arrive()
