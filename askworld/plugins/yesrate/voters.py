"""The voters in the file: their weights, listing them, and removing one. Changes run in the caller's transaction."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from askworld.core.errors import DataError, unknown

from .beliefs import Values
from .names import register, voter_name

# The weight of a voter whom no fit has judged: the share of voters that the last fit found honest.
_NEWCOMER_WEIGHT = "ifnull((SELECT json_extract(summary, '$.newcomer_weight') FROM fits WHERE summary IS NOT NULL), 1)"
_UNJUDGED = "kind = NULL, expected_yes = NULL, agreement = NULL, expected_agreement = NULL, evidence = NULL"


class Voter(NamedTuple):
    """One voter, and what the last fit made of them. The last four fields are None until a fit has seen the voter.

    Attributes:
        voter: The name.
        kind: "honest"; "random", "always yes", "always no" or "contrary"; "doubtful", if the votes are too few to
            tell; "new", since the last fit; or "removed".
        weight: What each of their votes counts for, from 0 to 1.
        votes: The pairs that they have a vote on.
        yes_share: The share of those votes that are yes.
        expected_yes: The share that the rest of the crowd would give on the same pairs.
        agreement: The share of their votes that take the side to which the rest lean.
        expected_agreement: That share for an honest voter on the same pairs.
        evidence: How many times likelier their votes are from an honest voter than from a spammer, as a power of ten.
    """

    voter: str
    kind: str
    weight: float
    votes: int
    yes_share: float | None
    expected_yes: float | None
    agreement: float | None
    expected_agreement: float | None
    evidence: float | None


def list_voters(connection: sqlite3.Connection) -> list[Voter]:
    """Every named voter, the least trusted first."""
    found = connection.execute(
        """SELECT name, iif(removed, 'removed', ifnull(kind, 'new')), weight, ifnull(cast_, 0), 1.0 * yeses / cast_,
               expected_yes, agreement, expected_agreement, evidence
           FROM voters LEFT JOIN (SELECT voter, sum(yes + no) AS cast_, sum(yes) AS yeses FROM votes
               WHERE voter GROUP BY voter) ON voter = id
           WHERE id ORDER BY weight, evidence NULLS LAST, name"""
    )
    return list(map(Voter._make, found))


def register_voters(connection: sqlite3.Connection, names: Sequence[str]) -> tuple[Values, int]:
    """The ids of distinct voters, and how many are new."""
    (last,) = connection.execute("SELECT max(id) FROM voters").fetchone()
    ids = register(connection, "voters", names)
    return ids, connection.execute(f"UPDATE voters SET weight = {_NEWCOMER_WEIGHT} WHERE id > ?", (last,)).rowcount


def prune_voters(connection: sqlite3.Connection) -> None:
    """Forget the voters whom no import names any more. One who was removed stays removed."""
    connection.execute("DELETE FROM voters WHERE id AND NOT removed AND id NOT IN (SELECT DISTINCT voter FROM votes)")


def store_judgements(connection: sqlite3.Connection, judgements: Iterable[Sequence[object]]) -> None:
    """Replace every voter's weight. A row is: weight, kind, the last four fields of `Voter`, and the voter's id."""
    connection.execute(f"UPDATE voters SET weight = iif(removed, 0, {_NEWCOMER_WEIGHT}), {_UNJUDGED} WHERE id")
    connection.executemany(
        """UPDATE voters SET weight = ?, kind = ?, expected_yes = ?, agreement = ?, expected_agreement = ?, evidence = ?
           WHERE id = ?""",
        judgements,
    )


def drop_fits(connection: sqlite3.Connection, condition: str, *values: object) -> None:
    """Delete the fits that meet a condition in SQL. The weights go with the current one."""
    dropped = connection.execute(f"DELETE FROM fits WHERE {condition} RETURNING summary", values).fetchall()
    if any(summary for (summary,) in dropped):
        connection.execute("DELETE FROM priors WHERE fit NOT IN (SELECT id FROM fits)")
        store_judgements(connection, [])


def set_removed(connection: sqlite3.Connection, name: str, removed: bool) -> int:
    """Stop counting a voter, or start again, and return how many votes they have."""
    query = "SELECT id, removed, kind IS NOT NULL AND weight > 0 FROM voters WHERE name = ? AND id"
    if (found := connection.execute(query, (voter_name(str(name)),)).fetchone()) is None:
        names = (each for (each,) in connection.execute("SELECT name FROM voters WHERE id LIMIT 10000"))
        raise DataError(unknown("voter", str(name), names))
    number, was_removed, learned_from = found
    (votes,) = connection.execute("SELECT total(yes + no) FROM votes WHERE voter = ?", (number,)).fetchone()
    if removed:
        # A fit that is under way may be learning from the voter too.
        drop_fits(connection, "summary IS NULL OR ?", learned_from)
        connection.execute("UPDATE voters SET removed = 1, weight = 0 WHERE id = ?", (number,))
    elif was_removed:
        # One whom the current fit judged had the weight 0, or it would have been dropped.
        weight = f"iif(kind IS NULL, {_NEWCOMER_WEIGHT}, 0)"
        connection.execute(f"UPDATE voters SET removed = 0, weight = {weight} WHERE id = ?", (number,))
        connection.execute("UPDATE fits SET changes = changes + ?", (int(votes),))
    return int(votes)
