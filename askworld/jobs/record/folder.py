"""A recording's folder while it grows, such that a kill at any point loses only the polls in flight.

A poll counts once its row is in polls.csv, which is written after its responses. Every other write is atomic.
"""

import gzip
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import IO

import numpy as np
from filelock import FileLock, Timeout

from askworld.certify.ranges import signals_of
from askworld.core.answer import PollTrace
from askworld.core.catalog import Poll
from askworld.core.errors import DataError, unknown
from askworld.core.question import OWN_FUNCTION, Proposal, Question, with_functions
from askworld.core.recording import Borrowed, Recording
from askworld.core.resource import Terms
from askworld.core.status import NOT_MADE, OK
from askworld.data.borrowed import BORROWED_HEADER, borrowed_rows, read_borrowed
from askworld.data.cells import RowBlock, yes_or_no
from askworld.data.files import naming, replacing
from askworld.data.labels import Label, label_cell, read_labels
from askworld.data.questions import KEYS_HEADER, PREDICATES_HEADER, key_rows, predicate_rows, read_questions
from askworld.data.recording_files import (
    LABELS_HEADER,
    POLLS_HEADER,
    RESOURCES_HEADER,
    RESPONSES_HEADER,
    find_tables,
    read_resources,
    read_tables,
    resource_rows,
)
from askworld.data.recording_reader import DRAWN_HEADER, read_drawn, read_fields
from askworld.data.tables import Table, TableSource, open_text, write_rows, write_table
from askworld.logs.unlisted import with_unmade_polls
from askworld.runtime.ledger_files import RUNNING_SUFFIX

LOCK = ".lock"
LEDGER = ".spent"
UNFINISHED = ".unfinished"  # there while rows are appended, so a last line that lacks its end was torn, not typed

Row = Sequence[object]
Listener = Callable[[str, Poll, PollTrace], None]


class PollLog:
    """Appends finished polls, and then tells the `listener`."""

    def __init__(self, responses: IO[str], polls: IO[str], listener: Listener | None = None) -> None:
        self._responses, self._polls, self._listener = responses, polls, listener

    def add(self, instance: str, poll: Poll, trace: PollTrace, price: float | None, quote: float | None) -> None:
        if trace.scores:
            rows = (row for about, score in trace.scores.items() for row in _response_cells(about, score))
            write_rows(self._responses, [(instance, poll.resource, *row) for row in rows])
            self._responses.flush()
        write_rows(self._polls, [(instance, *poll, trace.status, round(trace.seconds, 6), price, quote)])
        self._polls.flush()
        if self._listener:
            self._listener(instance, poll, trace)


