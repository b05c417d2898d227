"""Loading from the file: one pair at a time, or all of them in blocks."""

import sqlite3
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import msgspec
import numpy as np

from askworld.core.errors import DataError, QueryError, unknown

from .beliefs import PACKED, UNIFORM, Belief, Values
from .rules import PrecisionBounds, Rule, RuleOptions, make_rule
from .settings import BLOCK_PAIRS, FitSettings

_CURRENT_FIT = "(SELECT id FROM fits WHERE summary IS NOT NULL)"
_WEIGHTED = "max(0, ifnull(sum(yes * weight), 0)), max(0, ifnull(sum(no * weight), 0))"
# One statement, so that the votes, the prior and the fit are all of the same moment.
_PAIR = f"""SELECT e.id, f.id, f.changes,
        substr(p.packed, {PACKED.itemsize} * a.id + 1, {PACKED.itemsize}),
        {_WEIGHTED}
    FROM entities e JOIN attributes a LEFT JOIN fits f ON f.summary IS NOT NULL
    LEFT JOIN priors p ON p.fit = f.id AND p.entity = e.id
    LEFT JOIN votes v ON v.entity = e.id AND v.attribute = a.id LEFT JOIN voters ON voters.id = voter
    WHERE e.name = ? AND a.name = ?"""


@dataclass(frozen=True)
class FitSummary:
    """What a fit saw and found. The losses are per held-out vote, in nats: the priors', and the base rates'."""

    settings: FitSettings
    entities: int
    attributes: int
    voted_pairs: int
    loss: float
    base_loss: float
    gold_labels: int
    backing: dict[str, PrecisionBounds]  # By class. The file stores these fields under their names.
    changes: int = 0  # Rows of votes added since it began.
    voters: int = 0
    discounted_voters: int = 0  # Those with a weight under one half.
    newcomer_weight: float = 1  # The weight of a voter whom it did not see.


@dataclass(frozen=True)
class PairBlock:
    """Consecutive entities by some attributes. It holds no connection, so another machine can score it."""

    entities: list[str]
    attributes: list[str]
    priors: Values
    votes: Values  # A row for each voted pair: its row and column here, and its weighted yes and no.

    def belief(self) -> Belief:
        counts = np.zeros((2, *self.priors.shape))
        counts[:, *self.votes[:, :2].T.astype(int)] = self.votes[:, 2:].T
        return Belief.unpack_array(self.priors, *counts)


def read_shape(connection: sqlite3.Connection) -> tuple[int, int]:
    """The numbers of entities and attributes."""
    query = "SELECT ifnull((SELECT max(id) FROM entities) + 1, 0), ifnull((SELECT max(id) FROM attributes) + 1, 0)"
    entities, attributes = connection.execute(query).fetchone()
    return entities, attributes


def attribute_names(connection: sqlite3.Connection) -> list[str]:
    return [name for (name,) in connection.execute("SELECT name FROM attributes ORDER BY id")]


def attribute_id(connection: sqlite3.Connection, name: str) -> int:
    for (number,) in connection.execute("SELECT id FROM attributes WHERE name = ?", (name,)).fetchall():
        return int(number)
    raise QueryError(unknown("attribute", name, attribute_names(connection)))


def current_fit(connection: sqlite3.Connection) -> FitSummary | None:
    found = connection.execute("SELECT summary, changes FROM fits WHERE summary IS NOT NULL").fetchone()
    try:
        return replace(msgspec.json.decode(found[0], type=FitSummary), changes=found[1]) if found else None
    except msgspec.DecodeError as error:
        raise DataError(f"the knowledge base's fit is damaged ({error}); fit it again") from None


def current_rule(connection: sqlite3.Connection, options: RuleOptions) -> Rule:
    fit = current_fit(connection)
    return make_rule(options, None) if fit is None else make_rule(options, fit.backing, fit.changes)


def read_pair(connection: sqlite3.Connection, entity: str, attribute: str) -> tuple[object, Belief] | None:
    """The file's revision, which changes with each fit and vote, and a pair's belief. None for an unknown name."""
    found = connection.execute(_PAIR, (entity, attribute)).fetchall()
    number, fit, changes, packed, yes, no = found[0]
    if number is None:
        return None
    logit_mu, log_tau, logit_at_fit = struct.unpack("<eee", packed or UNIFORM.tobytes())
    return (fit, changes), Belief.unpack(logit_mu, log_tau, logit_at_fit, yes, no)


def number_rows(cursor: sqlite3.Cursor) -> Values:
    return np.fromiter(chain.from_iterable(cursor), float).reshape(-1, len(cursor.description))


def read_blocks(connection: sqlite3.Connection, attribute: str | None = None) -> Iterator[PairBlock]:
    """Every pair, or every pair of one attribute."""
    names = attribute_names(connection) if attribute is None else [attribute]
    first = 0 if attribute is None else attribute_id(connection, attribute)
    if not names:
        return
    size, width = min(BLOCK_PAIRS // len(names), 20_000), PACKED.itemsize * len(names)
    for start in range(0, read_shape(connection)[0], size):
        span = {"start": start, "last": start + size - 1, "first": first, "width": width}
        rows = connection.execute(
            f"""SELECT name, ifnull(substr(packed, {PACKED.itemsize} * :first + 1, :width), x'') FROM entities
                LEFT JOIN priors ON fit = {_CURRENT_FIT} AND entity = id
                WHERE id BETWEEN :start AND :last ORDER BY id""",
            span,
        ).fetchall()
        votes = connection.execute(
            f"""SELECT entity - :start, attribute - :first, {_WEIGHTED} FROM votes CROSS JOIN voters ON id = voter
                WHERE entity BETWEEN :start AND :last {"" if attribute is None else "AND +attribute = :first"}
                GROUP BY entity, attribute""",
            span,
        )
        # Entities and attributes that are newer than the fit get zeros: the uniform prior.
        priors = np.frombuffer(b"".join(packed.ljust(width, b"\0") for _, packed in rows), PACKED)
        yield PairBlock([name for name, _ in rows], names, priors.reshape(len(rows), -1), number_rows(votes))
