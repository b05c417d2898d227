"""A web resource through record, train and ask."""

import asyncio
import re
import zipfile

from aiohttp import web

import askworld
from tests.firms import INDUSTRIES, queries, said
from tests.plugins.test_llm import completion


async def test_a_key_reaches_no_recording_model_trace_or_log(server, tmp_path, monkeypatch, caplog):
    def reply(request):
        name = request.query["name"]
        if name == "echo":
            return {"p": request.headers["X-Key"]}
        if name == "busy":
            return web.Response(status=503, text=str(request.url))
        return {"p": name.startswith("Paris")}

    server.reply = reply
    caplog.set_level("DEBUG", "askworld")
    monkeypatch.setenv("KEY", "s3cret")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "askworld.toml").write_text(
        f"""[resources.api]
        kind = "http"
        url = "{server.url}/?name={{name}}&key=${{KEY}}"
        headers.X-Key = "${{KEY}}"
        score = "p"
        seconds = 0.01
        price = 2
        """
    )
    names = [f"{stem} {number}" for number in range(20) for stem in ("Paris", "stone")] + ["echo", "busy"]
    rows = [f"i{number},city,{name.startswith('Paris')},{name}\n" for number, name in enumerate(names)]
    (tmp_path / "labels.csv").write_text("instance,predicate,label,Name\n" + "".join(rows))
    await asyncio.to_thread(askworld.record, "labels.csv", "recording")
    askworld.train("recording", "fan-out").save("model")

    server.seen.clear()
    async with askworld.open("model") as world:
        given = [{"name": "Paris"}, {"name": "echo"}, {"name": "busy"}, {}]
        answers = [await world.ask("city", "new", fields=fields) for fields in given]
    assert [answer.verdict for answer in answers] == ["yes", "unknown", "unknown", "unknown"]
    assert [answer.spent for answer in answers] == [2, 2, 4, 0]
    assert len(server.seen) == 4

    with zipfile.ZipFile("model") as model:
        stored = [*map(model.read, model.namelist()), *(path.read_bytes() for path in tmp_path.glob("recording/*"))]
    assert "s3cret" not in str([stored, answers, caplog.text])


async def test_a_model_with_token_prices_answers_a_choice_in_one_call_and_within_its_quote(server, tmp_path):
    def reply(request):
        firm = re.search(r'"(.*)"', server.seen[-1].json["messages"][-1]["content"])[1]
        own = said("dear", "industry", firm)
        return completion(own.value, {own.value[:3]: own.confidence}, {own.value[3:]: 1})

    server.reply = reply
    config, recording = tmp_path / "askworld.toml", tmp_path / "recording"
    config.write_text(
        f"""predicates.industry.answers = {INDUSTRIES}
        [resources.judge]
        kind = "llm"
        url = "{server.url}"
        model = "m"
        seconds = 0.01
        input_price = 1e6
        output_price = 1e6
        """
    )
    await asyncio.to_thread(askworld.record, queries(200, "l", ["industry"]), recording, config)
    assert len(server.seen) == 200
    model = askworld.train(recording)
    async with askworld.open(model, config) as world:
        answer = await world.ask("industry", "new")
        assert (answer.value, answer.spent) == (said("dear", "industry", "new").value, 32)
        assert not (await world.ask("industry", "dear", max_spend=150)).polls  # the quote counts the choices
    async with askworld.open(model, config) as world:
        server.reply = completion("Retail")
        assert "stopped giving log-probabilities" in (await world.ask("industry", "bare")).polls[0].error
