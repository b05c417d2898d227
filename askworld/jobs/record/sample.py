"""Choosing the instances that one run is about."""

from collections.abc import Iterable
from typing import NamedTuple

from askworld.core.errors import DataError
from askworld.core.sampling import first_of
from askworld.data.labels import LABEL_COLUMNS, NO_LABEL, Label, read_labels
from askworld.data.tables import Table, TableSource
from askworld.jobs.record.folder import RecordingFolder
from askworld.logs.support import is_selective

BLOCK_ROWS = 8192


class Given(NamedTuple):
    """What a run takes from the user's table."""

    labels: list[Label]
    sampled: set[str]  # the other instances are there only as they correct a label of the recording
    has_splits: bool


def read_given(
    source: TableSource | None, folder: RecordingFolder, size: int | None, notes: list[str], *, blanks: bool
) -> Given:
    """The table's rows, or those of `size` random instances. With `blanks`, a row need have no label."""
    if source is None:
        return Given([], set(), False)
    table = Table(source, ("instance", "predicate"), LABEL_COLUMNS)
    if size is None:
        labels = read_labels(source, folder.questions, blanks=blanks)
        sampled = {label.instance for label in labels}
    else:
        sampled, rows, labelled = _survey(table, size)
        known = {label[:2] for label in folder.labels}
        labels = read_labels(source, folder.questions, blanks=blanks, only=sampled | {name for name, _ in known})
        labels = [each for each in labels if each.instance in sampled or (each[:2] in known and each.truth != NO_LABEL)]
        notes.append(f"The sample is {len(sampled):,} random instances of the table's {rows:,} rows.")
        if blanks and (outside := labelled - sum(label.truth != NO_LABEL for label in labels)):
            notes.append(f"{outside:,} rows with a true label are not in it; record them on their own to add them.")
    if blanks and not labels:
        raise DataError(f"{table.name} has no rows")
    return Given(labels, sampled, "split" in table.columns)


def _survey(table: Table, size: int) -> tuple[set[str], int, int]:
    """A sample of the instances, the number of rows, and of those with a label. It holds little but the sample."""
    chosen, rows, labelled = list[str](), 0, 0
    for block in table.blocks(max(size, BLOCK_ROWS)):
        chosen = first_of([*chosen, *block.text("instance", required=True)], size)
        rows, labelled = rows + len(block), labelled + sum(map(bool, block.names("label")))
    return set(chosen), rows, labelled


def to_complete(
    labels: Iterable[Label], asked_for: set[str], folder: RecordingFolder, top_up: int | None, notes: list[str]
) -> set[str] | None:
    """The instances whose missing polls are to be made, if not all. A log's gaps are filled only where asked."""
    instances = {label.instance for label in labels}
    if top_up is not None:
        if not instances:
            raise DataError(f"{folder.path} has no labels, so there is nothing to top up")
        chosen = set(first_of(instances, top_up))
        notes.append(f"The top-up completes {len(chosen):,} random instances of the {len(instances):,} labelled.")
        return chosen
    if (others := instances - asked_for) and folder.recording is not None and is_selective(folder.recording):
        notes.append(f"The log's other {len(others):,} instances stay as they are; --top-up N completes N at random.")
        return asked_for
    return None
