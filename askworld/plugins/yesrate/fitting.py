"""A fit from end to end. It replaces the last one in a single step, so readers and voters never wait for it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import numpy as np

from askworld.core.errors import DataError
from askworld.data.tables import TableSource

from .beliefs import Belief, Values
from .crowd import CrowdData
from .database import KBDatabase
from .loading import FitSummary
from .precision_bound import cap_by_gold, measure_bounds
from .sampling import GoldLabels, PairSample, sample_pairs
from .settings import FitSettings

MIN_VOTED_PAIRS = 2


def fit(database: KBDatabase, settings: FitSettings, labels: TableSource | None) -> FitSummary:
    with database.reading() as connection:
        gold = None if labels is None else GoldLabels.read(connection, labels)
    with _draft(database) as fit_id:
        with database.reading() as connection:
            crowd = CrowdData.read(connection)
        if crowd.voted.nnz < MIN_VOTED_PAIRS:
            raise DataError(f"{database.path} needs votes on at least {MIN_VOTED_PAIRS} pairs before it can be fitted")
        beliefs = _learn_priors(database, fit_id, crowd, settings)
        sample = sample_pairs(beliefs, math.prod(crowd.yes.shape), crowd.voted.nnz, gold)
        result = _summary(crowd, settings, sample, gold)
        _publish(database, fit_id, result)
    return result


def _learn_priors(database: KBDatabase, fit_id: int, crowd: CrowdData, settings: FitSettings) -> Iterator[Belief]:
    """Train, then write each block of priors in a transaction of its own and yield its beliefs."""
    from .learning.priors import PriorModel  # Loading torch takes seconds, so bad input is refused first.

    for ids, packed in PriorModel(crowd, settings).blocks():
        with database.writing() as connection:
            rows = ((fit_id, entity, row.tobytes()) for entity, row in zip(ids.tolist(), packed, strict=True))
            connection.executemany("INSERT INTO priors VALUES (?, ?, ?)", rows)
        yield Belief.unpack_array(packed, crowd.yes[ids].toarray(), crowd.no[ids].toarray())


def _summary(crowd: CrowdData, settings: FitSettings, sample: PairSample, gold: GoldLabels | None) -> FitSummary:
    pairs, held_out, labelled = sample
    yes, no = measure_bounds(pairs, held_out), measure_bounds(pairs.mirrored(), held_out.mirrored())
    if gold is not None:
        yes, no = cap_by_gold(yes, labelled, gold.truth), cap_by_gold(no, labelled.mirrored(), ~gold.truth)
    entities, attributes = crowd.yes.shape
    voted_pairs = int(crowd.voted.nnz)
    loss = _log_loss(held_out.mu, held_out.yes / held_out.votes).mean()
    # The loss to beat is that of giving every pair its attribute's mean share of yes votes.
    shares = crowd.yes.multiply((crowd.yes + crowd.no).power(-1)).sum(axis=0, dtype=float)
    counts = crowd.voted.sum(axis=0, dtype=float)
    base_loss = _log_loss((shares + 0.5) / (counts + 1), shares / np.maximum(1, counts)) @ counts / counts.sum()
    labels = 0 if gold is None else len(gold.truth)
    bounds = {"yes": yes, "no": no}
    return FitSummary(settings, entities, attributes, voted_pairs, float(loss), float(base_loss), labels, bounds)


def _log_loss(expected: Values, share: Values) -> Values:
    return -share * np.log(expected) - (1 - share) * np.log1p(-expected)


@contextmanager
def _draft(database: KBDatabase) -> Iterator[int]:
    """The id of a new fit, which no reader sees until it has a summary."""
    with database.writing() as connection:
        ((fit_id,),) = connection.execute("INSERT INTO fits (summary) VALUES (NULL) RETURNING id")
    try:
        yield fit_id
    finally:
        with database.writing() as connection:
            connection.execute("DELETE FROM fits WHERE id = ? AND summary IS NULL", (fit_id,))
        _drop_stale_priors(database)


def _publish(database: KBDatabase, fit_id: int, result: FitSummary) -> None:
    with database.writing() as connection:
        summary = msgspec.json.encode(result).decode()
        if not connection.execute("UPDATE fits SET summary = ? WHERE id = ?", (summary, fit_id)).rowcount:
            raise DataError(f"a fit of {database.path} that began later has finished first, and is kept")
        connection.execute("DELETE FROM fits WHERE id < ?", (fit_id,))


def _drop_stale_priors(database: KBDatabase) -> None:
    """Drop the priors of replaced and failed fits, a little at a time so that votes can come in between."""
    with database.reading() as connection:
        query = "SELECT fit, max(entity) FROM priors GROUP BY fit HAVING fit NOT IN (SELECT id FROM fits)"
        stale = connection.execute(query).fetchall()
    for fit_id, last in stale:
        for end in range(20_000, last + 20_001, 20_000):
            with database.writing() as connection:
                connection.execute("DELETE FROM priors WHERE fit = ? AND entity < ?", (fit_id, end))
