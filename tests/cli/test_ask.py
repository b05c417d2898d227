import json
import re
import subprocess
import sys

import click
import pytest

from askworld import Answer, PollTrace
from askworld.cli.timeline import render
from tests.rigs import write_project


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path))


def test_ask_prints_the_verdict_and_each_poll(cli):
    status, out, _ = cli("ask", "model.askworld", "good", "São Paulo")
    assert status == 0
    assert out.startswith("good('São Paulo'): yes")
    assert sorted(re.findall(r"(\w+)\(good\) +\|", out)) == ["fair", "noise", "strong", "weak"]


def test_ask_takes_fields_and_a_budget_and_prints_json(cli):
    answer = json.loads(cli("ask", "model.askworld", "good", "x", "--field=score=-9", "--max-spend=2", "--json").out)
    assert (answer["verdict"], answer["reason"], answer["spent"]) == ("no", "budget", 2)
    assert answer["polls"][0]["scores"] == {"good": -9}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["model.askworld", "goood", "x"], "did you mean 'good'"),
        (["model.askworld", "good", ""], "blank"),
        (["model.askworld", "good", "x", "--max-spend=-1"], "max_spend"),
        (["model.askworld", "good", "x", "--deadline=0"], "deadline"),
        (["model.askworld", "good", "x", "--field=name"], "name=value"),
        (["model.askworld", "good", "x", "-c", "partial.toml"], "missing here: strong"),
        (["model.askworld", "good", "x", "-c", "absent.toml"], "no config"),
        (["askworld.toml", "good", "x"], "askworld.toml"),
    ],
)
def test_bad_input_gets_one_line(cli, tmp_path, arguments, problem):
    (tmp_path / "partial.toml").write_text((tmp_path / "askworld.toml").read_text().replace("strong", "other"))
    status, out, err = cli("ask", *arguments)
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert problem in err


def test_a_cold_ask_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "askworld", "ask", "model.askworld", "good", "x"]
    imported = set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())
    assert imported & {"numpy", "torch", "sklearn", "scipy", "aiohttp", "gymnasium", "pandas"} == {"numpy"}


def test_the_timeline_places_each_poll_and_keeps_text_inert():
    polls = [
        PollTrace("kb", "city", "ok", 0.0, 0.05, 1.0, {}),
        PollTrace("llm", None, "ok", 0.05, 0.05, 2.5, {"a": 0.1, "b": {"p": 0.7}, "c": 0.2, "city": 0.15}),
        PollTrace("api", "city", "error", 0.1, 0.0, 0.0, {}, "\x1b[2J"),
        PollTrace("web", "city", "timeout", 0.1, 0.1, 4.0, {}),
    ]
    answer = Answer("Lima", "city", "yes", True, 0.9, "deadline", 7.5, 0.2, polls, unavailable={"sql": "busy"})
    assert click.unstyle(render(answer)).splitlines() == [
        "city('Lima'): yes  P(yes) = 0.900  (deadline, 200 ms, spent 7.5)",
        "  kb(city)  |=======                     |   50 ms     1  no opinion",
        "  llm       |       =======              |   50 ms   2.5  city 0.15, b p 0.7, c 0.2, and 1 more",
        "  api(city) |              x             |  0.0 ms     0  error: '\\x1b[2J'",
        "  web(city) |              --------------|  100 ms     4  timeout",
        "            0                       200 ms    took price",
        "  without sql: it had no room in time",
    ]
