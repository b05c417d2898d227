"""A reply that is no answer fails the poll, and a wrong config is found before much is spent."""

import asyncio
import json

import pandas as pd
import pytest
from aiohttp import web

import askworld
from askworld import PollError
from askworld.runtime.lifetime import open_clients
from askworld.testing import check_resource
from tests.plugins.test_llm import completion
from tests.servers import declare

FILTER = "labels[?name == 'river'].p | [0]"


@pytest.fixture
def ask(connect, server):
    async def poll(score, reply, settings=""):
        server.reply = reply
        return await (await connect("http", f'url = "{server.url}/{{instance}}"\nscore = {score}\n{settings}'))()

    return lambda score, *rest: poll(score if score.startswith("{") else json.dumps(score), *rest)


@pytest.mark.parametrize(
    ("score", "reply", "opinion"),
    [
        *(("m.p", reply, None) for reply in ({}, [], None, {"m": None}, {"m": {}}, {"m": []}, {"m": {"p": None}})),
        *(
            ("p", {"p": 0.5, "error": error}, 0.5)
            for error in (None, False, 0, "", "none", [], {}, {"code": 0, "message": "OK"}, 0.02)
        ),
        ("hits[0].p", {"hits": [], "status": "ZERO_RESULTS"}, None),
        ("hits[0].p", {"hits": [], "code": 200, "message": "No results for Paris", "success": True}, None),
        ("firm.p", {"firm": {"p": None, "status": "dissolved"}}, None),
        ("firm.p", {"firm": {"p": 0.1, "status": "failed"}}, 0.1),
        ("p", {"p": 0, "status": "invalid", "reason": "the check failed", "warning": "quota nearly reached"}, 0),
        ("success", {"success": False}, 0),
        ("length(errors)", {"errors": ["typo"]}, 1),
        ("status == 'failed'", {"status": "failed"}, 1),
        (FILTER, {"labels": [{"name": "city", "p": 1}, {"other": 1}]}, None),
        (FILTER, {"labels": [{"other": 1}, {"name": "river", "p": 0.2}]}, 0.2),
        ("max(hits[].p)", {"hits": None}, None),
        ("length(hits)", {"hits": []}, 0),
        ("old || new", {"new": 0.3}, 0.3),
        ("not_null(old, new)", {"new": None}, None),
        ("m.p || `0`", {"m": None}, 0),
        ("hits[:1].p | [0]", {"hits": [{"p": 1}]}, 1),
    ],
)
async def test_answers_and_misses(ask, score, reply, opinion):
    assert await ask(score, reply) == opinion


@pytest.mark.parametrize(
    ("score", "reply"),
    [
        *(("m.p", reply) for reply in ({"found": False}, {"m": {"q": 1}}, {"m": "gone"}, {"m": [1]}, "oops", [1])),
        ("m.p", {"m": None, "error": "s3cret"}),
        ("m.p", {"m": {"p": 0, "errorCode": 7}}),
        ("p", {"p": 0, "success": False}),
        ("p", {"p": 0, "status": "error"}),
        ("p", {"p": 0, "status": 503}),
        ("p", {"p": 0, "message": "Quota exceeded"}),
        ("p", {"p": 0, "meta": {"status": "FAILED"}}),
        ("hits.total", {"hits": {"total": 0}, "timed_out": True}),
        ("data.m.p", {"data": {"m": None}, "errors": [{"message": "s3cret"}]}),
        ("hits[0].p", {"hits": [], "status": "E_4711"}),
        ("hits[0].p", {"hits": [], "status": "not ready"}),
        ("hits[0].p", {"hits": [], "code": 10001}),
        ("hits[0].p", {"hits": {"p": 1}}),
        ("length(hits)", {"hits": [], "status": "OVER_QUERY_LIMIT"}),
        ("length(@)", [{"error": "s3cret"}]),
        ('{a = "a", b = "b"}', {"a": 1}),
        (FILTER, {"labels": [{"label": "river", "p": 1}]}),
        (FILTER, {"labels": [{"name": "river", "q": 1}]}),
        ("max(hits[].p)", {"hits": [{"q": 1}]}),
        ("scores.*.p | [0]", {"scores": [{"p": 1}]}),
        ("state == 'listed'", {"listing": "listed"}),
        ("status == 'listed'", {"status": "rate_limited"}),
        ("m.p || `0`", {"match": {"p": 1}}),
        ("to_number(p)", {"p": "later"}),
    ],
)
async def test_other_replies_fail(ask, score, reply):
    with pytest.raises(PollError) as caught:
        await ask(score, reply)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("error", "retry", "refused"),
    [
        ("quota reached", True, False),
        ({"code": 429}, True, False),
        ("Invalid API key", False, False),
        ("monthly quota reached", False, False),
        ({"code": 422, "message": "not a domain"}, False, True),
    ],
)
async def test_an_error_says_whether_to_retry(ask, error, retry, refused):
    with pytest.raises(PollError, match=r"miss_if = .*error_if") as caught:
        await ask("p", {"error": error})
    assert (caught.value.retry, caught.value.refused_request) == (retry, refused)


