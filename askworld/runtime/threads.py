"""Threads for plain functions. Unlike an executor's, they cannot hold up exit."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

Work = Callable[[], object]
Done = Callable[[object], None]


class DaemonThreads:
    """Runs each job at once, on a daemon thread that is kept for the next. The caller bounds the number of jobs."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[tuple[Work, Done] | None] = SimpleQueue()
        self._results: deque[tuple[Done, object]] = deque()
        self._idle: list[None] = []  # an entry for each idle thread; a list, as it needs no lock
        self._woken = False

    def start(self) -> None:
        threading.Thread(target=self._work, name=self._name, daemon=True).start()

    def run(self, work: Work, done: Done) -> None:
        """Call `done`, on the loop, with what `work` returns or raises."""
        self._jobs.put((work, done))

    def close(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        self._idle.append(None)
        for work, done in iter(self._jobs.get, None):
            self._idle.pop()
            # The last idle thread starts the next. On the loop, starting one could take long enough to miss a deadline.
            if not self._idle:
                with suppress(RuntimeError):  # the system has no more threads, so jobs wait for these
                    self.start()
            try:
                self._results.append((done, work()))
            except BaseException as error:
                self._results.append((done, error))
            self._idle.append(None)
            # Waking the loop costs more than a quick function does, so one waking serves all results so far.
            if not self._woken:
                self._woken = True
                with suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._deliver)
        self.close()  # and so on, to each thread in turn

    def _deliver(self) -> None:
        self._woken = False
        while self._results:
            done, result = self._results.popleft()
            done(result)
