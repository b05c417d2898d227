import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from askworld.runtime.account import open_account
from tests.rigs import Probe, resource, world_of

SPENDER = """
import os, sys
from askworld.runtime.account import open_account
with open_account(20_000, sys.argv[1]) as account:
    print(flush=True)
    sys.stdin.read()
    print(sum(iter(lambda: account.reserve(1), False)), flush=True)
    os._exit(0)
"""


def spent(ledger):
    with open_account(ledger=ledger) as account:
        return account.spent


@pytest.mark.parametrize("begin", ["BEGIN", "BEGIN IMMEDIATE", "BEGIN EXCLUSIVE"])
def test_a_locked_ledger_delays_nothing_and_keeps_the_cap(tmp_path, begin):
    ledger = tmp_path / "ledger"
    spent(ledger)
    with closing(sqlite3.connect(ledger, isolation_level=None)) as other:
        other.execute(begin).execute("SELECT * FROM sqlite_master").fetchall()
        began = time.monotonic()
        with world_of(resource(Probe(seconds=0)), total_spend=2, ledger=ledger) as world:
            assert [world.ask("good", name).verdict for name in "abc"] == ["yes", "yes", "unknown"]
        assert time.monotonic() - began < 3
    assert spent(ledger) == 2


def test_racing_processes_that_never_close_keep_to_the_cap(tmp_path):
    command = [sys.executable, "-c", SPENDER, tmp_path / "ledger"]
    spenders = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for spender in spenders:
        spender.stdout.readline()
    for spender in spenders:
        spender.stdin.close()
        spender.stdin = None
    assert 19_998 <= sum(int(each.communicate()[0]) for each in spenders) == spent(tmp_path / "ledger") <= 20_000


def test_the_sqlite_file_alone_carries_the_sum_and_deleting_it_resets(tmp_path):
    with closing(sqlite3.connect(tmp_path / "ledger")) as released:
        released.execute("CREATE TABLE askworld_ledger_v1 AS SELECT 7.0 AS spent")
    with open_account(9, tmp_path / "ledger") as account:
        assert (account.reserve(2), account.reserve(2), account.fault) == (True, False, None)
    (tmp_path / "ledger").rename(tmp_path / "moved")
    assert (spent(tmp_path / "moved"), spent(tmp_path / "ledger")) == (9, 0)


def test_a_full_disk_is_told_from_a_cap(tmp_path):
    limits = pytest.importorskip("resource")
    usual = limits.getrlimit(limits.RLIMIT_FSIZE)
    with open_account(9, tmp_path / "ledger") as account:
        limits.setrlimit(limits.RLIMIT_FSIZE, (11, usual[1]))
        try:
            reserved = account.reserve(1)
        finally:
            limits.setrlimit(limits.RLIMIT_FSIZE, usual)
        assert not reserved
        assert "cannot write the ledger" in account.fault
        assert account.reserve(1)
    assert spent(tmp_path / "ledger") == 1
