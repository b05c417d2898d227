"""One resource's rate limit, concurrency cap and Retry-After, shared first come, first served."""

import asyncio
import math
from collections import OrderedDict, deque
from collections.abc import Callable

from asyncio_throttle.throttler import Throttler

from askworld.runtime.clock import running_clock

Send = Callable[[], None]


class RateLimit:
    """A throttler, with the two things that it lacks: a forecast of the wait, and room for calls to reach the server.

    A server counts a call when it arrives. So that a burst which was slow to connect cannot arrive together with the
    next, the throttler's period is lengthened by the longest recent journey.
    """

    def __init__(self, calls: int, period: float) -> None:
        self.calls, self._period = calls, period
        self.transit = min(period / 4, 1.0)  # a call with no response by then is taken to have arrived
        self._throttler = Throttler(calls, period, retry_interval=0.002)
        self._now = running_clock()
        self._departures: deque[float] = deque(maxlen=calls)
        self._journeys: deque[tuple[float, float]] = deque()  # (seconds, until when they matter), longest first

    async def acquire(self) -> None:
        await self._throttler.acquire()  # type: ignore[no-untyped-call]
        self._departures.append(self._now())

    def allow_for(self, journey: float) -> None:
        """Note that a call may have taken this many seconds to arrive."""
        now, journeys = self._now(), self._journeys
        while journeys and journeys[-1][0] <= journey:
            journeys.pop()
        journeys.append((journey, now + self._period))
        while journeys[0][1] < now:
            journeys.popleft()
        self._throttler.period = self._period + journeys[0][0]

    def wait(self, ahead: int) -> float:
        """Seconds until a call could go, if `ahead` others go first."""
        now, period = self._now(), float(self._throttler.period)
        periods, place = divmod(ahead, self.calls)
        replaced = place - (self.calls - len(self._departures))  # the departure whose place it takes, if any
        first_free = max(self._departures[replaced] + period - now, 0.0) if replaced >= 0 else 0.0
        return first_free + periods * period


class Limiter:
    """Sends calls in order, each as soon as there is room, and can tell how long a new one would wait."""

    def __init__(self, slots: float, rate: RateLimit | None, seconds: float) -> None:
        self.slots, self.rate = slots, rate
        self._busy = 0
        self._now = running_clock()
        self._queue: OrderedDict[Send, None] = OrderedDict()
        self.quiet_until = self._last_sent = -math.inf
        self._seconds = seconds  # that a call holds its slot, as a moving average
        self._admitting: asyncio.Task[None] | None = None
        self._freed = asyncio.Event()

    def has_room(self, now: float) -> bool:
        """Whether a call can skip the queue. Under a rate limit none can, as the throttler has to be awaited."""
        return self.rate is None and not self._queue and self._busy < self.slots and self.quiet_until <= now

    def wait(self, now: float) -> float:
        """Seconds until a call that came now would be sent."""
        # Slots that have been stuck for a while will likely stay stuck as long again.
        stuck = now - self._last_sent if self._busy >= self.slots else 0.0
        return max(self.backlog(0), self.quiet_until - now, stuck)

    def backlog(self, coming: int) -> float:
        """The wait that the declared limits alone would cause, if `coming` more calls came first."""
        ahead = len(self._queue) + coming
        excess = self._busy + ahead + 1 - self.slots
        for_slot = excess / self.slots * self._seconds if excess > 0 else 0.0
        return for_slot if self.rate is None else max(for_slot, self.rate.wait(ahead))

    def enter(self, send: Send, now: float) -> None:
        """Call `send` now or in its turn. It then holds a slot until `leave`."""
        if self.has_room(now):
            self._send(send)
            return
        self._queue[send] = None
        if self._admitting is None or self._admitting.done():
            self._admitting = asyncio.create_task(self._admit())

    def withdraw(self, send: Send) -> None:
        del self._queue[send]
        if not self._queue:
            self.close()

    def leave(self, seconds: float) -> None:
        self._busy -= 1
        self._seconds += 0.1 * (seconds - self._seconds)
        if self._queue:
            self._freed.set()

    def keep_quiet(self, seconds: float) -> None:
        """Send nothing for a while, not even the call that is already waiting on the throttler."""
        self.quiet_until = max(self.quiet_until, self._now() + seconds)
        if self._queue:
            self.close()
            self._admitting = asyncio.create_task(self._admit())

    def close(self) -> None:
        if self._admitting is not None:
            self._admitting.cancel()
            self._admitting = None

    async def _admit(self) -> None:
        # Only this task waits on the throttler: several waiters would overtake one another.
        while self._queue:
            if self._busy >= self.slots:
                self._freed.clear()
                await self._freed.wait()
            elif (pause := self.quiet_until - self._now()) > 0:
                await asyncio.sleep(max(pause, 0.001))
            else:
                if self.rate:
                    await self.rate.acquire()
                self._send(self._queue.popitem(last=False)[0])

    def _send(self, send: Send) -> None:
        self._busy += 1
        self._last_sent = self._now()
        send()
