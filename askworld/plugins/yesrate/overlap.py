"""Which rows of a table are new, and which votes the knowledge base has already.

There are three ways to tell, from the surest down:

1. A row with a voter, or with other cells that identify it, is looked up among the rows of earlier imports.
2. A table that begins with the whole of an earlier one is that table, grown.
3. Other votes can only be compared in bulk with those that are there. If they are too alike, the user has to say.
"""

import json
import sqlite3
from typing import Literal, NamedTuple

import numpy as np

from askworld.core.errors import DataError

from .beliefs import Values
from .fingerprints import hash_columns, mark_seen, match_start, remember_ends, shared_run
from .row_keys import RowKeys
from .tallies import Tally, too_alike
from .vote_table import VoteTable

# What to do with votes that cannot be told from earlier ones: count them `again`, take them for an `overlap`, or,
# only if that looks likely, `ask` the user or `guess` that they are one.
Doubt = Literal["again", "overlap", "ask", "guess"]

_HELD = np.dtype([("entity", "i4"), ("attribute", "i2"), ("key", "i4"), ("time", "f8"), ("yes", "i8"), ("no", "i8")])


class NewRows(NamedTuple):
    """What a table adds."""

    new: Values  # For each row, whether to write it.
    keys: RowKeys
    twice: Tally  # Votes that the new rows share with the knowledge base, which must be taken off again.


def find_new_rows(
    connection: sqlite3.Connection, number: int, table: VoteTable, path: str | None, doubt: Doubt
) -> NewRows:
    """Sort out import `number`'s rows, which hold the knowledge base's ids, and remember them for later imports."""
    rows, named = table.rows, table.rows["voter"] > 0
    held = _held_votes(connection, rows, anonymous_only=named.any())
    keys = RowKeys.find(rows, held)
    if keys.disputed and doubt == "ask":
        raise _question(table, keys.disputed)
    fields = (rows[field] for field in ("entity", "attribute", "voter", "yes", "no", "time"))
    seen = mark_seen(connection, hash_columns(*fields, keys.keys))
    start = match_start(connection, number, rows, path)
    if doubt == "again":
        found = NewRows(np.ones(len(rows), bool), RowKeys.none(rows), Tally.empty())
    else:
        # Where the rows with voters show an overlap, those whose voter was left blank are part of it.
        new = ~(seen & (named | (keys.keys != 0) | (seen & named).any()))
        new[:start] &= named[:start]
        found = NewRows(new, keys, _shared_votes(connection, table, new, held, keys, start, path, doubt))
    remember_ends(connection, number, rows, path)
    return found


def _shared_votes(
    connection: sqlite3.Connection,
    table: VoteTable,
    new: Values,
    held: Values,
    keys: RowKeys,
    start: int,
    path: str | None,
    doubt: Doubt,
) -> Tally:
    """The votes of the `new` rows that are among the `held` ones, though no row could be matched."""
    rows = table.rows
    if not (new.any() and (rivals := ~keys.rule_out(rows, held)).any()):
        return Tally.empty()
    pairs, later = Tally.of(rows, new)
    # Votes that other rows were matched with are spoken for. Those matched by id were ruled out before.
    matched = Tally.of(rows, ~new & (rows["voter"] == 0) & (not keys.are_ids)).at(pairs)
    earlier = (Tally.of(held, rivals).at(pairs) - matched).clip(min=0)
    # A row of a known start can only be new in naming its voter, so it surely repeats an anonymous vote.
    sure = np.minimum(earlier, Tally.of(rows[:start], new[:start]).at(pairs))
    earlier -= sure
    later -= sure
    possible = np.minimum(earlier, later)
    if doubt != "overlap":
        run = shared_run(connection, rows[start:], new[start:], path)
        if not (0 < run <= possible.sum() or too_alike(earlier, later)):
            return Tally(pairs, sure)
        if doubt == "ask":
            raise _question(table, int(possible.sum()))
    return Tally(pairs, sure + possible)


def _question(table: VoteTable, repeats: int) -> DataError:
    return DataError(
        f"{table.name} seems to overlap what was imported before: {repeats:,} of its votes could be repeats, and no"
        " voter or id tells for sure. Nothing was changed. If it overlaps, add it with --overlap (overlap=True);"
        " if all its votes are new, with --again (again=True)"
    )


def _held_votes(connection: sqlite3.Connection, rows: Values, *, anonymous_only: bool) -> Values:
    """The stored votes on the rows' entities that the rows might repeat unnoticed."""
    entities = json.dumps(np.flatnonzero(np.bincount(rows["entity"])).tolist())
    found = connection.execute(
        f"""SELECT entity, attribute, key, time, yes, no FROM votes
            WHERE entity IN (SELECT value FROM json_each(?)) {"AND voter = 0" if anonymous_only else ""}""",
        (entities,),
    )
    return np.fromiter(found, _HELD)
