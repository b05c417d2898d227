import asyncio
import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import askworld
from askworld import ConfigError, DataError, PollError, Priced, Resource, read_recording
from askworld.core.status import ERROR, NOT_MADE, OK, TIMEOUT
from askworld.data.labels import read_labels

RECORD = "record", "labels.csv", "-o", "recording"


def labels_of(count, **columns):
    names = [f"i{number}" for number in range(count)]
    return pd.DataFrame({"instance": names, "predicate": "good", "label": np.arange(count) % 2, **columns})


def record(folder, function, labels=None, terms=None, **options):
    resource = Resource("mine", function, **{"seconds": 0.01, "price": 1, **(terms or {})})
    return askworld.record(labels_of(10) if labels is None else labels, folder, resources=[resource], **options)


def test_the_preview_is_what_gets_spent_and_a_second_run_is_free(project, cli):
    first = cli(*RECORD)
    assert first.status == 0
    assert [line.split()[:3] for line in first.out.splitlines()[1:4]] == [
        ["length", "20", "40"],
        ["vowels", "10", "30"],
        ["total", "30", "70"],
    ]
    assert "Made 30 polls for a price of 70." in first.out
    recording, files = read_recording("recording"), project.files()
    assert (recording.outcome == OK).all()
    assert recording.scores[recording.instance_number("aeae")].tolist() == [4, 2, -2]
    assert "Made 0 polls" in cli(*RECORD).out
    assert (len(project.calls()), project.files()) == (30, files)


def test_new_resources_and_labels_pay_only_for_themselves(project, cli):
    project.use("length")
    cli(*RECORD)
    project.use("vowels")
    assert "Made 10 polls" in cli(*RECORD).out
    project.use("length", "vowels")
    project.label(["aaaaaaaaaaaa"])
    assert "Made 3 polls" in cli(*RECORD).out
    assert len(set(project.calls())) == len(project.calls()) == 33
    assert len(read_recording("recording")) == 11


@pytest.mark.parametrize(
    ("typed", "options", "calls"), [("n", [], 0), ("y", [], 30), ("", ["-y"], 30), ("", ["--dry-run"], 0)]
)
def test_a_terminal_is_asked_first(project, cli, monkeypatch, typed, options, calls):
    terminal = io.StringIO(f"{typed}\n")
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", terminal)
    assert "total" in cli(*RECORD, *options).out
    assert (len(project.calls()), Path("recording").exists()) == (calls, calls > 0)


def test_the_preview_says_what_the_labels_can_certify(project, cli):
    from askworld.certify.bound import what_labels_certify

    assert what_labels_certify(5, 5, (0.95, 0.95)) in cli(*RECORD, "--precision", 0.95, "--dry-run").out


def test_the_preview_counts_rate_limits_and_concurrency(tmp_path):
    for terms, seconds in ({"rate_limit": 4, "rate_period": 60}, 120), ({"seconds": 3, "max_concurrency": 2}, 21):
        assert record(tmp_path, max, terms=terms, confirm=lambda _: False).preview.total == (10, 10, seconds)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (
            "instance,predicate,label\na,long,1\nb,short,1\n",
            [],
            "every training label is yes; both yes and no are needed (--draw",
        ),
        ("instance,predicate,label\na,long,1\nb,long,1\n", ["--draw-negatives"], "every training label is yes"),
        ("instance,predicate,label\na,long,maybe\n", [], "line 2"),
        ("instance,predicate,label,url\na,long,1,x\na,short,0,y\n", [], "two values of 'url'"),
        (None, ["--total-spend", -1], "total_spend must be"),
        (None, ["--timeout", 0], "timeout must be"),
        (None, ["--concurrency", 0], "concurrency must be"),
        (None, ["--same-scores", "lenght"], "did you mean 'length'"),
        (None, ["-o", "labels.csv"], "it is a file"),
    ],
)
def test_bad_input_gets_one_line_and_spends_nothing(project, cli, labels, options, message):
    if labels:
        project.write("labels.csv", labels)
    status, _, error = cli(*RECORD, *options)
    assert status != 0 and message in error and error.count("\n") == 1
    assert not project.calls() and not Path("recording").exists()


def test_the_total_spend_buys_whole_instances_and_survives_a_resume(project, cli):
    assert "enough for 4 of 10 instances" in cli(*RECORD, "--total-spend", 30).out
    assert sorted((read_recording("recording").outcome == OK).sum(axis=1)) == [0] * 6 + [3] * 4
    assert "Made 0 polls for a price of 0; 18 are still missing" in cli(*RECORD, "--total-spend", 30).out
    assert "Made 3 polls" in cli(*RECORD, "--total-spend", 35).out


def test_refunds_stretch_the_total_spend_and_retries_count_against_it(tmp_path):
    assert record(tmp_path / "a", lambda *_: Priced(1, 0.5), total_spend=3).answered == 5
    calls = []

    def flaky(_, instance):
        calls.append(instance)
        if calls.count(instance) == 1 and len(calls) > 1:
            raise PollError("busy", retry=True)

    assert record(tmp_path / "b", flaky, total_spend=6).spent == len(calls) == 6


def test_failures_are_recorded_and_tried_again_by_the_next_run(tmp_path, caplog):
    broken, calls = True, []

    async def source(_, instance):
        calls.append(instance)
        if broken and instance == "i0":
            raise ValueError
        await asyncio.sleep(60 if broken and instance == "i1" else 0)
        return float("nan") if broken and instance == "i2" else None

    assert record(tmp_path, source, timeout=1).failed == 3
    assert read_recording(tmp_path).outcome[:4, 0].tolist() == [ERROR, TIMEOUT, ERROR, OK]
    assert "'mine' failed 3 polls" in caplog.text
    broken = False
    record(tmp_path, source)
    assert sorted(calls[10:]) == ["i0", "i1", "i2"]
    assert (read_recording(tmp_path).outcome == OK).all()


