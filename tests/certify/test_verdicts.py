import re

import pandas as pd
import pytest

import askworld
from askworld.certify.certificates import Certificates
from askworld.core.query import Budget
from tests.vendors import Vendors, coverage, failing, model, precisions, queries


@pytest.mark.parametrize("other", [{"stream": "ads"}, {"max_spend": 4}, {"predicate": "rare"}])
async def test_one_callers_traffic_does_not_loosen_anothers_promise(other):
    others, mine = iter(queries(4500, "other").instance), []
    async with askworld.open(model(), resources=Vendors().resources) as world:
        for name in queries(1500, rate=0.15).instance:
            mine.append(await world.ask("good", name, precision=0.85))
            for _ in range(3):
                await world.ask(**{"predicate": "good", "instance": next(others), "precision": 0.85} | other)
    assert min(precisions(mine)) > 0.85
    assert mine[-1].base_rate == pytest.approx(0.15, abs=0.04)


def test_a_stated_base_rate_is_final_for_every_predicate():
    table = pd.concat([queries(600, "a", 0.9), queries(600, "b", 0.9, "rare")])
    answers = askworld.batch(model(), table, resources=Vendors().resources, base_rate=0.3, max_spend=0).answers
    assert {answer.base_rate for answer in answers} == {0.3}
    assert [answers[0].probability, answers[-1].probability] == pytest.approx([0.3, 0.3], abs=0.005)


def test_a_batch_follows_a_base_rate_that_moves():
    table = pd.concat([queries(3000, "a"), queries(2000, "b", 0.15), queries(1000, "c", 0.85)])
    answers = askworld.batch(model(), table, resources=Vendors().resources, precision=0.8, max_spend=4).answers
    for part in answers[:3000], answers[3000:5000], answers[5000:]:
        assert min(precisions(part)) > 0.78


async def test_one_query_asked_again_and_again_is_no_base_rate():
    async with askworld.open(model(), resources=Vendors().resources) as world:
        assert {(await world.ask("good", "t-1")).base_rate for _ in range(300)} == {None}


async def test_nothing_is_spent_on_a_precision_that_neither_class_can_have():
    vendors = Vendors()
    async with askworld.open(model(), resources=vendors.resources) as world:
        answer = await world.ask("good", "t-1", precision=0.9999)
    assert (answer.verdict, answer.reason, vendors.bill) == ("unknown", "uncertified", 0)
    assert "needs at least 23,025" in answer.note


def test_a_batch_says_before_it_spends_that_one_class_cannot_be_certified(caplog):
    vendors, said = Vendors(), []
    vendors.broken["cheap"] = lambda score, _: said.append(caplog.text) or score
    summary = askworld.batch(model(), queries(100), resources=vendors.resources, precision={"yes": 0.9999, "no": 0.9})
    assert '0.9999 for "yes"' in said[0]
    assert (summary.yes, summary.no > 30) == (0, True)


def test_what_train_says_it_certifies_is_called():
    said = Certificates(model().catalog, model().held_out, model().catalog.resources).summary()
    (yes, no), vendors = map(float, re.findall(r"up to ([\d.]+)", said)), Vendors()
    for precision, called in ({"yes": yes, "no": yes}, "yes"), ({"yes": no, "no": no}, "no"):
        assert (
            getattr(askworld.batch(model(), queries(500), resources=vendors.resources, precision=precision), called)
            > 20
        )


async def test_a_query_that_the_total_cap_cut_short_is_certified_at_what_it_had():
    async with askworld.open(model(), resources=Vendors().resources, total_spend=1.5) as world:
        limits = world.steering.limits(Budget.of(precision=0.97), "good")
        result = await world.engine.start(askworld.Query("good", "t-1"), limits, world.engine.now())
        assert result.limits.max_spend == 1.5
        result.belief = 0.99
        assert "under this budget" in world.steering.answer(result, Budget.of(precision=0.97)).note
        result.limits = limits
        assert world.steering.answer(result, Budget.of(precision=0.97)).verdict == "yes"


def test_a_sorted_table_loses_few_verdicts_at_its_seam():
    table = queries(1000).sort_values("label")
    answers = askworld.batch(model(), table, resources=Vendors().resources, precision=0.9).answers
    assert min(precisions(answers)) > 0.9
    assert coverage(answers) > 0.85


async def test_a_precision_buys_dearer_polls_while_the_cheap_ones_that_sufficed_are_out():
    vendors = Vendors()
    vendors.broken = dict.fromkeys(["cheap", "fair"], failing("down"))
    async with askworld.open(model(), resources=vendors.resources) as world:
        answers = [await world.ask("good", name, precision=0.75) for name in queries(200).instance]
    assert coverage(answers[50:]) > 0.9
