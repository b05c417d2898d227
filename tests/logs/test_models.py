from functools import cache

import pytest
from scipy.stats import binomtest

import askworld
from askworld.core.errors import DataError
from askworld.logs.support import supported
from tests import call_logs as logs
from tests.call_logs import accuracy, everyone, log, mixed, waterfall

BOTH = ("active", "owner")
QUERIES = logs.labels(2000, BOTH, "new")


@cache
def tables(rule):
    return log(rule, 2500, BOTH) | {"labels": logs.labels(2500, BOTH).assign(split=["train"] * 1500 + ["test"] * 1000)}


@cache
def model(rule=waterfall):
    return askworld.train(tables(rule))


TOPPED_UP = mixed(waterfall, everyone, 0.15)


def live(model, queries=QUERIES, **options):
    return askworld.batch(model, queries, resources=logs.resources(), **options).answers


def test_a_saved_model_keeps_to_the_log_and_does_live_as_evaluate_said(tmp_path):
    model().save(tmp_path / "model")
    answers = live(tmp_path / "model")
    for answer in answers:
        called, logged = [poll.resource for poll in answer.polls], waterfall(answer.predicate, answer.instance, 0)
        assert called == list(logged[: len(called)])
    last = [logs.opinion(waterfall(about, firm, 0)[-1], about, firm) for firm, about, _ in QUERIES.to_numpy()]
    assert accuracy(answers) > ([value or score > 0.5 for score, value in last] == QUERIES.label).mean() - 0.005
    evaluation = askworld.evaluate(tables(waterfall), model(), baselines=False)
    tested = tables(waterfall)["labels"].query("split == 'test' and predicate == 'owner'")
    assert evaluation.models[0].by_spend[-1].accuracy.value == pytest.approx(accuracy(live(model(), tested)))
    assert any("cannot skip a resource" in note for note in evaluation.notes)


def test_a_certified_precision_holds():
    given = [answer for answer in live(model(), precision=0.9) if answer.value is not None]
    assert len(given) > 1000 and accuracy(given) >= 0.9


def test_a_query_falls_through_when_the_first_vendor_is_left_out():
    answers = live(model(), QUERIES[:300], without=["cheap"])
    assert {answer.polls[0].resource for answer in answers} == {"fair"} and accuracy(answers) > 0.85


def test_a_query_that_cannot_pay_for_the_next_vendor_says_so():
    answers = live(model(), QUERIES[:200], max_spend=2)
    assert {answer.reason for answer in answers if not answer.polls[0].scores} == {"budget"}
    assert {answer.reason for answer in answers if answer.polls[0].scores} == {"settled"}


def test_a_top_up_frees_the_model_and_no_resource_seems_to_have_changed():
    answers = live(model(TOPPED_UP), mean_spend=12)
    assert accuracy(answers) > 0.93
    assert not any(answer.unavailable for answer in answers)


def test_the_intervals_after_a_top_up_are_those_of_its_few_complete_instances():
    scores = askworld.evaluate(tables(TOPPED_UP), model(TOPPED_UP), baselines=False).models[0].by_spend[-1]
    tested = supported(askworld.read_recording(tables(TOPPED_UP))).recording.testing()
    owners = len(set(tested.labels.instance[tested.catalog.takes_value[tested.labels.predicate]]))
    exact = binomtest(round(scores.accuracy.value * owners), owners).proportion_ci()
    assert scores.accuracy.high - scores.accuracy.low >= exact.high - exact.low


def test_a_log_cannot_score_a_model_that_leaves_its_path():
    with pytest.raises(DataError, match=r"may poll fair, dear where this log never did.*--top-up"):
        askworld.evaluate(tables(waterfall), model(TOPPED_UP))


def test_a_top_up_that_missed_the_test_split_cannot_be_evaluated():
    with pytest.raises(DataError, match="too few of the log's test instances are complete"):
        askworld.evaluate(tables(logs.changing(TOPPED_UP, waterfall, at=0.6)), model(TOPPED_UP))


@pytest.mark.parametrize("agent", ["fan-out", "cascade"])
def test_other_agents_keep_to_the_log_too(agent, caplog):
    answers = live(askworld.train(log(waterfall, 600), agent), logs.labels(300, tag="new"))
    assert all(len(each.polls) <= len(waterfall("active", each.instance, 0)) for each in answers)
    assert accuracy(answers) > 0.78
    assert "fair only where cheap had no opinion" in caplog.text and "answered only" not in caplog.text
