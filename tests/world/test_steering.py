import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import askworld
from askworld.core.catalog import Catalog
from askworld.core.query import Budget
from askworld.jobs.loop import answer_in_blocks
from askworld.jobs.replaying import ReplayRunner
from askworld.world.steering import Steering
from tests.trained import noisy


@pytest.fixture(scope="module")
def model():
    return noisy()[0]


@pytest.fixture
def test():
    return noisy()[1].testing()


def run(model, recording, *, one_by_one=False, available=None, resumed=False, **options):
    """Answer the labelled queries as a batch does, or as an open world does."""
    budget, steering, answers = Budget.of(**options), Steering(model, recording.resources), []
    queries = list(zip(recording.labels.instance, recording.labels.predicate, strict=True))
    runner = ReplayRunner(model, recording, steering.monitor)
    if available is not None:
        runner.available = available
    if one_by_one:
        for first in range(0, len(queries), 10):
            results = runner.run(queries[first : first + 10], {"good": steering.limits(budget, "good")})
            answers += [steering.answer(result, budget) for result in results]
        return answers
    for block in answer_in_blocks(queries, len(queries), runner, steering, budget):
        answers += block
        if resumed:
            saved = json.loads(json.dumps(steering.state()))
            steering.verdicts = Steering(model, recording.resources).verdicts
            steering.restore(saved)
    return answers


def precision(answers, recording, verdict):
    called = np.array([answer.verdict == verdict for answer in answers])
    return np.mean(recording.labels.truth[called] == (verdict == "yes")) if called.any() else 1, called.sum()


def spend(answers):
    return np.mean([answer.spent for answer in answers])


def thinned(recording):
    truth = recording.labels.truth
    return recording.subset(~truth | (np.arange(len(truth)) % 9 == 0))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"deadline": 0.45},
        {"max_spend": 10},
        {"concurrency": 1},
        {"available": np.arange(4) != 2},
        {"one_by_one": True},
    ],
)
@pytest.mark.parametrize("mean_spend", [0.5, 2.5, 5])
def test_the_mean_spend_lands_within_a_tenth(model, test, mean_spend, options):
    assert spend(run(model, test, mean_spend=mean_spend, **options)) == pytest.approx(mean_spend, rel=0.1)


def test_it_spends_less_than_asked_when_more_would_not_help(model, test):
    # With no budget at all it also pays a little for an earlier answer.
    assert 10 < spend(run(model, test, mean_spend=100)) <= spend(run(model, test))


@pytest.mark.parametrize("options", [{}, {"max_spend": 3}, {"max_spend": 2.5}, {"deadline": 0.27}, {"mean_spend": 3}])
def test_both_classes_hold_the_precision(model, test, options):
    answers = run(model, test, precision=0.95, **options)
    for verdict in "yes", "no":
        share, calls = precision(answers, test, verdict)
        assert share >= 0.94  # 0.95, less the sampling error of these queries
        assert calls > 300


def test_each_class_can_have_its_own_precision(model, test):
    answers = run(model, test, precision={"yes": 0.97, "no": 0.7}, max_spend=3)
    assert precision(answers, test, "yes")[0] >= 0.96
    assert precision(answers, test, "no")[1] > 1.5 * precision(answers, test, "yes")[1]


def test_polling_stops_once_the_verdict_is_settled(model, test):
    assert spend(run(model, test, precision=0.7)) < 0.85 * spend(run(model, test))


@pytest.mark.parametrize("wanted", [0.8, 0.9])
def test_with_no_spending_limit_a_precision_costs_what_it_needs(model, test, wanted):
    def coverage(answers):
        return np.mean([answer.verdict != "unknown" for answer in answers])

    answers, lavish = run(model, test, precision=wanted), run(model, test, precision=wanted, mean_spend=1000)
    assert min(precision(answers, test, verdict)[0] for verdict in ("yes", "no")) >= wanted
    assert spend(answers) < 0.85 * spend(lavish)
    assert coverage(answers) > coverage(lavish) - 0.08
    assert coverage(run(model, test, precision=wanted, mean_spend=spend(answers) / 1.3)) < coverage(answers) - 0.015


