"""JSON APIs that propose values, and the fingerprints of every kind."""

import pytest

from askworld import ConfigError, PollError, Proposal, Request
from tests.servers import DECLARED, declare

SURE = 'score = "v"\nconfidence = "p"'
TWO = [Proposal("Retail", 0.7), Proposal("Software", 0.2)]


@pytest.fixture
def api(connect, server):
    async def start(reply, settings, path="/{instance}"):
        server.reply = reply
        return await connect("http", f'url = "{server.url}{path}"\n{settings}{DECLARED}')

    return start


@pytest.mark.parametrize(
    ("predicate", "reply", "settings", "opinion"),
    [
        ("ceo", {"v": "Zoë"}, 'score = "v"', [Proposal("Zoë")]),
        ("ceo", {"v": 1984, "p": "0.5"}, SURE, [Proposal("1984", 0.5)]),
        ("ceo", {"v": "true"}, 'score = "v"', [Proposal("true")]),
        ("ceo", {"v": "Try Again", "ok": 1}, 'score = "v"\nerror_if = "!ok"', [Proposal("Try Again")]),
        ("ceo", {"v": None}, SURE, None),
        ("ceo", {"v": []}, SURE, None),
        ("ceo", {"v": "N/A"}, SURE + '\nno_opinion = ["n/a"]', None),
        ("industry", {"v": ["Retail", "Software"], "p": [0.7, 0.2]}, SURE, TWO),
        ("industry", {"v": {"Retail": 0.7, "Software": 0.2}}, 'score = "v"', TWO),
        ("industry", [["Retail", 0.7], ["Software", 0.2]], 'score = "[*].{value: [0], confidence: [1]}"', TWO),
        ("city", {"v": "0.9"}, SURE, 0.9),
        ("city", {"v": 404, "p": 1}, SURE + "\ncategories = true", [Proposal("404", 1)]),
        ("city", {"v": 4}, 'score = "v"\ncategories = ["river"]', 4),
    ],
)
async def test_what_the_path_finds_is_the_value(api, predicate, reply, settings, opinion):
    assert await (await api(reply, settings))("x", predicate) == opinion


@pytest.mark.parametrize(
    ("predicate", "reply", "problem"),
    [
        ("ceo", {"v": "quota reached", "p": 1}, "an error and no value"),
        ("industry", {"v": "Error: no such route", "p": 1}, "an error and no value"),
        ("ceo", {"v": "Zoë", "p": 1, "error": "quota reached"}, "tells of an error"),
        ("ceo", {"v": None, "status": "REQUEST_DENIED"}, "tells of an error"),
        ("ceo", {"v": {"code": 429}, "p": None}, "not an object"),
        ("ceo", {"name": "Zoë"}, "has no 'v'"),
        ("ceo", {"v": "Zoë"}, "a value but no 'p'"),
        ("ceo", {"v": "Zoë", "p": "high"}, "confidence must be a number"),
        ("ceo", {"v": ["a", "b"], "p": [1]}, "different lengths"),
        ("ceo", {"v": False, "p": 1}, "not a bool"),
        ("industry", {"v": 0.93, "p": 1}, "a fraction is a score"),
        ("city", {"v": "big"}, "categories = true"),
    ],
)
async def test_what_is_no_answer_fails(api, predicate, reply, problem):
    with pytest.raises(PollError, match=problem):
        await (await api(reply, SURE))("x", predicate)


async def test_an_echoed_key_is_no_value(api, monkeypatch):
    monkeypatch.setenv("KEY", "very-secret")
    with pytest.raises(PollError, match="no value") as failure:
        await (await api({"v": "sent very-secret"}, 'score = "v"\nheaders.X = "${KEY}"'))("x", "ceo")
    assert "very-secret" not in str(failure.value)


@pytest.mark.parametrize(
    "paths",
    [SURE, 'score = {ceo = "v.ceo", industry = "v.industry", city = "v.city"}\nconfidence.industry = "p.industry"'],
)
async def test_one_call_answers_every_kind_of_predicate(api, paths):
    reply = {"v": {"ceo": "Zoë", "industry": "Retail", "city": 0.2}, "p": {"industry": 0.7, "city": 1}}
    poll = await api(reply, f'scope = "instance"\n{paths}')
    assert await poll() == {"ceo": [Proposal("Zoë")], "industry": TWO[:1], "city": 0.2}


async def test_a_batch_mixes_predicates_and_an_error_fails_alone(api):
    reply = [{"v": "Retail", "p": 0.7}, {"v": "quota reached", "p": 0}, {"v": 0.2}, {"v": None}]
    poll = await api(reply, SURE + '\nbatch_size = 4\nmiss_price = 0\nitem = ["{predicate}", "{instance}"]', "/")
    requests = [Request(about, f"i{n}") for n, about in enumerate(["industry", "ceo", "city", "ceo"])]
    value, failure, score, miss = await poll.resource.source.poll_many(requests)
    assert (value, failure.retry, score, miss.opinion, miss.price) == (TWO[:1], True, 0.2, None, 0)


async def test_a_path_for_each_predicate_needs_scope_instance(api):
    with pytest.raises(ConfigError, match="needs scope 'instance'"):
        await api({}, 'score = {ceo = "a", industry = "b"}')


URL = 'url = "http://127.0.0.1/{instance}"\n'


@pytest.mark.parametrize(
    ("kind", "settings", "released", "edits"),
    [
        ("http", URL + 'score = "p"', "9def803c333d918d", ['confidence = "q"', "categories = true"]),
        ("sql", 'path = "a.db"\nquery = "SELECT :instance"', "b0b9996945ca7506", ["categories = true"]),
        ("sparql", URL + 'query = "ASK {}"', "913cae265bd8f71e", ["categories = true"]),
        ("llm", URL + 'model = "m"', "0a934acea7500e5c", ['system.ceo = "Guess."']),
        ("kb", 'path = "a.csv"', "1016ec562d079fc3", ['category = "ceo"']),
        ("ckb", 'path = "a.csv"', "2a65cd85624f7e25", ['category = "ceo"']),
    ],
)
def test_a_fingerprint_changes_only_with_the_meaning(tmp_path, kind, settings, released, edits):
    def fingerprint(more):
        return declare(tmp_path, kind, f"{settings}\n{more}").terms().fingerprint

    assert fingerprint("") == fingerprint(DECLARED) == f"sha256:{released}"
    assert len({fingerprint(edit) for edit in ["", *edits]}) == 1 + len(edits)
