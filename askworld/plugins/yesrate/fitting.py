"""A fit from end to end. It replaces the last one in a single step, so readers and voters never wait for it."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import numpy as np

from askworld.core.errors import DataError
from askworld.data.tables import TableSource

from .beliefs import Belief, Values
from .crowd import Crowd
from .database import Database
from .gold import Gold
from .promise import back, certified
from .sampling import Sample
from .settings import FitSettings
from .snapshot import Fit

MIN_VOTED_PAIRS = 2


def fit(database: Database, settings: FitSettings, labels: TableSource | None) -> Fit:
    with database.reading() as connection:
        gold = None if labels is None else Gold.read(connection, labels)
    with _draft(database) as number:
        with database.reading() as connection:
            crowd = Crowd.read(connection)
        if crowd.voted.nnz < MIN_VOTED_PAIRS:
            raise DataError(f"{database.path} needs votes on at least {MIN_VOTED_PAIRS} pairs before it can be fitted")
        from .learning.priors import Priors

        sample = Sample(crowd.yes.shape, crowd.voted.nnz, gold)
        for ids, packed in Priors(crowd, settings).blocks():
            with database.writing() as connection:
                rows = ((number, entity, row.tobytes()) for entity, row in zip(ids.tolist(), packed, strict=True))
                connection.executemany("INSERT INTO priors VALUES (?, ?, ?)", rows)
            sample.take(Belief.unpack_array(packed, crowd.yes[ids].toarray(), crowd.no[ids].toarray()))
        result = _summary(crowd, settings, sample, gold)
        _publish(database, number, result)
    return result


def _summary(crowd: Crowd, settings: FitSettings, sample: Sample, gold: Gold | None) -> Fit:
    pairs, held_out = sample.pairs(), sample.held_out()
    backing = {"yes": back(pairs, held_out), "no": back(pairs.mirrored(), held_out.mirrored())}
    if gold is not None:
        backing = {
            "yes": certified(backing["yes"], sample.labelled, gold.truth),
            "no": certified(backing["no"], sample.labelled.mirrored(), ~gold.truth),
        }
    entities, attributes = crowd.yes.shape
    loss = _log_loss(held_out.mu, held_out.yes / held_out.votes).mean()
    shares = crowd.yes.multiply((crowd.yes + crowd.no).power(-1)).sum(axis=0, dtype=float)
    counts = crowd.voted.sum(axis=0, dtype=float)
    base_loss = _log_loss((shares + 0.5) / (counts + 1), shares / np.maximum(1, counts)) @ counts / counts.sum()
    labelled = 0 if gold is None else len(gold.truth)
    return Fit(settings, entities, attributes, int(crowd.voted.nnz), float(loss), float(base_loss), labelled, backing)


def _log_loss(expected: Values, share: Values) -> Values:
    return -share * np.log(expected) - (1 - share) * np.log1p(-expected)


@contextmanager
def _draft(database: Database) -> Iterator[int]:
    """The id of a new fit, which no reader sees until it has a summary."""
    with database.writing() as connection:
        ((number,),) = connection.execute("INSERT INTO fits (summary) VALUES (NULL) RETURNING id")
    try:
        yield number
    finally:
        with database.writing() as connection:
            connection.execute("DELETE FROM fits WHERE id = ? AND summary IS NULL", (number,))
        _sweep(database)


def _publish(database: Database, number: int, result: Fit) -> None:
    with database.writing() as connection:
        summary = msgspec.json.encode(result).decode()
        if not connection.execute("UPDATE fits SET summary = ? WHERE id = ?", (summary, number)).rowcount:
            raise DataError(f"a fit of {database.path} that began later has finished first, and is kept")
        connection.execute("DELETE FROM fits WHERE id < ?", (number,))


def _sweep(database: Database) -> None:
    """Drop the priors of replaced and failed fits, a little at a time so that votes can come in between."""
    with database.reading() as connection:
        query = "SELECT fit, max(entity) FROM priors GROUP BY fit HAVING fit NOT IN (SELECT id FROM fits)"
        stale = connection.execute(query).fetchall()
    for number, last in stale:
        for end in range(20_000, last + 20_001, 20_000):
            with database.writing() as connection:
                connection.execute("DELETE FROM priors WHERE fit = ? AND entity < ?", (number, end))
