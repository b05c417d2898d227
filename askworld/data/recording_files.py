"""Reading and writing a recording's folder of tables."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import repeat, starmap
from pathlib import Path

import numpy as np

from askworld.core.errors import DataError, unknown
from askworld.core.question import Question
from askworld.core.recording import Recording
from askworld.core.resource import Cost, Terms
from askworld.core.status import NOT_MADE, STATUS_NAMES
from askworld.data.borrowed import BORROWED_HEADER, borrowed_rows
from askworld.data.cells import FLAGS
from askworld.data.files import PathLike
from askworld.data.questions import KEYS_HEADER, PREDICATES_HEADER, key_rows, predicate_rows, read_questions
from askworld.data.recording_reader import DRAWN_HEADER, RecordingReader
from askworld.data.recording_reader import POLLS_HEADER as POLLS_HEADER
from askworld.data.recording_reader import RESPONSES_HEADER as RESPONSES_HEADER
from askworld.data.recording_reader import check_size as check_size
from askworld.data.recording_reader import read_fields as read_fields
from askworld.data.tables import Table, TableSource, write_table

TABLES = ("labels", "resources", "responses", "polls", "instances", "drawn", "borrowed", "predicates", "keys")

LABELS_HEADER = ("instance", "predicate", "label", "split")
RESOURCES_HEADER = ("resource", "scope", "seconds", "price", "predicate", "cross_predicate", "fingerprint")

RecordingSource = PathLike | Mapping[str, TableSource] | Recording


def read_recording(source: RecordingSource) -> Recording:
    """Read a recording into memory. Where a poll or a score is listed twice, the later row counts.

    Args:
        source: Its folder, or its tables by name as paths or DataFrames. A `Recording` is returned as it is.

    Returns:
        The labels and every resource's responses, as arrays.

    Raises:
        DataError: A table is missing or malformed, or the recording is too large.
    """
    if isinstance(source, Recording):
        return source
    if isinstance(source, str | os.PathLike):
        return read_tables(find_tables(Path(source)), str(source))
    return read_tables(source, "this")


def read_tables(
    tables: Mapping[str, TableSource], where: str, questions: Mapping[str, Question] | None = None
) -> Recording:
    """The recording that these tables make. `questions` take the place of its own."""
    if missing := [name for name in ("resources", "responses") if name not in tables]:
        raise DataError(f"{where} is not a recording: it has no {missing[0]}.csv")
    if strays := [name for name in tables if name not in TABLES]:
        raise DataError(unknown("table", strays[0], TABLES))
    return RecordingReader(tables, read_resources(tables["resources"]), questions or read_questions(tables)).recording()


def find_tables(folder: Path) -> dict[str, Path]:
    """The files of a recording's folder, by table."""
    if not folder.is_dir():
        raise DataError(f"there is no recording folder at {folder}")
    tables = {}
    for name in TABLES:
        found = sorted(path for path in folder.iterdir() if path.name.lower() in (f"{name}.csv", f"{name}.csv.gz"))
        if len(found) > 1:
            raise DataError(f"{folder} has both {found[0].name} and {found[1].name}; keep one")
        if found:
            tables[name] = found[0]
    return tables


def read_resources(source: TableSource) -> dict[str, Terms]:
    resources: dict[str, Terms] = {}
    seen = set()
    for block in Table(source, RESOURCES_HEADER[:4], RESOURCES_HEADER[4:]).blocks():
        costs = map(Cost, block.numbers("seconds").tolist(), block.numbers("price").tolist())
        texts = [block.names(column) for column in ("scope", *RESOURCES_HEADER[4:])]
        for row, (name, cost, scope, predicate, cross, fingerprint) in enumerate(
            zip(block.names("resource", required=True), costs, *texts, strict=True)
        ):
            try:
                if (name, predicate) in seen:
                    raise ValueError("it is listed twice")
                seen.add((name, predicate))
                if cross and cross.casefold() not in FLAGS:
                    raise ValueError(f"cross_predicate is {cross!r}; write yes or no")
                terms = Terms(scope.casefold(), cost, {}, FLAGS.get(cross.casefold(), True), fingerprint)
                earlier = resources.get(name, terms)
                if earlier.scope != terms.scope or (predicate and terms.scope == "instance"):
                    raise ValueError("a cost for one predicate needs scope 'predicate' on every row")
            except ValueError as error:
                raise block.error(row, f"resource {name!r}: {error}") from None
            overrides = {**earlier.overrides, predicate: cost} if predicate else earlier.overrides
            resources[name] = replace(earlier if predicate else terms, overrides=overrides)
    return resources


