import asyncio
import math
import time
from contextlib import suppress

import pytest

from askworld import ConfigError, Priced, QueryError, Resource, Source
from askworld.testing import FakeSource, check_resource
from tests.servers import connect, server  # noqa: F401

QUERIES = [("city", "Paris"), ("city", "Nile")]


async def check(source, **terms):
    return await check_resource(Resource("r", source, **{"seconds": 5, "price": 2} | terms), QUERIES)


def finding(report, name):
    (found,) = [item for item in report.findings if item.check == name]
    return found


async def test_a_good_source_passes_every_check():
    source = FakeSource({"city": {"Paris": 0.9}}, seconds=0.03)
    report = await check(source, cache_size=10)
    assert report.ok, report
    assert "city('Paris') = 0.9" in repr(report)
    assert (len(report.findings), report.polls, report.spent, len(source.requests)) == (7, 4, 8, 4)
    assert not asyncio.get_running_loop().get_debug()


async def test_a_plain_function_may_block():
    report = await check(lambda predicate, instance: time.sleep(0.03) or 1)
    assert report.ok, report


async def blocks(predicate, instance):
    time.sleep(0.03)


async def blocks_in_a_task(predicate, instance):
    await asyncio.gather(blocks(predicate, instance))


async def swallows(predicate, instance):
    with suppress(asyncio.CancelledError):
        await asyncio.sleep(0.1)


async def lingers(predicate, instance):
    try:
        await asyncio.sleep(0.1)
    except asyncio.CancelledError:
        await asyncio.sleep(60)
        raise


class Quiet(Source):
    async def poll(self, request):
        return 1


class Unstartable(Quiet):
    async def start(self, resource):
        raise ConfigError("no such file")


class Unstoppable(Quiet):
    async def stop(self):
        raise OSError


class Unhashable(Quiet):
    def scoring_settings(self):
        return object()


class Restless(Quiet):
    def scoring_settings(self):
        return time.perf_counter_ns()


@pytest.mark.parametrize(
    ("source", "terms", "name", "detail"),
    [
        (lambda predicate, instance: "0.9", {}, "types", "must be a number, not a str"),
        (lambda predicate, instance: math.nan if instance == "Nile" else 1, {}, "types", "city('Nile'): a score must"),
        (lambda instance: 0.5, {"scope": "instance"}, "types", "dict of scores by predicate"),
        (lambda predicate, instance: {}["secret"], {}, "types", "KeyError at test_contract.py"),
        (lambda instance: 1, {}, "start", "must take (predicate, instance)"),
        (lambda predicate, instance: Priced(1, 3), {}, "price", "reported 3"),
        (FakeSource(seconds=0.05), {"seconds": 0.001}, "seconds", "declared 1 ms"),
        (blocks, {}, "blocking", "3 of 3 polls held the event loop"),
        (blocks_in_a_task, {}, "blocking", "3 of 3 polls held the event loop"),
        (swallows, {}, "cancel", "caught its cancel"),
        (lingers, {}, "cancel", "went on for over"),
        (Unstartable(), {}, "start", "no such file"),
        (Unstoppable(), {}, "stop", "OSError at test_contract.py"),
        (Unhashable(), {}, "fingerprint", "JSON values"),
        (Restless(), {}, "fingerprint", "changes from one call"),
    ],
)
async def test_each_fault_is_named(source, terms, name, detail):
    report = await check(source, **terms)
    assert not report
    assert name in report.failed
    assert detail in finding(report, name).detail


async def test_a_hung_source_is_polled_once():
    resource = Resource("r", FakeSource(hang_rate=1), seconds=1, price=1)
    report = await check_resource(resource, QUERIES, timeout=0.05)
    assert (report.failed, report.polls) == (["types"], 1)


async def test_the_rate_limit_is_kept():
    source = FakeSource(seconds=0)
    report = await check(source, rate_limit=2, rate_period=3600)
    assert len(source.requests) == 2
    assert finding(report, "cancel").status == "warn"


async def test_doubts_are_warnings():
    class Leaky(FakeSource):
        async def start(self, resource):
            await super().start(resource)
            self.task = asyncio.create_task(asyncio.sleep(60))

    report = await check(source := Leaky(seconds=0), seconds=100)
    source.task.cancel()
    assert report.ok, report
    assert {"types", "seconds", "fingerprint", "stop"} <= {name for name, is_, _ in report.findings if is_ == "warn"}


async def test_it_needs_a_query_that_the_resource_serves():
    with pytest.raises(QueryError, match="its predicates: river"):
        await check(Quiet(), predicates=["river"])


async def test_a_web_resource_keeps_the_contract(connect, server):  # noqa: F811
    server.reply = lambda _: asyncio.sleep(0.02, {"p": 0.5})
    poll = await connect("http", f'url = "{server.url}/{{instance}}"\nscore = "p"\ncosts.city = {{seconds=5, price=1}}')
    report = await check_resource(poll.resource, QUERIES)
    assert report.ok, report
