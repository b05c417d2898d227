import os
import subprocess
import sys

import pandas as pd
import pytest

import askworld
from askworld.core.errors import ConfigError, DataError, PollError
from tests import call_logs as logs
from tests.call_logs import KINDS, PREDICATES
from tests.firms import PREDICATES as FIRM_PREDICATES
from tests.firms import Firms, queries, said


def table(count, predicates=("active",)):
    return logs.labels(count, predicates).drop(columns="label")


def labels_in(folder):
    found = pd.read_csv(folder / "labels.csv", dtype=str)
    return dict(zip(found.instance, found.label, strict=True))


def says(vendor, predicate, firm):
    score, value = logs.opinion(vendor, predicate, firm)
    return value or str(int(score > 0.5))


def test_each_kind_of_label_comes_from_the_one_recorded_call(tmp_path):
    rows, calls = table(90, KINDS), []
    vendors = logs.resources(calls, cross_predicate=False)
    summary = askworld.record(rows, tmp_path, resources=vendors, predicates=PREDICATES, label_from="dear")
    assert labels_in(tmp_path) == {firm: says("dear", predicate, firm) for firm, predicate in rows.to_numpy()}
    assert len(calls) == len(set(calls)) == 270 and summary.spent == summary.preview.total.price == 90 * 25
    assert "90 labels are what dear said" in str(summary)


def test_the_sample_is_fair_stable_and_grows(tmp_path):
    rows, calls = table(20_000), []
    askworld.record(rows, tmp_path, resources=logs.resources(calls), label_from="dear", sample=100)
    first = labels_in(tmp_path)
    assert len(first) == 100 and 35 < sum(int(firm[4:]) < 10_000 for firm in first) < 65
    for size, new in (100, 0), (150, 50), (20, 0):
        summary = askworld.record(rows[::-1], tmp_path, resources=logs.resources(calls), label_from="dear", sample=size)
        assert summary.spent == 25 * new
    assert len(labels_in(tmp_path)) == 150 and len(calls) == len(set(calls))


def test_true_labels_win_whenever_they_come(tmp_path):
    rows, options = table(40), {"resources": logs.resources(), "label_from": "dear"}
    opposite = {firm: str(1 - int(says("dear", "active", firm))) for firm in rows.instance}

    def stating(*firms):
        return rows.assign(label=[opposite[firm] if firm in firms else None for firm in rows.instance])

    askworld.record(stating("firm1"), tmp_path, **options)
    askworld.record(stating("firm2", "firm3"), tmp_path, sample=1, **options)
    askworld.record(stating("firm4").dropna(), tmp_path, resources=logs.resources())
    edited = pd.read_csv(tmp_path / "labels.csv", dtype=str)
    edited.loc[edited.instance == "firm5", "label"] = opposite["firm5"]
    edited.to_csv(tmp_path / "labels.csv", index=False)
    askworld.record(tmp_path / "labels.csv", tmp_path, resources=logs.resources())
    askworld.record(rows, tmp_path, **options)
    true = {firm for firm, label in labels_in(tmp_path).items() if label == opposite[firm]}
    assert true == {f"firm{number}" for number in range(1, 6)}
    assert askworld.read_recording(tmp_path).references() == {"dear": 35}


def test_where_it_has_no_opinion_nothing_more_is_bought_and_there_is_no_label(tmp_path):
    rows, calls = table(60), []
    known = {firm for firm in rows.instance if logs.opinion("fair", "active", firm)}
    summary = askworld.record(rows, tmp_path, resources=logs.resources(calls), label_from="fair")
    assert set(labels_in(tmp_path)) == known == {firm for name, _, firm in calls if name != "fair"}
    assert summary.missing == 0 and f"no opinion on {60 - len(known)} queries" in str(summary)
    assert askworld.record(rows, tmp_path, resources=logs.resources(), label_from="fair").preview.total.calls == 0
    assert askworld.record(rows, tmp_path, resources=logs.resources(), label_from="dear").spent == 21 * (
        60 - len(known)
    )
    assert labels_in(tmp_path) == {firm: says("dear", "active", firm) for firm in rows.instance}


