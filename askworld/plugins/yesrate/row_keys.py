"""What identifies a vote that has no voter: an id, the row's other cells, or nothing.

A heading proves little. `id` may number a file's rows or name its tasks, and `url` or `source` may be the same for
every vote on a pair. So cells are trusted only as far as they behave like keys, in the table and against stored votes.
"""

from typing import NamedTuple

import numpy as np

from .beliefs import Values
from .fingerprints import RUN_ROWS, hash_columns
from .long_arrays import count_repeats

# The share of keys that may come back with another vote, or on another pair, while the rest are still trusted.
SLIPS = 0.02


class RowKeys(NamedTuple):
    """A key for each row, which is 0 if the row has a voter or nothing identifies it."""

    keys: Values
    are_ids: bool = False  # An id names one vote, so a later row with it replaces that vote.
    disputed: int = 0  # If too many ids came back with other votes to be corrections: how many came back in all.

    @classmethod
    def none(cls, rows: Values) -> "RowKeys":
        return cls(np.zeros(len(rows), np.int32))

    @classmethod
    def find(cls, rows: Values, held: Values) -> "RowKeys":
        """`held` are the stored votes on the same entities."""
        held, anonymous = held[held["key"] != 0], rows["voter"] == 0
        if _differ_by_vote(rows, ids := rows["vote_id"] * anonymous, may_repeat=True):
            anywhere, on_pair, unchanged = _comebacks(rows, ids, held)
            if anywhere - on_pair <= SLIPS * anywhere:
                return cls(ids, True, on_pair if on_pair - unchanged > max(1, SLIPS * on_pair) else 0)
        elif _differ_by_vote(rows, checksums := rows["checksum"] * anonymous, may_repeat=False):
            _, on_pair, unchanged = _comebacks(rows, checksums, held)
            if on_pair - unchanged <= SLIPS * on_pair:
                return cls(checksums)
        return cls.none(rows)

    def rule_out(self, rows: Values, held: Values) -> Values:
        """Which stored votes no new row can repeat: none has their time or, failing that, ids settle the matter."""
        timed = (held["time"] != 0) & bool(rows["time"].all())
        by_time = timed.any() and ~np.isin(held["time"], rows["time"])
        if not self.are_ids:
            return timed & by_time
        return (held["key"] != 0) & np.isin(held["key"], self.keys) | np.where(timed, by_time, held["key"] != 0)


def _differ_by_vote(rows: Values, keys: Values, *, may_repeat: bool) -> bool:
    """Whether keys mostly differ among a pair's votes or, where pairs have one vote each, from row to row.

    With `may_repeat`, the table may instead list many of its votes twice, as two exports pasted together do.
    """
    if not keys.any():
        return False

    def repeated(*columns: Values) -> int:
        return count_repeats(hash_columns(*columns)[keys != 0])

    pair = rows["entity"], rows["attribute"]
    further_votes, equal_keys = repeated(*pair), repeated(*pair, keys)
    if not further_votes:
        return 2 * repeated(keys) < int(np.count_nonzero(keys))
    if 2 * equal_keys < further_votes:
        return True
    copies = repeated(*pair, keys, rows["yes"], rows["no"])
    return may_repeat and copies >= max(RUN_ROWS, (1 - SLIPS) * equal_keys)


def _comebacks(rows: Values, keys: Values, held: Values) -> tuple[int, int, int]:
    """How many stored keys are among the rows: at all, on the same pair, and with the same vote as well."""

    def count(*fields: str) -> int:
        if not len(held):
            return 0
        stored = hash_columns(held["key"], *(held[field] for field in fields))
        return int(np.isin(stored, hash_columns(keys, *(rows[field] for field in fields))).sum())

    return count(), count("entity", "attribute"), count("entity", "attribute", "yes", "no")
