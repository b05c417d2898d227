"""Growing a recording of choices and open values."""

import pandas as pd
import pytest

import askworld
from askworld import DataError, Question
from tests.firms import INDUSTRIES, PREDICATES, Firms, queries

OWN = {"industry": Question(INDUSTRIES, str.lower), "ceo": Question("any", str.lower)}


def record(folder, predicates, labels=None, **options):
    firms = Firms()
    labels = queries(30) if labels is None else labels
    askworld.record(labels, folder, resources=firms.resources, predicates=predicates, **options)
    return firms.calls.total()


def files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.csv")}


def test_a_choice_is_renamed_by_correcting_its_labels(tmp_path):
    record(tmp_path, PREDICATES)
    before, renamed = files(tmp_path), PREDICATES | {"industry": [*INDUSTRIES[:3], "Ores"]}
    with pytest.raises(DataError, match=r"label of industry\('q\d+'\) is 'Mining', which is not one of the choices"):
        record(tmp_path, renamed, queries(30, predicates=["ceo"]))
    assert files(tmp_path) == before
    assert record(tmp_path, renamed, queries(30).replace({"label": {"Mining": "Ores"}})) == 0
    assert "Ores" in askworld.read_recording(tmp_path).values.texts


@pytest.mark.parametrize(("old", "new", "rule"), [(OWN, PREDICATES, "text"), (PREDICATES, OWN, "function")])
def test_same_can_change_at_no_cost(tmp_path, old, new, rule):
    record(tmp_path, old)
    assert record(tmp_path, new) == 0
    assert {each.rule for each in askworld.read_recording(tmp_path).catalog.questions.values()} == {rule}


@pytest.mark.parametrize("lost", ["keys.csv", "predicates.csv"])
def test_what_is_declared_restores_a_table_that_a_kill_or_a_writer_left_out(tmp_path, lost):
    record(tmp_path, OWN)
    (tmp_path / lost).unlink()
    assert record(tmp_path, OWN) == 0
    assert len(askworld.read_recording(tmp_path)) == 30


def test_a_declined_run_leaves_the_keys(tmp_path):
    record(tmp_path, OWN)
    before = files(tmp_path)
    record(tmp_path, OWN | {"ceo": Question("any", str.upper)}, confirm=lambda _: False)
    assert files(tmp_path) == before


@pytest.mark.parametrize(("name", "problem"), [("listed", "recorded as yes/no"), ("size", "a score about it needs")])
def test_a_predicate_that_has_scores_cannot_become_a_value(tmp_path, name, problem):
    resources = [askworld.Resource("all", lambda _: {"listed": 1, "size": 3}, scope="instance", seconds=0.01, price=1)]
    askworld.record(queries(20, predicates=["listed"]), tmp_path, resources=resources)
    before = files(tmp_path)
    with pytest.raises(DataError, match=problem):
        askworld.record(
            queries(5, predicates=["ceo"]), tmp_path, resources=resources, predicates={"ceo": "any", name: "any"}
        )
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("same", "label", "problem"), [("text", "x" * 10_001, "10,001 characters"), (int, "many", "raised ValueError")]
)
def test_an_unusable_label_is_refused_before_anything_is_written(tmp_path, same, label, problem):
    labels = pd.DataFrame({"instance": ["a", "b"], "predicate": "ceo", "label": ["1", label]})
    with pytest.raises(DataError, match=f"row 2: .*{problem}"):
        record(tmp_path / "new", {"ceo": Question("any", same)}, labels)
    assert not (tmp_path / "new").exists()


def test_many_values_do_not_make_a_resource_look_as_if_it_crossed_no_predicates(tmp_path):
    predicates = {f"p{number}": "any" for number in range(12)}
    rows = [(f"{name} {label}", name, label) for name in [*predicates, "listed"] for label in ("yes", "no")]
    resources = [askworld.Resource("one", lambda *_: "a", seconds=0.01, price=1)]
    labels = pd.DataFrame(rows, columns=["instance", "predicate", "label"])
    askworld.record(labels, tmp_path, resources=resources, predicates=predicates)
    assert askworld.read_recording(tmp_path).resources["one"].cross_predicate
