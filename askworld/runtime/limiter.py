"""One resource's rate limit, concurrency cap and Retry-After, shared first come, first served."""

import asyncio
import math
from collections import OrderedDict, deque
from collections.abc import Callable

from asyncio_throttle.throttler import Throttler

from askworld.runtime.call import Call
from askworld.runtime.clock import running_clock
from askworld.runtime.quota import SHORTEST_PERIOD, Quota

Send = Callable[[Call, float], None]  # is given the time


class RateLimit:
    """A throttler, with the two things that it lacks: a forecast of the wait, and room for calls to reach the server.

    A server counts a call when it arrives. So that a burst which was slow to connect cannot arrive together with the
    next, the throttler's period is lengthened by the longest recent journey.
    """

    def __init__(self, calls: int, period: float) -> None:
        self.calls, self._period = calls, period
        self.quota: Quota | None = None
        self.transit = min(period / 4, 1.0)  # a call with no response by then is taken to have arrived
        self._throttler = Throttler(calls, period, retry_interval=0.002)
        self._now = running_clock()
        self._departures: deque[float] = deque(maxlen=calls)
        self._journeys: deque[tuple[float, float]] = deque()  # (seconds, until when they matter), longest first

    async def acquire(self) -> None:
        if self.quota is not None:
            await self.quota.await_room()
        await self._throttler.acquire()  # type: ignore[no-untyped-call]
        if self.quota is not None:
            await self.quota.claim()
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
        wait = first_free + periods * period if periods else first_free
        return wait if self.quota is None else max(wait, self.quota.wait(ahead))


class Limiter:
    """Sends calls in order, each as soon as there is room, and can tell how long a new one would wait."""

    size = 1  # requests in a call

    def __init__(self, slots: float, rate: RateLimit | None, seconds: float, send: Send) -> None:
        self.slots, self.rate, self._send = slots, rate, send
        self._busy = 0
        self._now = running_clock()
        self._queue: OrderedDict[Call, None] = OrderedDict()
        self.quiet_until = self._last_sent = -math.inf
        self._asked_until = -math.inf  # the part of the quiet that no response can end
        self._spacing = 0.0  # between calls, while they test whether the resource takes any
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

    def pause(self, now: float) -> float:
        """Seconds for which the resource takes no call at all: it has asked for quiet, or its quota is used up."""
        if self.rate is not None and self.rate.quota is not None:
            self.rate.quota.announced_wait()
            if (wait := self.rate.wait(len(self._queue) // self.size)) > SHORTEST_PERIOD:
                return max(wait, self.quiet_until - now)
        return max(self.quiet_until - now, 0.0)

    def backlog(self, coming: int) -> float:
        """The wait that the declared limits alone would cause, if `coming` more requests came first."""
        ahead = (len(self._queue) + coming) // self.size
        excess = self._busy + ahead + 1 - self.slots
        for_slot = excess / self.slots * self._seconds if excess > 0 else 0.0
        return for_slot if self.rate is None else max(for_slot, self.rate.wait(ahead))

    def enter(self, call: Call, now: float) -> None:
        """Send the call now or in its turn. It then holds a slot until `leave`."""
        if self.has_room(now):
            self._take_slot(now)
            self._send(call, now)
            return
        self._queue[call] = None
        if self._admitting is None or self._admitting.done():
            self._admitting = asyncio.create_task(self._admit())

    def withdraw(self, call: Call) -> None:
        del self._queue[call]
        if not self._queue:
            self.close()

    def leave(self, seconds: float) -> None:
        self._busy -= 1
        self._seconds += 0.1 * (seconds - self._seconds)
        if self._queue:
            self._freed.set()

    def keep_quiet(self, seconds: float, spacing: float = 0.0) -> None:
        """Send nothing for a while, not even the call that waits on the throttler, and then calls `spacing` apart."""
        self._asked_until, self._spacing = max(self._asked_until, self._now() + seconds), spacing
        if seconds or not spacing:
            self.quiet_until = self._asked_until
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
                await self._gather()
                if self.rate:
                    await self.rate.acquire()
                self._take_slot(now := self._now())
                self._send_next(now)

    async def _gather(self) -> None:
        """Wait until the next call is ready to leave."""

    def _send_next(self, now: float) -> None:
        self._send(self._queue.popitem(last=False)[0], now)

    def _take_slot(self, now: float) -> None:
        self._busy += 1
        self._last_sent = now
        if self._spacing:
            self.quiet_until = now + self._spacing
