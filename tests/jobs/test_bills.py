"""A batch against a loopback endpoint that keeps its own bill."""

import asyncio
import json
import socket
import sys
from collections import Counter

import pytest
from aiohttp import web

import askworld
from askworld.runtime.account import open_account
from tests.rigs import resource, world_of
from tests.servers import declare, server  # noqa: F401
from tests.vendors import queries

ROWS = 3000


async def test_spend_matches_the_bill_through_429s_errors_and_a_kill(tmp_path, server):  # noqa: F811
    billed, batch = Counter(), None
    asked = queries(ROWS)

    async def reply(request):
        number, names = len(server.seen), await request.json()
        if number in (10, 11, 12, 40, 41):
            return web.Response(status=429 if number < 20 else 503)
        billed.update(names)
        if number == 100:
            batch.kill()
        return {"results": [{"p": name[0] == "t"} for name in names], "cost": 1.75 * len(names)}

    server.reply = reply
    keys = f'url = "{server.url}"\nbatch_size = 10\nresults = "results"\nscore = "p"\nbilled = "cost"'
    declare(tmp_path, "http", keys)
    config = tmp_path / "askworld.toml"
    stand_in = resource(lambda predicate, instance: float(instance[0] == "t"), "remote")
    await asyncio.to_thread(askworld.record, queries(100), tmp_path / "recording", resources=[stand_in])
    askworld.train(tmp_path / "recording", "fan-out").save(tmp_path / "model.askworld")
    (tmp_path / "rows.csv").write_text(
        "instance,predicate\n" + "".join(f"{name},good\n" for name in asked.instance) * 2
    )
    command = sys.executable, "-m", "askworld", "batch", "model.askworld", "rows.csv", "-o", "out.jsonl"
    for status in -9, 0:
        batch = await asyncio.create_subprocess_exec(*command, cwd=tmp_path, stdout=asyncio.subprocess.PIPE)
        await batch.communicate()
        assert batch.returncode == status
    answers = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [answer["verdict"] for answer in answers] == ["yes" if true else "no" for true in asked.label] * 2
    assert billed.total() <= ROWS + 100  # only what was in flight at the kill is bought again
    with open_account(ledger=tmp_path / "out.jsonl.progress" / "ledger") as account:
        reserved = account.spent  # what a cap counts
    again = await asyncio.to_thread(
        askworld.batch, tmp_path / "model.askworld", tmp_path / "rows.csv", tmp_path / "out.jsonl", config=config
    )
    assert again.spent == pytest.approx(1.75 * billed.total(), rel=0.01)
    assert reserved >= max(again.spent, 1.75 * billed.total())


@pytest.mark.parametrize("body", ["", 'body = { text = "{instance}" }'])
@pytest.mark.parametrize(("scheme", "charged"), [("http", 2), ("https", 0)])
async def test_a_cancelled_call_is_charged_only_if_it_left(tmp_path, scheme, charged, body):
    # The listener never answers, so a plain request leaves, and one over TLS stays in its handshake.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/{{instance}}"
        async with world_of(declare(tmp_path, "http", f'url = "{url}"\nscore = "p"\n{body}')) as world:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(world.ask("good", "a"), 0.5)
    assert world.spent == charged
