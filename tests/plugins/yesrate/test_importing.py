import gzip
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from askworld import DataError, YesRateKB
from askworld.plugins.yesrate import importing, input_tables, names
from tests.plugins.yesrate.crowds import counts, tally


@pytest.fixture
def table(tmp_path):
    def write(text, name="votes.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def test_single_votes_add_up_and_abstentions_count_for_neither(empty, table):
    added = empty.add(table("entity,attribute,vote\nx,cosy,Yes\nx,cosy,1\nx,cosy,FALSE\nx,cosy,\ny,cosy,abstain\n"))
    assert added == importing.ImportCounts(votes=3, abstentions=2, entities=2, attributes=1)
    assert tally(empty, "x", "cosy") == (2, 1)
    assert tally(empty, "y", "cosy") == (0, 0)


def test_a_data_frame_with_missing_votes(empty):
    empty.add(pd.DataFrame({"entity": ["007"] * 3, "attribute": ["cosy"] * 3, "vote": [1, None, 0]}))
    assert tally(empty, "007", "cosy") == (1, 1)


def test_the_same_votes_count_once_however_they_were_saved(empty, table, tmp_path):
    empty.add(table("entity,attribute,yes,no\nNA,cosy,2,1\nSão Paulo,loud,0,3\n"))
    resaved = tmp_path / "copy.csv.gz"
    resaved.write_bytes(
        gzip.compress("\ufeffEntity;Attribute;No;Yes\r\nSão Paulo;loud;3;0\r\nNA;cosy;1;2\r\n".encode())
    )
    for source in tmp_path / "votes.csv", resaved, counts(("NA", "cosy", 2, 1), ("São Paulo", "loud", 0, 3)):
        assert empty.add(source) == importing.ImportCounts(repeated=2)
    assert tally(empty, "NA", "cosy") == (2, 1)
    empty.add(resaved, again=True)
    assert tally(empty, "NA", "cosy") == (4, 2)


def test_a_file_that_grew_adds_only_its_new_rows(empty, table):
    empty.add(table("entity,attribute,vote\nx,cosy,yes\n"))
    assert empty.add(table("entity,attribute,vote\nx,cosy,yes\nx,cosy,yes\nx,cosy,no\n")).repeated == 1
    assert tally(empty, "x", "cosy") == (2, 1)


def test_another_file_that_happens_to_start_alike_counts_in_full(empty, table):
    empty.add(table("entity,attribute,vote\nx,cosy,yes\n"))
    empty.add(table("entity,attribute,vote\nx,cosy,yes\ny,cosy,no\n", "other.csv"))
    assert tally(empty, "x", "cosy") == (2, 0)


def test_two_voters_who_agree_both_count(empty, table):
    for voter in "ab":
        empty.add(table(f"entity,attribute,vote,voter\nx,cosy,yes,{voter}\n"))
    assert tally(empty, "x", "cosy") == (2, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("entity,attribute,yes,no\nx,cosy,1,0\ny,cosy,-1,0\n", "line 3: yes is -1"),
        ("entity,attribute,yes,no\nx,cosy,1,0\ny,cosy,0,1.5\n", "line 3: no is 1.5"),
        ("entity,attribute,yes,no\nx,cosy,1e30,0\n", "whole numbers from 0 to"),
        ("entity,attribute,vote\nx,cosy,yes\ny,cosy,yse\n", "line 3: vote is 'yse'"),
        ("entity,attribute,vote\nx,cosy,yes\n,cosy,no\n", "line 3: entity is blank"),
        (f"entity,attribute,vote\n{'x' * 1001},cosy,no\n", "over 1,000 characters"),
        ("entity,attribute,vote\nx,kid friendly,1\ny,Kid  Friendly,1\n", "'Kid  Friendly' look like the same"),
        ("entity,attribute,vote\nx,cosy,1\ny,co\u200bsy,1\n", "look like the same"),
        ("entity,attribute,yes\nx,cosy,1\n", "either the columns yes and no"),
        ("entity,attribute,yes,no,vote\nx,cosy,1,0,no\n", "either the columns yes and no"),
    ],
)
def test_a_bad_table_is_named_and_adds_nothing(empty, table, text, message):
    with pytest.raises(DataError, match=message):
        empty.add(table(text), entities=table("entity,text\nx,a café\n", "entities.csv"))
    assert empty.attributes == []


