"""Everything a fit learns from, held in memory."""

import sqlite3
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from .beliefs import Values
from .loading import attribute_names, read_shape
from .settings import TEXT_READ

_STORED = np.dtype([("entity", "i4"), ("attribute", "i2"), ("voter", "i4"), ("yes", "f4"), ("no", "f4")])


@dataclass(frozen=True)
class CrowdData:
    """Each entity's text, each attribute's name, and entity-by-attribute counts of weighted votes."""

    texts: list[str]
    attributes: list[str]
    yes: csr_array
    no: csr_array
    ranks: Values  # Each entity's place in the order of names. Unlike ids, it is the same however votes were imported.

    @cached_property
    def voted(self) -> csr_array:
        """1 for each pair that has a vote."""
        return (self.yes + self.no).sign()


@dataclass(frozen=True)
class Ballots:
    """The votes before they are weighed. A *pair* here is a place among the pairs that have any, in order of ids."""

    texts: list[str]
    attributes: list[str]
    ranks: Values
    first_pairs: Values  # For each entity, and one more: its first pair.
    attribute_of: Values  # For each pair.
    anonymous: Values  # A row of yes counts and one of no counts, with a column for each pair.
    voter_ids: Values  # For each voter who has a vote and was not removed: the id in the file.
    # For each vote of those voters:
    pair: Values
    voter: Values  # A place in `voter_ids`.
    said_yes: Values

    @classmethod
    def read(cls, connection: sqlite3.Connection) -> "Ballots":
        """An entity with no side text is described by its name."""
        stored = connection.execute(
            """SELECT entity, attribute, voter, yes, no FROM votes
               WHERE (yes OR no) AND voter NOT IN (SELECT id FROM voters WHERE removed) ORDER BY entity, attribute"""
        )
        rows = np.fromiter(stored, _STORED)
        begins = np.ones(len(rows), bool)
        begins[1:] = (np.diff(rows["entity"]) != 0) | (np.diff(rows["attribute"]) != 0)
        pair, named = begins.cumsum(dtype=np.int32) - 1, rows["voter"] > 0
        anonymous = np.zeros((2, np.count_nonzero(begins)), np.float32)
        for counts, side in zip(anonymous, ("yes", "no"), strict=True):
            np.add.at(counts, pair[~named], rows[side][~named])
        anonymous[anonymous < 0] = 0
        has_votes = np.bincount(rows["voter"][named]) > 0
        by_name = connection.execute("SELECT id FROM entities ORDER BY name")
        texts = connection.execute(
            "SELECT ifnull(substr(text, 1, ?), name) FROM entities LEFT JOIN texts ON entity = id ORDER BY id",
            (TEXT_READ,),
        )
        return cls(
            texts=[text for (text,) in texts],
            attributes=attribute_names(connection),
            ranks=np.argsort([number for (number,) in by_name]),
            first_pairs=np.searchsorted(rows["entity"][begins], np.arange(read_shape(connection)[0] + 1)).astype(
                np.int32
            ),
            attribute_of=rows["attribute"][begins].astype(np.int32),
            anonymous=anonymous,
            voter_ids=np.flatnonzero(has_votes),
            pair=pair[named],
            voter=(has_votes.cumsum(dtype=np.int32) - 1)[rows["voter"][named]],
            said_yes=rows["yes"][named] > 0,
        )

    def entity_of(self, pairs: Values) -> Values:
        return np.repeat(np.arange(len(self.texts), dtype=np.int32), np.diff(self.first_pairs))[pairs]

    def counts(self, weights: Values) -> Values:
        """Like `anonymous`, but of all votes, each times its voter's weight."""
        counts = self.anonymous.copy()
        weight = weights.astype(np.float32)[self.voter]
        np.add.at(counts[0], self.pair, weight * self.said_yes)
        np.add.at(counts[1], self.pair, weight * ~self.said_yes)
        return counts

    def weighed(self, weights: Values) -> CrowdData:
        shape = len(self.texts), len(self.attributes)
        yes, no = (csr_array((side, self.attribute_of, self.first_pairs), shape) for side in self.counts(weights))
        return CrowdData(self.texts, self.attributes, yes, no, self.ranks)