@pytest.mark.parametrize("cap", [0, 1])
def test_a_batch_with_a_precision_goes_on_after_its_total_spend_is_used_up(model, test, cap):
    queries = pd.DataFrame({"instance": np.take(test.instances, test.labels.instance[:1000]), "predicate": "good"})
    summary = askworld.batch(model, queries, replay=test, precision=0.7, total_spend=cap)
    assert summary.rows == 1000
    assert summary.spent <= cap


def test_precision_survives_the_loss_of_the_resource_that_carried_it(model, test):
    answers = run(model, test, precision=0.95, available=np.arange(4) < 3)
    assert min(precision(answers, test, verdict)[0] for verdict in ("yes", "no")) >= 0.94


@pytest.mark.parametrize("options", [{}, {"base_rate": 0.1}, {"one_by_one": True}])
def test_yes_holds_when_few_queries_are_true(model, test, options):
    rare = thinned(test)
    answers = run(model, rare, precision=0.8, max_spend=4, **options)
    share, calls = precision(answers, rare, "yes")
    assert share >= 0.76  # 0.8, less the sampling error of so few calls
    assert calls > 30
    assert answers[-1].base_rate == pytest.approx(0.1, abs=0.03)


def test_the_default_verdict_follows_a_base_rate_that_clearly_differs(model, test):
    rare = thinned(test)
    followed, assumed = (run(model, rare, max_spend=4, base_rate=rate) for rate in (None, 0.5))
    assert precision(assumed, rare, "yes")[0] < 0.6 < 0.7 < precision(followed, rare, "yes")[0]
    assert np.mean([answer.probability for answer in followed]) == pytest.approx(0.1, abs=0.025)
    assert {answer.base_rate for answer in run(model, test, max_spend=4)} == {None}


def test_too_few_labels_give_unknown_and_say_how_many_are_needed(model, test):
    answers = run(model, test.subset(np.arange(50)), precision=0.9999)
    assert {(answer.verdict, answer.reason) for answer in answers} == {("unknown", "uncertified")}
    assert "needs at least 23,025" in answers[0].note


def test_a_changed_resource_voids_the_certificate(model, test):
    recorded, edited = (test.resources | {"fair": replace(test.resources["fair"], fingerprint=text)} for text in "ab")
    catalog = Catalog(model.catalog.predicates, model.catalog.polls, model.catalog.features, recorded)
    answer, *_ = run(replace(model, catalog=catalog), replace(test, resources=edited), precision=0.8)
    assert (answer.verdict, answer.reason) == ("unknown", "uncertified")
    assert "fair" in answer.note


def test_a_resumed_stream_goes_on_as_if_it_had_not_stopped(model, test):
    options = {"precision": 0.9, "mean_spend": 3}
    assert run(model, thinned(test), resumed=True, **options) == run(model, thinned(test), **options)


@pytest.mark.parametrize("unit", [1 / 1024, 1024])
def test_the_certificate_follows_prices_stated_in_other_units(model, test, unit):
    scaled = {name: replace(t, cost=t.cost._replace(price=unit * t.cost.price)) for name, t in test.resources.items()}
    ours = run(model, replace(test, resources=scaled), precision=0.95, max_spend=3 * unit)
    assert [answer.verdict for answer in ours] == [a.verdict for a in run(model, test, precision=0.95, max_spend=3)]


def test_a_precision_of_next_to_nothing_gives_the_likelier_side(model, test):
    assert "unknown" not in {answer.verdict for answer in run(model, test, precision=1e-20)}


def test_a_live_batch_spends_nothing_on_a_precision_that_cannot_be_certified(model, test):
    calls = []
    resources = [
        askworld.Resource(name, lambda *query: calls.append(query), seconds=0.1, price=1) for name in test.resources
    ]
    queries = pd.DataFrame({"instance": ["a"], "predicate": "good"})
    with pytest.raises(askworld.QueryError, match="needs at least 23,025"):
        askworld.batch(model, queries, resources=resources, precision=0.9999)
    assert calls == []