class RecordingFolder:
    """What a locked folder holds, and the steps that add to it."""

    def __init__(self, path: Path, declared: Mapping[str, Question]) -> None:
        self.path, self.ledger = path, path / LEDGER
        if (path / UNFINISHED).exists():
            self._repair()
        self._tables = find_tables(path)
        recorded = read_questions(self._tables, declared)
        self.questions = with_functions(recorded, declared)
        # With no list of choices, since this run may correct the labels of one that is no longer declared.
        lenient = {name: replace(question, answers="any") for name, question in self.questions.items()}
        self.labels = read_labels(self._tables["labels"], lenient) if "labels" in self._tables else []
        for name in sorted(declared.keys() - recorded):
            if {yes_or_no(str(label.truth)) is None for label in self.labels if label.predicate == name} == {False}:
                raise DataError(f"predicate {name!r} was recorded as yes/no; give the new question another name")
        self.drawn = read_drawn(self.labels, self._tables.get("drawn"))
        self.borrowed = read_borrowed(self.labels, self._tables.get("borrowed"))
        self.resources = read_resources(self._tables["resources"]) if "resources" in self._tables else {}
        listing = "polls" if "polls" in self._tables else "responses"
        started = listing in self._tables and next(self._table(listing).blocks(), None) is not None
        recording = read_tables(self._tables, str(path), lenient) if started else None
        self.recording = None if recording is None else with_unmade_polls(recording, unlabelled_too=True)
        self._discarded: set[str] = set()

    def discard(self, resource: str) -> None:
        """Forget a resource's polls. The files change only in `describe`."""
        if resource not in self.resources:
            raise DataError(f"in the recording, {unknown('resource', resource, self.resources)}")
        del self.resources[resource]
        self._discarded.add(resource)
        if self.recording is not None:
            self.recording.outcome[:, [poll.resource == resource for poll in self.recording.catalog.polls]] = NOT_MADE

    def fields(self) -> Mapping[str, Mapping[str, str]]:
        return read_fields(self.labels, self._tables.get("instances"))

    def holds(self, table: TableSource | None) -> bool:
        """Whether that is this recording's own table of labels."""
        return isinstance(table, str | os.PathLike) and Path(table).resolve() == self._file("labels").resolve()

    def polled(self) -> set[str]:
        """The instances that have a response."""
        if self.recording is None:
            return set()
        return set(compress(self.recording.instances, (self.recording.outcome == OK).any(axis=1)))

    def describe(
        self,
        labels: list[Label],
        drawn: set[tuple[str, str]],
        borrowed: Borrowed,
        resources: Mapping[str, Terms],
        fields: Mapping[str, Mapping[str, str]],
    ) -> None:
        """Write what the recording is about."""
        if "polls" not in self._tables:
            # First, or the polls of new labels and resources would count as made.
            write_table(self._file("polls"), POLLS_HEADER, _implied_polls(self.recording))
        if "responses" not in self._tables:
            write_table(self._file("responses"), RESPONSES_HEADER, [])
        for name in ("polls", "responses") if self._discarded else ():
            self._rewrite(name, lambda _instance, resource, _predicate: resource in self._discarded)
        self._write_resources(resources)
        if self.questions:
            write_table(self._file("predicates"), PREDICATES_HEADER, predicate_rows(self.questions))
        if columns := list(next(iter(fields.values()), ())):
            rows = ((name, *(own[column] for column in columns)) for name, own in fields.items())
            write_table(self._file("instances"), ("instance", *columns), rows)
        if drawn or self.drawn:
            write_table(self._file("drawn"), DRAWN_HEADER, sorted(drawn))
        self.write_labels(labels, borrowed)

    def write_labels(self, labels: list[Label], borrowed: Borrowed) -> None:
        if borrowed or self.borrowed:  # first, or a kill could leave new ones looking like true labels
            rows = borrowed_rows({label[:2]: label.truth for label in labels}, borrowed)
            write_table(self._file("borrowed"), BORROWED_HEADER, rows)
        notes = list(self.labels[0].fields) if self.labels else []
        labelled = (
            (
                instance,
                predicate,
                label_cell(truth),
                "test" if test else "train",
                *(own.get(note, "") for note in notes),
            )
            for instance, predicate, truth, test, own in labels
        )
        write_table(self._file("labels"), (*LABELS_HEADER, *notes), labelled)
        self._write_keys()

    @contextmanager
    def appending(self, is_due: Callable[[str, str, str], bool], listener: Listener | None = None) -> Iterator[PollLog]:
        """Open the log. Scores of the (instance, resource, predicate) that are due are stale, and are dropped first."""
        for name in ("responses", "polls"):
            # Rewritten before the mark is set, so that the mark never stands beside a typed last line.
            self._rewrite(name, is_due if name == "responses" else lambda *_: False)
        (self.path / UNFINISHED).touch()
        paths = self._unzipped("responses"), self._unzipped("polls")
        with naming(self.path), open_text(paths[0], "a") as responses, open_text(paths[1], "a") as polls:
            yield PollLog(responses, polls, listener)
            os.fsync(responses.fileno())
            os.fsync(polls.fileno())
        (self.path / UNFINISHED).unlink()
        self._write_keys()

    def _file(self, name: str) -> Path:
        return self._tables.get(name, self.path / f"{name}.csv")

    def _table(self, name: str) -> Table:
        header = {"responses": RESPONSES_HEADER, "polls": POLLS_HEADER, "resources": RESOURCES_HEADER}[name]
        return Table(self._file(name), ("resource",), header)

    def _write_keys(self) -> None:
        """Keep what the user's functions make of every value, so that training needs none of them."""
        if not (own := {name: each for name, each in self.questions.items() if each.rule == OWN_FUNCTION}):
            return
        values = {(name, each): None for name in own for each in own[name].choices.values()}
        tables = find_tables(self.path)
        for name, column in ("labels", "label"), ("responses", "value"):
            for block in Table(tables[name], ("predicate",), (column,)).blocks() if name in tables else ():
                values |= dict.fromkeys(zip(block.names("predicate"), block.text(column), strict=True))
        write_table(self._file("keys"), KEYS_HEADER, key_rows(own, (pair for pair in values if pair[1].strip())))

    def _write_resources(self, resources: Mapping[str, Terms]) -> None:
        notes: dict[tuple[object, object], Mapping[str, str]] = {}
        if "resources" in self._tables:
            table = self._table("resources")
            for block in table.blocks():
                keys = zip(block.names("resource"), block.names("predicate"), strict=True)
                notes.update(zip(keys, block.fields(table.extras), strict=True))
        rows = ((*row, *notes.get((row[0], row[4]), {}).values()) for row in resource_rows(resources))
        write_table(self._file("resources"), (*RESOURCES_HEADER, *next(iter(notes.values()), ())), rows)

    def _rewrite(self, name: str, dropped: Callable[[str, str, str], bool]) -> None:
        """Bring a table, however it was saved, into the form of the rows that will be appended to it."""
        table, header = self._table(name), RESPONSES_HEADER if name == "responses" else POLLS_HEADER

        def kept(block: RowBlock) -> Iterable[Row]:
            named = map(block.names, header[1:4])
            columns = (block.numbers(column, blank=np.nan).tolist() for column in header[4:] if column != "value")
            numbers = (["" if math.isnan(value) else value for value in column] for column in columns)
            texts = map(block.text, ["value"] * ("value" in header) + table.extras)
            rows = zip(block.text("instance"), *named, *numbers, *texts, strict=True)
            return (row for row in rows if not dropped(*row[:3]))

        write_table(
            self._file(name), (*header, *table.extras), (row for block in table.blocks() for row in kept(block))
        )

    def _unzipped(self, name: str) -> Path:
        """A torn gzip file cannot be mended, so rows are appended only to plain ones."""
        path = self._file(name)
        if path.suffix.lower() != ".gz":
            return path
        with replacing(path.with_suffix("")) as plain, gzip.open(path) as zipped, plain.open("wb") as stream:
            shutil.copyfileobj(zipped, stream)
        path.unlink()
        return path.with_suffix("")

    def _repair(self) -> None:
        for path in list(self.path.iterdir()):
            if path.name.lower() in ("responses.csv.gz", "polls.csv.gz") and path.with_suffix("").exists():
                path.unlink()
            elif path.name.lower() in ("responses.csv", "polls.csv"):
                os.truncate(path, _whole_rows(path))
        (self.path / UNFINISHED).unlink()


