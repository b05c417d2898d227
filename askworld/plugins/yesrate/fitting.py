"""A fit from end to end. It replaces the last one in a single step, so readers and voters never wait for it."""

import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from askworld.core.errors import DataError
from askworld.data.tables import TableSource

from .beliefs import Belief, Values
from .crowd import Ballots, CrowdData
from .database import KBDatabase
from .loading import FitSummary
from .precision_bound import cap_by_gold, measure_bounds
from .sampling import GoldLabels, PairSample, sample_pairs
from .settings import MIN_VOTED_PAIRS, FitSettings
from .voters import store_judgements

if TYPE_CHECKING:
    from .learning.priors import PriorModel


def fit(database: KBDatabase, settings: FitSettings, labels: TableSource | None) -> FitSummary:
    with ExitStack() as stack:
        with database.reading() as connection:
            fit_id = stack.enter_context(_draft(database, connection))
            gold = None if labels is None else GoldLabels.read(connection, labels)
            ballots = Ballots.read(connection)
        if len(ballots.attribute_of) < MIN_VOTED_PAIRS:
            raise DataError(f"{database.path} needs votes on at least {MIN_VOTED_PAIRS} pairs before it can be fitted")
        from .learning.weighing import weigh_voters  # Loading torch takes seconds, so bad input is refused first.

        voters, model = weigh_voters(ballots, settings)
        crowd, judgements = model.crowd, voters.rows(ballots.voter_ids)
        del ballots  # Its memory is needed.
        sample = sample_pairs(_store_priors(database, fit_id, model), math.prod(crowd.yes.shape), crowd.voted.nnz, gold)
        result = replace(
            _summary(crowd, settings, sample, gold),
            voters=len(voters.weight),
            discounted_voters=int((voters.weight < 0.5).sum()),
            newcomer_weight=voters.newcomer_weight,
        )
        _publish(database, fit_id, result, judgements)
    return result


def _store_priors(database: KBDatabase, fit_id: int, model: "PriorModel") -> Iterator[Belief]:
    """Write each block of priors in a transaction of its own, and yield its beliefs."""
    for ids, packed in model.blocks():
        with database.writing() as connection:
            rows = ((fit_id, entity, row.tobytes()) for entity, row in zip(ids.tolist(), packed, strict=True))
            connection.executemany("INSERT INTO priors VALUES (?, ?, ?)", rows)
        yield Belief.unpack_array(packed, model.crowd.yes[ids].toarray(), model.crowd.no[ids].toarray())


def _summary(crowd: CrowdData, settings: FitSettings, sample: PairSample, gold: GoldLabels | None) -> FitSummary:
    pairs, held_out, labelled = sample
    yes, no = measure_bounds(pairs, held_out), measure_bounds(pairs.mirrored(), held_out.mirrored())
    if gold is not None:
        yes, no = cap_by_gold(yes, labelled, gold.truth), cap_by_gold(no, labelled.mirrored(), ~gold.truth)
    entities, attributes = crowd.yes.shape
    voted_pairs = int(crowd.voted.nnz)
    loss = np.average(_log_loss(held_out.mu, held_out.yes / held_out.votes), weights=held_out.votes.clip(max=1))
    # The loss to beat is that of giving every pair its attribute's mean share of yes votes.
    # As there, a pair counts once, or less if its votes weigh less than one.
    votes = crowd.yes + crowd.no
    counts = votes.minimum(1).sum(axis=0, dtype=float)
    votes.data = 1 / votes.data.clip(min=1)
    shares = crowd.yes.multiply(votes).sum(axis=0, dtype=float)
    base_loss = _log_loss((shares + 0.5) / (counts + 1), shares / np.maximum(1e-9, counts)) @ counts / counts.sum()
    labels = 0 if gold is None else len(gold.truth)
    bounds = {"yes": yes, "no": no}
    return FitSummary(settings, entities, attributes, voted_pairs, float(loss), float(base_loss), labels, bounds)


def _log_loss(expected: Values, share: Values) -> Values:
    return -share * np.log(expected) - (1 - share) * np.log1p(-expected)


@contextmanager
def _draft(database: KBDatabase, snapshot: sqlite3.Connection) -> Iterator[int]:
    """The id of a new fit, which no reader sees until it has a summary. `snapshot` is fixed at this moment."""
    with database.writing() as connection:
        (last,) = snapshot.execute("SELECT ifnull(max(id), 0) FROM imports").fetchone()
        ((fit_id,),) = connection.execute("INSERT INTO fits (last_import) VALUES (?) RETURNING id", (last,))
    try:
        yield fit_id
    finally:
        with database.writing() as connection:
            connection.execute("DELETE FROM fits WHERE id = ? AND summary IS NULL", (fit_id,))
        _drop_stale_priors(database)


def _publish(database: KBDatabase, fit_id: int, result: FitSummary, judgements: Iterable[Sequence[object]]) -> None:
    with database.writing() as connection:
        summary = msgspec.json.encode(result).decode()
        if not connection.execute("UPDATE fits SET summary = ? WHERE id = ?", (summary, fit_id)).rowcount:
            raise DataError(
                f"this fit of {database.path} is out of date: a later one has finished, or votes were removed"
            )
        connection.execute("DELETE FROM fits WHERE id < ?", (fit_id,))
        store_judgements(connection, judgements)


def _drop_stale_priors(database: KBDatabase) -> None:
    """Drop the priors of replaced and failed fits, a little at a time so that votes can come in between."""
    with database.reading() as connection:
        query = "SELECT fit, max(entity) FROM priors GROUP BY fit HAVING fit NOT IN (SELECT id FROM fits)"
        stale = connection.execute(query).fetchall()
    for fit_id, last in stale:
        for end in range(20_000, last + 20_001, 20_000):
            with database.writing() as connection:
                connection.execute("DELETE FROM priors WHERE fit = ? AND entity < ?", (fit_id, end))