def test_a_resource_that_only_fails_is_given_up_and_can_be_mended(tmp_path):
    def wrong_key(*_):
        raise PollError("HTTP 401")

    def mended(*_):
        return 1

    with pytest.raises(PollError, match=r"'mine' failed \d\d polls \(HTTP 401\)"):
        record(tmp_path, wrong_key, labels_of(300))
    assert record(tmp_path, mended, labels_of(300)).answered == 300


def test_scores_of_a_changed_resource_are_not_mixed_in(tmp_path):
    def before(*_):
        return 1

    def after(*_):
        return -1

    record(tmp_path, before)
    with pytest.raises(ConfigError, match="'mine' has changed how it scores"):
        record(tmp_path, after, labels_of(12))
    with pytest.raises(ConfigError, match="was recorded with scope 'predicate'"):
        record(tmp_path, before, terms={"scope": "instance"})
    assert len(read_recording(tmp_path)) == 10
    assert record(tmp_path, after, labels_of(12), same_scores=["mine"]).answered == 2
    assert record(tmp_path, before, discard=["mine"]).answered == 12
    assert read_recording(tmp_path).scores.ravel().tolist() == [1] * 12


def test_a_resource_that_is_gone_can_be_discarded(project, cli):
    cli(*RECORD)
    project.use("vowels")
    files = project.files()
    assert "not declared now: length" in cli(*RECORD).out
    assert "from length is deleted" in cli(*RECORD, "--discard", "length", "--dry-run").out
    assert project.files() == files
    assert "Made 0 polls" in cli(*RECORD, "--discard", "length").out
    assert list(read_recording("recording").resources) == ["vowels"]


def test_extra_columns_are_fields_and_cannot_change_under_a_response(tmp_path):
    def source(predicate, instance, fields):
        return len(fields["name"])

    record(tmp_path, source, labels_of(2, Name=["=Acme", "São Paulo"]))
    recording = read_recording(tmp_path)
    assert recording.fields == {"i0": {"Name": "=Acme"}, "i1": {"Name": "São Paulo"}}
    assert recording.scores.ravel().tolist() == [5, 9]
    with pytest.raises(DataError, match="'i1' was recorded with name 'São Paulo', not 'Rio'"):
        record(tmp_path, source, labels_of(2, name=["=Acme", "Rio"]))


def test_a_resource_is_polled_only_about_what_it_serves(tmp_path):
    labels = labels_of(4, predicate=["a", "a", "b", "b"])
    record(tmp_path / "own", lambda *_: 1, labels, {"cross_predicate": False})
    assert read_recording(tmp_path / "own").outcome.tolist() == [[OK, NOT_MADE]] * 2 + [[NOT_MADE, OK]] * 2
    record(tmp_path / "some", lambda *_: 1, labels, {"predicates": ["b", "unlabelled"]})
    assert [poll.predicate for poll in read_recording(tmp_path / "some").catalog.polls] == ["b", "unlabelled"]


def test_drawn_negatives_balance_each_split_and_are_stable(tmp_path):
    labels = labels_of(60, predicate=list("abc") * 20, label=1, split=["test"] * 12 + ["train"] * 48)
    for folder, table in ("one", labels), ("two", labels[::-1]):
        record(tmp_path / folder, lambda *_: 1, table, draw_negatives=True)
    assert record(tmp_path / "one", lambda *_: 1, labels, draw_negatives=True).answered == 0
    one, two = (sorted(label[:4] for label in read_labels(tmp_path / name / "labels.csv")) for name in ("one", "two"))
    assert one == two
    drawn = pd.DataFrame(one, columns=["instance", "predicate", "truth", "test"])
    assert drawn.groupby(["test", "predicate", "truth"]).size().tolist() == [16] * 6 + [4] * 6
    assert drawn.groupby("instance").test.nunique().max() == 1


def test_corrected_labels_win_and_a_table_without_splits_keeps_them(tmp_path):
    record(tmp_path, lambda *_: 1, labels_of(4, split=["test", "", "", ""]))
    record(tmp_path, lambda *_: 1, labels_of(2, label=1))
    assert [label[2:4] for label in read_labels(tmp_path / "labels.csv")][:2] == [(True, True), (True, False)]


def test_a_second_spelling_of_a_predicate_cannot_spoil_a_recording(tmp_path):
    record(tmp_path, lambda *_: 1)
    with pytest.raises(DataError, match="'Good' is also written as 'good'"):
        record(tmp_path, lambda *_: 1, labels_of(4, predicate="Good"))
    with pytest.raises(ConfigError, match="'Good' is also written as 'good'"):
        record(tmp_path, lambda *_: 1, terms={"predicates": ["Good"]})
    assert len(read_recording(tmp_path)) == 10


def test_a_resource_that_never_has_an_opinion_is_pointed_out(tmp_path, caplog):
    record(tmp_path, lambda *_: None, labels_of(60))
    assert "'mine' had no opinion in any of 60 polls" in caplog.text


def test_a_server_that_takes_one_call_at_a_time_is_not_timed_against_itself(tmp_path):
    turn, waiting, queues = asyncio.Lock(), set(), []

    async def small_server(_, instance):
        waiting.add(instance)
        queues.append(len(waiting))
        async with turn:
            await asyncio.sleep(0.02)
        waiting.remove(instance)

    record(tmp_path, small_server, labels_of(80), concurrency=32)
    assert np.median(queues) <= 4


async def test_record_works_inside_a_running_loop(tmp_path):
    assert record(tmp_path, lambda *_: 1).answered == 10
