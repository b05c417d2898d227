"""Choices and open values from the command line, in a project whose config declares them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from askworld.cli import main
from tests.firms import INDUSTRIES, PRICES, queries, truth

ROOT = Path(__file__).parents[2]
BATCH = "batch", "model.askworld", "queries.csv", "-o"

PREDICATES = f"""
[predicates.industry]
answers = {json.dumps(INDUSTRIES)}

[predicates.ceo]
answers = "any"
same = "firm_sources:without_title"
"""
RESOURCE = """
[resources.{0}]
kind = "function"
target = "firm_sources:{0}"
seconds = 0.005
price = {1}
cross_predicate = false
"""
# `cheap` gives each name a title. The file `kill` names a firm that kills the process that asks about it, once.
SOURCES = """
import asyncio, os, pathlib, signal
from tests.firms import said

HERE = pathlib.Path(__file__).parent

def without_title(name):
    return name.casefold().removeprefix("dr ")

def source(vendor):
    async def poll(predicate, firm):
        with (HERE / "calls").open("a") as calls:
            calls.write(f"{vendor} {firm} {os.getpid()}\\n")
        if (HERE / "kill").exists() and (HERE / "kill").read_text() == firm:
            await asyncio.sleep(0.2)  # so that later rows are answered first
            (HERE / "kill").write_text("done")
            os.kill(os.getpid(), signal.SIGKILL)
        opinion = said(vendor, predicate, firm)
        return f"Dr {opinion}" if (vendor, predicate) == ("cheap", "ceo") else opinion
    return poll

cheap, fair, dear = map(source, ["cheap", "fair", "dear"])
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firms")
    (folder / "firm_sources.py").write_text(SOURCES)
    (folder / "askworld.toml").write_text(PREDICATES + "".join(RESOURCE.format(*each) for each in PRICES.items()))
    queries(1200, "l").assign(split=["train"] * 900 + ["test"] * 300).to_csv(folder / "labels.csv", index=False)
    queries(900).drop(columns="label").to_csv(folder / "queries.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["record", "labels.csv"]) == main(["train", "recording"]) == 0
    (folder / "calls").unlink()
    return folder


@pytest.fixture(autouse=True)
def project(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "project"))


def calls():
    return [line.split() for line in Path("calls").read_text().splitlines()]


def read(output):
    return pd.read_csv(output, dtype=str) if output.endswith(".csv") else pd.read_json(output, lines=True, dtype=False)


def share_right(table):
    def is_right(row):
        return str(row.value).casefold().removeprefix("dr ") == str(truth(row.predicate, row.instance)).casefold()

    return table.apply(is_right, axis=1).groupby(table["predicate"]).mean().min()


def test_ask_shows_the_value_and_takes_two_spellings_for_one(cli):
    assert cli("ask", "model.askworld", "industry", "x").out.startswith(
        f"industry('x'): {truth('industry', 'x')!r}  P ="
    )
    answers = [json.loads(cli("ask", "model.askworld", "ceo", firm, "--json").out) for firm in "abcdefgh"]
    agreeing = [each for each in answers if len(each["polls"]) > 1 and len(each["candidates"]) == 1]
    assert any(poll["resource"] == "cheap" for answer in agreeing for poll in answer["polls"])


def test_evaluate_scores_by_the_users_function(cli):
    run = cli("evaluate", "recording", "model.askworld", "--max-spend", 1, "--json", "-o", "report.html")
    found = json.loads(run.out)
    assert found["models"][0]["chosen"]["by_predicate"]["ceo"]["accuracy"]["value"] == pytest.approx(0.65, abs=0.12)
    assert [curves["name"] for curves in found["baselines"]] == ["fan-out", "waterfall", "cascade"]
    assert "Precision of values" in Path("report.html").read_text("utf-8")
    assert not Path("calls").exists()


@pytest.mark.parametrize("output", ["answers.jsonl", "answers.csv"])
def test_a_killed_batch_goes_on_with_its_values(cli, output):
    Path("kill").write_text("q700")
    killed = subprocess.run(
        [sys.executable, "-m", "askworld", *BATCH, output], env=os.environ | {"PYTHONPATH": str(ROOT)}
    )
    before = Path(output).read_bytes()
    assert killed.returncode == -signal.SIGKILL and before.count(b"\n") > 1

    assert "already answered" in cli(*BATCH, output).out
    table = read(output)
    assert table["instance"].tolist() == [f"q{number}" for number in range(900)]
    assert share_right(table) > 0.88 and Path(output).read_bytes().startswith(before)
    assert table["candidates"].str.len()[table["predicate"] != "listed"].all()
    bought_again = {firm for (_, firm), count in Counter((call[0], call[1]) for call in calls()).items() if count > 1}
    assert "q700" in bought_again and len(bought_again) <= 100  # those in flight


def test_ray_workers_poll_for_values(cli, ray_address):
    queries(150).drop(columns="label").to_csv("queries.csv", index=False)
    assert cli(*BATCH, "answers.jsonl", "--ray", ray_address).status == 0
    assert share_right(read("answers.jsonl")) > 0.85
    assert os.getpid() not in {int(process) for *_, process in calls()}


@pytest.mark.parametrize("agent", ["voi", "cascade"])
def test_a_replay_on_ray_gives_the_same_bytes(cli, ray_address, agent):
    if agent != "voi":
        cli("train", "recording", "--agent", agent)
    pd.concat([queries(1200, "l")] * 5).drop(columns="label").to_csv("queries.csv", index=False)
    options = "--replay", "recording", "--mean-spend", 6
    assert cli(*BATCH, "here.jsonl", *options).status == 0
    assert cli(*BATCH, "there.jsonl", *options, "--ray", ray_address).status == 0
    assert Path("here.jsonl").read_bytes() == Path("there.jsonl").read_bytes()
    assert share_right(read("there.jsonl")) > 0.7
