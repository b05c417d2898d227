import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import askworld
from askworld.data.labels import read_labels
from askworld.data.tables import Table
from askworld.plugins.facts.table import normalised
from tests.demo_project import built_demo


@pytest.fixture
def demo(tmp_path):
    return shutil.copytree(built_demo(), tmp_path / "demo")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*") if path.is_file()}


def test_the_demo_answers_at_two_deadlines_and_says_what_is_simulated():
    output = (built_demo().parent / "output.txt").read_text(encoding="utf-8")
    assert "The delays, the prices and the votes are simulated" in output
    assert output.count("city('Buenos Aires')") == 2
    assert re.search(r"Within 1,000 ms:\ncity\('Buenos Aires'\): yes", output)
    assert "category('Haskell'): 'programming_language'" in output and "capital('Kenya'): 'Nairobi'" in output


def test_the_demo_model_is_mostly_right_about_its_test_queries(demo, cli):
    answers = demo / "answers.jsonl"
    run = cli("batch", demo / "model.askworld", demo / "queries.csv", "-o", answers, "--replay", demo / "recording")
    assert run.status == 0
    truth = {label[:2]: label.truth for label in read_labels(demo / "labels.csv") if label.test}
    given = map(json.loads, answers.read_text(encoding="utf-8").splitlines())
    right = [(answer["verdict"] == "yes") == truth[answer["instance"], answer["predicate"]] for answer in given]
    assert sum(right) > 0.85 * len(right)


@pytest.mark.parametrize(("predicate", "least"), [("category", 0.6), ("capital", 0.7)])
def test_the_demo_is_mostly_right_about_categories_and_capitals(predicate, least):
    project = built_demo() / "values"
    tested = pd.read_csv(project / "labels.csv", keep_default_na=False).query("split == 'test'")
    tested = tested[tested.predicate == predicate]
    answers = askworld.batch(project / "model.askworld", tested, replay=project / "recording").answers
    assert (tested.label == [answer.value for answer in answers]).mean() > least


def test_no_labelled_name_is_among_the_spelling_examples():
    labelled = {normalised(label.instance) for label in read_labels(built_demo() / "labels.csv")}
    for block in Table(built_demo() / "data/spelling_examples.csv", ["instance"]).blocks():
        assert labelled.isdisjoint(map(normalised, block.text("instance")))


def test_a_copy_of_the_demo_answers_without_training_libraries(demo):
    command = [sys.executable, "-X", "importtime", "-m", "askworld", "ask", "model.askworld", "city", "Lima"]
    imports = subprocess.run(command, cwd=demo, capture_output=True, text=True, check=True).stderr
    assert not re.search(r"\| +(torch|sklearn|scipy)$", imports, re.MULTILINE)


def test_a_second_run_keeps_what_the_user_changed(demo, cli):
    with (demo / "askworld.toml").open("a") as config:
        config.write("# mine\n")
    before = contents(demo)
    run = cli("demo", demo)
    assert run.status == 0 and "Buenos Aires" in run.out
    assert contents(demo) == before


@pytest.mark.parametrize(("command", "file"), [("demo", "labels.csv"), ("init", "askworld.toml")])
def test_a_users_own_folder_is_left_alone(tmp_path, cli, command, file):
    (tmp_path / file).write_text("mine")
    for target in tmp_path, tmp_path / file:
        run = cli(command, target)
        assert run.status == 1 and run.err.count("\n") == 1
    assert contents(tmp_path) == {tmp_path / file: b"mine"}


def test_a_missing_extra_names_the_install_command(tmp_path, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "mimesis", None)
    for module in "lists", "tables":
        monkeypatch.delitem(sys.modules, f"askworld.demo.{module}", raising=False)
        monkeypatch.delattr(f"askworld.demo.{module}", raising=False)
    assert "pip install 'askworld[demo]'" in cli("demo", tmp_path / "demo").err
    assert not (tmp_path / "demo").exists()


def test_init_keeps_labels_that_are_already_there(tmp_path, cli):
    (tmp_path / "labels.csv").write_text("mine")
    assert cli("init", tmp_path).status == 0
    assert (tmp_path / "labels.csv").read_text() == "mine"


def test_the_steps_that_init_suggests_reach_an_answer(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    record, train, ask = (line.split()[1:] for line in cli("init").out.splitlines() if line.startswith("  askworld"))
    assert cli(*record).status == cli(*train, "--agent", "value-iteration").status == 0
    assert json.loads(cli(*ask, "--json").out)["verdict"] == "yes"


def test_the_choice_that_init_suggests_is_served_by_its_resources(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    cli("init", tmp_path)
    config = tmp_path / "askworld.toml"
    config.write_text(re.sub(r"(?m)^# (?=\[predicates|answers)", "", config.read_text()))
    assert cli("plugins", "check", "-c", config, "--query", "category", "copper").out.count("= 'metal'") == 2
