import gzip
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import askworld
from askworld import DataError, read_recording
from askworld.core.status import OK

AWKWARD = ["NA", "007", "=1+1", " São Paulo ", 'two\n"lines", aeaeae', "a" * 12, "'quoted", "e" * 12]


def assert_same(one, other):
    one, other = read_recording(one), read_recording(other)
    assert (one.instances, one.catalog.features) == (other.instances, other.catalog.features)
    np.testing.assert_array_equal(one.outcome, other.outcome)
    np.testing.assert_array_equal(one.scores, other.scores)


def killed(call, *options):
    command = [sys.executable, "-m", "askworld", "record", "labels.csv", *options]
    run = subprocess.run(command, env=os.environ | {"DIE_AT": str(call)}, stdin=subprocess.DEVNULL, capture_output=True)
    assert run.returncode == -signal.SIGKILL


@pytest.mark.parametrize("call", [1, 17])
def test_a_kill_loses_only_the_polls_in_flight(project, call):
    killed(call, "--concurrency", "1")
    askworld.record("labels.csv", "recording")
    assert len(set(project.calls())) == 30 and len(project.calls()) <= 32
    askworld.record("labels.csv", "whole")
    assert_same("recording", "whole")


def test_the_total_spend_survives_a_kill(project):
    killed(5, "--total-spend", "30")
    askworld.record("labels.csv", "recording", total_spend=30)
    assert 21 <= sum(2 if "length" in call else 3 for call in project.calls()) <= 30


def test_a_file_torn_at_any_byte_is_mended(project):
    project.label(AWKWARD)
    for folder in "whole", "recording":
        askworld.record("labels.csv", folder)
    polls = Path("recording/polls.csv")
    whole = polls.read_bytes()
    start = whole.index(b'"two')
    for size in range(start, start + 60, 3):
        polls.write_bytes(whole[:size])
        with Path("recording/responses.csv").open("a") as responses:
            responses.write("NA,length,long,,9")
        Path("recording/.unfinished").touch()
        askworld.record("labels.csv", "recording")
        assert_same("recording", "whole")


def test_stale_scores_never_attach_to_a_later_poll(project):
    askworld.record("labels.csv", "whole")
    askworld.record("labels.csv", "recording", total_spend=0)
    with Path("recording/responses.csv").open("a") as responses:
        responses.write("ae,length,short,,99\r\nae,vowels,short,,99\r\n")
    askworld.record("labels.csv", "recording")
    assert_same("recording", "whole")


def test_a_second_recorder_is_refused(project):
    def meanwhile(_):
        with pytest.raises(DataError, match="another `record` is writing"):
            askworld.record("labels.csv", "recording")
        return True

    assert askworld.record("labels.csv", "recording", confirm=meanwhile).answered == 30


@pytest.mark.parametrize("zipped", [False, True])
def test_a_hand_written_recording_grows_and_loses_nothing(project, zipped):
    tables = {
        "labels": "Instance;Predicate;Label;Checked by\nold;long;no;me\nolder;long;yes;you",
        "resources": "resource,scope,seconds,price,vendor\nlog,predicate,1,9,Acme\nlength,predicate,1,1,us",
        "responses": "score;instance;resource;predicate;request\n0,25;old;log;long;r1\n-3;older;length;long;r2",
    }
    Path("recording").mkdir()
    for name, text in tables.items():
        path = Path("recording", f"{name}.csv.gz" if zipped else f"{name}.csv")
        path.write_bytes(gzip.compress(text.encode()) if zipped else text.encode())
    askworld.record("labels.csv", "recording")
    recording = read_recording("recording")
    assert [str(poll) for poll in recording.catalog.polls] == ["log(long)", "length(long)", "length(short)", "vowels"]
    assert (recording.outcome == OK).sum(axis=0).tolist() == [2, 12, 12, 12]
    np.testing.assert_array_equal(recording.scores[:2, :2], [[0.25, np.nan], [np.nan, -3]])
    assert not [call for call in project.calls() if "'long', 'old" in call]
    kept = b"".join(gzip.decompress(data) if name.endswith("gz") else data for name, data in project.files().items())
    assert all(cell in kept for cell in (b",you", b",Acme", b",us", b",r1", b",r2"))


def test_a_kill_while_unzipping_leaves_one_table(project):
    askworld.record("labels.csv", "recording")
    Path("recording/polls.csv.gz").write_bytes(gzip.compress(Path("recording/polls.csv").read_bytes()))
    Path("recording/.unfinished").touch()
    assert askworld.record("labels.csv", "recording").answered == 0
    assert "polls.csv.gz" not in project.files()
