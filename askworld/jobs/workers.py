"""Polling from Ray workers.

Only the calls themselves move. One world on the driver still decides, pays and paces, so rate limits and the total
spending cap hold across workers just as they do in one process.
"""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError

from askworld.certify.ranges import signals_of
from askworld.core.errors import ConfigError, PollError
from askworld.core.resource import Request, Resource, Source
from askworld.jobs.cluster import cpu_count
from askworld.runtime.batching import outcomes
from askworld.runtime.outcome import Outcome, describe
from askworld.runtime.runner import SourceRunner

RESTART_CHECK_SECONDS = 0.2
# Workers mostly wait, so they reserve no CPU, and a busy cluster cannot keep them from starting.
WORKER_OPTIONS: Any = {
    "num_cpus": 0,
    "max_restarts": -1,
    "max_concurrency": 10_000,
    "scheduling_strategy": "SPREAD",
    "enable_task_events": False,
}


@contextmanager
def on_workers(resources: Sequence[Resource]) -> Iterator[list[Resource]]:
    """The same resources, polled from one worker for each CPU of the cluster that was joined."""
    try:
        packed = {resource.name: cloudpickle.dumps(resource) for resource in resources}  # type: ignore[no-untyped-call]
    except TypeError as error:
        raise ConfigError(f"a resource cannot be sent to Ray's workers: {error}") from None
    actor: Any = ray.remote(**WORKER_OPTIONS)(Worker)
    pool = WorkerPool([actor.remote() for _ in range(cpu_count())], packed)
    try:
        yield [replace(resource, source=RemoteSource(pool, resource)) for resource in resources]
    finally:
        for worker in pool.workers:
            ray.kill(worker)


class Worker:
    """Runs sources. After a restart it has none, and its calls fail until they are started again."""

    def __init__(self) -> None:
        self._runners: dict[str, SourceRunner] = {}
        self._graded: set[str] = set()

    async def start(self, name: str, packed: bytes) -> object:
        """Return the source's scoring settings, what it reads and whether it reports prices, or why it cannot start."""
        try:
            if name not in self._runners:
                self._runners[name] = await SourceRunner(cloudpickle.loads(packed)).__aenter__()
        except Exception as error:
            return ConfigError(f"on a Ray worker: {describe(error).removeprefix(f'resource {name!r}: ')}")
        source = self._runners[name].source
        return source.scoring_settings(), source.reads(), source.reports_prices()

    async def poll(self, name: str, requests: Sequence[Request], graded: bool) -> list[Outcome]:
        """`graded` comes with every poll, so that it cannot arrive late, or be lost in a restart."""
        if graded and name not in self._graded:
            self._runners[name].source.expect_graded_scores()
            self._graded.add(name)
        runner, resource = self._runners[name], self._runners[name].resource
        if resource.batch_size == 1:
            return [Outcome.of(await runner.result_of(requests[0]), requests[0], resource)]
        prices = [resource.cost_of(request.predicate).price for request in requests]
        return outcomes(await runner.result_of(requests), requests, resource, prices)

    async def catch_up(self) -> None:
        """Return once the polls that were sent before this have begun."""
        await asyncio.sleep(0)

    async def stop(self, name: str) -> None:
        await self._runners.pop(name).__aexit__()


class WorkerPool:
    """Hands each call to the least busy worker that is up."""

    def __init__(self, workers: list[Any], packed: dict[str, bytes]) -> None:
        self.workers, self.packed = workers, packed
        self.names: list[str] = []  # the resources that were started
        self.queued: dict[int, asyncio.Task[None]] = {}  # by the `id` of a request
        self._busy = [0] * len(workers)
        self._down: dict[int, asyncio.Task[None]] = {}

    async def poll(self, name: str, requests: Sequence[Request], *, track: bool, graded: bool) -> list[Outcome]:
        """With `track`, the first request is in `queued` until its worker has begun it."""
        number = min(range(len(self.workers)), key=lambda number: (number in self._down, self._busy[number]))
        call = self.workers[number].poll.remote(name, requests, graded)
        if track:
            self.queued[id(requests[0])] = begun = asyncio.create_task(self._catch_up(number))
            begun.add_done_callback(lambda _: self.queued.pop(id(requests[0]), None))
        self._busy[number] += 1
        try:
            found: list[Outcome] = await call
        except asyncio.CancelledError:
            ray.cancel(call)
            raise
        except RayError:
            if number not in self._down:
                self._down[number] = asyncio.create_task(self._await_restart(number))
            raise PollError("its Ray worker died", retry=True) from None
        finally:
            self._busy[number] -= 1
        return found

    async def _catch_up(self, number: int) -> None:
        with suppress(RayError):
            await self.workers[number].catch_up.remote()

    async def _await_restart(self, number: int) -> None:
        while number in self._down:
            await asyncio.sleep(RESTART_CHECK_SECONDS)
            with suppress(RayError):
                for name in self.names:
                    await self.workers[number].start.remote(name, self.packed[name])
                del self._down[number]


class RemoteSource(Source):
    """Stands in for a source that runs on the workers."""

    outlives_cancel = True  # a worker's thread cannot be stopped

    def __init__(self, pool: WorkerPool, resource: Resource) -> None:
        self._pool, self._name, self._settings = pool, resource.name, None
        self._rate_limited = resource.rate_limit is not None
        self._graded = self._reports_prices = False
        self._local = resource.source
        if isinstance(self._local, Source):
            self._local.expect_questions(resource.questions)
        self._reads: Collection[str] | None = None

    async def start(self, resource: Resource) -> None:
        packed = self._pool.packed[self._name]
        started = await asyncio.gather(*(worker.start.remote(self._name, packed) for worker in self._pool.workers))
        if failures := [result for result in started if isinstance(result, ConfigError)]:
            raise failures[0]
        self._settings, self._reads, self._reports_prices = started[0]
        self._pool.names.append(self._name)

    async def poll(self, request: Request) -> Any:
        return (await self.poll_many([request]))[0]

    async def poll_many(self, requests: Sequence[Request]) -> Any:
        found = await self._pool.poll(self._name, requests, track=self._rate_limited, graded=self._graded)
        if not self._graded:  # what one worker has seen, the others must expect too
            scores = [score for outcome in found for score in outcome.scores.values()]
            self._graded = any(number not in (0, 1) for score in scores for number in signals_of(score).values())
        return found

    def quote(self, request: Request) -> float | None:
        return self._local.quote(request) if isinstance(self._local, Source) else None

    def reads(self) -> Collection[str] | None:
        return self._reads

    def reports_prices(self) -> bool:
        return self._reports_prices

    def expect_graded_scores(self) -> None:
        self._graded = True

    def still_holds(self, request: Request) -> bool:
        return id(request) in self._pool.queued

    async def stop(self) -> None:
        await asyncio.gather(*(worker.stop.remote(self._name) for worker in self._pool.workers), return_exceptions=True)

    def scoring_settings(self) -> object:
        return self._settings
