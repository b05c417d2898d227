"""Files of every version open whole."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from askworld import DataError, YesRateKB
from askworld.plugins.yesrate import archive
from askworld.plugins.yesrate.fingerprints import hash_columns
from askworld.plugins.yesrate.vote_table import read_votes
from tests.plugins.yesrate.crowds import counts, tallies, tally

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def old(tmp_path):
    return Path(shutil.copy(FIXTURES / "v1/votes.kb", tmp_path))


def sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def old_votes(path):
    joined = "votes JOIN entities e ON e.id = entity JOIN attributes a ON a.id = attribute"
    return {
        (entity, name): (yes, no)
        for entity, name, yes, no in sql(path, f"SELECT e.name, a.name, yes, no FROM {joined}")
    }


def test_a_version_1_file_opens_and_answers_as_it_did(old, tmp_path):
    with YesRateKB(old) as kb:
        belief = kb.belief("e1", "a0")
        assert (belief.mu, belief.tau, belief.yes, belief.no) == pytest.approx((0.596316, 1.077866, 1, 3), abs=1e-6)
        assert kb.export(tmp_path / "calls.csv", precision=0.9) == {"yes": 267, "no": 440, "unknown": 199}
        assert kb.add(counts(("São Paulo", "a0", 12, 1))).repeated == 1
    assert sql(old, "PRAGMA user_version") == [(2,)]


def test_all_of_a_version_1_file_outlasts_an_undo(old):
    sql(old, "UPDATE votes SET yes = 4500000000 WHERE entity = 0 AND attribute = 0")
    sql(old, "INSERT INTO entities VALUES (151, 'e1 ')")
    sql(old, "INSERT INTO attributes VALUES (6, 'only abstained')")
    sql(old, "UPDATE fits SET changes = 7")
    tables = "entities", "attributes", "texts", "priors"
    votes, before = old_votes(old), [sql(old, f"SELECT * FROM {table}") for table in tables]
    with YesRateKB(old) as kb:
        assert (tallies(kb), kb.voters(), kb.lookalikes()) == (votes, [], [("e1", "e1 ")])
        kb.vote("new", "a0", True, voter="ann")
        kb.remove_import(2)
        assert (tallies(kb), kb.last_fit.changes, [each.kind for each in kb.imports()]) == (votes, 7, ["version 1"])
        assert kb.add(counts(("São Paulo", "a0", 12, 1))).repeated == 1
    assert [sql(old, f"SELECT * FROM {table}") for table in tables] == before


def test_the_export_that_made_a_version_1_file_gives_its_votes_their_voters(old):
    export = pd.DataFrame({"entity": "e0", "attribute": "a2", "vote": 1, "voter": ["bot"] * 8 + ["ann"]})
    rows = read_votes(export).rows
    digest = hash_columns(rows["entity"], rows["attribute"] + 2, rows["yes"], rows["no"], rows["checksum"]).sum()
    sql(old, "INSERT INTO imports VALUES (?, 9, NULL)", int(digest))
    sql(old, "UPDATE votes SET yes = yes + 9 WHERE entity = 0 AND attribute = 2")
    with YesRateKB(old) as kb:
        kb.add(export)
        assert tally(kb, "e0", "a2") == (1 + 2, 0)


def test_a_migration_that_fails_leaves_version_1(old, monkeypatch):
    votes = old_votes(old)
    monkeypatch.setattr(archive, "store", lambda connection, *_: connection.execute("SELECT no_room"))
    with pytest.raises(DataError):
        YesRateKB(old)
    assert (sql(old, "PRAGMA user_version"), old_votes(old)) == ([(1,)], votes)


def test_a_read_only_version_1_file_is_read_and_left_alone(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # Permissions would not bind the root user.
    before = old.read_bytes()
    with YesRateKB(old) as kb:
        assert tally(kb, "e1", "a0") == (1, 3)
        with pytest.raises(DataError, match="read-only"):
            kb.vote("e1", "a0", True)
    assert old.read_bytes() == before


def test_a_version_2_file_opens_answers_and_knows_its_imports(tmp_path):
    with YesRateKB(shutil.copy(FIXTURES / "v2/votes.kb", tmp_path)) as kb:
        assert kb.export(tmp_path / "calls.csv", precision=0.9) == {"yes": 87, "no": 133, "unknown": 285}
        assert [(voter.voter, voter.kind) for voter in kb.voters()[:2]] == [("bot", "always yes"), ("gone", "removed")]
        assert [each.kind for each in kb.imports()] == ["table", "table", "single votes"]
        row = {"entity": ["São Paulo"], "attribute": "a0", "vote": 1, "voter": "ann", "time": "2026-03-01 09:00"}
        assert kb.add(pd.DataFrame(row)).repeated == 1
        before = tallies(kb)
        kb.remove_import(4)
        assert tallies(kb) == before
