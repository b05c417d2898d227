import asyncio

import pytest

from askworld import PollError, Priced
from askworld.core.resource import Request
from askworld.runtime.lifetime import open_clients
from tests.rigs import Probe, now, resource, together, virtual, world_of

pytestmark = virtual


def limited(**options):
    return PollError("HTTP 429", rate_limited=True, **options)


async def test_a_429_with_no_header_is_backed_off_from_and_costs_nothing(caplog):
    probe = Probe([limited()] * 15 + [1.0] * 10, seconds=0.01)
    async with world_of(resource(probe)) as world:
        answers = await together(world, 10, deadline=300)
        assert ({answer.verdict for answer in answers}, world.spent) == ({"yes"}, 10)
    pauses = [later - earlier for earlier, later in zip(probe.times[9:15], probe.times[10:16], strict=True)]
    assert pauses == pytest.approx([0.5, 1, 2, 4, 8, 16], abs=0.05)
    assert "'only' asks for fewer calls" in caplog.text


@pytest.mark.parametrize("options", [{}, {"retry_after": 10}])
async def test_no_query_waits_while_another_source_can_answer(options):
    first = resource(Probe(limited(**options)), "first", max_concurrency=2)
    async with world_of(first, resource(Probe(), "spare")) as world:
        answers = await together(world, 20, deadline=60, concurrency=1)
    assert all(a.verdict == "yes" and a.seconds < 0.2 and a.unavailable == {"first": "busy"} for a in answers)


async def test_a_query_waits_if_it_cannot_afford_the_other_source():
    first = resource(Probe([limited(retry_after=10), 1.0]), "first")
    async with world_of(first, resource(Probe(), "dear", price=9)) as world:
        assert (await world.ask("good", "a", deadline=60, max_spend=2)).verdict == "yes"


async def test_an_endless_429_ends_as_a_failure():
    async with open_clients([resource(Probe(limited()))]) as clients:
        trace = await clients["only"].poll_once(Request("good", "a"), longest_wait=3600)
    assert (trace.status, now() < 3600) == ("error", True)


async def test_a_quota_outlasts_the_world_and_is_shared(caplog):
    probe = Probe()
    daily = resource(probe, rate_limit=5, rate_period=86400)
    async with world_of(daily) as one, world_of(daily) as other:
        await asyncio.gather(together(one, 2, deadline=1), together(other, 2, deadline=1))
    async with world_of(daily) as world:
        answers = await together(world, 3, deadline=1)
        assert ([answer.verdict for answer in answers], len(probe.asked)) == (["yes", "unknown", "unknown"], 5)
        await world.ask("good", "a", deadline=1)
        assert "'only' has used up its rate_limit" in caplog.text
        await asyncio.sleep(86402)
        assert (await world.ask("good", "a", deadline=1)).verdict == "yes"


async def test_a_quota_is_kept_in_the_projects_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("ASKWORLD_STATE")
    async with world_of(resource(Probe(), rate_limit=5, rate_period=86400, folder=tmp_path)) as world:
        await world.ask("good", "a")
    assert list((tmp_path / ".askworld").iterdir())


async def test_a_call_that_is_billed_anyway_is_heard_out_even_at_closing():
    probe = Probe(Priced(1.0, 0.25), seconds=[0.01, 5])
    probe.outlives_cancel = True
    async with world_of(resource(probe)) as world:
        await world.ask("good", "a")
        assert (await world.ask("good", "b", deadline=0.1)).verdict == "unknown"
    assert world.spent == 0.5
