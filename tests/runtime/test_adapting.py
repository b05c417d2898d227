"""Merging, caching, the circuit breaker and latency drift."""

import asyncio
import random

import numpy as np
import pytest

from askworld import PollError
from askworld.core.costs import LATENCY_LEVELS
from askworld.runtime.breaker import Breaker
from askworld.runtime.cost_tracker import RecentLatencies
from tests.rigs import Probe, resource, statuses, together, virtual, world_of
from tests.worlds import InOrder


@virtual
async def test_identical_polls_in_flight_make_one_call_that_is_paid_once():
    probe = Probe({"a": 1.0})
    async with world_of(resource(probe)) as world:
        fields = {"name": "x"}, {"name": "x"}, {"name": "y"}
        answers = await asyncio.gather(*(world.ask("good", "same", fields=given) for given in fields))
    assert ([answer.spent for answer in answers], len(probe.asked)) == ([1, 0, 1], 2)
    answers[0].polls[0].scores["good"].clear()
    assert answers[1].polls[0].scores == {"good": {"a": 1.0}}


@virtual
async def test_a_merged_call_outlives_the_query_that_made_it_but_takes_no_new_riders():
    probe = Probe(seconds=[1.0, 0.01])
    async with world_of(resource(probe)) as world:
        first, second = (asyncio.ensure_future(world.ask("good", "x", deadline=deadline)) for deadline in (0.1, 5))
        assert statuses(await first) == ["timeout"]
        assert (await world.ask("good", "x")).seconds == 0.01
        assert statuses(await second) == ["ok"]


@virtual
async def test_the_cache_is_free_bounded_and_forgets():
    probe = Probe([PollError("down"), *[None] * 9])
    async with world_of(resource(probe, cache_size=2, cache_seconds=60)) as world:
        prices = [(await world.ask("good", name)).polls[0].price for name in "aaabacab"]
        assert prices == [1, 1, 0, 1, 0, 1, 0, 1]
        await asyncio.sleep(61)
        assert (await world.ask("good", "b")).spent == 1


@virtual
@pytest.mark.parametrize("fault", [{"result": RuntimeError()}, {"seconds": 1e6}])
async def test_a_resource_that_is_down_is_planned_around_until_it_is_back(fault):
    probe = Probe(**fault)
    async with world_of(resource(probe, "shaky"), resource(Probe(), "spare")) as world:

        async def traffic(count):
            budget = {"deadline": 0.1, "max_spend": 1}
            return [await asyncio.sleep(0.1, await world.ask("good", "x", **budget)) for _ in range(count)]

        down = await traffic(50)
        assert world.failing == ["shaky"]
        assert sum(answer.verdict == "unknown" for answer in down) == len(probe.asked) < 15
        assert down[-1].unavailable == {"shaky": "failing"}
        probe.result, probe.seconds = 1.0, 0.01
        back = await traffic(90)
        assert (world.failing, back[-1].polls[0].resource, back[-1].unavailable) == ([], "shaky", None)


@virtual
@pytest.mark.parametrize(("seconds", "failing"), [(1e6, ["slow"]), (3, [])])
async def test_giving_up_on_a_resource_opens_its_breaker_unless_it_turns_out_to_be_only_slow(seconds, failing):
    class Impatient(InOrder):
        def decide(self, episode, legal):
            decision = super().decide(episode, legal)
            return decision._replace(then=decision.then * (episode.clock < 1), until=np.ones(len(episode)))

    async with world_of(resource(Probe(seconds=seconds), "slow"), policy=Impatient()) as world:
        assert statuses((await together(world, 10))[0]) == ["cancelled"]
        assert world.failing == ["slow"]
        await asyncio.sleep(1)
        await world.ask("good", "x")
        await asyncio.sleep(11)
        assert (world.failing, len(asyncio.all_tasks())) == (failing, 1)


@virtual
async def test_overdue_calls_open_the_breaker_while_their_queries_still_wait():
    class Watchful(InOrder):
        def decide(self, episode, legal):
            return super().decide(episode, legal)._replace(until=np.ones(len(episode)))

    async with world_of(resource(Probe(seconds=1e6)), policy=Watchful()) as world:
        asking = together(world, 10, deadline=2)
        await asyncio.sleep(1.1)
        assert world.failing == ["only"]
        await asking


@virtual
async def test_a_resource_that_only_sometimes_fails_stays_in_use():
    rng = random.Random(0)

    async def shaky(predicate, instance):
        luck = rng.random()
        if luck < 0.2:
            raise RuntimeError
        await asyncio.sleep(1e6 if luck < 0.4 else 0.01)

    async with world_of(resource(shaky)) as world:
        for _ in range(5):
            assert all(answer.polls for answer in await together(world, 100, deadline=0.1))


def test_one_bad_instance_cannot_open_the_breaker():
    breaker = Breaker("kb")
    for _ in range(100):
        breaker.failed(7, "400", sent=0, now=0, pending=0)
    assert not breaker.open


@virtual
async def test_latency_estimates_follow_a_slowdown_and_a_recovery():
    probe = Probe(seconds=0.5)
    async with world_of(resource(probe, "drifting"), resource(Probe(), "spare")) as world:

        async def hurried():
            await asyncio.sleep(0.2)
            return (await world.ask("good", "x", deadline=0.1, max_spend=1)).polls[0].resource

        assert await hurried() == "drifting"
        await together(world, 30)
        assert await hurried() == "spare"
        probe.seconds = 0.01
        assert [await hurried() for _ in range(60)][-1] == "drifting"


def test_calls_that_were_given_up_on_do_not_make_a_resource_look_quick():
    timings, rng = RecentLatencies(), np.random.default_rng(0)
    took, waited = np.linspace(1, 3, 64), rng.uniform(0, 5, 64)
    timings.samples.extend(zip(np.minimum(took, waited), took <= waited, strict=True))
    assert timings.quantiles(np.ones(len(LATENCY_LEVELS)))[9] == pytest.approx(2, abs=0.15)


def stall(seconds):
    """Block the virtual loop."""
    loop = asyncio.get_running_loop()
    loop.setup_looptime(start=loop.time() + seconds, noop_cycles=0)


@virtual
async def test_queries_stop_earlier_for_a_while_after_the_loop_has_stalled():
    async with world_of(resource(Probe(seconds=1e6))) as world:
        asyncio.get_running_loop().call_later(0.5, stall, 0.04)
        for _ in range(2):
            assert (await world.ask("good", "x", deadline=1)).seconds < 0.92
        await asyncio.sleep(60)
        assert (await world.ask("good", "x", deadline=1)).seconds == pytest.approx(0.968, abs=0.001)


@virtual
async def test_a_stalled_loop_is_not_held_against_a_resource():
    async with world_of(resource(Probe(seconds=0.02), seconds=0.02)) as world:
        asyncio.get_running_loop().call_later(0.001, stall, 0.5)
        assert {answer.verdict for answer in await together(world, 50, deadline=0.1)} == {"unknown"}
        assert {answer.verdict for answer in await together(world, 50, deadline=0.1)} == {"yes"}
