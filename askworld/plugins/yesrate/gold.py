"""Gold labels, set beside what the knowledge base believes about the same pairs."""

import sqlite3
from dataclasses import dataclass

import numpy as np

from askworld.core.errors import DataError
from askworld.data.tables import TableSource

from .beliefs import Values
from .reading import read_gold
from .snapshot import attribute_names


@dataclass(frozen=True)
class Gold:
    """The ids and labels of pairs. A name that the knowledge base lacks has the id -1."""

    entities: Values
    attributes: Values
    truth: Values

    @classmethod
    def read(cls, connection: sqlite3.Connection, source: TableSource) -> "Gold":
        labels = read_gold(source)
        query = "SELECT ifnull((SELECT id FROM entities WHERE name = ?), -1)"
        entities = {name: connection.execute(query, (name,)).fetchone()[0] for name in {name for name, _ in labels}}
        attributes = {name: number for number, name in enumerate(attribute_names(connection))}
        ids = np.array([(entities[entity], attributes.get(name, -1)) for entity, name in labels], int).reshape(-1, 2)
        if not (ids >= 0).all(axis=1).any():
            raise DataError("no gold label is about an entity and attribute that the knowledge base has")
        return cls(ids[:, 0], ids[:, 1], np.array(list(labels.values())))
