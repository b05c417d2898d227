"""Whatever a resource does, the answer comes on time and its trace says what happened."""

import asyncio
import contextvars
import logging
import subprocess
import sys
import threading
import time
from decimal import Decimal

import numpy as np
import pytest

from askworld import PollError, Priced
from askworld.core.errors import RequestError
from tests.rigs import Probe, now, resource, statuses, together, virtual, world_of


@virtual
async def test_a_hung_poll_times_out_and_the_rest_are_used():
    hung = Probe(seconds=1e6)
    async with world_of(resource(hung, "hung"), resource(Probe(2.0), "fine")) as world:
        began = now()
        answer = await world.ask("good", "x", deadline=0.2)
        assert 0.18 < now() - began < 0.2
        await asyncio.sleep(0.001)
        assert hung.cancelled == 1
    assert (answer.verdict, answer.reason, answer.spent, statuses(answer)) == ("yes", "deadline", 2, ["timeout", "ok"])
    assert answer.probability == pytest.approx(0.880797)


@virtual
async def test_a_poll_that_swallows_cancels_delays_nothing_and_is_reaped():
    async def stubborn(predicate, instance):
        for _ in range(3):
            try:
                await asyncio.sleep(1e6)
            except asyncio.CancelledError:
                continue

    async with world_of(resource(stubborn)) as world:
        answer = await world.ask("good", "x", deadline=0.05)
        assert (answer.verdict, answer.reason) == ("unknown", "no response")
        assert answer.seconds < 0.05
        await asyncio.sleep(10)
        assert len(asyncio.all_tasks()) == 1


@virtual
@pytest.mark.parametrize(
    ("result", "scope", "error"),
    [
        (float("nan"), "predicate", "must be finite"),
        ({"a": float("inf")}, "predicate", "must be finite"),
        (10**400, "predicate", "OverflowError"),
        ("0.9", "predicate", "not a str"),
        ((1.0,), "predicate", "must be text or a `Proposal`, not a float"),
        ({1: 1.0}, "predicate", "named by text"),
        (0.5, "instance", "needs a dict"),
        ({" ": 0.5}, "instance", "blank"),
        (Priced(1.0, float("nan")), "predicate", "price must be finite"),
        (SystemExit(3), "predicate", "SystemExit"),
        (asyncio.CancelledError(), "predicate", "CancelledError"),
        (PollError("said plainly"), "predicate", "said plainly"),
    ],
)
async def test_a_wrong_result_is_a_failed_poll(result, scope, error):
    async with world_of(resource(Probe(result), scope=scope)) as world:
        answer = await world.ask("good", "x")
    assert (answer.verdict, statuses(answer), answer.spent) == ("unknown", ["error"], 1)
    assert error in answer.polls[0].error


@virtual
@pytest.mark.parametrize(
    ("result", "scope", "scores"),
    [
        (True, "predicate", {"good": 1.0}),
        (np.False_, "predicate", {"good": 0.0}),
        (np.float32(0.5), "predicate", {"good": 0.5}),
        (Decimal("0.25"), "predicate", {"good": 0.25}),
        (None, "predicate", {}),
        ({"a": 1, "b": None}, "predicate", {"good": {"a": 1.0}}),
        ({"good": 2, "bad": None, "other": {"a": 1}}, "instance", {"good": 2.0, "other": {"a": 1.0}}),
    ],
)
async def test_any_finite_number_is_a_score(result, scope, scores):
    async with world_of(resource(Probe(result), scope=scope)) as world:
        answer = await world.ask("good", "x")
    assert answer.to_dict()["polls"][0]["scores"] == scores
    # The model knows no signal "a", so a response with nothing else is no evidence.
    assert (answer.verdict == "unknown") == (scores == {"good": {"a": 1.0}})


@virtual
async def test_an_exception_is_located_but_its_text_is_never_shown(caplog):
    async def leaky(predicate, instance):
        raise ValueError("GET /?key=hunter2")

    with caplog.at_level(logging.DEBUG):
        async with world_of(resource(leaky)) as world:
            answers = await together(world, 20)
    assert answers[0].polls[0].error == f"ValueError at test_faults.py:{leaky.__code__.co_firstlineno + 1}"
    assert "keeps failing" in caplog.text
    assert "hunter2" not in caplog.text + repr(answers)


