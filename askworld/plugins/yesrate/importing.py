"""Counting a table's votes, or one vote, into the file. Each function runs inside its caller's transaction."""

import json
import sqlite3
from dataclasses import dataclass

import numpy as np

from askworld.core.errors import DataError

from .beliefs import Values
from .fingerprints import hash_columns
from .loading import read_shape
from .long_arrays import count_repeats, pieces
from .names import register
from .overlap import Doubt, NewRows, find_new_rows
from .settings import MAX_ATTRIBUTES
from .tallies import Tally, pair_numbers
from .vote_table import VoteTable
from .voters import register_voters

_CHUNK = 50_000
_INSERT = "INSERT INTO votes VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
_ADD = _INSERT + "yes = yes + excluded.yes, no = no + excluded.no"
_KEEP_LATEST = _INSERT + "yes = excluded.yes, no = excluded.no, time = excluded.time WHERE excluded.time >= time"


@dataclass(frozen=True)
class ImportCounts:
    """What an import added.

    Attributes:
        votes: How many more votes the knowledge base holds.
        abstentions: The new rows with no vote.
        repeated: The rows, or votes, that were left out as imported before.
        entities: The new entities.
        attributes: The new attributes.
        voters: The new voters.
        superseded: The votes that do not count, since the same voter has a later one on the pair.
        unordered: The changes of vote in the table that no time puts in order. The later row counts.
        voter_column: The column that named the voters, or blank if the votes are anonymous.
    """

    votes: int = 0
    abstentions: int = 0
    repeated: int = 0
    entities: int = 0
    attributes: int = 0
    voters: int = 0
    superseded: int = 0
    unordered: int = 0
    voter_column: str = ""


def write_texts(connection: sqlite3.Connection, texts: dict[str, str]) -> None:
    described = zip(register(connection, "entities", texts).tolist(), texts.values(), strict=True)
    connection.executemany("INSERT OR REPLACE INTO texts VALUES (?, ?)", (row for row in described if row[1]))


def write_table(
    connection: sqlite3.Connection, number: int, table: VoteTable, path: str | None, doubt: Doubt
) -> ImportCounts:
    """Count what is new in the table of import `number`. Its rows are left holding the knowledge base's ids."""
    rows, attributes_before = table.rows, read_shape(connection)[1]
    voters, new_voters = register_voters(connection, table.voters)
    rows["entity"] = register(connection, "entities", table.entities)[rows["entity"]]
    rows["attribute"] = register(connection, "attributes", table.attributes)[rows["attribute"]]
    rows["voter"] = voters[rows["voter"]]
    found = find_new_rows(connection, number, table, path, doubt)
    unordered = _unordered_changes(rows, found.new)
    if unordered and table.time_fault:
        raise DataError(f"{table.time_fault}. A voter changed a vote, and the time says which is the latest")
    cast, gained = _write_rows(connection, rows, found)
    shared = _take_off(connection, found.twice)
    voting = (rows["yes"] > 0) | (rows["no"] > 0)
    _note_changes(connection, number, max(0, int((found.new & voting).sum()) - shared))
    return ImportCounts(
        votes=gained - shared,
        abstentions=int((found.new & ~voting).sum()),
        repeated=int((~found.new).sum()) + shared,
        attributes=read_shape(connection)[1] - attributes_before,
        voters=new_voters,
        superseded=cast - gained,
        unordered=unordered,
        voter_column=table.voter_column,
    )


def write_vote(
    connection: sqlite3.Connection, number: int, entity: str, attribute: str, voter: str, vote: bool | None, time: float
) -> None:
    """Count one vote of import `number`. It replaces any earlier one of a named voter."""
    ((voter_id,), _) = register_voters(connection, [voter])
    ids = register(connection, "entities", [entity]), register(connection, "attributes", [attribute])
    row = *(int(each[0]) for each in ids), int(voter_id), 0, int(vote == 1), int(vote == 0)
    if voter:
        # It is the latest, even if an import had dates in the future.
        latest = _INSERT + "yes = excluded.yes, no = excluded.no, time = max(time, excluded.time)"
        connection.execute(latest, (*row, time))
    else:
        connection.execute(_ADD, (*row, 0))
    _note_changes(connection, number, int(vote is not None))


def _write_rows(connection: sqlite3.Connection, rows: Values, found: NewRows) -> tuple[int, int]:
    """Write the new rows. Return their votes, and how many more votes there are for them."""
    # In key order, each page of the table is written once. Rows about one pair stay in their order.
    order = np.argsort(pair_numbers(rows), kind="stable")
    order = order[found.new[order]]
    cast = gained = 0
    for part in pieces(len(order), _CHUNK):
        chunk, keys = rows[order[part]], found.keys.keys[order[part]]
        named = chunk["voter"] > 0
        yes, no = (np.where(named, chunk[side] > 0, chunk[side]) for side in ("yes", "no"))
        time = np.where(named | (keys != 0), chunk["time"], 0)
        columns = chunk["entity"], chunk["attribute"], chunk["voter"], keys, yes, no, time
        single = named | ((keys != 0) & found.keys.are_ids)
        entities = json.dumps(np.unique(chunk["entity"]).tolist())
        gained -= _count_votes(connection, entities)
        for statement, chosen in (_KEEP_LATEST, single), (_ADD, ~single & (yes + no > 0)):
            connection.executemany(statement, zip(*(column[chosen].tolist() for column in columns), strict=True))
        gained += _count_votes(connection, entities)
        cast += int(chunk["yes"].sum() + chunk["no"].sum())
    return cast, gained


def _count_votes(connection: sqlite3.Connection, entities: str) -> int:
    query = "SELECT total(yes + no) FROM votes WHERE entity IN (SELECT value FROM json_each(?))"
    return int(connection.execute(query, (entities,)).fetchone()[0])


def _take_off(connection: sqlite3.Connection, votes: Tally) -> int:
    """Subtract votes from their pairs' anonymous counts, and return their number."""
    for part in pieces(len(votes.pairs), _CHUNK):
        rows = np.column_stack([*np.divmod(votes.pairs[part], MAX_ATTRIBUTES), -votes.counts[part]])
        chosen = rows[rows[:, 2:].any(axis=1)].tolist()
        connection.executemany(_ADD, ((entity, attribute, 0, 0, yes, no, 0) for entity, attribute, yes, no in chosen))
    return int(votes.counts.sum())


def _unordered_changes(rows: Values, new: Values) -> int:
    """How many new rows differ from an earlier new row with the same voter, pair and time."""
    chosen = new & (rows["voter"] > 0)
    same = [rows[field] for field in ("entity", "attribute", "voter", "time")]
    if not (chosen.any() and (further := count_repeats(hash_columns(*same)[chosen]))):
        return 0
    return further - count_repeats(hash_columns(*same, rows["yes"] > 0, rows["no"] > 0)[chosen])


def _note_changes(connection: sqlite3.Connection, number: int, rows: int) -> None:
    """Tell the fits that began before import `number` how many rows of votes they have not seen."""
    connection.execute("UPDATE imports SET changes = changes + ? WHERE id = ?", (rows, number))
    connection.execute("UPDATE fits SET changes = changes + ? WHERE last_import < ?", (rows, number))
