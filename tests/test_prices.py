"""Plans, caps and reports on what calls really cost. The vendors are simulated."""

import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import askworld
from askworld.core.episode import LAUNCH
from askworld.envs.polling import PollingEnv
from askworld.testing import recorded_resources
from tests.vendors import Vendors, failing, model, queries


def length(instance):
    return 2 ** random.Random(instance).uniform(-3, 3)


class ByLength(askworld.Source):
    """Bills by the instance's length, and quotes half as much again."""

    def __init__(self, resource, bill):
        self.resource, self.bill = resource, bill

    def quote(self, request):
        return 1.5 * self.resource.price * length(request.instance)

    async def poll(self, request):
        self.bill.append(self.resource.price * length(request.instance))
        price = self.bill[-1]
        return askworld.Priced(await self.resource.source(*request[:2]), price)


class Unquoted(ByLength):
    quote = askworld.Source.quote


def priced(kind, bill):
    return [replace(each, source=kind(each, bill), price=20 * each.price) for each in Vendors().resources]


@pytest.fixture(scope="module", params=[ByLength, Unquoted])
def project(request, tmp_path_factory):
    folder, bill = tmp_path_factory.mktemp("priced"), []
    labels = queries(1200, "l").assign(split=["train", "train", "test"] * 400)
    summary = askworld.record(labels, folder, resources=priced(request.param, bill))
    assert summary.spent == pytest.approx(sum(bill)) == pd.read_csv(folder / "polls.csv").price.sum()
    return request.param, folder, askworld.train(folder), labels


def test_the_mean_spend_is_of_real_prices(project):
    kind, _, trained, _ = project
    summary = askworld.batch(trained, queries(1000), resources=priced(kind, bill := []), mean_spend=6)
    assert summary.spent == pytest.approx(sum(bill))
    assert summary.spent / 1000 == pytest.approx(6, rel=0.1)


def test_a_cap_reserves_the_ceiling_live_and_in_a_replay(project):
    kind, folder, trained, labels = project
    live = askworld.batch(trained, labels[:200], resources=recorded_resources(folder, delays=False), max_spend=15)
    replayed = askworld.batch(trained, labels[:200], replay=folder, max_spend=15)
    for summary in live, replayed:
        assert max(answer.spent for answer in summary.answers) <= 15
        assert (summary.unknown == 0) == (kind is ByLength)  # every declared ceiling is over the cap
    assert live.spent == pytest.approx(replayed.spent, rel=0.15)


def test_a_replay_and_a_report_show_real_prices(project, tmp_path):
    _, folder, trained, labels = project
    askworld.write_recording(askworld.read_recording(folder), tmp_path / "copy")
    answers = askworld.batch(trained, labels[labels.split == "test"], replay=tmp_path / "copy", mean_spend=6).answers
    for answer in answers:
        prices = [{"cheap": 1, "fair": 3, "dear": 10}[poll.resource] * length(answer.instance) for poll in answer.polls]
        assert [poll.price for poll in answer.polls] == pytest.approx(prices)
    (result,) = askworld.evaluate(folder, trained, baselines=False, mean_spend=6).models
    assert sum(each.spend for each in result.resources) == pytest.approx(np.mean([each.spent for each in answers]))


def test_a_long_document_is_planned_as_dearer_only_with_quotes(project):
    kind, _, trained, _ = project
    answers = askworld.batch(trained, queries(1000), resources=priced(kind, []), mean_spend=6).answers
    short, long = (np.mean([len(a.polls) for a in answers if (length(a.instance) > 1) == side]) for side in (0, 1))
    assert (short > 1.25 * long) == (kind is ByLength)


def test_the_preview_expects_real_prices(project):
    kind, folder, _, _ = project
    more = queries(300, "more")
    summary = askworld.record(more, folder, resources=priced(kind, []), confirm=lambda _: False)
    assert summary.preview.total.price == pytest.approx(14 * more.instance.map(length).sum(), rel=0.2)


@pytest.mark.parametrize("budget", [{}, {"precision": 0.9}])
@pytest.mark.parametrize("trouble", ["none", "cheap sources down", "calls failing"])
def test_the_mean_spend_holds_through_trouble(trouble, budget):
    vendors, luck = Vendors(), random.Random(0)
    if trouble == "cheap sources down":
        vendors.broken = dict.fromkeys(["cheap", "fair"], failing("HTTP 503"))
    elif trouble == "calls failing":
        fail = failing("HTTP 503", retry=True)
        vendors.broken = dict.fromkeys(
            ["cheap", "fair", "dear"], lambda score, _: fail() if luck.random() < 0.4 else score
        )
    summary = askworld.batch(model(), queries(1000), resources=vendors.resources, mean_spend=4, **budget)
    assert summary.spent == pytest.approx(vendors.bill)
    assert summary.spent / 1000 == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("budget", [{}, {"precision": 0.75}])  # one that is certified at the declared prices too
@pytest.mark.parametrize("mean_spend", [2, 4, 6])
def test_prices_that_the_recording_does_not_show_are_learned_from_the_calls(mean_spend, budget):
    resources = priced(Unquoted, bill := [])
    summary = askworld.batch(model(), queries(1000), resources=resources, mean_spend=mean_spend, **budget)
    assert summary.spent == pytest.approx(sum(bill))
    assert summary.spent / 1000 == pytest.approx(mean_spend, rel=0.1)


async def test_an_open_world_learns_them_too_within_its_caps():
    vendors = Vendors()
    resources = [replace(each, source=Unquoted(each, []), price=20 * each.price) for each in vendors.resources]
    async with askworld.open(model(), resources=resources) as world:
        answers = [answer async for answer in world.ask_many(queries(1000), mean_spend=4, max_spend=150)]
    assert np.mean([answer.spent for answer in answers]) == pytest.approx(4, rel=0.1)
    assert vendors.calls["dear"] == 0  # its ceiling is 200


@pytest.mark.parametrize("mean_spend", [1, 2, 6])
def test_resources_that_are_as_dear_as_they_seem_cause_no_overshoot(mean_spend):
    vendors = Vendors()
    flat = [replace(each, price=20 * each.price) for each in vendors.resources[1:]]
    summary = askworld.batch(model(), queries(1000), resources=[priced(Unquoted, [])[0], *flat], mean_spend=mean_spend)
    assert 0 < summary.spent / 1000 < mean_spend
    assert vendors.calls["dear"] <= 1


def test_the_gym_charges_the_recorded_prices(project):
    env = PollingEnv(project[1], deadline=30, max_spend=1e6)
    prices = pd.read_csv(project[1] / "polls.csv").groupby("instance").price.sum()
    known = env.task.queries
    for instance in [known.instances[number] for number in known.labels.instance[:5]]:
        env.reset(options={"query": ("good", instance)})
        for poll in range(3):
            *_, over, _, info = env.step(LAUNCH + poll)
        assert over
        assert info["spent"] == pytest.approx(prices[instance]) == 14 * length(instance)


async def test_a_call_dearer_than_declared_raises_the_ceiling():
    bill = []
    resources = [
        replace(each, source=Unquoted(replace(each, price=40 * each.price), bill)) for each in Vendors().resources
    ]
    async with askworld.open(model(), resources=resources, total_spend=3000) as world:
        for name in queries(200).instance:
            await world.ask("good", name, max_spend=1)
        assert world.spent == pytest.approx(sum(bill))
    assert len(bill) == 1
