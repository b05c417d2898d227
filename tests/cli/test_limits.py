import os
import subprocess
import sys

import pytest

from askworld import read_recording
from askworld.demo import init

limits = pytest.importorskip("resource")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    init(tmp_path)
    return tmp_path


def refusal(command, room, stdout=subprocess.DEVNULL):
    """The one line that the command ends in when no file may grow past `room` bytes."""
    done = subprocess.run(
        [sys.executable, "-B", "-m", "askworld", *command.split()],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": "", "PYTHONWARNINGS": "ignore"},
        preexec_fn=lambda: limits.setrlimit(limits.RLIMIT_FSIZE, (room, room)),
    )
    assert (done.returncode, done.stderr.count("error: "), "Traceback" in done.stderr) == (1, 1, False), done.stderr
    return done.stderr.splitlines()[-1]


def test_a_full_disk_ends_in_one_line_and_loses_nothing(project, cli):
    rows = "".join(f"thing {number},metal,{number % 2}\n" for number in range(300))
    (project / "more.csv").write_text(f"instance,predicate,label\n{rows}")
    assert "ledger" in refusal("record more.csv", 100)
    assert refusal("record more.csv", 12_000) == "error: recording: File too large"
    assert "already recorded" in cli("record", "more.csv").out
    assert read_recording("recording").answered().all()

    cli("train", "recording", "--agent", "fan-out")
    model = (project / "model.askworld").read_bytes()
    assert refusal("train recording --agent fan-out", 1000) == "error: model.askworld: File too large"
    assert (project / "model.askworld").read_bytes() == model
    with (project / "out.json").open("w") as out:
        assert "File too large" in refusal("evaluate recording model.askworld --no-baselines --json", 100, out)

    (project / "few.csv").write_text("entity,attribute,vote\na,b,yes\n")
    (project / "many.csv").write_text("entity,attribute,vote\n" + "".join(f"e{n},b,no\n" for n in range(20_000)))
    cli("votes", "add", "votes.kb", "few.csv")
    assert "votes.kb" in refusal("votes add votes.kb many.csv", 100_000)
    assert "Added 20,000 votes" in cli("votes", "add", "votes.kb", "many.csv").out
    assert not list(project.glob(".*.askworld"))


@pytest.mark.parametrize(("columns", "rows", "limit"), [(100_000, 9, "1,000"), (900, 60_000, "50,000,000 cells")])
def test_an_oversized_table_is_refused_at_a_stated_limit(project, cli, columns, rows, limit):
    header = ",".join(["instance,predicate,label", *(f"c{number}" for number in range(columns))])
    (project / "wide.csv").write_text(header + "".join(f"\ni{number},metal,{number % 2}" for number in range(rows)))
    assert cli("record", "wide.csv", "--dry-run").err.endswith(f"the limit is {limit}\n")
