import asyncio
import gzip
import time
import traceback
from email.utils import formatdate
from urllib.parse import unquote

import pytest
from aiohttp import web

from askworld.core.errors import ConfigError, PollError, RequestError
from askworld.plugins.remote import pool
from tests.servers import declare, free_port

AWKWARD = ["AC/DC", "a&b=c#d?e", "50% + 1", "%2e%2e", '"}, "admin": true', "São Paulo 東京", "{name}", "${KEY}", "\\"]


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("KEY", "s3cr/et+key\n")


@pytest.fixture
def api(connect, server):
    async def start(settings="", path="/{predicate}/{instance}", score='"score"'):
        return await connect("http", f'url = "{server.url}{path}"\nscore = {score}\n{settings}')

    return start


@pytest.mark.parametrize(
    ("found", "score"),
    [(0.25, 0.25), (True, 1), (False, 0), ("0.5", 0.5), (" Likely", 0.8), ("n/a", None), (None, None), (0, 0)],
)
async def test_a_path_leads_to_the_score(api, server, found, score):
    server.reply = {"hits": [{"p": found}]}
    poll = await api('values = {likely = 0.8}\nno_opinion = ["N/A"]', score='"hits[0].p"')
    assert await poll() == score
    assert server.seen[0][:2] == ("GET", "/city/Paris")


@pytest.mark.parametrize(
    ("scope", "score", "opinion"),
    [
        ("predicate", '{rank = "n", known = "missing"}', {"rank": 3, "known": None}),
        ("instance", '"all"', {"city": 0.9, "river": 0.1}),
        ("instance", '"missing"', None),
        ("instance", '{city = "all.city", river = {rank = "n"}}', {"city": 0.9, "river": {"rank": 3}}),
    ],
)
async def test_signals_and_both_scopes(api, server, scope, score, opinion):
    server.reply = {"n": 3, "missing": None, "all": {"city": 0.9, "river": 0.1}}
    assert await (await api(f'scope = "{scope}"', "/{instance}", score))() == opinion


@pytest.mark.parametrize(
    ("reply", "score", "problem"),
    [
        ({"score": "maybe"}, "score", "'maybe' is neither a number nor listed"),
        ({"score": [1]}, "score", "not a list"),
        ({"score": 10**400}, "score", "neither a number"),
        ({"score": 1}, "length(score)", "does not fit the response"),
        (lambda _: web.Response(text="<html>"), "score", "not JSON"),
        (lambda _: web.Response(text="[" * 100_000), "score", "not JSON"),
    ],
)
async def test_a_response_without_a_score_fails(api, server, reply, score, problem):
    server.reply = reply
    with pytest.raises(PollError, match=problem):
        await (await api(score=f'"{score}"'))()


@pytest.mark.parametrize("text", AWKWARD)
async def test_values_stay_data_everywhere(api, server, text):
    settings = 'headers = {X-Name = "is {name}"}\nbody = {q = ["{instance}", 1], "{name}" = {n = "<{name}>"}}'
    await (await api(settings, "/é v1/{instance}/x?name={name}&fixed=1"))(text, name=text)
    (seen,) = server.seen
    assert [unquote(part) for part in seen.target.partition("?")[0].split("/")] == ["", "é v1", text, "x"]
    assert seen.query == {"name": text, "fixed": "1"}
    assert seen.headers["X-Name"] == f"is {text}"
    assert (seen.method, seen.headers["Content-Type"]) == ("POST", "application/json")
    assert seen.json == {"q": [text, 1], "{name}": {"n": f"<{text}>"}}


async def test_a_body_as_json_text_and_a_server_from_the_environment(connect, server, monkeypatch):
    monkeypatch.setenv("BASE", f"{server.url}/v1/")
    poll = await connect("http", """url = "${BASE}/{instance}"\nscore = "p"\nbody = '{"q": "{instance}", "n": null}'""")
    await poll('St. "Paul"...')
    assert server.seen[0].target == "/v1/St.%20%22Paul%22..."
    assert server.seen[0].json == {"q": 'St. "Paul"...', "n": None}


