"""A user's table of votes, checked and held in memory."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from askworld.core.errors import DataError, unknown
from askworld.data.cells import FLAGS, RowBlock
from askworld.data.tables import Table, TableSource

from .beliefs import Values
from .input_tables import NameIndex
from .names import voter_name
from .settings import MAX_ATTRIBUTES, MAX_COUNT, MAX_ENTITIES, MAX_ROWS, MAX_VOTERS
from .times import seconds

ABSTENTIONS = ("", "abstain", "abstained", "abstention", "skip", "skipped", "unsure", "not sure", "unknown", "?")
VOTE_SIGNS = {word: 1 if flag else -1 for word, flag in FLAGS.items()} | dict.fromkeys(ABSTENTIONS, 0)

# The headings of the optional columns, in lower case and without punctuation. The first that a table has is used.
_ROLES = "voter worker annotator rater labeler labeller judge contributor respondent participant assignmentworker user"
VOTER_HEADINGS = [role + ending for role in _ROLES.split() for ending in ("id", "", "name")]
_TIMES = "updatedat votedat submittedat submittime assignmentsubmitted timestamp datetime createdat date time"
_IDS = "voteid responseid answerid judgmentid annotationid ratingid submissionid id uuid"
TIME_HEADINGS, ID_HEADINGS = _TIMES.split(), _IDS.split()

# `entity`, `attribute` and `voter` are places in the table's lists of names. `time` is 0 where it is not known.
# `checksum` covers every cell but the pair and the vote, and `vote_id` only the cell that identifies the vote.
ROW = np.dtype(
    [
        ("entity", "<i4"),
        ("attribute", "<i2"),
        ("voter", "<i4"),
        ("yes", "<i4"),
        ("no", "<i4"),
        ("time", "<f8"),
        ("checksum", "<i4"),
        ("vote_id", "<i4"),
    ]
)


@dataclass
class VoteTable:
    """Rows of `ROW`, and the names that they refer to. Voter 0 is nobody, whose name is blank."""

    entities: list[str]
    attributes: list[str]
    voters: list[str]
    rows: Values
    name: str = "the table"
    voter_column: str = ""
    time_fault: str = ""  # Why the times could not be read, which matters only if a voter changed a vote.


def read_votes(source: TableSource, attribute: str | None = None, voter_column: str | None = None) -> VoteTable:
    """Read `entity,attribute,yes,no` counts, `entity,attribute,vote` rows or crowd-kit's `task,worker,label`."""
    reader = _VoteReader(source, attribute, voter_column)
    packed = bytearray()  # It grows in place, where joining arrays would need the memory twice.
    for block in reader.table.blocks():
        packed += reader.rows(block).tobytes()
        if len(packed) > MAX_ROWS * ROW.itemsize:
            raise DataError(f"{reader.table.name} has over {MAX_ROWS:,} rows; add it in parts")
    rows = np.frombuffer(packed, ROW)
    if reader.time_fault:
        rows["time"] = 0
    names = list(reader.entities), list(reader.attributes), list(reader.voters)
    return VoteTable(*names, rows, reader.table.name, reader.voter_column, reader.time_fault)


