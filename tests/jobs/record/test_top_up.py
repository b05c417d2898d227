import re
from collections import Counter

import pytest

import askworld
from askworld.cli import main
from askworld.core.errors import DataError, QueryError
from askworld.logs.support import supported
from tests import call_logs as logs
from tests.call_logs import log, waterfall, write


def complete(folder):
    return (supported(askworld.read_recording(folder)).recording.answered().sum(axis=1) == 3).sum()


@pytest.mark.parametrize("polls", [True, False])
def test_a_top_up_buys_just_what_its_instances_lack_and_grows(tmp_path, polls):
    folder, calls = write(log(waterfall, 1500, logs.KINDS, polls=polls), tmp_path / "log"), []
    first = askworld.record(output=folder, resources=logs.resources(calls), top_up=100)
    assert first.spent == first.preview.total.price == sum(logs.PRICES[name] for name, *_ in calls)
    assert 70 < len({firm for *_, firm in calls}) <= 100
    assert askworld.record(output=folder, resources=logs.resources(calls), top_up=100).spent == 0
    askworld.record(output=folder, resources=logs.resources(calls), top_up=300)
    assert len(set(calls)) == len(calls) and len({firm for *_, firm in calls}) <= 300
    assert not any(name in waterfall(predicate, firm, 0) for name, predicate, firm in calls)
    assert complete(folder) == 1500


@pytest.mark.parametrize("polls", [True, False])
def test_labels_that_are_passed_complete_only_their_own_instances(tmp_path, polls):
    tables, calls = log(waterfall, 1500, polls=polls), []
    later, tables["labels"] = tables["labels"][1400:], tables["labels"][:1400]
    summary = askworld.record(later, write(tables, tmp_path / "log"), resources=logs.resources(calls))
    lacking = {(name, "active", firm) for firm in later.instance for name in logs.PRICES}
    assert Counter(calls) == Counter(call for call in lacking if call[0] not in waterfall(*call[1:], 0))
    assert "other 1,400 instances stay as they are" in str(summary.preview)


def test_a_top_up_is_the_remedy_for_gaps_that_follow_the_label(tmp_path):
    folder = write(log(logs.on_label, 1000), tmp_path / "log")
    with pytest.raises(DataError, match="--top-up"):
        askworld.train(folder)
    askworld.record(output=folder, resources=logs.resources(), top_up=200)
    recording, (note,), _ = supported(askworld.read_recording(folder))
    assert 200 <= len(recording) < 210 and recording.answered().all() and "labels of its top-up" in note


def test_a_new_vendor_that_only_the_top_up_has_is_no_sign_of_the_others_responses(tmp_path):
    tables = log(logs.escalation(0, ("cheap", "dear")), 1500)
    askworld.record(output=write(tables, tmp_path / "log"), resources=logs.resources(), top_up=200)
    assert complete(tmp_path / "log") == 1500


def test_the_command_needs_labels_or_a_top_up(project, capsys):
    assert main(["record"]) == 1 and "give a table of labels, or --top-up" in capsys.readouterr().err
    assert main(["record", "--top-up", "5"]) == 1 and "nothing to top up" in capsys.readouterr().err
    assert main(["record", "labels.csv", "--total-spend", "7"]) == 0
    assert main(["record", "--top-up", "4", "--dry-run"]) == 0
    shown = capsys.readouterr().out
    assert "completes 4 random instances of the 10" in shown and re.search(r"total +9 +21 ", shown)


@pytest.mark.parametrize("options", [{"top_up": 0}, {"top_up": 2.5}, {"sample": -1}, {"top_up": 5, "sample": 5}])
def test_options_that_make_no_sense_are_refused(tmp_path, options):
    with pytest.raises(QueryError):
        askworld.record(logs.labels(10), tmp_path / "log", resources=logs.resources(), **options)
