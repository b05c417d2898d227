"""Time and memory of the yes-rate knowledge base on simulated votes, 13% of pairs voted.

    python benchmarks/votes_scale.py [--entities 1000000] [--attributes 70] [--voters 20000]

Each command runs in a process of its own. The peer for a lookup is a bare SQLite read of one pair's votes.
"""

import argparse
import multiprocessing
import os
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from askworld import YesRateKB
from askworld.plugins.yesrate.simulation import deal_votes, simulate, spoil


def write_crowd(folder, entities, attributes, voters):
    """With voters, there is a row for each vote, with its time, and a fifth of the voters answer at random."""
    crowd = simulate(entities, attributes, voted=0.13, seed=1)
    crowd.write(folder, gold=False)
    if voters:
        pair, voter, said_yes = deal_votes(crowd.yes.ravel(), crowd.no.ravel(), voters)
        spam = voter < voters // 5
        said_yes[spam] = spoil(said_yes[spam], "random")
        order = np.random.default_rng(0).permutation(len(pair))
        with (folder / "votes.csv").open("w") as stream:
            stream.write("entity,attribute,vote,voter,time\n")
            for start in range(0, len(order), 100_000):
                some = order[start : start + 100_000]
                times = np.datetime64("2026-01-01T00:00:00") + np.arange(start, start + len(some))
                columns = *np.divmod(pair[some], attributes), said_yes[some], voter[some], times.astype(str)
                rows = zip(*(column.tolist() for column in columns), strict=True)
                stream.writelines(f"e{e},a{a},{vote:d},v{who},{when}\n" for e, a, vote, who, when in rows)
        print(f"{len(pair):,} votes by {voters:,} voters.\n", flush=True)


def run(name, *arguments, pairs=None):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "askworld", "votes", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    rate = f"{pairs / wall:,.0f} pairs/s ({pairs / cpu:,.0f} a CPU second)" if pairs else ""
    print(f"| `votes {name}` | {wall:.1f} | {cpu:.1f} | {usage.ru_maxrss / 1024:,.0f} | {rate} |", flush=True)


def time_calls(name, function, arguments):
    times = []
    for each in arguments:
        start = time.perf_counter()
        function(*each)
        times.append(1e6 * (time.perf_counter() - start))
    median, slow = statistics.median(times), statistics.quantiles(times, n=100)[-1]
    print(f"| {name} | | | | median {median:.0f} µs, 99% under {slow:.0f} µs |", flush=True)


def time_lookups(path, entities, attributes):
    def pairs(count):
        return [(f"e{random.randrange(entities)}", f"a{random.randrange(attributes)}") for _ in range(count)]

    query = """SELECT yes, no FROM votes WHERE entity = (SELECT id FROM entities WHERE name = ?)
        AND attribute = (SELECT id FROM attributes WHERE name = ?)"""
    with YesRateKB(path) as kb, closing(sqlite3.connect(path)) as bare:
        time_calls("`kb.lookup`", kb.lookup, pairs(20_000))
        time_calls("`kb.lookup`, the paper's rule", lambda *pair: kb.lookup(*pair, delta=0.05), pairs(20_000))
        time_calls("Bare SQLite read", lambda *pair: bare.execute(query, pair).fetchall(), pairs(20_000))
        time_calls("`kb.vote`, synced to disk", lambda *pair: kb.vote(*pair, True), pairs(200))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--entities", type=int, default=1_000_000)
    parser.add_argument("--attributes", type=int, default=70)
    parser.add_argument("--voters", type=int, default=20_000, help="0 for anonymous counts")
    args = parser.parse_args()
    size, pairs = (args.entities, args.attributes), args.entities * args.attributes
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # In a process of its own, or the commands would inherit its peak memory.
        writer = multiprocessing.Process(target=write_crowd, args=(folder, *size, args.voters))
        writer.start()
        writer.join()
        kb = folder / "votes.kb"
        print("| Step | Seconds | CPU seconds | Peak MB | Rate |\n|---|---|---|---|---|")
        run("add", "add", kb, folder / "votes.csv", "--entities", folder / "entities.csv")
        run("fit", "fit", kb)
        run("export", "export", kb, "-o", folder / "calls.csv", pairs=pairs)
        run("next", "next", kb, pairs=pairs)
        run("query", "query", kb, "a0")
        run("query --entity", "query", kb, "a0", "--entity", "e0")
        run("evaluate", "evaluate", kb, "-o", folder / "report.html")
        run("voters", "voters", kb)
        time_lookups(kb, *size)
        megabytes = kb.stat().st_size / 1e6
        run("add, the same table again", "add", kb, folder / "votes.csv")
        run("remove --import", "remove", kb, "--import", "3")
        print(f"\nWith one import, the file takes {megabytes:,.0f} MB.")


if __name__ == "__main__":
    main()