class _VoteReader:
    """Finds which column is which, then turns blocks of cells into rows of `ROW`."""

    def __init__(self, source: TableSource, attribute: str | None, voter_column: str | None) -> None:
        self.table, self._entity_column = _open(source, attribute)
        table = self.table
        if attribute is not None and "attribute" in table.columns:
            raise DataError(f"{table.name} has a column attribute, so it cannot all be about {attribute!r}")
        self._attribute = attribute or "label"
        self.voter_column = _find(table.extras, VOTER_HEADINGS if voter_column is None else [_bare(voter_column)])
        if voter_column is not None and not self.voter_column:
            raise DataError(f"{table.name} has an {unknown('voter column', voter_column, table.extras)}")
        self._time_column, self._id_column = _find(table.extras, TIME_HEADINGS), _find(table.extras, ID_HEADINGS)
        self._clock_column = _find(table.extras, ["time"]) if _bare(self._time_column) == "date" else ""
        answers = {"yes", "no", "vote"}.intersection(table.columns)
        # With no voter, `label` is the heading of gold labels, which must not be taken for votes.
        label = _find(table.columns, ["label"]) if self.voter_column and not answers else ""
        if answers not in ({"yes", "no"}, {"vote"}) and not label:
            raise DataError(f"{table.name} needs either the columns yes and no, or vote, or a voter and label")
        self._vote_column = "vote" if "vote" in answers else label
        self._other_columns = sorted(set(table.extras) - {label})
        self.entities, self.attributes = NameIndex("entity", MAX_ENTITIES), NameIndex("attribute", MAX_ATTRIBUTES)
        self.voters = NameIndex("voter", MAX_VOTERS)
        self.voters[""] = 0
        self.time_fault = ""

    def rows(self, block: RowBlock) -> Values:
        rows = np.zeros(len(block), ROW)
        rows["entity"] = self.entities.number(block, block.text(self._entity_column, required=True))
        if "attribute" in self.table.columns:
            rows["attribute"] = self.attributes.number(block, block.names("attribute", required=True))
        else:
            rows["attribute"] = self.attributes.number(block, [self._attribute])
        if self.voter_column:
            rows["voter"] = self.voters.number(block, list(map(voter_name, block.text(self.voter_column))))
        if self._vote_column:
            rows["yes"], rows["no"] = _single_votes(block, self._vote_column)
        else:
            rows["yes"], rows["no"] = _counts(block, "yes"), _counts(block, "no")
            self._check_one_side(block, rows)
        if self._time_column and not self.time_fault:
            rows["time"] = self._times(block)
        if self._other_columns:
            rows["checksum"] = _checksums(block, self._other_columns)
        if self._id_column:
            rows["vote_id"] = _checksums(block, [self._id_column])
        return rows

    def _check_one_side(self, block: RowBlock, rows: Values) -> None:
        if (both := (rows["voter"] > 0) & (rows["yes"] > 0) & (rows["no"] > 0)).any():
            problem = f"one voter has both yes and no; if {self.voter_column} names a group, rename that column"
            raise block.error(int(both.argmax()), problem)

    def _times(self, block: RowBlock) -> Values:
        cells = block.names(self._time_column)
        if self._clock_column:
            clocks = block.names(self._clock_column)
            cells = [f"{day} {clock}" if ":" in clock else day for day, clock in zip(cells, clocks, strict=True)]
        times = list(map(seconds, cells))
        if None in times:
            row = times.index(None)
            problem = f"{self._time_column} is {cells[row]!r}; write times as 2026-03-14 09:30:00, or as numbers"
            self.time_fault = str(block.error(row, problem))
            return 0
        return times


def _open(source: TableSource, attribute: str | None) -> tuple[Table, str]:
    """The table, and the heading of its entities."""
    optional = ["attribute", "yes", "no", "vote"]
    try:
        return Table(source, ["entity", "attribute"] if attribute is None else ["entity"], optional), "entity"
    except DataError:
        with suppress(DataError):
            return Table(source, ["task"], optional), "task"
        raise


def _bare(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _find(columns: Sequence[str], headings: Sequence[str]) -> str:
    """The column with the first of these headings, or blank."""
    return next((column for heading in headings for column in columns if _bare(column) == heading), "")


def _single_votes(block: RowBlock, column: str) -> Values:
    cells = block.names(column)
    signs = list(map(VOTE_SIGNS.get, map(str.casefold, cells)))
    if None in signs:
        row = signs.index(None)
        raise block.error(row, f"{column} is {cells[row]!r}; write yes or no, true or false, 1 or 0, or abstain")
    return np.array(signs) == [[1], [-1]]


def _counts(block: RowBlock, column: str) -> Values:
    counts = block.numbers(column, blank=0)
    if (wrong := (counts < 0) | (counts > MAX_COUNT) | (counts % 1 != 0)).any():
        row = int(wrong.argmax())
        raise block.error(row, f"{column} is {counts[row]:g}, but counts are whole numbers from 0 to {MAX_COUNT:,}")
    return counts


def _checksums(block: RowBlock, columns: list[str]) -> list[int]:
    """31 bits for each row's cells in these columns, and 0 for one blank cell. It is part of the file format."""
    rows = zip(*map(block.names, columns), strict=True)
    return [zlib.crc32("\0".join(row).encode(errors="replace")) >> 1 for row in rows]
