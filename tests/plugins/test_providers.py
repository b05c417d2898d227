"""Providers' habits: how they refuse options, limit rates and explain themselves."""

import asyncio
import dataclasses
import time
from itertools import pairwise

import pytest
from aiohttp import web

from askworld.core.errors import ConfigError, PollError
from askworld.core.resource import Request
from askworld.runtime.lifetime import open_clients
from tests.plugins.test_llm import completion, error
from tests.servers import declare, free_port

KEY = "Zebra-quartz-Marble-lantern"
OPTIONS = "max_tokens", "temperature", "logprobs"
GRADED = completion("Yes", {"Yes": 0.9, "No": 0.1})
WORDINGS = {
    "param": lambda name: error(400, "Not taken", param=name),
    "camel case": lambda name: error(400, f"Unknown name {name.title().replace('_', '')}"),
    "pydantic": lambda name: web.json_response(
        {"detail": [{"loc": ["body", name], "msg": "Extra inputs", "input": dict.fromkeys(OPTIONS)}]}, status=422
    ),
    "text": lambda name: web.Response(status=500, text=f"{name} is not implemented"),
    "list": lambda name: web.json_response([{"error": {"message": f"{name} is not enabled"}}], status=400),
    "in a 200": lambda name: {"error": {"code": 400, "message": "Provider error", "metadata": {"raw": f"no {name}"}}},
    "nameless": lambda name: error(400, "Request contains an invalid argument."),
    "silent": lambda name: web.Response(status=400),
}


def judge(tmp_path, server, **terms):
    return dataclasses.replace(declare(tmp_path, "llm", f'url = "{server.url}"\nmodel = "m"'), retries=0, **terms)


def refusing(server, options, wording):
    def reply(_):
        refused = [name for name in options if name in server.seen[-1].json]
        return WORDINGS[wording](refused[0]) if refused else GRADED if "logprobs" not in options else completion("Yes")

    server.reply = reply


@pytest.mark.parametrize("wording", WORDINGS)
@pytest.mark.parametrize("options", [OPTIONS, OPTIONS[:2], OPTIONS[2:]])
async def test_refused_options_cost_neither_retries_nor_money(server, tmp_path, options, wording):
    refusing(server, options, wording)
    async with open_clients([judge(tmp_path, server)]) as clients:
        client = clients["remote"]
        traces = await asyncio.gather(*(client.poll_once(Request("city", f"i{number}")) for number in range(12)))
        assert {(trace.status, trace.price) for trace in traces} == {("ok", 2)}
        assert (client.account.spent, client.breaker.open) == (24, False)
        server.seen.clear()
        await client.poll_once(Request("city", "Paris"))
    (seen,) = server.seen
    assert set(OPTIONS) - seen.json.keys() == set(options)


async def test_learning_keeps_to_the_rate_limit(server, tmp_path):
    refusing(server, OPTIONS, "param")
    reply, times = server.reply, []
    server.reply = lambda request: times.append(time.monotonic()) or reply(request)
    async with open_clients([judge(tmp_path, server, rate_limit=1, rate_period=0.1)]) as clients:
        assert (await clients["remote"].poll_once(Request("city", "Paris"))).status == "ok"
    assert [later - earlier > 0.05 for earlier, later in pairwise(times)] == [True] * 3


async def test_a_prompt_that_is_always_refused_changes_no_option(server, tmp_path):
    server.reply = lambda _: web.Response(status=400) if b"odd" in server.seen[-1].body else GRADED
    async with open_clients([judge(tmp_path, server)]) as clients:
        traces = [await clients["remote"].poll_once(Request("city", name)) for name in ("odd", "Paris", "odd")]
    assert [trace.status for trace in traces] == ["error", "ok", "error"]
    assert len(server.seen) == 8 + 1 + 1
    assert server.seen[-1].json.keys() >= set(OPTIONS)


async def test_an_option_may_come_to_be_refused(server, tmp_path):
    server.reply = GRADED
    async with open_clients([judge(tmp_path, server)]) as clients:
        await clients["remote"].poll_once(Request("city", "Paris"))
        server.reply = lambda _: error(400, "Unsupported: temperature") if b"temp" in server.seen[-1].body else GRADED
        assert (await clients["remote"].poll_once(Request("city", "Rome"))).status == "ok"


