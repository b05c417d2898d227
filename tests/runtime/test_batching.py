import asyncio

import pytest

import askworld
from askworld import PollError, Priced
from tests.rigs import most_in_any, now, resource, statuses, together, virtual, world_of

pytestmark = virtual


class Endpoint:
    """Answers a list of requests with `reply`, which by default says yes to each."""

    def __init__(self, reply=lambda names: [1.0] * len(names), seconds=0.01):
        self.reply, self.seconds, self.sizes, self.times, self.cancelled = reply, seconds, [], [], 0

    async def __call__(self, requests):
        self.sizes.append(len(requests))
        self.times.append(now())
        try:
            await asyncio.sleep(self.seconds)
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        return self.reply([request.instance for request in requests])


@pytest.mark.parametrize("limit", [{"rate_limit": 2}, {"max_concurrency": 1}])
async def test_limits_count_calls(limit):
    endpoint = Endpoint(seconds=0.5)
    async with world_of(resource(endpoint, seconds=0.5, batch_size=10, **limit)) as world:
        assert {answer.verdict for answer in await together(world, 45, deadline=20)} == {"yes"}
        assert (endpoint.sizes, world.spent) == ([10, 10, 10, 10, 5], 45)
    assert most_in_any(1, endpoint.times) == 2


async def test_the_wait_for_company_keeps_every_deadline():
    endpoint = Endpoint()
    async with world_of(resource(endpoint, batch_size=10, batch_wait=5)) as world:
        answers = await asyncio.gather(world.ask("good", "a", deadline=60), world.ask("good", "b", deadline=0.1))
    assert ([answer.verdict for answer in answers], endpoint.sizes) == (["yes", "yes"], [2])


async def test_a_bad_item_fails_alone_and_the_price_is_shared():
    endpoint = Endpoint(lambda _: Priced([1.0, PollError("no"), "junk", None], 2))
    async with world_of(resource(endpoint, batch_size=4)) as world:
        answers = await together(world, 4)
    assert [(*statuses(a), a.spent) for a in answers] == [("ok", 0.5), ("error", 0.5), ("error", 0.5), ("ok", 0.5)]


async def test_a_call_refused_for_one_item_is_made_again_for_each():
    def reply(names):
        if "i1" in names:
            raise PollError("HTTP 400", refused_request=True)
        return [1.0] * len(names)

    async with world_of(resource(Endpoint(reply), batch_size=3)) as world:
        assert [answer.verdict for answer in await together(world, 3)] == ["yes", "unknown", "yes"]


async def test_the_breaker_counts_a_failed_call_once():
    async with world_of(resource(Endpoint(lambda _: []), batch_size=20)) as world:
        await together(world, 20)
        assert not world.failing
        await together(world, 200)
        assert world.failing


async def test_a_cap_cuts_a_call_short():
    endpoint = Endpoint()
    async with world_of(resource(endpoint, batch_size=10), total_spend=7) as world:
        await together(world, 30)
    assert endpoint.sizes == [7]


async def test_a_call_is_cancelled_with_its_last_query():
    endpoint = Endpoint(seconds=9)
    async with world_of(resource(endpoint, batch_size=2)) as world:
        for number, asking in enumerate([asyncio.ensure_future(world.ask("good", name)) for name in "ab"]):
            await asyncio.sleep(1)
            asking.cancel()
            await asyncio.sleep(1)
            assert endpoint.cancelled == number


async def test_a_source_that_takes_one_request_has_no_batch_size():
    with pytest.raises(askworld.ConfigError, match="list of requests"):
        async with world_of(resource(lambda predicate, instance: 1, batch_size=2)):
            pass