def test_a_failed_call_gives_no_label_until_it_is_tried_again(tmp_path):
    def flaky(opinion, _predicate, firm):
        if firm.endswith("7"):
            raise PollError("HTTP 500")
        return "Farming" if firm == "q0" else opinion

    firms, rows = Firms(), queries(30, predicates=["industry"]).drop(columns="label")
    options = {"resources": firms.resources, "predicates": FIRM_PREDICATES, "label_from": "cheap"}
    firms.broken["cheap"] = flaky
    summary = askworld.record(rows, tmp_path, **options)
    assert len(labels_in(tmp_path)) == firms.calls["dear"] == 26
    assert "3 have none yet" in str(summary) and "such as 'Farming'" in str(summary)
    firms.broken.clear()
    askworld.record(rows, tmp_path, **options)
    assert labels_in(tmp_path) == {firm: said("cheap", "industry", firm).title() for firm in rows.instance[1:]}


def test_a_score_that_is_no_probability_stops_the_run_early_and_the_next_at_once(tmp_path):
    firms, rows = Firms(), queries(500, predicates=["listed"]).drop(columns="label")
    firms.broken["dear"] = lambda score, *_: 100 * score
    for _ in range(2):
        with pytest.raises(DataError, match=r"'dear' gave the score .* from 0 to 1.*--discard dear"):
            askworld.record(rows, tmp_path, resources=firms.resources, label_from="dear")
        assert firms.calls.total() < 30 and not labels_in(tmp_path)
    firms.broken.clear()
    askworld.record(rows, tmp_path, resources=firms.resources, label_from="dear", sample=40, discard=["dear"])
    assert len(labels_in(tmp_path)) == 40


def test_a_total_cap_buys_whole_labelled_instances(tmp_path):
    summary = askworld.record(table(100), tmp_path, resources=logs.resources(), label_from="dear", total_spend=260)
    recording = askworld.read_recording(tmp_path)
    assert summary.spent == 250 and len(recording) == 10 and recording.answered().all()


@pytest.mark.parametrize("die_at", [4, 15])
def test_a_kill_loses_only_the_calls_in_flight(project, die_at):
    project.write(
        "my_sources.py",
        (project.folder / "my_sources.py").read_text().replace("len(instance) if", "len(instance) > 9 if"),
    )
    project.write("rows.csv", "instance,predicate\n" + "".join(f"{name},long\n" for name in project.names))
    command = [sys.executable, "-m", "askworld", "record", "rows.csv", "--label-from", "length", "--concurrency", "1"]
    assert subprocess.run(command, env=os.environ | {"DIE_AT": str(die_at)}, capture_output=True).returncode < 0
    subprocess.run(command, check=True, capture_output=True)
    assert len(set(project.calls())) == 20 and len(project.calls()) <= 22
    assert labels_in(project.folder / "recording") == {name: str(int(len(name) > 9)) for name in project.names}


def test_train_and_evaluate_say_what_their_figures_mean(tmp_path, caplog):
    askworld.record(table(150), tmp_path / "first", resources=logs.resources(), label_from="dear")
    askworld.write_recording(askworld.read_recording(tmp_path / "first"), tmp_path / "copy")
    model = askworld.train(tmp_path / "copy", "fan-out")
    assert model.reference == "dear" and "150 of the 150 labels are what dear said" in caplog.text
    assert any(
        "agreement with it" in note for note in askworld.evaluate(tmp_path / "copy", model, baselines=False).notes
    )


def test_a_reference_that_cannot_label_is_refused_before_any_call(tmp_path):
    calls = []
    with pytest.raises(ConfigError, match="did you mean 'dear'"):
        askworld.record(table(5), tmp_path, resources=logs.resources(calls), label_from="deer")
    with pytest.raises(ConfigError, match="is not asked about active"):
        askworld.record(table(5), tmp_path, resources=logs.resources(calls, predicates=["other"]), label_from="dear")
    assert not calls
