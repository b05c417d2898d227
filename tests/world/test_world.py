import asyncio
import gc
import itertools
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import askworld
from askworld import ConfigError, Query, QueryError
from askworld.core.query import Limits
from askworld.data.queries import each_query
from askworld.runtime.stream import stream
from tests.rigs import Probe, model_of, most_in_any, now, resource, together, virtual, world_of
from tests.worlds import InOrder


async def by_name(predicate, instance, fields):
    return len(fields.get("name", ""))


def numbered(count=None):
    return (("good", str(number)) for number in itertools.islice(itertools.count(), count))


async def collected(answers):
    return [answer async for answer in answers]


async def test_queries_come_in_any_usual_form(tmp_path):
    items = [
        Query("good", "a", {"name": "x"}),
        ("good", "b", {"name": 12}),
        {"predicate": "good", "instance": "c", "name": "xyz"},
        {"predicate": "good", "instance": "d", "fields": {"name": "wxyz"}},
        ["good", "007"],
    ]
    frame = pd.DataFrame({"instance": [*"abcd", "007"], "predicate": "good", "name": ["x", "12", "xyz", "wxyz", None]})
    frame.to_csv(tmp_path / "queries.csv", index=False)

    async def slowly():
        for item in items:
            yield await asyncio.sleep(0, item)

    async with world_of(resource(by_name)) as world:
        for queries in items, iter(items), slowly(), frame, tmp_path / "queries.csv":
            found = [(answer.instance, answer.polls[0].scores["good"]) async for answer in world.ask_many(queries)]
            assert found == [("a", 1), ("b", 2), ("c", 3), ("d", 4), ("007", 0)]


async def test_resources_do_not_see_the_labels_of_a_labels_table():
    async def nosy(predicate, instance, fields):
        return dict.fromkeys(fields, 1)

    table = pd.DataFrame({"instance": ["a"], "predicate": "good", "Label": 1, "split": "test", "name": "x"})
    async with world_of(resource(nosy)) as world:
        assert (await collected(world.ask_many(table)))[0].polls[0].scores == {"good": {"name": 1}}


@virtual
async def test_ask_many_keeps_order_and_starts_each_deadline_with_its_query():
    probe = Probe(seconds=[0.08, 0.01, 0.04] * 20)
    async with world_of(resource(probe)) as world:
        answers = await collected(world.ask_many(numbered(60), at_once=3, deadline=0.1))
    assert [(answer.instance, answer.verdict) for answer in answers] == [(str(number), "yes") for number in range(60)]
    assert probe.most_running == 3


@virtual
async def test_ask_many_reads_only_so_far_ahead_and_stops_when_left():
    probe = Probe()
    async with world_of(resource(probe)) as world:
        async with aclosing(world.ask_many(numbered(), at_once=5)) as answers:
            await anext(answers)
            await asyncio.sleep(60)
            assert len(probe.asked) == 50
            probe.seconds = 1e6
            for _ in range(10):
                await anext(answers)
            await asyncio.sleep(1)
        await asyncio.sleep(0.001)
        assert (probe.cancelled, len(asyncio.all_tasks())) == (5, 1)


@virtual
async def test_an_answer_comes_out_while_the_next_query_is_awaited():
    answered = asyncio.Event()

    async def conversation():
        yield "good", "a"
        await answered.wait()
        yield "good", "b"

    async with world_of(resource(Probe())) as world, asyncio.timeout(5):
        async for _ in world.ask_many(conversation()):
            answered.set()
    assert world.spent == 2


@virtual
@pytest.mark.parametrize("deadline", [0.1, 3, 30])
@pytest.mark.parametrize(("limit", "seconds"), [({"rate_limit": 5}, 21), ({"max_concurrency": 1}, 2.5)])
async def test_ask_many_goes_at_the_pace_of_a_limit_instead_of_going_without(deadline, limit, seconds):
    probe = Probe(seconds=0.02)
    async with world_of(resource(probe, seconds=0.02, **limit), resource(Probe(), "free")) as world:
        answers = await collected(world.ask_many(numbered(100), deadline=deadline))
    assert [answer.unavailable for answer in answers] == [None] * 100
    assert most_in_any(1, probe.times) <= limit.get("rate_limit", 51)
    assert now() < seconds