def resource_rows(resources: Mapping[str, Terms]) -> Iterator[tuple[object, ...]]:
    """The rows under `RESOURCES_HEADER`."""
    for name, terms in resources.items():
        for predicate, cost in {"": terms.cost, **terms.overrides}.items():
            yield name, terms.scope, *cost, predicate, int(terms.cross_predicate), terms.fingerprint


def write_recording(recording: Recording, folder: PathLike) -> None:
    """Write a recording as CSV files, which `read_recording` reads back.

    Args:
        recording: What to write.
        folder: Where to write it. It is made if need be.

    Raises:
        DataError: The folder already holds a recording.
    """
    folder = Path(folder)
    if folder.is_dir() and find_tables(folder):
        raise DataError(f"{folder} already holds a recording")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        _write_tables(recording, folder)
    except BaseException:
        for path in find_tables(folder).values():  # a part would pass for a whole, and stand in the way of a retry
            path.unlink()
        raise


def _write_tables(recording: Recording, folder: Path) -> None:
    catalog, names = recording.catalog, recording.instances
    texts, _, proposed = recording.values or ([""], None, np.zeros((0, 0), dtype=np.intp))
    text_of = repeat(0) if recording.labels.text is None else recording.labels.text
    labels = [
        (names[instance], catalog.predicates[predicate], texts[text] or int(truth), "test" if test else "train")
        for instance, predicate, truth, test, text in zip(*recording.labels[:4], text_of, strict=False)
    ]

    def response(row: int, feature: int) -> tuple[object, ...]:
        (poll, about, signal), score = catalog.features[feature], recording.scores[row, feature]
        column = catalog.value_columns.get(feature)
        said = (signal, score, "") if column is None else ("", score, texts[proposed[row, column]])
        return names[row], catalog.polls[poll].resource, about, *said

    responses = starmap(response, np.argwhere(~np.isnan(recording.scores)).tolist())

    def money(row: int, poll: int) -> Iterator[float | str]:
        for amounts in recording.prices, recording.quotes:
            yield "" if amounts is None or np.isnan(amounts[row, poll]) else amounts[row, poll]

    polls = (
        (
            names[row],
            *catalog.polls[poll],
            STATUS_NAMES[recording.outcome[row, poll]],
            recording.seconds[row, poll],
            *money(row, poll),
        )
        for row, poll in np.argwhere(recording.outcome != NOT_MADE)
    )
    write_table(folder / "responses.csv", RESPONSES_HEADER, responses)
    write_table(folder / "polls.csv", POLLS_HEADER, polls)
    if columns := list(dict.fromkeys(name for fields in recording.fields.values() for name in fields)):
        rows = ((name, *(fields.get(key, "") for key in columns)) for name, fields in recording.fields.items())
        write_table(folder / "instances.csv", ("instance", *columns), rows)
    if recording.drawn:
        write_table(folder / "drawn.csv", DRAWN_HEADER, sorted(recording.drawn))
    if recording.borrowed:
        truths = {(instance, predicate): str(label) for instance, predicate, label, _ in labels}
        write_table(folder / "borrowed.csv", BORROWED_HEADER, borrowed_rows(truths, recording.borrowed))
    if catalog.questions:
        write_table(folder / "predicates.csv", PREDICATES_HEADER, predicate_rows(catalog.questions))
    if known := [(name, value) for name, question in catalog.questions.items() for value in question.keys]:
        write_table(folder / "keys.csv", KEYS_HEADER, key_rows(catalog.questions, known))
    write_table(folder / "labels.csv", LABELS_HEADER, labels)
    # Last, since without it the folder is no recording.
    write_table(folder / "resources.csv", RESOURCES_HEADER, resource_rows(recording.resources))