async def test_braces_that_are_not_placeholders(api, server):
    await (await api(r"body = {query = '{ firm \{id} }', name = '{Company name}'}"))(**{"Company name": "Acme"})
    assert server.seen[0].json == {"query": "{ firm {id} }", "name": "Acme"}


@pytest.mark.parametrize(
    ("instance", "fields", "problem"),
    [
        *((text, {"name": "x"}, "URL's path") for text in ("..", ".", "", "a/../b", "..\\b", "..;")),
        ("x", {"name": "a\r\nX-Admin: 1"}, "cannot go in a header"),
        ("x", {"nmae": "x"}, "no field 'name'; its fields are: nmae"),
        ("\ud800", {"name": "x"}, "not valid Unicode"),
    ],
)
async def test_a_value_that_cannot_be_data_is_not_sent(api, server, instance, fields, problem):
    poll = await api('headers = {X-Name = "{name}"}')
    with pytest.raises(RequestError, match=problem):
        await poll(instance, **fields)
    assert not server.seen


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ('url = "http://{instance}.localhost/"', "not in the host"),
        ('url = "http://localhost{instance}"', "not in the host"),
        ('url = "${BASE}{instance}"', "not in the host"),
        ('url = "{instance}"', "must start with http"),
        ('url = "localhost/{instance}"', "must start with http"),
        ('url = "http://localhost:port/{instance}"', "no valid host"),
        ('url = "http://localhost/{{instance}}"', "single braces"),
        ('url = "http://localhost/{predicate}"', "the same about every instance"),
        ('url = "http://localhost/{predicate}/{instance}"\nscope = "instance"', "no predicate to fill in"),
        ('url = "http://localhost/{instance}?key=${UNSET_KEY}"', "UNSET_KEY is not set"),
        ('url = "http://localhost/"\nheaders = {Host = "{instance}"}', "cannot hold a placeholder"),
        ('url = "http://localhost/"\nheaders = {"A B" = "{instance}"}', "no header can hold"),
        ('url = "http://u:p@localhost/{instance}"\nheaders = {Authorization = "x"}', "not both"),
        ('url = "http://localhost/"\nbody = \'{"q": {instance}}\'', "placeholders go inside its strings"),
        ('url = "http://localhost/{instance}"\nno_opinion = [-1]', "-1 is not an HTTP status"),
        ('url = "http://localhost/{instance}"\ntimeout = 0', "'timeout' must be above zero"),
    ],
)
async def test_settings_that_cannot_work(connect, monkeypatch, settings, problem):
    monkeypatch.setenv("BASE", "http://localhost")
    with pytest.raises(ConfigError, match=problem):
        await connect("http", f'score = "score"\n{settings}')


async def test_a_malformed_path_is_refused(api):
    with pytest.raises(ConfigError, match="not a JMESPath"):
        await api(score='"hits[0"')


@pytest.mark.parametrize(
    ("status", "after", "retry", "wait"),
    [
        (429, "7", True, 7),
        (503, "date", True, pytest.approx(1000, abs=30)),
        (503, "soon", True, None),
        (503, "inf", True, None),
        (403, "2", True, 2),
        (500, None, True, None),
        (401, None, False, None),
        (404, None, False, None),
        (202, "60", True, None),
    ],
)
async def test_statuses_say_whether_to_retry(api, server, status, after, retry, wait):
    headers = {"Retry-After": formatdate(time.time() + 1000, usegmt=True) if after == "date" else after}
    server.reply = lambda _: web.Response(
        status=status, headers=headers if after else {}, text="x" * (500 if status > 300 else 5)
    )
    with pytest.raises(PollError, match=f"HTTP {status}") as caught:
        await (await api("max_bytes = 100"))()
    assert (caught.value.retry, caught.value.retry_after) == (retry, wait)


@pytest.mark.parametrize("status", [404, 204])
async def test_statuses_that_mean_no_opinion(api, server, status):
    server.reply = lambda _: web.Response(status=status)
    assert await (await api("no_opinion = [404]"))() is None


def drop(request):
    request.transport.close()
    return {}


def redirect(request):
    return web.Response(status=307, headers={"Location": "/elsewhere"})