@virtual
async def test_ask_many_does_not_wait_a_day_for_a_quota():
    async with world_of(resource(Probe(), rate_limit=5, rate_period=86400), resource(Probe(), "free")) as world:
        answers = await collected(world.ask_many(numbered(300)))
    assert sum(answer.spent for answer in answers) == 305
    assert now() < 1


@virtual
@pytest.mark.parametrize(("outage", "lost"), [(3, range(100, 250)), (1e6, [2000])])
async def test_ask_many_sits_out_a_short_outage_but_not_a_long_one(outage, lost):
    async def network(predicate, instance):
        await asyncio.sleep(0.01)
        return 1.0 if now() > outage else float("nan")

    async with world_of(resource(network)) as world:
        answers = await collected(world.ask_many(numbered(2000)))
    assert sum(answer.verdict == "unknown" for answer in answers) in lost


async def test_a_bad_query_raises_after_the_answers_before_it():
    found = []
    async with world_of(resource(by_name)) as world:
        with pytest.raises(QueryError, match="did you mean 'good'"):
            async for answer in world.ask_many([("good", "a"), ("good", "b"), ("goood", "c"), ("good", "d")]):
                found.append(answer.instance)  # noqa: PERF401
    assert found == ["a", "b"]


@pytest.mark.parametrize(
    ("query", "options", "problem"),
    [
        (("nope", "x"), {}, "unknown predicate"),
        (("good", 7), {}, "must be text"),
        (("good", " "), {}, "blank"),
        (("good", "\ud800"), {}, "not valid Unicode"),
        (("good", "x"), {"fields": {"a": []}}, "field 'a'"),
        (("good", "x"), {"max_spend": -1}, "max_spend"),
        (("good", "x"), {"deadline": "soon"}, "not a time"),
    ],
)
async def test_a_senseless_query_is_refused_before_any_spending(query, options, problem):
    async with world_of(resource(Probe())) as world:
        with pytest.raises(QueryError, match=problem):
            await world.ask(*query, **options)
    assert world.spent == 0


@virtual
async def test_a_stream_reports_each_answer_as_it_ends_and_stops_if_that_fails():
    ended = []
    queries = [Query("good", name) for name in "abc"]
    async with world_of(resource(Probe(seconds=[0.03, 0.01, 0.02] * 2))) as world:

        async def run(on_result):
            return [each async for each in stream(world.engine, each_query(queries), lambda _: Limits(), 9, on_result)]

        answers = await run(lambda place, answer: ended.append((place, answer)))
        assert ended == [(place, answers[place]) for place in (1, 2, 0)]
        with pytest.raises(ZeroDivisionError):
            await run(lambda place, answer: 1 / 0)


async def test_resources_that_do_not_fit_are_named_and_those_started_are_stopped():
    events = []

    class Watched(Probe):
        async def start(self, resource):
            events.append(f"start {resource.name}")
            if resource.name == "broken":
                raise OSError("password=hunter2")

        async def stop(self):
            events.append("stop")

    fine, broken, unused = (resource(Watched(), name) for name in ("fine", "broken", "unused"))
    for resources, problem in [
        ([unused, fine, broken], r"^resource 'broken': OSError at test_world.py:\d+$"),
        ([fine], "missing here: broken"),
        ([fine, fine], "more than one"),
    ]:
        with pytest.raises(ConfigError, match=problem):
            await askworld.open(model_of(fine, broken), resources=resources).__aenter__()
    assert events == ["start fine", "start broken", "stop"]


async def test_a_resource_whose_scoring_changed_is_named(caplog):
    async def edited(predicate, instance):
        return 0.5

    async with askworld.open(model_of(resource(by_name)), resources=[resource(edited)]) as world:
        assert world.changed_resources == ["only"]
    assert "only" in caplog.text


async def test_the_configs_prices_and_predicates_rule():
    first, second = resource(Probe(), "first"), resource(Probe(), "second")
    resources = [replace(first, predicates=["bad"]), replace(second, price=7)]
    async with askworld.open(model_of(first, second), resources=resources) as world:
        assert [(poll.resource, poll.price) for poll in (await world.ask("good", "x")).polls] == [("second", 7)]


