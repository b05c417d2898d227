"""No row of a live batch is finished because its sources were out."""

import time
from collections import Counter
from itertools import dropwhile

import pandas as pd
import pytest

import askworld
from tests.vendors import PRICES, Vendors, coverage, failing, model, queries


@pytest.fixture(autouse=True)
def impatient(monkeypatch, tmp_path):
    monkeypatch.setattr("askworld.jobs.outages.PAUSES", (0, 0.05, 0.2, 0.4))
    monkeypatch.setattr("askworld.runtime.breaker.FIRST_REST", 0.02)
    monkeypatch.chdir(tmp_path)


def run(vendors, table, **options):
    summary = askworld.batch(model(), table, "answers.jsonl", resources=vendors.resources, **options)
    assert pd.read_json("answers.jsonl", lines=True).instance.tolist() == table.instance.tolist()
    return summary


@pytest.mark.parametrize("budget", [{}, {"max_spend": 5}, {"mean_spend": 4}, {"total_spend": 9000}])
@pytest.mark.parametrize(
    "fault",
    [failing("HTTP 401"), failing("HTTP 429", retry_after=86400), failing("HTTP 404", refused_request=True)],
    ids=["down", "told to wait a day", "refusing all"],
)
def test_a_long_outage_stops_the_batch_and_the_next_run_answers_every_row(fault, budget):
    vendors, table = Vendors(), queries(900)
    after_a_while = lambda score, instance: fault() if vendors.calls.total() > 500 else score  # noqa: E731
    vendors.broken = dict.fromkeys(PRICES, after_a_while)
    with pytest.raises(askworld.AskWorldError, match="the batch has stopped"):
        run(vendors, table, **budget)
    vendors.broken.clear()
    summary = run(vendors, table, **budget)
    assert (summary.unknown, summary.spent) == (0, vendors.bill)
    assert summary.resumed > 50


@pytest.mark.parametrize("names", [["dear"], list(PRICES)])
def test_a_retry_after_is_waited_out(names):
    vendors, began = Vendors(retries=0), time.monotonic()
    limited = failing("HTTP 429", retry_after=0.5)
    vendors.broken = dict.fromkeys(names, lambda score, _: limited() if time.monotonic() < began + 0.4 else score)
    model(), (began := time.monotonic())
    summary = run(vendors, queries(500), deadline=0.2)
    assert summary.unknown == 0
    answers = pd.read_json("answers.jsonl", lines=True)
    assert "unavailable" not in answers
    for polls in answers.polls:  # only an attempt that was given up may have failed
        assert not any(poll["status"] == "error" for poll in dropwhile(lambda poll: poll["status"] != "ok", polls))


def test_rows_that_need_a_resource_that_is_down_wait_for_it_unless_told_otherwise():
    vendors, table = Vendors(), queries(600)
    vendors.broken["dear"] = failing("HTTP 503")
    with pytest.raises(askworld.AskWorldError, match=r"'dear' is failing \(HTTP 503\).*--without dear"):
        run(vendors, table, precision=0.97)
    assert 100 < run(vendors, table, precision=0.97, without=["dear"]).unknown < 500


def test_without_a_precision_a_resource_that_is_down_is_planned_around():
    vendors = Vendors()
    vendors.broken["dear"] = failing("HTTP 503")
    assert run(vendors, queries(600)).unknown == 0


@pytest.mark.parametrize("fault", [failing("HTTP 400", refused_request=True), lambda *_: {}["missing"]])
def test_rows_that_a_working_resource_cannot_answer_do_not_hold_the_batch_up(fault):
    vendors, table = Vendors(), queries(400)
    odd = {*table.instance[::9], table.instance.iloc[-1]}
    vendors.broken = dict.fromkeys(PRICES, lambda score, instance: fault() if instance in odd else score)
    answers = askworld.batch(model(), table, resources=vendors.resources).answers
    assert {answer.instance for answer in answers if answer.verdict == "unknown"} == odd
    assert coverage(answers) > 0.85


def test_a_row_that_is_asked_again_shows_what_it_paid_before():
    vendors, table = Vendors(retries=0), queries(300)
    unlucky, fail = set(table.instance[5::50]), failing("HTTP 503")
    tries = Counter()

    def at_first(score, instance):
        tries[instance] += 1
        return fail() if instance in unlucky and tries[instance] <= len(PRICES) else score

    vendors.broken = dict.fromkeys(PRICES, at_first)
    answers = askworld.batch(model(), table, resources=vendors.resources).answers
    assert coverage(answers) == 1
    for answer in answers[5::50]:
        assert len(answer.polls) == tries[answer.instance] > len(PRICES)
        assert answer.spent == sum(PRICES[poll.resource] for poll in answer.polls)
