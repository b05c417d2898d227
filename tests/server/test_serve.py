import asyncio
import os
import re
import signal
import socket
import sys
from contextlib import AsyncExitStack

import aiohttp
import pytest
from aiohttp.test_utils import TestClient, TestServer
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

import askworld
from askworld.server import ServerSettings, make_app
from tests.rigs import Probe, resource, world_of, write_project
from tests.vendors import Vendors, model, queries

QUERY = {"predicate": "good", "instance": "x"}


@pytest.fixture
async def start():
    async with AsyncExitStack() as stack:

        async def start(*resources, **settings):
            world = await stack.enter_async_context(world_of(*resources or [resource(Probe(seconds=0))]))
            server = TestServer(make_app(world, ServerSettings(**settings)))
            return await stack.enter_async_context(TestClient(server))

        yield start


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


async def test_ask_answers_and_is_counted(start):
    async def by_age(predicate, instance, fields):
        return -float(fields["age"])

    client = await start(resource(by_age, price=2))
    answer = await (await client.post("/ask", json=QUERY | {"fields": {"age": 3}, "deadline": "20s"})).json()
    assert (answer["verdict"], answer["spent"], answer["polls"][0]["scores"]) == ("no", 2, {"good": -3})
    await client.post("/ask", json={})
    families = text_string_to_metric_families(await (await client.get("/metrics")).text())
    found = {(item.name, *item.labels.values()): item.value for family in families for item in family.samples}
    assert found["askworld_answers_total", "settled", "no"] == found["askworld_polls_total", "only", "ok"] == 1
    assert found["askworld_spend_total", "only"] == found[("askworld_spent",)] == 2
    assert (found["askworld_refusals_total", "400"], found["askworld_failing", "only"]) == (1, 0)
    assert await (await client.get("/healthz")).json() == {"status": "ok", "failing": []}


def test_the_total_holds_over_a_restart_by_default(tmp_path, cli, monkeypatch):
    def ask_once(opening, settings):
        with opening as world:
            verdicts.append(world.ask("good", "x").verdict)

    verdicts, project = [], write_project(tmp_path)
    monkeypatch.setattr("askworld.server.run_server", ask_once)
    for _ in range(2):
        cli("serve", project / "model.askworld", "-c", project / "askworld.toml", "--total-spend", 1)
    assert verdicts == ["yes", "unknown"]


async def test_a_request_cannot_raise_the_mean_spend(start):
    client = await start(*(resource(Probe(seconds=0), name) for name in "abc"), budget={"mean_spend": 2})
    replies = [await client.post("/ask", json=QUERY | {"mean_spend": mean}) for mean in (None, 1, 99)]
    assert [(await reply.json())["spent"] for reply in replies] == [2, 1, 2]


async def test_a_request_can_lower_the_servers_caps_but_not_raise_them(start):
    client = await start(*(resource(Probe(seconds=0), name) for name in "abc"), budget={"max_spend": 2})
    replies = [await client.post("/ask", json=QUERY | {"max_spend": cap}) for cap in (None, 1, 99)]
    assert [(await reply.json())["spent"] for reply in replies] == [2, 1, 2]
    client = await start(resource(Probe(seconds=60)), budget={"deadline": "50ms"})
    assert (await (await client.post("/ask", json=QUERY | {"deadline": 99})).json())["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("body", "status", "problem"),
    [
        (b"", 400, "truncated"),
        (b"[]", 400, "Expected `object`"),
        (b'{"predicate": "good"}', 400, "instance"),
        (b'{"predicate": "good", "instance": "\xff"}', 400, "(?i)utf-8"),
        (b'{"predicate": "goood", "instance": "x"}', 400, "did you mean"),
        (b'{"predicate": "good", "instance": "x", "maxspend": 1}', 400, "maxspend"),
        (b'{"predicate": "good", "instance": "x", "max_spend": -1}', 400, "max_spend"),
        (b'{"predicate": "good", "instance": "x", "precision": {"yes": 0.9}}', 400, "'yes' and 'no'"),
        pytest.param(
            b'{"predicate": "good", "instance": "x", "concurrency": 1%s}' % (b"0" * 400), 400, "concurrency", id="huge"
        ),
        pytest.param(b" " * 300_000, 413, "256 KiB", id="long"),
    ],
)
async def test_a_bad_request_gets_a_reason(start, body, status, problem):
    reply = await (await start()).post("/ask", data=body)
    assert reply.status == status
    assert re.search(problem, (await reply.json())["error"])


