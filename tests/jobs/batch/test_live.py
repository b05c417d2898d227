import os
import signal
import subprocess
import sys
from bisect import bisect_left
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import askworld
from askworld.jobs.journal import Journal

LIVE = "batch", "model.askworld", "queries.csv", "-o", "answers.jsonl"
PRICES = {"noise": 1, "weak": 1, "fair": 2, "strong": 8}
INSTANCES = [f"i{number}" for number in range(1200)]

# Each call is logged by the process that makes it. The file `kill` names an instance that kills that process, once.
SOURCES = """
import asyncio, os, pathlib, random, signal, time

STRENGTH = {"noise": 0.0, "weak": 0.6, "fair": 1.0, "strong": 2.0}
HERE = pathlib.Path(__file__).parent
CALLS = (HERE / "calls").open("a", buffering=1)

def score(name, instance):
    return random.Random(name + instance).gauss((1 if int(instance[1:]) % 2 else -1) * STRENGTH[name], 1)

def source(name):
    async def poll(predicate, instance):
        CALLS.write(f"{name} {instance} {os.getpid()} {time.time()}\\n")
        if (HERE / "kill").exists() and (HERE / "kill").read_text() == f"{name} {instance}":
            await asyncio.sleep(0.2)  # so that later rows are answered first
            (HERE / "kill").write_text("done")
            os.kill(os.getpid(), signal.SIGKILL)
        return score(name, instance)
    return poll

noise, weak, fair, strong = map(source, ["noise", "weak", "fair", "strong"])
"""


@pytest.fixture
def calls(project):
    """Declare the resources. Gives the calls so far, as (resource, instance, process, time)."""
    module = f"sources_{project.name}"
    Path(f"{module}.py").write_text(SOURCES)
    table = '[resources.{0}]\nkind = "function"\ntarget = "{1}:{0}"\nseconds = 0.01\nprice = {2}\n'
    Path("askworld.toml").write_text("".join(table.format(name, module, price) for name, price in PRICES.items()))
    Path("calls").touch()
    return lambda: [line.split() for line in Path("calls").read_text().splitlines()]


def paid(calls):
    return sum(PRICES[name] for name, *_ in calls)


def shorten(rows):
    pd.read_csv("queries.csv").head(rows).to_csv("queries.csv", index=False)


def resources(function, **options):
    return [askworld.Resource(name, function, seconds=0.01, price=price, **options) for name, price in PRICES.items()]


@pytest.mark.parametrize(("output", "victim"), [("answers.jsonl", "i30"), ("answers.csv", "i900")])
def test_after_a_kill_no_row_is_lost_doubled_or_bought_twice(cli, calls, output, victim):
    command = *LIVE, "-o", output, "--total-spend", "4800"
    Path("kill").write_text(f"fair {victim}")
    assert subprocess.run([sys.executable, "-m", "askworld", *command]).returncode == -signal.SIGKILL
    before = Path(output).read_bytes()
    with Path(output).open("ab") as stream:
        stream.write(b"half a li")

    run = cli(*command)
    table = pd.read_csv(output) if output.endswith(".csv") else pd.read_json(output, lines=True)
    assert table["instance"].tolist() == INSTANCES
    assert (table["verdict"] == ["no", "yes"] * 600).mean() > 0.8
    assert (before.count(b"\n") > 1) == (victim == "i900")
    assert Path(output).read_bytes().startswith(before)
    made = Counter((name, instance) for name, instance, *_ in calls())
    bought_again = {instance for (_, instance), count in made.items() if count > 1}
    assert victim in bought_again
    assert len(bought_again) <= 100  # those in flight
    assert table["spent"].sum() < paid(calls()) <= 4800
    assert "already answered" in run.out


