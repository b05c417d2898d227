"""Rate limits, concurrency caps, Retry-After and the total cap, counted at the source."""

import asyncio
import random
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from askworld import ConfigError, DataError, PollError, Request
from askworld.runtime.account import SpendAccount, open_account
from askworld.runtime.lifetime import open_clients
from tests.rigs import Probe, most_in_any, now, resource, run_virtually, statuses, together, virtual, world_of


@virtual
@pytest.mark.parametrize("limit", [{"rate_limit": 4}, {"max_concurrency": 4}])
async def test_queries_are_served_in_the_order_that_they_came(limit):
    probe = Probe(seconds=0.5)
    async with world_of(resource(probe, seconds=0.5, **limit)) as world:
        answers = await together(world, 20)
    assert probe.asked == [answer.instance for answer in answers]
    assert probe.most_running == 4


@virtual
@pytest.mark.parametrize("limit", [{"rate_limit": 2}, {"max_concurrency": 2}])
async def test_a_poll_that_could_not_start_in_time_is_masked_at_once_and_free(limit):
    scarce = resource(Probe(seconds=0.4), "scarce", seconds=0.4, price=5, **limit)
    async with world_of(scarce, resource(Probe(), "spare")) as world:
        answers = await together(world, 5, deadline=0.5, max_spend=5)
    assert [[poll.resource for poll in answer.polls] for answer in answers] == [["scarce"]] * 2 + [["spare"]] * 3
    assert (answers[-1].spent, answers[-1].seconds, answers[-1].unavailable) == (1, 0.01, {"scarce": "busy"})


@virtual
async def test_a_poll_that_queued_in_vain_costs_nothing_and_leaves_time_for_another():
    stuck = resource(Probe(seconds=1e6), "stuck", price=5, max_concurrency=1)
    async with world_of(stuck, resource(Probe(), "spare")) as world:
        _, second = await together(world, 2, deadline=1, max_spend=5)
    assert (second.verdict, second.spent, second.unavailable, world.spent) == ("yes", 1, {"stuck": "busy"}, 6)


@virtual
@pytest.mark.parametrize(("delay", "held"), [(0.2, False), (0.9, True)])
async def test_the_rate_holds_at_the_server_when_the_first_calls_are_slow_to_arrive(delay, held):
    arrivals = []

    class Remote(Probe):
        async def poll(self, request):
            await asyncio.sleep(delay if now() < 0.5 else 0.001)
            arrivals.append(now())

        def still_holds(self, request):
            return held

    async with world_of(resource(Remote(), rate_limit=10)) as world:
        await together(world, 50)
    assert (len(arrivals), most_in_any(1, arrivals)) == (50, 10)
    assert arrivals[-1] < 4.1 + delay


@virtual
async def test_a_call_keeps_its_slot_while_its_server_still_works_on_it():
    probe = Probe(seconds=0.3)
    probe.outlives_cancel = True
    async with world_of(resource(probe, max_concurrency=1)) as world:
        for number in range(7):
            await asyncio.gather(world.ask("good", str(number), deadline=0.1), asyncio.sleep(0.1))
        assert probe.cancelled == 0
    assert most_in_any(0.3, probe.times) == 1 < len(probe.times)


@virtual
async def test_retry_after_quiets_every_query():
    probe = Probe([PollError("429", retry_after=2), 1.0, 1.0])
    async with world_of(resource(probe)) as world:
        first = asyncio.ensure_future(world.ask("good", "a"))
        await asyncio.sleep(0.5)
        hurried, patient = await asyncio.gather(world.ask("good", "b", deadline=1), world.ask("good", "c"))
    assert (statuses(await first), statuses(hurried), statuses(patient)) == (["error", "ok"], [], ["ok"])
    assert probe.times == pytest.approx([0, 2.01, 2.01])


@virtual
async def test_a_process_keeps_to_its_share():
    probe = Probe()
    async with world_of(resource(probe, rate_limit=30, max_concurrency=9), share=1 / 3) as world:
        await together(world, 50)
    assert (most_in_any(1, probe.times), probe.most_running) == (10, 3)
    with pytest.raises(ConfigError, match="rate_limit = 2 is under one call"):
        await world_of(resource(probe, rate_limit=2), share=1 / 3).__aenter__()


