import asyncio
import os
import signal
from contextlib import suppress

from askworld import PollError, Request, Resource
from askworld.jobs.cluster import connected
from askworld.jobs.workers import on_workers
from askworld.plugins.function import as_resource


async def test_a_killed_worker_comes_back_with_its_sources(ray_address):
    resource = as_resource(Resource("process", lambda predicate, instance: os.getpid(), seconds=1, price=0))

    async def processes():
        outcomes = await asyncio.gather(*(remote.source.poll(Request("id", name)) for name in "ab"))
        return {int(outcome.scores["id"]) for outcome in outcomes}

    with connected(ray_address), on_workers([resource]) as (remote,):
        await remote.source.start(remote)
        seen = killed, spared = await processes()
        os.kill(killed, signal.SIGKILL)
        async with asyncio.timeout(120):
            while seen <= {killed, spared}:
                await asyncio.sleep(0.1)
                with suppress(PollError):
                    seen = await processes()
        assert spared in seen
        assert killed not in seen
