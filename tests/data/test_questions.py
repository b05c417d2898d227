"""A recording's predicates.csv and keys.csv."""

import pytest

from askworld import DataError, Question
from askworld.data.questions import KEYS_HEADER, PREDICATES_HEADER, key_rows, predicate_rows, read_questions
from askworld.data.tables import write_table


def read(tmp_path, text):
    (tmp_path / "predicates.csv").write_bytes(text.encode())
    return read_questions({"predicates": tmp_path / "predicates.csv"})


def test_what_is_written_reads_back(tmp_path):
    choices = ["NA", "007", "7", 'a, "b"', "=1+1", "'=x", " padded ", "two\r\nlines"]
    questions = {"odd": Question(choices, "exact"), "size": Question(same="number"), "own": Question(choices, repr)}
    tables = {name: tmp_path / f"{name}.csv" for name in ("predicates", "keys")}
    write_table(tables["predicates"], PREDICATES_HEADER, predicate_rows(questions))
    write_table(tables["keys"], KEYS_HEADER, key_rows(questions, [("own", each) for each in choices]))
    found = read_questions(tables)
    assert [(each.rule, each.choices) for each in found.values()] == [
        (each.rule, each.choices) for each in questions.values()
    ]


def test_a_spreadsheets_file_is_read(tmp_path):
    found = read(tmp_path, "\ufeffPredicate;Answer;Same\r\nsize;1,000;Number\r\nsize;5;\r\n;;\r\nceo;;\r\n")
    assert found == {"size": Question(["1,000", "5"], "number"), "ceo": Question()}


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ("p,a,\np,,", "line 3: 'p' has choices, and also a blank answer"),
        ("p,a,text\np,b,exact", "line 3: same is 'exact', but was 'text'"),
        ("p,a,\np,b,\nP,c,\nP,d,", "line 4: predicate 'P' is also written as 'p'"),
        ("p,a,\np,A,", "predicate 'p': the choices 'a' and 'A' are the same"),
        ("p,,numbr", "did you mean 'number'"),
    ],
)
def test_faults_are_named(tmp_path, rows, problem):
    with pytest.raises(DataError, match=problem):
        read(tmp_path, f"predicate,answer,same\n{rows}\n")