async def test_too_low_a_limit_is_not_a_refused_option(server, tmp_path):
    server.reply = lambda _: error(400, "Could not finish the message because max_tokens was reached.")
    async with open_clients([judge(tmp_path, server)]) as clients:
        trace = await clients["remote"].poll_once(Request("city", "Paris"))
    assert ("raise max_tokens" in trace.error, trace.refused_request, len(server.seen)) == (True, True, 1)


@pytest.fixture(params=["http", "sparql", "llm"])
def any_kind(request, connect, server, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    own = {"http": 'score = "p"\nbody = ["{instance}"]', "sparql": 'query = "ASK {?s ?p {instance}}"'}

    async def start(settings="", url=None):
        keys = own.get(request.param, 'model = "m"')
        return await connect(request.param, f'url = "{url or server.url}"\n{keys}\n{settings}')

    return start


async def failure_of(poll):
    with pytest.raises(PollError) as caught:
        await poll()
    return caught.value


def quota(**more):
    return {"error": {"code": 429, "message": "Quota exceeded, check your billing details", **more}}


@pytest.mark.parametrize(
    ("status", "headers", "body", "retry", "wait"),
    [
        (429, {}, {}, True, None),
        (429, {"retry-after-ms": "250", "Retry-After": "1"}, {}, True, 0.25),
        (429, {"Retry-After": "soon"}, [quota(details=[{"retryDelay": "7.5s"}])], True, 7.5),
        (429, {}, quota(details=[{"retry_delay": {"seconds": 3}}]), True, 3),
        (429, {"Retry-After": "1"}, quota(type="insufficient_quota"), False, None),
        (200, {}, quota(metadata={"raw": '{"retryDelay": "4s"}'}), True, 4),
        (200, {}, {"error": "Rate limit reached"}, True, None),
    ],
)
async def test_every_rate_limit_is_flagged_and_free(any_kind, server, status, headers, body, retry, wait):
    server.reply = lambda _: web.json_response(body, status=status, headers=headers)
    failure = await failure_of(await any_kind())
    assert (failure.rate_limited, failure.price, failure.retry, failure.retry_after) == (True, 0, retry, wait)


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize("written", ["${KEY}", KEY])
@pytest.mark.parametrize(
    "echo", [KEY, KEY.upper(), "Zebra-q*****tern", "Zeb...ern", "ending in tern.", "'Zebra-qu'", "key=quartz-Marble"]
)
async def test_an_explanation_is_passed_on_without_the_key(any_kind, server, status, written, echo):
    body = {"error": {"message": f"No access to gpt-4o for {echo}\n\x1b Ask the owner"}}
    server.reply = lambda _: web.json_response(body, status=status)
    message = str(await failure_of(await any_kind(f'headers.X-Api-Key = "{written}"')))
    assert "No access to gpt-4o for" in message
    assert "Ask the owner" in message
    assert message.isprintable()
    assert not [part for part in ("zeb", "quartz", "tern") if part in message.lower()]


async def test_a_call_that_never_left_is_free_but_unhealthy(any_kind, server):
    for url in f"http://127.0.0.1:{free_port()}", server.url.replace("http:", "https:"):
        resource = dataclasses.replace((await any_kind(url=url)).resource, retries=0)
        async with open_clients([resource]) as clients:
            for number in range(8):
                await clients["remote"].poll_once(Request("city", f"i{number}"))
            assert (clients["remote"].account.spent, clients["remote"].breaker.open) == (0, True)
            await resource.source.stop()  # it was started twice


async def test_the_user_agent_names_the_operator(any_kind, server, monkeypatch):
    monkeypatch.setenv("ASKWORLD_CONTACT", "ops@example.org")
    server.reply = {"error": "broken"}
    for settings in "", 'contact = "me@example.org"', 'headers.user-agent = "mine"':
        await failure_of(await any_kind(settings))
    agents = [seen.headers["User-Agent"].split()[-1] for seen in server.seen]
    assert agents == ["(ops@example.org)", "(me@example.org)", "mine"]


async def test_wikidata_needs_a_contact(connect, monkeypatch):
    monkeypatch.delenv("ASKWORLD_CONTACT", raising=False)
    settings = 'url = "https://query.wikidata.org/sparql"\nquery = "ASK {?s ?p {instance}}"\n'
    with pytest.raises(ConfigError, match="key 'contact'"):
        await connect("sparql", settings)
    started = await connect("sparql", settings + 'contact = "me@example.org"')  # starting makes no call
    assert started.resource.source.defaults()["max_concurrency"] == 5