@virtual
async def test_closing_ends_the_queries_in_progress_and_refuses_more():
    probe = Probe(seconds=1e6)
    async with world_of(resource(probe)) as world:
        asking = together(world, 1)
        await asyncio.sleep(1)
    for late in asking, world.ask("good", "x"):
        with pytest.raises(QueryError, match="closed"):
            await late
    assert (probe.cancelled, gc.get_freeze_count()) == (1, 0)


async def test_another_loop_is_refused_instead_of_left_hanging():
    async with world_of(resource(Probe())) as world:
        with pytest.raises(QueryError, match="loop that opened it"):
            await asyncio.to_thread(asyncio.run, world.ask("good", "x"))


@virtual
async def test_a_policy_is_asked_again_once_its_alarm_has_passed():
    clocks = []

    class Impatient(InOrder):
        def decide(self, episode, legal):
            clocks.extend(episode.clock)
            assert len(clocks) < 100
            decision = super().decide(episode, legal)
            return decision._replace(then=decision.then * (episode.clock < 0.07), until=np.full(len(episode), 0.07))

    async with world_of(resource(Probe(seconds=1), seconds=1), policy=Impatient()) as world:
        for _ in range(20):
            await world.ask("good", "x")
    assert clocks == pytest.approx([0, 0.07] * 20, abs=1e-5)


async def test_a_fault_in_the_callers_own_policy_reaches_the_caller():
    class Broken(InOrder):
        def decide(self, episode, legal):
            raise LookupError

    async with askworld.open(model_of(resource(Probe())), resources=[resource(Probe())], policy=Broken()) as world:
        with pytest.raises(LookupError):
            await world.ask("good", "x")


async def test_any_function_can_be_the_policy_but_gets_no_certificate():
    def last_only(observation, mask):
        return 3 if mask[3] else int(mask[1])

    resources = resource(Probe(), "first"), resource(Probe(9.0), "last")
    async with askworld.open(model_of(*resources), resources=resources, policy=last_only) as world:
        assert [poll.resource for poll in (await world.ask("good", "x")).polls] == ["last"]
        assert (await world.ask("good", "x", precision=0.6)).reason == "uncertified"


async def test_the_blocking_form_works_inside_a_running_loop_and_from_many_threads():
    with world_of(resource(by_name)) as world, ThreadPoolExecutor(4) as pool:
        assert world.ask("good", "x", fields={"name": "Acme"}).verdict == "yes"
        assert [answer.instance for answer in pool.map(world.ask, ["good"] * 8, "abcdefgh")] == list("abcdefgh")
        with pytest.raises(QueryError, match="unknown predicate"):
            list(world.ask_many([("nope", "x")]))
    with pytest.raises(QueryError, match="closed"):
        world.ask("good", "x")


def test_blocking_ask_many_reads_its_input_lazily_on_the_callers_thread():
    endless = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n) SELECT 'good', CAST(i AS TEXT) FROM n"
    with closing(sqlite3.connect(":memory:")) as database, closing(world_of(resource(by_name)).blocking()) as world:
        answers = itertools.islice(world.ask_many(database.execute(endless), at_once=4), 200)
        assert [answer.instance for answer in answers] == [str(number) for number in range(200)]
        assert world.spent < 250


def test_a_blocking_world_gives_the_answers_before_a_fault_in_its_input():
    def queries():
        yield from numbered(3)
        raise OSError("the cursor broke")

    with world_of(resource(Probe(seconds=0.01))) as world:
        answers = world.ask_many(queries())
        assert [answer.instance for answer in itertools.islice(answers, 3)] == ["0", "1", "2"]
        with pytest.raises(OSError, match="cursor"):
            next(answers)


@pytest.mark.parametrize("before", [0, 5])
def test_closing_a_blocking_world_ends_its_streams_with_a_query_error(before):
    with world_of(resource(Probe())) as world:

        def queries():
            yield from numbered(before)
            world.close()
            yield from numbered()

        with pytest.raises(QueryError, match="closed"):
            list(world.ask_many(queries()))
