"""64-bit hashes of rows of votes, by which an import knows what earlier ones brought. They are part of the format."""

import sqlite3

import numpy as np

from .beliefs import Values
from .long_arrays import pieces, repeats

# This many rows in a run are no coincidence. A shorter table is known again only whole, or by its path.
RUN_ROWS = 20
MIN_TELLING_ROWS = 3


def hash_columns(*columns: Values) -> Values:
    """One hash for each row, by the mixing steps of SplitMix64."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for part in pieces(len(hashes)):
        mixed = hashes[part]
        for column in columns:
            mixed += column[part].view(np.uint64) if column.dtype == float else column[part].astype(np.uint64)
            mixed += np.uint64(0x9E3779B97F4A7C15)
            for multiplier in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
                mixed *= np.uint64(multiplier)
                mixed ^= mixed >> np.uint64(31)
    return hashes.view(np.int64)


def mark_seen(connection: sqlite3.Connection, hashes: Values) -> Values:
    """Remember these rows, and return which of them an earlier import had.

    Equal rows are numbered first, so a table with three of a kind, after one with two, has one new.
    """
    places, earlier = repeats(hashes)
    hashes[places] += earlier
    order = np.argsort(hashes)
    hashes.sort()
    seen = np.zeros(len(hashes), bool)
    for (blob,) in connection.execute("SELECT hashes FROM seen_rows"):
        known = np.frombuffer(blob, "<i8")
        place = np.searchsorted(hashes, known).clip(max=len(hashes) - 1)
        seen[place[hashes[place] == known]] = True
    fresh = ((hashes[part][~seen[part]].astype("<i8").tobytes(),) for part in pieces(len(hashes)))
    connection.executemany("INSERT INTO seen_rows VALUES (?)", fresh)
    seen[order] = seen.copy()
    return seen


def match_start(connection: sqlite3.Connection, number: int, rows: Values, path: str | None) -> int:
    """Remember import `number`'s table, and return how many of its first rows are all of an earlier table."""
    digests = hash_columns(*(rows[name] for name in ("entity", "attribute", "yes", "no", "checksum")))
    digests.cumsum(out=digests)  # A sum ignores the order of the rows.
    earlier = connection.execute(
        """SELECT rows, digest FROM digests
           WHERE part = 'all' AND rows <= :rows AND (rows = :rows OR rows >= :run OR path = :path)""",
        {"rows": len(rows), "run": RUN_ROWS, "path": path},
    )
    matched: int = max((count for count, digest in earlier if digests[count - 1] == digest), default=0)
    connection.execute("INSERT INTO digests VALUES (?, 'all', ?, ?, ?)", (number, len(rows), int(digests[-1]), path))
    return matched


def remember_ends(connection: sqlite3.Connection, number: int, rows: Values, path: str | None) -> None:
    """Remember the first and the last run of rows of import `number`, or all of a shorter table."""
    runs = [("short", rows)] if len(rows) <= RUN_ROWS else [("end", rows[:RUN_ROWS]), ("end", rows[-RUN_ROWS:])]
    for part, run in runs:
        digest = int(_vote_hashes(run).sum())
        connection.execute("INSERT INTO digests VALUES (?, ?, ?, ?, ?)", (number, part, len(run), digest, path))


def shared_run(connection: sqlite3.Connection, rows: Values, chosen: Values, path: str | None) -> int:
    """The length of an earlier table's end, or of a whole short table, that stands among the chosen rows; or 0.

    Two windows on one log share such a run, whichever way each is sorted. A run at the very edge of these rows does
    not count: a second round on the same list of tasks may well begin or end with the same answers.
    """
    sums = np.concatenate([[0], _vote_hashes(rows)[chosen].cumsum()])
    earlier: dict[tuple[str, int], list[int]] = {}
    for part, length, digest in connection.execute(
        "SELECT part, rows, digest FROM digests WHERE part != 'all' AND (rows >= ? OR path = ?) ORDER BY rows DESC",
        (MIN_TELLING_ROWS, path),
    ):
        earlier.setdefault((part, length), []).append(digest)
    for (part, length), digests in earlier.items():
        runs = sums[length:] - sums[:-length]
        if np.isin(runs[1:-1] if part == "end" else runs, digests).any():
            return length
    return 0


def _vote_hashes(rows: Values) -> Values:
    return hash_columns(rows["entity"], rows["attribute"], rows["yes"], rows["no"])
