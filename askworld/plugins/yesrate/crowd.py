"""Everything a fit learns from, held in memory."""

import sqlite3
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from .loading import attribute_names, integer_rows, read_shape
from .settings import TEXT_READ


@dataclass(frozen=True)
class CrowdData:
    """Each entity's text, each attribute's name, and entity-by-attribute vote counts."""

    texts: list[str]
    attributes: list[str]
    yes: csr_array
    no: csr_array

    @classmethod
    def read(cls, connection: sqlite3.Connection) -> "CrowdData":
        """An entity with no side text is described by its name."""
        texts = connection.execute(
            "SELECT ifnull(substr(text, 1, ?), name) FROM entities LEFT JOIN texts ON entity = id ORDER BY id",
            (TEXT_READ,),
        )
        entity, attribute, *counts = integer_rows(connection.execute("SELECT entity, attribute, yes, no FROM votes")).T
        places = entity.astype(np.int32), attribute.astype(np.int32)
        yes, no = (csr_array((count.astype(np.float32), places), shape=read_shape(connection)) for count in counts)
        return cls([text for (text,) in texts], attribute_names(connection), yes, no)

    @cached_property
    def voted(self) -> csr_array:
        """1 for each pair that has a vote."""
        return (self.yes + self.no).sign()