async def test_an_apis_own_forms_can_be_declared(ask):
    assert await ask('{a = "a", b = "b"}', {"a": 1}, 'optional_keys = ["b"]') == {"a": 1, "b": None}
    assert await ask("p", {"ok": False, "error": "gone"}, "miss_if = \"error == 'gone'\"") is None
    assert await ask("p", {"p": 1, "errors": ["typo"], "rc": 0}, 'error_if = "rc > `0`"') == 1
    for settings in 'miss_if = "!p"', 'optional_keys = ["p"]', 'miss_if = "!p"\nerror_if = "rc > `0`"':
        assert await ask("p", {"rc": 0}, settings) is None
        with pytest.raises(PollError):
            await ask("p", {"rc": 1, "error": "quota reached"}, settings)


@pytest.mark.parametrize(
    ("status", "headers", "more"),
    [(200, {"X-SQL-State": "S1TAT"}, {}), (206, {}, {}), (200, {}, {"error": "stopped"}), (200, {}, {"results": {}})],
)
async def test_partial_sparql_results_fail(connect, server, status, headers, more):
    document = {"head": {"vars": ["s"]}, "results": {"bindings": []}} | more
    server.reply = lambda _: web.json_response(document, status=status, headers=headers)
    with pytest.raises(PollError):
        await (await connect("sparql", f'url = "{server.url}"\nquery = "SELECT ?s {{ ?s ?p {{instance}} }}"'))()


@pytest.fixture
def vendor(server, tmp_path):
    return declare(tmp_path, "http", f'url = "{server.url}/{{predicate}}/{{instance}}"\nscore = "m.p"')


async def record(resource, folder, count=200, predicates=1):
    rows = [(f"i{number}", f"p{number % predicates}", number // predicates % 2) for number in range(count)]
    labels = pd.DataFrame(rows, columns=["instance", "predicate", "label"])
    return await asyncio.to_thread(askworld.record, labels, folder / "recording", resources=[resource])


def hits_and(other, when):
    return lambda request: other() if when(request.path) else {"m": {"p": 1}}


def refusal():
    return web.Response(status=400)


async def test_refused_requests_are_charged_and_leave_the_breaker_shut(vendor, server):
    server.reply = lambda _: refusal()
    async with open_clients([vendor]) as clients:
        traces = [await clients["remote"].poll_once(askworld.Request("p", f"i{number}")) for number in range(20)]
        assert not clients["remote"].breaker.open
    assert {(trace.status, trace.refused_request, trace.price) for trace in traces} == {("error", True, 2)}


async def test_record_goes_on_through_refusals(vendor, server, tmp_path):
    server.reply = hits_and(refusal, lambda _: 5 < len(server.seen) <= 105)
    assert (await record(vendor, tmp_path)).answered == 100


async def test_the_first_instance_cannot_condemn_a_resource(vendor, server, tmp_path):
    server.reply = hits_and(refusal, lambda path: path.split("/")[2] == server.seen[0].target.split("/")[2])
    assert (await record(vendor, tmp_path, 26, predicates=25)).failed == 25


@pytest.mark.parametrize(
    ("reply", "most"),
    [
        (lambda _: refusal(), 20),
        ({"renamed": 1}, 10),
        (hits_and(lambda: {"found": False}, lambda path: int(path[-1]) % 2), 50),
        (hits_and(lambda: {"error": "Not found"}, lambda path: int(path[-1]) % 2), 50),
    ],
)
async def test_record_finds_a_wrong_config_early(vendor, server, tmp_path, reply, most):
    server.reply = reply
    with pytest.raises(PollError, match="record again"):
        await record(vendor, tmp_path)
    assert len(server.seen) <= most


async def test_record_adds_no_bare_answers_to_graded_ones(server, tmp_path):
    judge = declare(tmp_path, "llm", f'url = "{server.url}"\nmodel = "small"')
    server.reply = completion("Yes", {"Yes": 0.9, "No": 0.1})
    await record(judge, tmp_path, 4)
    server.reply = completion("Yes")
    with pytest.raises(PollError, match="log-probabilities"):
        await record(judge, tmp_path)


@pytest.mark.parametrize(
    ("other", "known", "failed"),
    [
        (lambda: {"m": None}, "abcde", []),
        (lambda: {"found": False}, "abcde", ["misses"]),
        (lambda: web.Response(status=404), "abcde", ["misses"]),
        (refusal, "acde", []),
        (refusal, "", ["types"]),
    ],
)
async def test_a_check_sees_how_misses_and_refusals_come(vendor, server, other, known, failed):
    server.reply = hits_and(other, lambda path: path[-1] not in known)
    report = await check_resource(vendor, [("p", name) for name in "abcde"])
    assert report.failed == failed, report
    assert len(server.seen) <= 6
