"""Quotes, and reported spend against vendors that keep their own bill."""

import asyncio
import json
import random

import pytest
from aiohttp import web

import askworld
from askworld.core.errors import ConfigError, PollError
from askworld.core.resource import Priced, Request, Resource
from askworld.plugins.http import Http
from askworld.plugins.llm import LanguageModel
from askworld.plugins.llm_prices import TokenPrices, most_tokens
from askworld.testing import check_resource
from tests.plugins.test_llm import completion, error

ENGLISH = "The river rises in the hills to the north, and flows through three cities before it reaches the sea. "


def model(url="http://127.0.0.1", **keys):
    return LanguageModel(url=url, model="m", **{"input_price": 1, "output_price": 10} | keys)


def test_a_quote_rises_with_length_and_the_limit():
    quotes = [model().quote(Request("city", ENGLISH * times)) for times in (0, 1, 10, 100)]
    assert quotes == sorted(set(quotes))
    for keys in {"max_tokens": 1008}, {"options": {"max_completion_tokens": 1008}}, {"options": {"n": 126}}:
        assert model(**keys).quote(Request("city", "")) == pytest.approx(quotes[0] + 0.01)
    assert model(prompt="{text}").quote(Request("city", "Paris")) is None


def test_tokens_are_bounded_in_any_script():
    for text in "東京都", "Москва", "🙂", "1 2 3", "a b c", "qzj xkvw pfg":
        assert most_tokens(text) == len(text.encode())


def test_token_prices_take_the_place_of_a_price(tmp_path):
    path = tmp_path / "askworld.toml"
    declared = '[resources.judge]\nkind = "llm"\nurl = "http://127.0.0.1"\nmodel = "m"\nseconds = 1\n'
    path.write_text(declared + "input_price = 1\noutput_price = 10")
    prices = askworld.read_config(path)[0].price, Resource("judge", model(), seconds=1).price
    assert prices == (model().quote(Request("", "")),) * 2
    path.write_text(declared)
    with pytest.raises(ConfigError, match="resource 'judge': key 'price' is missing"):
        askworld.read_config(path)


@pytest.mark.parametrize(
    ("usage", "millionths"),
    [
        ({"completion_tokens": 50, "completion_tokens_details": {"reasoning_tokens": 49}, "total_tokens": 150}, 600),
        ({"completion_tokens": 1, "total_tokens": 150}, 600),
        ({"total_tokens": 150}, 600),
        ({"completion_tokens": 1, "reasoning_tokens": 49}, 600),
        ({"completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 80}}, 70),
        ({"completion_tokens": 1, "cost": 0.00009}, 90),
        ({"completion_tokens": 1, "cost_in_usd_ticks": 900_000}, 90),
        ({"completion_tokens": 1, "cost": 0.00001, "is_byok": True}, 110),
        ({"completion_tokens": 1, "cost": 0.0000011}, 110),
    ],
)
def test_usage_is_read_in_each_providers_form(usage, millionths):
    assert TokenPrices(1, 10, 0.5).billed({"prompt_tokens": 100, **usage}) == pytest.approx(millionths / 1e6)


async def test_an_api_may_say_what_it_billed(connect, server):
    poll = await connect("http", f'url = "{server.url}/{{instance}}"\nscore = "p"\nbilled = "credits"')
    for reply, opinion in ({"p": 1, "credits": "0.5"}, Priced(1, 0.5)), ({"p": 1, "credits": -1}, 1):
        server.reply = reply
        assert await poll() == opinion
    for reply, price in ({"error": "broken"}, 0), ({"error": "broken", "credits": 1}, 1), ({"other": 1}, None):
        server.reply = reply
        with pytest.raises(PollError) as caught:
            await poll()
        assert caught.value.price == price


async def test_the_contract_holds_a_price_to_its_quote(server):
    server.reply = completion("Yes") | {"usage": {"prompt_tokens": 500, "completion_tokens": 1}}
    resource = Resource("judge", model(server.url), seconds=1)
    assert "price" not in (await check_resource(resource, [("city", ENGLISH * 20)])).failed
    assert "price" in (await check_resource(resource, [("city", "Paris")])).failed


class BillingVendor:
    """Sells a thinking model by the token, and look-ups by the hit or by the credit. Some calls fail."""

    def __init__(self):
        self.bill, self._random = 0.0, random.Random(0)

    async def __call__(self, request):
        body, luck = json.loads(await request.read()), self._random.random()
        if luck < 0.04:
            return web.json_response({}, status=429, headers={"retry-after-ms": "1"})
        if luck < 0.12:
            return web.json_response({"error": "unavailable"}, status=503 if luck < 0.08 else 200)
        return self._look_up(body, request.path, luck) if "name" in body else self._complete(body, luck)

    def _look_up(self, body, path, luck):
        if path == "/hits" and luck < 0.6:
            return {"p": None}
        credits = 2 if path == "/hits" else round(2 * luck, 2)
        self.bill += credits
        return {"p": body["name"].startswith("y"), "credits": credits}

    def _complete(self, body, luck):
        if "temperature" in body:
            return error(400, "Unsupported", param="temperature")
        text = body["messages"][-1]["content"]
        prompt, thinking = len(text) // 4 + 20, int(200 * luck)
        self.bill += (prompt + 10 * (thinking + 1)) / 1e6
        reply = completion("", finish="length") if luck > 0.9 else completion("Yes" if text[0] == "y" else "No")
        usage = {"prompt_tokens": prompt, "completion_tokens": 1, "total_tokens": prompt + thinking + 1}
        return reply | {"usage": usage}


@pytest.mark.parametrize("billing", ["tokens", "hits", "credits"])
async def test_reported_spend_is_the_vendors_bill(server, tmp_path, billing):
    server.reply = vendor = BillingVendor()
    if billing == "tokens":
        resource = Resource("vendor", model(server.url, prompt="{instance}", max_tokens=256), seconds=0.01, retries=3)
    else:
        keys = {"miss_price": 0} if billing == "hits" else {"billed": "credits"}
        source = Http(url=f"{server.url}/{billing}", body={"name": "{instance}"}, score="p", **keys)
        resource = Resource("vendor", source, seconds=0.01, price=2, retries=3)
    names = [f"{'ny'[number % 2]}{number} {'word ' * number}end" for number in range(300)]
    labels = tmp_path / "labels.csv"
    labels.write_text("instance,predicate,label\n" + "".join(f"{name},p,{name[0] == 'y'}\n" for name in names[:200]))
    summary = await asyncio.to_thread(askworld.record, labels, tmp_path / "recording", resources=[resource])
    assert summary.spent == pytest.approx(vendor.bill, rel=0.01)

    vendor.bill = 0.0
    async with askworld.open(askworld.train(tmp_path / "recording", "fan-out"), resources=[resource]) as world:
        answers = [await world.ask("p", name) for name in names[200:]]
        assert vendor.bill > 0
        assert [world.spent, sum(answer.spent for answer in answers)] == pytest.approx([vendor.bill] * 2, rel=0.01)
