import asyncio
import os
import signal
from contextlib import suppress

from askworld import PollError, Priced, Request, Resource, Source
from askworld.jobs.cluster import connected
from askworld.jobs.workers import on_workers
from askworld.plugins.function import as_resource
from askworld.runtime.lifetime import open_clients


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


async def test_workers_are_told_to_expect_graded_scores(ray_address):
    class Told(Source):
        told = False

        def expect_graded_scores(self):
            self.told = True

        async def poll(self, request):
            return self.told

    with connected(ray_address), on_workers([Resource("told", Told(), seconds=1, price=0)]) as (remote,):
        await remote.source.start(remote)
        assert (await remote.source.poll(Request("p", "a"))).scores == {"p": 0}
        remote.source.expect_graded_scores()
        outcomes = await asyncio.gather(*(remote.source.poll(Request("p", name)) for name in "abcd"))
        assert [outcome.scores for outcome in outcomes] == [{"p": 1}] * 4


async def test_batches_quotes_and_real_prices_pass_through_workers(ray_address):
    class Counting(Source):
        def quote(self, request):
            return len(request.instance)

        async def poll(self, request):
            raise NotImplementedError

        async def poll_many(self, requests):
            return Priced([len(requests)] * len(requests), 0.5 * len(requests))

    resource = Resource("counting", Counting(), seconds=1, price=100, batch_size=4, batch_wait=0.2)
    with connected(ray_address), on_workers([resource]) as remote:
        async with open_clients(remote) as clients:
            client, requests = clients["counting"], [Request("p", name * 3) for name in "abcdefgh"]
            traces = await asyncio.gather(*map(client.poll_once, requests))
            assert client.ceiling(requests[0]) == 3
    assert [(trace.scores, trace.price) for trace in traces] == [({"p": 4}, 0.5)] * 8
    assert client.account.spent == 4
