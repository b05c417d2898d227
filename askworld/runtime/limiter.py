"""One resource's rate limit, concurrency cap and Retry-After, shared first come, first served."""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Callable

from asyncio_throttle.throttler import Throttler

from askworld.runtime.clock import running_clock

Send = Callable[[], None]


class Window(Throttler):
    """A sliding window that counts each call from when it has surely arrived, which is when its server counts it.

    Counted from sending, a burst that was slow to connect and a quick one after it would reach the server together.
    """

    def __init__(self, calls: int, period: float) -> None:
        super().__init__(calls, period)
        self.transit = min(period / 4, 1.0)  # a call with no response by then is taken to have arrived
        self._now = running_clock()
        self._travelling = 0

    def flush(self) -> None:
        past = self._now() - self.period
        while self._task_logs and self._task_logs[0] <= past:
            self._task_logs.popleft()

    async def depart(self) -> None:
        await self.acquire()  # type: ignore[no-untyped-call]
        self._task_logs[-1] = math.inf
        self._travelling += 1

    def arrive(self) -> None:
        self._task_logs[-self._travelling] = self._now()
        self._travelling -= 1

    def wait(self, ahead: int) -> float:
        """Seconds until a call could go, if `ahead` others go first."""
        self.flush()
        now, excess = self._now(), len(self._task_logs) + ahead - self.rate_limit
        if excess < 0:
            return 0.0
        periods, place = divmod(excess, self.rate_limit)
        counted = min(self._task_logs[place], now) if place < len(self._task_logs) else now
        return float(counted + (periods + 1) * self.period - now)


class Limiter:
    """Sends calls in order, each as soon as there is room, and can tell how long a new one would wait."""

    def __init__(self, slots: float, window: Window | None, seconds: float) -> None:
        self.slots, self.window = slots, window
        self.busy = 0
        self._now = running_clock()
        self._queue: OrderedDict[Send, None] = OrderedDict()
        self._quiet_until = self._moved = -math.inf
        self._seconds = seconds  # that a call holds its slot, as a moving average
        self._admitting: asyncio.Task[None] | None = None
        self._freed = asyncio.Event()

    def has_room(self, now: float) -> bool:
        """Whether a call can skip the queue. Under a rate limit none can, as the throttle has to be awaited."""
        return self.window is None and not self._queue and self.busy < self.slots and self._quiet_until <= now

    def wait(self, now: float) -> float:
        """Seconds until a call that came now would be sent."""
        # Slots that have been stuck for a while will likely stay stuck as long again.
        stuck = now - self._moved if self.busy >= self.slots else 0.0
        return max(self.backlog(0), self._quiet_until - now, stuck)

    def backlog(self, coming: int) -> float:
        """The wait that the declared limits alone would cause, if `coming` more calls came first."""
        ahead = len(self._queue) + coming
        excess = self.busy + ahead + 1 - self.slots
        for_slot = excess / self.slots * self._seconds if excess > 0 else 0.0
        return for_slot if self.window is None else max(for_slot, self.window.wait(ahead))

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
        self.busy -= 1
        self._seconds += 0.1 * (seconds - self._seconds)
        if self._queue:
            self._freed.set()

    def keep_quiet(self, seconds: float) -> None:
        self._quiet_until = max(self._quiet_until, self._now() + seconds)

    def close(self) -> None:
        if self._admitting is not None:
            self._admitting.cancel()
            self._admitting = None

    async def _admit(self) -> None:
        # Only this task waits on the throttle, whose own waiters would poll, and overtake one another.
        while self._queue:
            pause = max(self._quiet_until - self._now(), self.window.wait(0) if self.window else 0.0)
            if self.busy >= self.slots:
                self._freed.clear()
                await self._freed.wait()
            elif pause > 0:
                await asyncio.sleep(max(pause, 0.001))
            else:
                if self.window:
                    await self.window.depart()
                self._send(self._queue.popitem(last=False)[0])

    def _send(self, send: Send) -> None:
        self.busy += 1
        self._moved = self._now()
        send()