def test_an_import_that_fails_half_way_leaves_no_trace(empty, monkeypatch):
    votes = counts(("x", "cosy", 1, 0), ("y", "loud", 1, 0))
    with monkeypatch.context() as patch:
        patch.setattr(names, "MAX_PAIRS", 3)
        with pytest.raises(DataError, match="4 entity-attribute pairs"):
            empty.add(votes)
    assert empty.add(votes) == importing.ImportCounts(votes=2, entities=2, attributes=2)


def test_too_many_attributes_are_refused_as_they_are_read(empty):
    with pytest.raises(DataError, match="row 2001: over the limit of 2,000"):
        empty.add(counts(*(("x", f"a{number}", 1, 0) for number in range(2_001))))


def test_conflicting_gold_labels_are_reported(table):
    with pytest.raises(DataError, match="line 3: 'x' is labelled both"):
        input_tables.read_gold(table("entity,attribute,label\nx,cosy,1\nx,cosy,no\n"))


@pytest.mark.parametrize(("entity", "vote"), [("x", "no"), ("", True), (7, True), ("\ud800", True)])
def test_a_bad_single_vote_is_refused(empty, entity, vote):
    with pytest.raises(DataError):
        empty.vote(entity, "cosy", vote)


def test_other_files_are_refused_and_left_alone(tmp_path, table):
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE mine (x)")
    for path in tmp_path / "other.db", table("entity,attribute,vote\nx,cosy,yes\n"):
        before = path.read_bytes()
        with pytest.raises(DataError, match="yes-rate knowledge base"):
            YesRateKB(path, create=True)
        assert path.read_bytes() == before
    with pytest.raises(DataError, match="no knowledge base"):
        YesRateKB(tmp_path / "missing.kb")
    assert not (tmp_path / "missing.kb").exists()


@pytest.mark.parametrize(
    "twin", ["Café Nero ", "Café\u00a0Nero", "Caf\u200bé Nero", "Cafe\u0301 Nero", "Café Nero\ufe0f"]
)
def test_entities_that_differ_unseen_are_reported_once(empty, caplog, twin):
    empty.add(counts((twin, "cosy", 1, 0), ("café nero", "cosy", 1, 0)))
    assert not caplog.text
    for _ in range(2):
        empty.add(counts(("Café Nero", "cosy", 0, 1)))
    assert caplog.text.count(ascii(twin)) == 1
    assert empty.lookalikes() == [(twin, "Café Nero")]


@pytest.mark.parametrize("rows", [[("x", "cosy", -1, 0)], [("x", "cosy", 1, 0), ("x", "Cosy", 1, 0)]])
def test_a_refused_first_import_leaves_no_file(tmp_path, rows):
    with pytest.raises(DataError), YesRateKB(tmp_path / "new.kb", create=True) as kb:
        kb.add(counts(*rows))
    assert not list(tmp_path.iterdir())


def test_a_refused_import_deletes_no_file_that_anyone_uses(tmp_path):
    YesRateKB(tmp_path / "old.kb", create=True).close()
    old, shared, used = (YesRateKB(tmp_path / f"{name}.kb", create=True) for name in ("old", "shared", "used"))
    used.vote("x", "cosy", True)
    with YesRateKB(tmp_path / "shared.kb") as other:
        assert other.belief("x", "cosy") is None
        for kb in old, shared, used:
            with pytest.raises(DataError), kb:
                kb.add(counts(("x", "cosy", -1, 0)))
    assert len(list(tmp_path.glob("*.kb"))) == 3
