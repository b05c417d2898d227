import csv
from pathlib import Path

import msgspec
import pandas as pd
import pytest

import askworld
from askworld.core.query import Limits
from askworld.core.replay import replay
from askworld.data.tables import Table
from askworld.jobs.batch.queries import QueryTable
from tests.worlds import noisy_world

REPLAY = "batch", "model.askworld", "queries.csv", "--replay", "recording", "-o"


def test_the_answers_are_those_of_a_replay_in_order(cli, answers):
    run = cli(*REPLAY, "answers.jsonl", "--max-spend", 3)
    policy, recording = askworld.Model.load("model.askworld").policy, askworld.read_recording("recording")
    results = replay(policy, recording, Limits(max_spend=3)).results()
    assert [(line["instance"], line["probability"], line["reason"], line["polls"]) for line in answers()] == [
        (result.instance, round(result.belief, 6), result.reason, msgspec.to_builtins(result.polls))
        for result in results
    ]
    yes = sum(answer["verdict"] == "yes" for answer in answers())
    assert run.status == 0
    assert f"1,200 rows: {yes} yes, {1200 - yes} no, 0 unknown; spent 3,600 (3 a query)" in run.out


def test_python_takes_a_data_frame_and_returns_the_answers(cli, answers):
    cli(*REPLAY, "answers.jsonl")
    summary = askworld.batch("model.askworld", pd.read_csv("queries.csv"), replay="recording")
    assert [answer.to_dict() for answer in summary.answers] == answers()


def test_a_bad_row_keeps_its_place_and_the_rest_go_on(cli, answers, caplog):
    rows = ["i1,good", "i2,god", "nobody,good", ",good", "i3,good,extra", '"i4"x,good', "", "i5,good"]
    Path("queries.csv").write_text("\n".join(["instance,predicate", *rows]))
    run = cli(*REPLAY, "answers.jsonl")
    assert (run.status, run.err) == (1, "error: 5 of the rows could not be asked; the others are answered\n")
    assert [answer["reason"] == "bad row" for answer in answers()] == [False, *[True] * 5, False]
    assert [answer["note"][:31] for answer in answers()[1:6]] == [
        "line 3: unknown predicate 'god'",
        "line 4: the recording has no in",
        "line 5: instance is blank",
        "line 6: 3 cells under 2 heading",
        "line 7: ',' expected after '\"';",
    ]
    assert {(one["verdict"], one["probability"], one["spent"]) for one in answers()[1:6]} == {("unknown", 0.5, 0)}
    assert caplog.messages[0] == "queries.csv, line 3: unknown predicate 'god'; did you mean 'good'?"


@pytest.mark.parametrize(
    ("queries", "arguments", "message"),
    [
        ("instance,predicate\ni1,bad\n", [], "queries.csv, line 2: unknown predicate 'bad'"),
        ("instance,predicate\n", [], "queries.csv has no rows"),
        ("name\ni1\n", [], "no column 'instance'"),
        ('instance,predicate\ni1,good\n"i2,good\ni3,good\n', [], "line 3"),
        (None, ["--max-spend", -1], "max_spend must be"),
        (None, ["--total-spend", "nan"], "total_spend must be"),
        (None, ["-c", "askworld.toml"], "takes no config"),
        (None, ["-o", "answers.xlsx"], "name it .jsonl or .csv"),
        (None, ["-o", "queries.csv"], "also an input"),
        (None, ["-o", "recording/polls.csv"], "also an input"),
    ],
)
def test_bad_input_gets_one_line_and_overwrites_nothing(cli, project, queries, arguments, message):
    if queries:
        Path("queries.csv").write_text(queries)
    Path("answers.jsonl").write_text("earlier")
    before = sorted(project.iterdir())
    run = cli(*REPLAY, "answers.jsonl", *arguments)
    assert (run.status, run.err.count("\n")) == (1, 1)
    assert message in run.err
    assert (Path("answers.jsonl").read_text(), sorted(project.iterdir())) == ("earlier", before)


def test_other_columns_pass_through_exactly_and_displace_nothing(cli, answers):
    others = {"label": "1", "Verdict": "=1+1", "reason": "007", "input_reason": 'a\u2028b\x85"\n', "city": "São Paulo"}
    pd.DataFrame([{"instance": "i1", "predicate": "good", **others}]).to_csv("queries.csv", index=False)
    names = ["label", "input_Verdict", "input_input_reason", "input_reason", "city"]
    cli(*REPLAY, "answers.jsonl")
    cli(*REPLAY, "answers.csv")

    (answer,) = answers()
    assert [answer[name] for name in names] == list(others.values())
    (block,) = Table("answers.csv", ["instance"]).blocks()
    assert [block.text(name)[0] for name in names] == list(others.values())
    with Path("answers.csv").open(encoding="utf-8", newline="") as stream:
        (row,) = csv.DictReader(stream)
    assert row["input_Verdict"] == "'=1+1"
    assert (row["verdict"], float(row["probability"])) == (answer["verdict"], answer["probability"])
    assert row["polls"].split("; ") == [f"{poll['resource']}(good)" for poll in answer["polls"]]


def test_saving_the_table_in_mid_run_changes_nothing(cli, project, monkeypatch):
    def survey_then_shrink(queries, survey=QueryTable._survey):
        survey(queries)
        Path("queries.csv").write_text("instance,predicate\ni1,good\n")

    monkeypatch.setattr(QueryTable, "_survey", survey_then_shrink)
    assert "1,200 rows" in cli(*REPLAY, "answers.jsonl").out


@pytest.mark.parametrize("total", [0, 3000, 11_000])
def test_a_total_spend_is_spread_over_the_rows(cli, answers, total):
    cli(*REPLAY, "answers.jsonl", "--total-spend", total)
    spent = [answer["spent"] for answer in answers()]
    assert 0.95 * total <= sum(spent) <= total
    assert sum(spent[:600]) <= total / 2 <= sum(spent[600:]) * 1.05


def test_ray_gives_the_same_bytes(cli, project, ray_address):
    Path("model.askworld").unlink()
    askworld.train(noisy_world(300)).save("model.askworld")
    budget = "--precision", 0.8, "--mean-spend", 5
    Path("queries.csv").write_text("instance,predicate\n" + "".join(f"i{n % 1200},good\n" for n in range(15_000)))
    assert cli(*REPLAY, "here.jsonl", *budget).status == 0
    assert cli(*REPLAY, "there.jsonl", *budget, "--ray", ray_address).status == 0
    assert Path("here.jsonl").read_bytes() == Path("there.jsonl").read_bytes()
