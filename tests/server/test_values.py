import pytest
from aiohttp.test_utils import TestClient, TestServer
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate

import askworld
from askworld.server import ServerSettings, make_app
from tests.firms import INDUSTRIES, Firms, model, truth


@pytest.fixture
def firms():
    return Firms()


@pytest.fixture
async def client(firms):
    async with (
        askworld.open(model(), resources=firms.resources) as world,
        TestClient(TestServer(make_app(world, ServerSettings()))) as client,
    ):
        yield client


async def ask(client, predicate, instance="x", **budget):
    return await (await client.post("/ask", json={"predicate": predicate, "instance": instance, **budget})).json()


async def test_every_kind_is_answered_as_the_openapi_document_says(client):
    document = await (await client.get("/openapi.json")).json()
    validate(document)
    answers = [await ask(client, predicate) for predicate in ("industry", "ceo", "listed")]
    answers.append(await ask(client, "ceo", max_spend=0))
    for answer in answers:
        OAS31Validator({**document, "$ref": "#/components/schemas/Answer"}).validate(answer)
    industry, ceo, listed, unknown = answers
    assert (industry["value"], ceo["value"].casefold()) == (truth("industry", "x"), "zoë x")
    assert sorted(value for value, _ in industry["candidates"]) == sorted(INDUSTRIES)
    assert (listed["value"], unknown["value"], unknown["verdict"]) == (truth("listed", "x"), None, "unknown")


async def test_a_doubtful_value_is_withheld_and_its_candidates_are_given(client):
    answers = [await ask(client, "ceo", str(firm), max_spend=4, precision=0.93) for firm in range(30)]
    withheld = [answer for answer in answers if answer["value"] is None]
    assert 0 < len(withheld) < 30 and all(answer["candidates"] for answer in withheld)


async def test_proposed_text_comes_back_whole_and_never_reaches_the_metrics(client, firms):
    firms.broken["cheap"] = lambda *_: 'secret"}\n<script>\u2028'
    assert (await ask(client, "ceo", max_spend=1))["value"] == 'secret"}\n<script>\u2028'
    metrics = await (await client.get("/metrics")).text()
    assert 'verdict="answered"} 1.0' in metrics and "secret" not in metrics


async def test_half_a_character_from_a_source_does_not_break_the_reply(client, firms):
    firms.broken["cheap"] = lambda *_: "caf\udce9"
    assert (await ask(client, "ceo", max_spend=1))["polls"][0]["resource"] == "cheap"