async def test_a_response_is_not_used_if_it_blocked_the_loop_past_the_deadline():
    async def blocking(predicate, instance):
        time.sleep(1.05)
        return 1.0

    async with world_of(resource(blocking, seconds=0)) as world:
        answer = await world.ask("good", "x", deadline=1)
    assert (answer.verdict, statuses(answer)) == ("unknown", ["timeout"])


@virtual
async def test_cancelling_ask_cancels_its_polls():
    hung = Probe(seconds=1e6)
    hung.outlives_cancel = True
    async with world_of(resource(hung, max_concurrency=2)) as world:
        asking = together(world, 3)
        await asyncio.sleep(0.1)
        asking.cancel()
        await asyncio.sleep(0.001)
        assert (hung.cancelled, hung.running, world.spent, len(asyncio.all_tasks())) == (2, 0, 2, 1)
        assert isinstance(asking.exception(), asyncio.CancelledError)


@virtual
@pytest.mark.parametrize(
    ("budget", "expected"),
    [({}, ["error", "error", "ok"]), ({"max_spend": 2}, ["error", "error"]), ({"deadline": 0.019}, ["error"])],
)
async def test_each_retry_is_charged_and_needs_time_and_money(budget, expected):
    flaky = Probe([PollError("503", retry=True), ConnectionResetError(), 1.0])
    async with world_of(resource(flaky, retries=2)) as world:
        answer = await world.ask("good", "x", **budget)
    assert statuses(answer) == expected
    assert answer.spent == world.spent == len(flaky.asked) == len(expected)


@virtual
async def test_a_lower_price_frees_money_and_a_higher_one_is_counted_in_full():
    resources = resource(Probe(Priced(1.0, 1.0)), "llm", price=5), resource(Probe(Priced(1.0, 9.0)), "kb", price=3)
    async with world_of(*resources) as world:
        answer = await world.ask("good", "x", max_spend=5)
    assert [poll.price for poll in answer.polls] == [1, 9]
    assert answer.spent == world.spent == 10


@virtual
async def test_queries_unfit_to_send_cost_nothing_and_do_not_trip_the_breaker():
    async with world_of(resource(Probe(RequestError("no field 'name'")))) as world:
        answers = await together(world, 30)
        assert (world.spent, world.failing, answers[-1].spent) == (0, [], 0)


async def test_plain_functions_run_side_by_side_in_bounded_threads():
    meeting, names = threading.Barrier(3), set()

    def lookup(predicate, instance):
        names.add(threading.get_ident())
        return meeting.wait(20) >= 0

    async with world_of(resource(lookup, max_concurrency=3)) as world:
        answers = await together(world, 12)
    assert {answer.verdict for answer in answers} == {"yes"}
    assert len(names) <= 4  # one is kept spare
    assert threading.get_ident() not in names


async def test_a_plain_function_may_return_an_awaitable():
    async with world_of(resource(lambda predicate, instance: asyncio.sleep(0, 3.0))) as world:
        assert (await world.ask("good", "x")).polls[0].scores == {"good": 3.0}


async def test_a_source_sees_the_context_of_its_own_caller():
    tenant = contextvars.ContextVar("tenant")

    async def on_loop(predicate, instance):
        return tenant.get()

    async def ask_as(world, number):
        tenant.set(number)
        return [poll.scores["good"] for poll in (await world.ask("good", str(number))).polls]

    async with world_of(resource(on_loop), resource(lambda predicate, instance: tenant.get(), "thread")) as world:
        assert await asyncio.gather(ask_as(world, 1), ask_as(world, 2)) == [[1, 1], [2, 2]]


def test_a_stuck_thread_and_a_deaf_task_cannot_hold_up_exit(pytestconfig):
    program = """
import asyncio, time
from tests.rigs import virtual, resource, world_of
async def deaf(predicate, instance):
    while True:
        try: await asyncio.sleep(600)
        except asyncio.CancelledError: pass
with world_of(resource(lambda predicate, instance: time.sleep(600), "stuck"), resource(deaf)) as world:
    print([poll.status for poll in world.ask("good", "x", deadline=1.5).polls])
"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "['timeout', 'timeout']\n", "")
