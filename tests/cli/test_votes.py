import csv
import io
import json
import shutil

import pytest

from askworld.plugins.yesrate import loading
from askworld.plugins.yesrate.simulation import simulate
from tests.plugins.yesrate import crowds
from tests.report import conftest

fitted, kb_path, browse = crowds.fitted, crowds.kb_path, conftest.browse


def rows(run):
    assert run.status == 0, run.err
    return list(csv.DictReader(io.StringIO(run.out)))


def test_from_votes_to_calls(cli, fitted, tmp_path):
    kb, calls = tmp_path / "new.kb", tmp_path / "calls.csv"
    add = "votes", "add", kb, fitted / "votes.csv", "--entities", fitted / "entities.csv"
    assert "700 new entities and 12 new attributes" in cli(*add).out
    assert "Added 0 votes" in cli(*add).out
    assert "votes fit" in cli("votes", "query", kb, "a0").err
    assert "Held-out log loss" in cli("votes", "fit", kb).out
    assert cli("votes", "export", kb, "-o", calls).status == 0
    with calls.open(newline="") as stream:
        exported = list(csv.DictReader(stream))
    assert list(exported[0]) == ["entity", "attribute", "verdict", "yes_rate", "confidence"]
    said_yes = {row["entity"] for row in exported if (row["attribute"], row["verdict"]) == ("a0", "yes")}
    assert said_yes == {row["entity"] for row in rows(cli("votes", "query", kb, "a0"))} != set()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["calls.csv", "fitted", "new.kb"]


def test_voters_from_import_to_undo(cli, tmp_path, browse):
    kb, name = tmp_path / "new.kb", "=<b>bot</b>"
    log = crowds.ballots(simulate(200, 5, voted=0.9), voters=10).astype({"voter": str}).replace({"voter": {"0": name}})
    log.loc[log.voter == name, "vote"] = True
    for day, export in ("monday", log[:1000]), ("tuesday", log):
        export[::-1].to_csv(tmp_path / f"{day}.csv", index=False)
        said = cli("votes", "add", kb, tmp_path / f"{day}.csv").out
    assert "Left out 1,000" in said
    assert [row["new_rows"] for row in rows(cli("votes", "imports", kb))] == ["1000", str(len(log) - 1000)]
    assert "voters are yet to be weighed" in cli("votes", "voters", kb).err
    assert "Discounted 1 of " in cli("votes", "fit", kb).out
    assert list(rows(cli("votes", "voters", kb))[0].values())[:3] == [f"'{name}", "always yes", "0"]
    run = cli("votes", "evaluate", kb, "-o", tmp_path / "report.html", "--json")
    assert json.loads(run.out)["voters"][0]["voter"] == name
    assert "dropped" not in cli("votes", "remove", kb, "--voter", name).out
    assert "Restored" in cli("votes", "restore", kb, "--voter", name).out
    said = cli("votes", "remove", kb, "--import", 2).out
    assert f"{len(log) - 1000} votes" in said
    assert "is dropped" in said
    assert f"{name}\talways yes" in browse(tmp_path / "report.html").inner_text("body")


def test_stricter_rules_make_fewer_calls(cli, kb_path):
    def count(*options):
        return len(rows(cli("votes", "query", kb_path, "a0", *options)))

    assert count("--precision", 0.97) < count("--precision", 0.9)
    assert count("--min-rate", 0.8) < count("--delta", 0.05) < count("--delta", 0.2) < count("--rule", "high-recall")


def test_a_precision_that_cannot_be_backed_is_explained(cli, kb_path):
    run = cli("votes", "query", kb_path, "a0", "--precision", 0.9999)
    assert rows(run) == []
    assert "the votes cannot back a precision of 0.9999 for 'yes'" in run.err
    assert "no entity is called 'yes'" in run.err


def test_next_names_pairs_whose_call_is_unknown(cli, kb_path):
    first, _ = rows(cli("votes", "next", kb_path, "-n", 2, "--attribute", "a4"))
    call = json.loads(cli("votes", "query", kb_path, "a4", "--entity", first["entity"], "--json").out)
    assert call["verdict"] == "unknown"
    assert "needs a confidence" in call["reason"]


def test_the_report_shows_scores_and_plots_with_names_as_text(cli, fitted, kb_path, browse):
    name = "<img src=x> $5"
    (fitted / "more.csv").write_text(f"entity,attribute,vote\ne50,{name},yes\n")
    cli("votes", "add", kb_path, fitted / "more.csv")
    run = cli("votes", "evaluate", kb_path, fitted / "gold.csv", "-o", fitted / "report.html", "--json")
    score = json.loads(run.out)["scores"]["precision (chosen)"]["yes"]
    page = browse(fitted / "report.html")
    assert f"{score['precision']:.3f}" in page.inner_text("body")
    assert page.locator("figure svg").count() == 5
    assert name in page.locator("figure svg").last.text_content()


def test_export_on_ray_equals_export_here(cli, kb_path, tmp_path, ray_address, monkeypatch):
    monkeypatch.setattr(loading, "BLOCK_PAIRS", 1_000)
    assert cli("votes", "export", kb_path, "-o", tmp_path / "here.csv").status == 0
    assert cli("votes", "export", kb_path, "-o", tmp_path / "ray.csv", "--ray", ray_address).status == 0
    assert (tmp_path / "ray.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("add votes.kb", "give a table of votes"),
        ("add votes.csv votes.kb", "not a database"),
        ("add votes.kb gold.csv", "needs either the columns"),
        ("add new.kb gold.csv", "needs either the columns"),
        ("add new.kb missing.csv", "cannot read"),
        ("add votes.kb votes.csv --overlap --again", "choose one"),
        ("remove votes.kb", "either --import or --voter"),
        ("remove votes.kb --import 2", "there is no import 2"),
        ("remove votes.kb --voter ann", "unknown voter"),
        ("fit missing.kb", "no knowledge base"),
        ("fit votes.kb --network cnn", "network must be one of"),
        ("query votes.kb a0 --precision 95", "precision must be"),
        ("query votes.kb a0 --verdict maybe", "unknown verdict"),
        ("export votes.kb -o votes.kb", "cannot write"),
        ("export votes.kb -o nowhere/calls.csv", "no folder"),
        ("evaluate votes.kb -o votes.kb", "cannot write"),
        ("evaluate votes.kb gold.csv -o gold.csv", "cannot write"),
        ("evaluate votes.kb -o votes.csv", "is not a report"),
        ("export votes.kb -o other.kb", "is not a table of calls"),
        ("query votes.kb a0 --entity nobody --precision 95", "precision must be"),
        ("next votes.kb -n 0", "at least 1"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(cli, fitted, monkeypatch, arguments, message):
    monkeypatch.chdir(fitted)
    shutil.copy("votes.kb", "other.kb")
    before = {path: path.read_bytes() for path in fitted.iterdir()}
    run = cli("votes", *arguments.split())
    assert run.status != 0
    assert message in run.err
    assert run.err.count("\n") == 1
    assert {path: path.read_bytes() for path in fitted.iterdir()} == before
