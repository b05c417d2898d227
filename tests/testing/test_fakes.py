import asyncio

import pandas as pd
import pytest

import askworld
from askworld import PollError, Request, Resource
from askworld.testing import FakeSource, recorded_resources
from tests.worlds import noisy_world


async def started(source):
    await source.start(Resource("fake", source, seconds=0, price=1))
    return source


async def test_a_fake_answers_in_either_scope():
    fake = await started(FakeSource({"city": {"Paris": 0.9}, "river": {"Nile": {"length": 6650}}}))
    assert await fake.poll(Request("city", "Paris")) == 0.9
    assert await fake.poll(Request("planet", "Paris")) is None
    assert await fake.poll(Request(None, "Nile")) == {"city": None, "river": {"length": 6650}}
    assert [request.instance for request in fake.requests] == ["Paris", "Paris", "Nile"]


async def test_faults_follow_their_rates_and_their_seed():
    async def fates(seed):
        fake = await started(FakeSource(failure_rate=0.3, hang_rate=0.2, seed=seed))
        polls = [asyncio.create_task(fake.poll(Request("city", "Paris"))) for _ in range(500)]
        for _ in range(5):
            await asyncio.sleep(0)
        return ["hung" if poll.cancel() else "failed" if poll.exception() else "ok" for poll in polls]

    first = await fates(0)
    assert [first.count(fate) for fate in ("hung", "failed", "ok")] == pytest.approx([100, 150, 250], abs=35)
    assert first == await fates(0) != await fates(1)


def table(header, *rows):
    return pd.DataFrame([row.split(",") for row in rows], columns=header.split(","))


async def test_recorded_resources_give_what_was_recorded():
    recording = {
        "labels": table("instance,predicate,label", "a,city,1", "b,city,0", "c,city,0"),
        "resources": table("resource,scope,seconds,price", "one,predicate,9,2", "all,instance,9,3"),
        "responses": table("instance,resource,predicate,signal,score", "a,one,city,,0.5", "a,all,city,rank,2"),
        "polls": table(
            "instance,resource,predicate,status,seconds",
            *("a,one,city,ok,9", "a,all,,ok,9", "b,one,city,ok,9", "b,all,,error,9"),
        ),
    }
    resources = {resource.name: resource for resource in recorded_resources(recording, delays=False)}
    one, every = resources["one"].source, resources["all"].source
    assert (resources["all"].scope, resources["all"].price) == ("instance", 3)
    assert [await one.poll(Request("city", name)) for name in "ab"] == [0.5, None]
    assert await every.poll(Request(None, "a")) == {"city": {"rank": 2}}
    with pytest.raises(PollError, match="failed when it was recorded"):
        await every.poll(Request(None, "b"))
    with pytest.raises(PollError, match="not recorded"):
        await one.poll(Request("city", "c"))
    with pytest.raises(askworld.RequestError, match="no instance 'z'"):
        await one.poll(Request("city", "z"))


async def test_a_model_runs_on_recorded_resources():
    recording = noisy_world(200)
    model = askworld.train(recording, "fan-out")
    async with askworld.open(model, resources=recorded_resources(recording)) as world:
        answer = await world.ask("good", "i7")
    heard = sorted(poll.scores["good"] for poll in answer.polls)
    assert heard == pytest.approx(sorted(recording.scores[recording.instance_number("i7")]))
    assert min(poll.seconds for poll in answer.polls) >= 0.009


async def test_recorded_values_are_played_back_as_a_fake_gave_them(tmp_path):
    said = {"a": [askworld.Proposal("Ann", 0.75), askworld.Proposal("Bo", 0.25)], "b": [askworld.Proposal("Cy")]}
    fake = askworld.Resource("fake", FakeSource({"ceo": said}), seconds=0, price=1)
    (tmp_path / "labels.csv").write_text("instance,predicate,label\na,ceo,Ann\nb,ceo,Di\n")
    askworld.record(tmp_path / "labels.csv", tmp_path / "recording", resources=[fake], predicates={"ceo": "any"})
    (played,) = recorded_resources(tmp_path / "recording", delays=False)
    assert {name: await played.source.poll(askworld.Request("ceo", name)) for name in said} == said
