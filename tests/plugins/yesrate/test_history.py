"""Removing an import leaves the knowledge base as if it had never been made."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from askworld import DataError, YesRateKB
from askworld.plugins.yesrate import fitting
from askworld.plugins.yesrate.simulation import simulate
from tests.plugins.yesrate.crowds import ballots, counted, counts, tallies, tally

LOG = ballots(simulate(60, 5, voted=0.8, mean_votes=3), voters=12)


def contents(kb):
    """All that answers and fits are made from, ids included."""
    with closing(sqlite3.connect(kb._database.path)) as connection:
        tables = [
            connection.execute(f"SELECT * FROM {name}").fetchall() for name in ("entities", "attributes", "texts")
        ]
    return tables, tallies(kb), kb.voters(), kb.lookalikes()


def random_step(random):
    """Something to do to a knowledge base: a window on the log with some votes changed, new names, or single votes."""
    window = LOG[random.integers(400) :][: random.integers(1, 400)]
    window = window.assign(vote=window.vote ^ (random.random(len(window)) < 0.1))
    mark = str(random.integers(3))
    described = pd.DataFrame({"entity": ["e1", f"e2{' ' * int(mark)}"], "text": [mark, ""]})
    return random.choice(
        [
            lambda kb: kb.add(window, overlap=True),
            lambda kb: kb.add(window.assign(time=window.index + int(mark)), entities=described, overlap=True),
            lambda kb: kb.add(window.drop(columns="voter"), overlap=True),
            lambda kb: kb.add(window.drop(columns="voter").assign(id=window.index), overlap=True),
            lambda kb: kb.add(counts((f"new {mark}", f"odd {mark}", 2, 1)), again=True),
            lambda kb: (kb.add(entities=described), kb.vote("e1", "a0", False, voter=mark), kb.vote(mark, "a1", True)),
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_an_undo_equals_never_having_imported(tmp_path, empty, seed):
    random = np.random.default_rng(seed)
    steps, undone = [random_step(random) for _ in range(5)], random.integers(5)
    with YesRateKB(tmp_path / "other.kb", create=True) as other:
        for number, step in enumerate(steps):
            before = len(empty.imports())
            step(empty)
            if number == undone:
                made = empty.imports()[before:]
            else:
                step(other)
        for each in made:
            empty.remove_import(each.number)
        assert contents(empty) == contents(other)
        for kb in empty, other:
            kb.add(LOG, overlap=True)
        assert contents(empty) == contents(other)


def test_votes_that_another_import_has_stay(empty):
    for export in LOG[:300], LOG[200:]:
        empty.add(export)
    first, second = empty.imports()
    assert (first.rows, first.new_rows, second.new_rows) == (300, 300, len(LOG) - 300)
    assert empty.remove_import(first.number) == 200
    assert tallies(empty) == counted(LOG[200:])
    with pytest.raises(DataError, match="there is no import 1"):
        empty.remove_import(first.number)


def test_undoing_an_import_since_the_fit_keeps_the_fit_and_every_call(kb, tmp_path):
    kb.vote("e3", "a0", True)
    before = kb.last_fit, kb.export(tmp_path / "before.csv")
    kb.add(LOG.assign(attribute=LOG.attribute.replace("a4", "junk"), entity=LOG.entity.replace("e5", "junk")))
    kb.remove_import(kb.imports()[-1].number)
    assert (kb.last_fit, kb.export(tmp_path / "after.csv")) == before
    assert (tmp_path / "after.csv").read_bytes() == (tmp_path / "before.csv").read_bytes()


def test_a_fit_goes_with_an_import_that_it_learned_from(kb):
    kb.vote("e3", "a0", True)
    kb.remove_import(1)
    assert (kb.last_fit, tallies(kb)) == (None, {("e3", "a0"): (1, 0)})
    with pytest.raises(DataError, match="askworld votes fit"):
        kb.query("a0")


def test_a_fit_under_way_is_not_published_after_a_removal(empty, monkeypatch):
    empty.add(LOG)
    publish = fitting._publish
    monkeypatch.setattr(fitting, "_publish", lambda *given: (empty.remove_voter("3"), publish(*given)))
    with pytest.raises(DataError, match="out of date"):
        empty.fit()
    assert empty.last_fit is None


def test_a_removed_voter_stays_out_until_restored(empty):
    empty.add(LOG[:300])
    assert empty.remove_voter("3") == (LOG[:300].voter == 3).sum()
    empty.add(LOG)
    empty.remove_import(1)
    assert tallies(empty) == counted(LOG[LOG.voter != 3])
    assert empty.voters()[0][:3] == ("3", "removed", 0)
    empty.restore_voter("3")
    assert tallies(empty) == counted(LOG)
    with pytest.raises(DataError, match="unknown voter 'ann'"):
        empty.remove_voter("ann")


def test_single_votes_share_an_import_until_a_table_comes(empty):
    for step in range(5):
        empty.add(counts(("x", "cosy", 0, 1))) if step == 3 else empty.vote("x", "cosy", True)
    assert [(each.kind, each.rows) for each in empty.imports()] == [
        ("single votes", 3),
        ("table", 1),
        ("single votes", 1),
    ]
    empty.remove_import(1)
    assert tally(empty, "x", "cosy") == (1, 1)