@virtual
async def test_the_total_cap_holds_across_queries_and_restarts(tmp_path):
    probe = Probe()
    for cap, spent in (7, 6), (7, 6), (10, 10):
        async with world_of(resource(probe, price=2), total_spend=cap, ledger=tmp_path / "ledger") as world:
            answers = await together(world, 5)
            assert world.spent == 2 * len(probe.asked) == spent
        assert (answers[-1].verdict, answers[-1].reason) == ("unknown", "budget")


async def test_a_charge_is_in_the_ledger_before_the_call_is_made(tmp_path):
    async def peek(predicate, instance):
        with open_account(ledger=tmp_path / "ledger") as other:
            return other.spent

    async with world_of(resource(peek, price=2), ledger=tmp_path / "ledger") as world:
        assert (await world.ask("good", "x")).polls[0].scores == {"good": 2}


def test_accounts_on_one_ledger_share_the_cap(tmp_path):
    with open_account(0.3, tmp_path / "ledger") as one, open_account(0.3, tmp_path / "ledger") as two:
        assert [account.reserve(0.1) for account in (one, two, one, two)] == [True, True, True, False]


def test_another_file_is_not_taken_for_a_ledger(tmp_path):
    (tmp_path / "labels.csv").write_text("instance,predicate\n" * 20)
    with closing(sqlite3.connect(tmp_path / "votes.kb")) as database:
        database.execute("CREATE TABLE votes (yes)")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(DataError, match="ledger"):
            open_account(1, path).__enter__()
        assert path.read_bytes() == before


@virtual
async def test_poll_once_times_each_attempt_from_when_it_is_sent():
    probe = Probe([1.0, PollError("503", retry=True), 2.0, 3.0], seconds=[0.5, 0.1, 0.2, 99])
    async with open_clients([resource(probe, rate_limit=1, rate_period=10)], SpendAccount(4)) as clients:
        traces = [await clients["only"].poll_once(Request("good", name), timeout=1) for name in "abcd"]
    found = [trace and (trace.status, trace.seconds, trace.price) for trace in traces]
    assert found == [("ok", 0.5, 1), ("ok", 0.2, 1), ("timeout", 1, 1), None]


@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(1, 8), st.sampled_from([None, 15.0, 200.0]))
def test_no_mix_of_faults_and_cancels_breaks_a_limit_or_leaves_anything_behind(seed, rate, slots, total):
    rng = random.Random(seed)
    results = [1.0, 1.0, None, "junk", PollError("503", retry=True), PollError("429", retry_after=0.1)]
    probes = [Probe(rng.choices(results, k=999), rng.choices([0, 0.01, 0.03, 0.3, 1e6], k=999)) for _ in range(3)]
    probes[0].outlives_cancel = True
    options = {"rate_limit": rate, "max_concurrency": slots, "retries": 2, "cache_size": 2}
    resources = [resource(probe, f"r{price}", price=price, **options) for price, probe in enumerate(probes, start=1)]

    async def client(world):
        await asyncio.sleep(rng.random() * 3)
        deadline, cap = rng.choice([0.02, 0.1, 2]), rng.randrange(9)
        asking = asyncio.ensure_future(world.ask("good", rng.choice("abcdefgh"), deadline=deadline, max_spend=cap))
        if rng.random() < 0.2:
            asyncio.get_running_loop().call_later(rng.choice([0, 0.01, 0.05]), asking.cancel)
        await asyncio.wait([asking], timeout=deadline)
        assert asking.cancelled() or asking.result().spent <= cap

    async def run():
        faults = []
        asyncio.get_running_loop().set_exception_handler(lambda _, fault: faults.append(fault))
        async with world_of(*resources, total_spend=total) as world:
            await asyncio.gather(*(client(world) for _ in range(40)))
            await asyncio.sleep(11)
            assert (len(asyncio.all_tasks()), faults) == (1, [])
            return world.spent

    assert run_virtually(run()) == sum(item.price * len(item.source.asked) for item in resources) <= (total or 1e9)
    for probe in probes:
        assert probe.most_running <= slots
        assert not probe.times or most_in_any(1, probe.times) <= rate
