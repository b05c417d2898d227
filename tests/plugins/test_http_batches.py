import pytest
from aiohttp import web

from askworld import ConfigError
from askworld.testing import check_resource
from tests.rigs import statuses, together, world_of
from tests.servers import declare

BODY = 'body = { inputs = "{items}" }\nitem = { text = "{instance}" }\nresults = "data"\n'


def endpoint(tmp_path, server, settings, path="/"):
    return declare(tmp_path, "http", f'url = "{server.url}{path}"\nscore = "p"\nbatch_size = 3\n{settings}')


@pytest.fixture
def ask(tmp_path, server):
    async def three(reply, settings, path="/"):
        server.reply = reply
        async with world_of(endpoint(tmp_path, server, settings, path)) as world:
            return await together(world, 3, deadline=5)

    return three


def scores(answers):
    return [answer.polls[-1].scores.get("good") for answer in answers]


async def test_one_call_carries_the_items_and_a_bad_one_fails_alone(ask, server):
    answers = await ask({"data": [{"p": 1}, {"error": "too long"}, {"p": 3}]}, BODY)
    assert [seen.json for seen in server.seen] == [{"inputs": [{"text": f"i{n}"} for n in range(3)]}]
    assert (scores(answers), statuses(answers[1])) == ([1, None, 3], ["error"])


@pytest.mark.parametrize(
    ("reply", "settings"),
    [
        ([{"index": 2, "p": 3}, {"index": 0, "p": 1}], 'result_key = "index"'),
        ([{"name": "i2", "p": 3}, {"name": "i0", "p": 1}], 'result_key = "name"'),
        ({"i2": {"p": 3}, "i0": {"p": 1}}, ""),
    ],
)
async def test_results_in_any_order_and_misses_by_the_hit(ask, server, reply, settings):
    answers = await ask(reply, f"no_opinion = [404]\nmiss_price = 0\n{settings}", "/?ids={items}")
    assert (server.seen[0].method, server.seen[0].query) == ("GET", {"ids": "i0,i1,i2"})
    assert (scores(answers), [answer.spent for answer in answers]) == ([1, None, 3], [2, 0, 2])


async def test_the_bill_for_a_call_is_shared(ask):
    answers = await ask({"data": [{"p": 1}] * 3, "cost": 1.5}, BODY + 'billed = "cost"')
    assert [answer.spent for answer in answers] == [0.5] * 3


@pytest.mark.parametrize("reply", [{"data": [{"p": 1}]}, {"error": "bad key"}, lambda _: web.Response(status=401)])
async def test_a_reply_that_fits_no_request_is_no_evidence(ask, reply):
    assert [statuses(answer) for answer in await ask(reply, BODY)] == [["error"]] * 3


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ([None] * 3, ["error"] * 3),
        ([{"p": 0}] * 3, ["error"] * 3),
        ([{"p": 1}, {"p": None}, {"p": 3}], ["ok", "error", "ok"]),
    ],
)
async def test_an_error_beside_the_results_is_no_miss(ask, data, expected):
    answers = await ask({"data": data, "errors": [{"message": "the index is broken"}]}, BODY)
    assert [answer.polls[-1].status for answer in answers] == expected
    assert "the index is broken" in answers[1].polls[-1].error


async def test_the_services_own_error_is_passed_on(ask):
    assert "bad key" in (await ask({"error": "bad key"}, BODY))[0].polls[0].error


async def test_a_placeholder_outside_the_item_is_refused(ask):
    with pytest.raises(ConfigError, match="goes in key 'item'"):
        await ask([], "", "/{instance}")


async def test_the_contract_check_takes_a_batch_endpoint(tmp_path, server):
    server.reply = {"data": [{"p": 1}]}
    report = await check_resource(endpoint(tmp_path, server, BODY), [("good", "a")])
    assert report.ok, report
