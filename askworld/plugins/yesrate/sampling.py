"""Fair samples of the pairs, taken as blocks stream by, so that statistics need bounded memory."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from askworld.core.errors import DataError
from askworld.data.tables import TableSource

from .beliefs import Belief, Values
from .input_tables import read_gold
from .loading import attribute_names

SAMPLE_PAIRS = 1_000_000


class GoldLabels(NamedTuple):
    """The ids and labels of pairs. A name that the knowledge base lacks has the id -1."""

    entities: Values
    attributes: Values
    truth: Values

    @classmethod
    def read(cls, connection: sqlite3.Connection, source: TableSource) -> "GoldLabels":
        labels = read_gold(source)
        query = "SELECT ifnull((SELECT id FROM entities WHERE name = ?), -1)"
        entities = {name: connection.execute(query, (name,)).fetchone()[0] for name in {name for name, _ in labels}}
        attributes = {name: number for number, name in enumerate(attribute_names(connection))}
        ids = np.array([(entities[entity], attributes.get(name, -1)) for entity, name in labels], int).reshape(-1, 2)
        if not (ids >= 0).all(axis=1).any():
            raise DataError("no gold label is about an entity and attribute that the knowledge base has")
        return cls(ids[:, 0], ids[:, 1], np.array(list(labels.values())))


class PairSample(NamedTuple):
    """Beliefs about three sets of pairs."""

    fitted: Belief  # a fair sample of those with a fitted prior
    held_out: Belief  # a fair sample of those that have votes too, which their priors never saw
    labelled: Belief  # one for each gold label, in order


def sample_pairs(blocks: Iterable[Belief], pairs: int, voted_pairs: int, gold: GoldLabels | None) -> PairSample:
    """`blocks` are the beliefs about all `pairs`, entities by attributes, in the order of the entities' ids."""
    random, first_entity = np.random.default_rng(0), 0
    fitted, held_out = [], []
    labelled = Belief.uniform(0 if gold is None else len(gold.truth))
    for block in blocks:
        draw, has_prior = random.random(block.mu.shape), block.fitted
        fitted.append(block[has_prior & (draw < SAMPLE_PAIRS / pairs)])
        held_out.append(block[has_prior & (draw < SAMPLE_PAIRS / max(1, voted_pairs)) & (block.votes > 0)])
        if gold is not None:
            rows = gold.entities - first_entity
            here = (rows >= 0) & (rows < len(block.mu)) & (gold.attributes >= 0)
            labelled[here] = block[rows[here], gold.attributes[here]]
        first_entity += len(block.mu)
    return PairSample(Belief.joined(fitted), Belief.joined(held_out), labelled)