@contextmanager
def locked(path: Path, questions: Mapping[str, Question]) -> Iterator[RecordingFolder]:
    """Hold the folder against other recorders. One that was made here and left empty is removed."""
    if path.exists() and not path.is_dir():
        raise DataError(f"cannot record into {path}: it is a file, and a recording is a folder")
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / LOCK).acquire(blocking=False)
    except Timeout:
        raise DataError(f"another `record` is writing to {path}") from None
    try:
        with lock:
            yield RecordingFolder(path, questions)
    finally:
        if is_new and {entry.name for entry in path.iterdir()} <= {LOCK, LEDGER, LEDGER + RUNNING_SUFFIX}:
            shutil.rmtree(path)


def _response_cells(about: str, score: float | dict[str, float] | list[Proposal]) -> Iterator[Row]:
    """The cells of responses.csv from `predicate` on."""
    if isinstance(score, list):
        yield from ((about, "", each.confidence, each.value) for each in score)
    else:
        yield from ((about, *signal, "") for signal in signals_of(score).items())


def _whole_rows(path: Path) -> int:
    """The bytes up to the last line break that is outside quotes."""
    size = whole = quotes = 0
    with path.open("rb") as stream:
        for line in stream:
            size, quotes = size + len(line), quotes + line.count(b'"')
            if line.endswith(b"\n") and quotes % 2 == 0:
                whole = size
    return whole


def _implied_polls(recording: Recording | None) -> Iterator[Row]:
    """The polls that a recording without a list of them counts as made."""
    if recording is not None:
        for name, outcomes in zip(recording.instances, recording.outcome, strict=True):
            yield from ((name, *poll, "ok", "", "", "") for poll in compress(recording.catalog.polls, outcomes == OK))