@pytest.mark.parametrize(("reply", "retry"), [(drop, True), (redirect, False)])
async def test_one_poll_is_one_request(api, server, reply, retry):
    poll = await api()
    await poll()  # leaves a kept-alive connection, which aiohttp is keenest to retry on
    server.reply = reply
    with pytest.raises(PollError) as caught:
        await poll()
    assert (len(server.seen), caught.value.retry) == (2, retry)


@pytest.mark.parametrize("compressed", [False, True])
async def test_the_response_size_is_capped(api, server, compressed):
    body = b'{"score": 1' + b" " * 5_000_000 + b"}"
    headers = {"Content-Encoding": "gzip"} if compressed else {}
    server.reply = lambda _: web.Response(body=gzip.compress(body) if compressed else body, headers=headers)
    with pytest.raises(PollError, match="larger than max_bytes"):
        await (await api())()
    assert await (await api("max_bytes = 6_000_000"))() == 1


async def test_a_hung_server_times_out(api, server):
    server.reply = lambda _: asyncio.Event().wait()
    with pytest.raises(PollError, match=r"no response in 0\.05 s"):
        await (await api("timeout = 0.05"))()


def garble(request):
    request.transport.write(b"NOT HTTP s3cr/et+key\r\n\r\n")
    return drop(request)


@pytest.mark.parametrize(
    "reply",
    [
        lambda request: web.Response(status=401, reason="s3cr/et+key", text="bad key s3cr/et+key"),
        lambda request: {"score": request.headers["Authorization"]},
        lambda request: {"score": request.raw_path},
        lambda request: web.Response(status=302, headers={"Location": str(request.url)}),
        garble,
        drop,
    ],
)
async def test_secrets_reach_the_server_and_nothing_else(api, server, reply):
    server.reply = reply
    poll = await api('headers = {Authorization = "Bearer ${KEY}"}', "/{instance}?key=${KEY}")
    with pytest.raises(PollError) as caught:
        await poll()
    assert server.seen[0].query == {"key": "s3cr/et+key"}
    assert server.seen[0].headers["Authorization"] == "Bearer s3cr/et+key"
    shown = [*traceback.format_exception(caught.value), poll.resource, poll.resource.source.scoring_settings()]
    assert "s3cr" not in str(shown)


async def test_a_closed_port_may_be_retried(connect):
    poll = await connect("http", f'url = "http://127.0.0.1:{free_port()}/{{instance}}"\nscore = "score"')
    with pytest.raises(PollError, match="cannot connect") as caught:
        await poll()
    assert caught.value.retry


async def test_the_environment_names_the_proxy(connect, server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    server.reply = {"score": 1}
    assert await (await connect("http", f'url = "http://127.0.0.1:{free_port()}/{{instance}}"\nscore = "score"'))() == 1


async def test_resources_share_one_pool_and_no_cookies(api, server):
    def reply(request):
        response = web.json_response({"score": request.transport.get_extra_info("peername")[1]})
        response.set_cookie("session", "1")
        return response

    server.reply = reply
    first, second = await api(), await api()
    port, session = await first(), pool.session()
    await first.resource.source.stop()
    assert await second() == port
    assert "Cookie" not in server.seen[1].headers
    assert second.resource.source.defaults()["max_concurrency"] < session.connector.limit
    await second.resource.source.stop()
    assert session.closed


def test_the_fingerprint_follows_only_what_scores_mean(tmp_path):
    def fingerprint(url="http://a/v1/{instance}?k=${A}", score="p", more=""):
        return declare(tmp_path, "http", f'url = "{url}"\nscore = "{score}"\n{more}').terms().fingerprint

    unrelated = 'timeout = 1\nmax_bytes = 9\nheaders = {Authorization = "literal key"}'
    assert fingerprint() == fingerprint("https://u:p@b:8/v1/{instance}?k=${B}", more=unrelated)
    assert fingerprint() == fingerprint(more='miss_if = "gone"\nerror_if = "bad"\noptional_keys = ["p"]')
    changes = ["values = {a = 1}", "no_opinion = [404]", "body = {at = 2020-01-01}", 'headers = {X = "{name}"}']
    others = [fingerprint("http://a/v2/{instance}?k=${A}"), fingerprint(score="q")]
    assert len({fingerprint(), *others, *(fingerprint(more=change) for change in changes)}) == 7
