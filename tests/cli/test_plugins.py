import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import askworld

SOURCES = """
def fine(predicate, instance, fields):
    return len(fields.get("domain", instance))

def wordy(predicate, instance):
    return "0.9"
"""
CONFIG = "".join(
    f'[resources.{name}]\nkind = "function"\ntarget = "checked_sources:{name}"\nseconds = 5\nprice = 1\n{more}\n'
    for name, more in [("fine", 'predicates = ["city"]'), ("wordy", "")]
)


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "checked_sources.py").write_text(SOURCES)
    (tmp_path / "askworld.toml").write_text(CONFIG)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_list_shows_origins(cli):
    out = cli("plugins", "list").out
    assert "askworld-resources (askworld " in out
    assert "http, sparql, sql, llm" in out


def test_check_fails_if_any_resource_does(cli, project):
    run = cli("plugins", "check", "--query", "city", "Paris")
    assert run.status == 1
    assert "fine: passed (3 polls, spent 3)" in run.out
    assert "wordy: FAILED" in run.out
    assert "city('Paris'): a score must be a number, not a str" in run.out


def test_check_finds_queries_of_its_own(cli, project):
    assert "city('example') = 7" in cli("plugins", "check", "fine").out
    (project / "labels.csv").write_text("instance,predicate,label,domain\nNile,river,1,x\nParis,city,1,paris.example\n")
    run = cli("plugins", "check", "fine")
    assert (run.status, "city('Paris') = 13" in run.out) == (0, True)


def test_check_tries_each_kind_of_predicate_and_names_a_stray_choice(cli, project):
    more = '[predicates.size]\nanswers = ["big", "small"]\n[resources.size]\nkind = "field"\nfield = "size"'
    (project / "askworld.toml").write_text(CONFIG + more)
    rows = [f"c{number},city,1,big\n" for number in range(9)]
    (project / "labels.csv").write_text("".join(["instance,predicate,label,size\n", *rows, "x,size,big,smal\n"]))
    assert "size('x'): unknown choice '0.9'" in cli("plugins", "check", "wordy").out
    run = cli("plugins", "check", "size")
    assert run.status == 0 and "= {'size': 'smal'}" in run.out and "did you mean 'small'?" in run.out


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["check", "fien"], "did you mean 'fine'?"),
        (["check", "--queries", "none.csv"], "cannot read none.csv"),
        (["check", "-c", "none.toml"], "there is no config"),
        (["new", "../up"], "cannot name a plugin"),
        (["new", "http"], "already offered"),
        (["new", "acme", "."], "already there"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(cli, project, arguments, problem):
    run = cli("plugins", *arguments)
    assert (run.status, run.out, run.err.count("\n")) == (1, "", 1)
    assert problem in run.err
    assert (project / "askworld.toml").read_text() == CONFIG
    assert not list(project.rglob("pyproject.toml"))


def test_a_new_plugin_installs_passes_its_tests_and_answers(cli, tmp_path):
    package, site = tmp_path / "package", tmp_path / "site"
    assert cli("plugins", "new", "askworld-my_source2", package).status == 0

    def python(*arguments):
        path = os.pathsep.join([str(site), str(Path(askworld.__file__).parents[1])])  # the askworld under test
        environment = os.environ | {"PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        # -P keeps the package's folder off the path, so that only the installed copy can be found.
        command = [sys.executable, "-P", "-m", *arguments]
        done = subprocess.run(command, cwd=package, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    python("pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", site, ".")
    assert "2 passed" in python("pytest", "-q")
    assert "askworld-my-source2 (askworld-my-source2 0.1.0)" in python("askworld", "plugins", "list")

    rows = [f"Paris {number},city,1\nstone {number},city,0\n" for number in range(20)]
    (package / "labels.csv").write_text("instance,predicate,label\n" + "".join(rows))
    python("askworld", "record", "labels.csv", "-o", "recording")
    askworld.train(package / "recording", "fan-out").save(package / "model")
    answer = json.loads(python("askworld", "ask", "model", "city", "Nairobi", "--json"))
    assert (answer["verdict"], answer["polls"][0]["scores"]) == ("yes", {"city": 1})