def test_a_finished_batch_is_not_bought_again(cli, calls):
    shorten(40)
    assert f"spent {40 * 3}" in cli(*LIVE, "--max-spend", 3).out
    assert paid(calls()) == 40 * 3
    with Path("answers.jsonl").open("a") as stream:
        stream.write("a line of my own\n")
    Path("queries.csv").write_text(Path("queries.csv").read_text().replace(",", ";"))
    before = Path("answers.jsonl").read_bytes()
    assert "40 rows were already answered" in cli(*LIVE, "--max-spend", 3).out
    assert (Path("answers.jsonl").read_bytes(), paid(calls())) == (before, 40 * 3)


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda: shorten(9), [], "a different table of queries"),
        (lambda: None, ["--max-spend", 2], "a different budget"),
        (lambda: askworld.train("recording", "fan-out").save(unlinked("model.askworld")), [], "a different model"),
        (lambda: Path("answers.jsonl").write_text("edited"), [], "was changed"),
        (lambda: Path("answers.jsonl.progress").rename("moved"), [], "already exists"),
        (lambda: None, ["--replay", "recording"], "were paid for"),
    ],
)
def test_paid_answers_are_replaced_only_when_asked(cli, calls, answers, change, arguments, message):
    shorten(10)
    cli(*LIVE)
    change()
    before = Path("answers.jsonl").read_bytes(), calls()
    run = cli(*LIVE, *arguments)
    assert run.status == 1
    assert message in run.err
    assert (Path("answers.jsonl").read_bytes(), calls()) == before

    run = cli(*LIVE, *arguments, "--overwrite", "--total-spend", 120)
    assert [answer["instance"] for answer in answers()] == pd.read_csv("queries.csv")["instance"].tolist()
    assert f"0 unknown; spent {sum(answer['spent'] for answer in answers()):g} " in run.out


def unlinked(path):
    Path(path).unlink()
    return path


def test_a_config_that_cannot_work_overwrites_nothing(cli, calls):
    shorten(10)
    cli(*LIVE)
    before, config = Path("answers.jsonl").read_bytes(), Path("askworld.toml").read_text()
    Path("askworld.toml").write_text(config.replace("resources.fair", "resources.other"))
    assert "missing here: fair" in cli(*LIVE, "--overwrite").err
    assert "missing here: fair" in cli(*LIVE, "-o", "new.jsonl").err
    assert (Path("answers.jsonl").read_bytes(), list(Path().glob("new*"))) == (before, [])
    assert "already answered" in cli(*LIVE).out


def test_two_batches_cannot_share_an_output(cli, calls):
    with Journal(Path("answers.jsonl"), {}, overwrite=False):
        assert "another batch is writing answers.jsonl" in cli(*LIVE).err
    assert calls() == []


async def test_resources_see_the_fields_but_not_the_label(project):
    seen = []

    def source(predicate, instance, fields):
        seen.append(dict(fields))
        return 1

    queries = pd.DataFrame(
        {"instance": ["c1", "c2"], "predicate": ["good", ""], "Label": 1, "split": "test", "to": "x"}
    )
    summary = askworld.batch("model.askworld", queries, resources=resources(source), max_spend=1)
    assert seen == [{"to": "x"}]
    assert [answer.verdict for answer in summary.answers] == ["yes", "unknown"]
    assert summary.answers[1].note == "row 2: predicate is blank"


def test_limits_hold_across_ray_workers_when_one_is_killed(cli, calls, answers, ray_address):
    shorten(150)
    config = Path("askworld.toml").read_text()
    Path("askworld.toml").write_text(config.replace("price = 2\n", "price = 2\nrate_limit = 50\n"))
    Path("kill").write_text("fair i60")
    assert cli(*LIVE, "--total-spend", 600, "--ray", ray_address).status == 0

    assert Path("kill").read_text() == "done"
    assert [answer["instance"] for answer in answers()] == INSTANCES[:150]
    assert sum(answer["verdict"] != "unknown" for answer in answers()) >= 145
    assert "its Ray worker died" in {poll.get("error") for answer in answers() for poll in answer["polls"]}
    processes = {int(process) for _, _, process, _ in calls()}
    assert len(processes) >= 2
    assert os.getpid() not in processes
    assert paid(calls()) <= 600
    times = sorted(float(at) for name, _, _, at in calls() if name == "fair")
    assert len(times) > 100
    assert max(bisect_left(times, at + 1) - number for number, at in enumerate(times)) <= 50
