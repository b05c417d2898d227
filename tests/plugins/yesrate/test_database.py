import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from askworld import DataError, YesRateKB
from askworld.plugins.yesrate import fitting
from askworld.plugins.yesrate.learning.priors import PriorModel


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)


def test_a_newer_or_truncated_file_is_refused(kb_path):
    cut = kb_path.with_name("cut.kb")
    cut.write_bytes(kb_path.read_bytes()[:30_000])
    with pytest.raises(DataError, match="malformed"), YesRateKB(cut) as kb:
        kb.query("a0")
    with closing(sqlite3.connect(kb_path)) as connection:
        connection.execute("PRAGMA user_version = 3")
    with pytest.raises(DataError, match="upgrade askworld"):
        YesRateKB(kb_path)


def test_a_vote_updates_every_readers_posterior_by_conjugacy(kb, kb_path):
    before = kb.belief("e50", "a3")
    with YesRateKB(kb_path) as other:
        for vote in True, True, False, None:
            other.vote("e50", "a3", vote)
    after = kb.belief("e50", "a3")
    assert (after.mu, after.tau) == (before.mu, before.tau)
    assert (after.alpha, after.beta) == pytest.approx((before.alpha + 2, before.beta + 1))


def test_threads_lose_no_votes(kb):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: kb.vote("new", "a0", True), range(40)))
    assert kb.belief("new", "a0").yes == 40


def test_a_crash_keeps_committed_votes_and_drops_a_partial_import(kb_path):
    script = """if True:
        import os, sys
        from askworld.plugins.yesrate import YesRateKB, importing
        kb = YesRateKB(sys.argv[1])
        kb.vote("e0", "a0", True)
        write_rows = importing._write_rows
        importing._write_rows = lambda *arguments: (write_rows(*arguments), os._exit(9))
        kb.add(sys.argv[2], again=True)"""
    with YesRateKB(kb_path) as kb:
        before = kb.query("a1", verdict="all")
    assert python(script, kb_path, kb_path.with_name("votes.csv")).returncode == 9
    with YesRateKB(kb_path) as kb:
        assert kb.belief("e0", "a0").yes == 1
        assert kb.query("a1", verdict="all") == before


def test_readers_and_voters_go_on_during_a_refit(kb, kb_path, monkeypatch):
    before, publish, seen = kb.lookup("e50", "a3"), fitting._publish, []

    def at_the_last_moment(*arguments):
        with YesRateKB(kb_path) as other:
            seen.append(other.lookup("e50", "a3"))
            other.vote("e0", "a0", True)
        publish(*arguments)

    monkeypatch.setattr(fitting, "_publish", at_the_last_moment)
    kb.fit(seed=1)
    assert seen == [before]
    assert kb.lookup("e50", "a3").yes_rate != before.yes_rate
    assert kb.belief("e0", "a0").yes == 1
    with closing(sqlite3.connect(kb_path)) as connection:
        assert connection.execute("SELECT count(DISTINCT fit) FROM priors").fetchone() == (1,)


def test_a_fit_that_fails_leaves_the_last_one(kb, monkeypatch):
    before, blocks = kb.query("a0", verdict="all"), PriorModel.blocks

    def failing(self):
        yield from blocks(self)
        raise KeyboardInterrupt

    monkeypatch.setattr(PriorModel, "blocks", failing)
    with pytest.raises(KeyboardInterrupt):
        kb.fit(seed=1)
    assert kb.query("a0", verdict="all") == before


def test_answering_needs_neither_torch_nor_scikit_learn(kb_path):
    script = """if True:
        import sys
        from askworld import YesRateKB
        kb = YesRateKB(sys.argv[1])
        kb.lookup("e0", "a0"), kb.query("a0", delta=0.1), kb.next(), kb.export(sys.argv[1] + ".csv")
        print(sorted({"torch", "sklearn"} & set(sys.modules)))"""
    assert python(script, kb_path).stdout == "[]\n"