async def test_a_token_guards_all_but_health(start):
    client = await start(token="sésame")
    for header, status in ("", 401), ("Bearer sesame", 401), ("Basic sésame", 401), ("Bearer sésame", 200):
        headers = {"Authorization": header}
        assert (await client.post("/ask", json=QUERY, headers=headers)).status == status
        assert {(await client.get(path, headers=headers)).status for path in ("/metrics", "/openapi.json")} == {status}
    assert (await client.get("/healthz")).status == 200


async def test_without_a_token_a_web_page_cannot_spend_money(start):
    assert (await (await start()).post("/ask", json=QUERY, headers={"Origin": "https://site.example"})).status == 403


async def test_overload_is_shed_and_a_client_that_leaves_frees_its_place(start):
    probe = Probe(seconds=[600, 0])
    client = await start(resource(probe), max_queries=1)
    first = asyncio.ensure_future(client.post("/ask", json=QUERY))
    await until(lambda: probe.running)
    shed = await client.post("/ask", json=QUERY)
    assert (shed.status, shed.headers["Retry-After"]) == (503, "1")
    first.cancel()
    await until(lambda: probe.cancelled)
    assert (await client.post("/ask", json=QUERY)).status == 200


async def test_the_openapi_document_is_valid_and_lists_the_predicates(start):
    document = await (await (await start()).get("/openapi.json")).json()
    validate(document)
    assert document["components"]["schemas"]["Ask"]["properties"]["predicate"]["enum"] == ["good", "bad"]


def test_serve_refuses_to_be_open_to_all_or_to_take_a_busy_port(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path))
    monkeypatch.delenv("ASKWORLD_TOKEN", raising=False)
    # The model is absent, so nothing would be bound even if the guard failed.
    status, _, err = cli("serve", "absent.askworld", "--host", "0.0.0.0")
    assert (status, "set ASKWORLD_TOKEN" in err) == (1, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = cli("serve", "model.askworld", "--port", taken.getsockname()[1])
    assert (status, err.count("\n"), "address already in use" in err) == (1, 1, True)


async def test_sigterm_lets_queries_in_progress_finish(tmp_path):
    command = sys.executable, "-m", "askworld", "serve", "model.askworld", "--port=0"
    pipes = dict.fromkeys(["stdout", "stderr"], asyncio.subprocess.PIPE)
    environment = os.environ | {"ASKWORLD_TOKEN": "key"}
    server = await asyncio.create_subprocess_exec(*command, cwd=write_project(tmp_path), env=environment, **pipes)
    try:
        url = (await server.stdout.readline()).split()[-1].decode()
        assert url.startswith("http://127.0.0.1:")
        async with aiohttp.ClientSession(url, headers={"Authorization": "Bearer key"}) as client:
            slow = asyncio.ensure_future(
                client.post("/ask", json=QUERY | {"instance": "slow", "fields": {"seconds": 1}})
            )
            await until((tmp_path / "began").exists)
            server.send_signal(signal.SIGTERM)
            assert (await (await slow).json())["verdict"] == "yes"
            with pytest.raises(aiohttp.ClientConnectionError):
                await client.get("/healthz")
        assert (await server.wait(), await server.stderr.read()) == (0, b"")
    finally:
        if server.returncode is None:
            server.kill()


async def test_streams_are_told_apart_and_a_changed_resource_is_named():
    async def ask(name, stream):
        return await (await client.post("/ask", json=QUERY | {"instance": name, "stream": stream})).json()

    vendors = Vendors()
    async with (
        askworld.open(model(), resources=vendors.resources) as world,
        TestClient(TestServer(make_app(world, ServerSettings()))) as client,
    ):
        rare = [await ask(name, "rare") for name in queries(150, rate=0.03).instance]
        assert rare[-1]["base_rate"] < 0.2
        assert (await ask("t-1", "other")).get("base_rate") is None
        vendors.broken["fair"] = lambda *_: 0.93
        later = [await ask(name, "other") for name in queries(100, "later").instance]
        assert later[-1]["unavailable"] == {"fair": "changed"}
        assert "fair" in (await (await client.get("/healthz")).json())["changed"]
        assert 'askworld_changed{resource="fair"} 1' in await (await client.get("/metrics")).text()
