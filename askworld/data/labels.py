"""Reading a table of labels."""

import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from askworld.data.cells import appearance
from askworld.data.tables import Table, TableSource

LABEL_COLUMNS = ("label", "split")  # no resource may see these
TEST_SPLITS = {"test", "testing"}
TRAIN_SPLITS = {"", "train", "training", "dev", "val", "valid", "validation"}


class Label(NamedTuple):
    instance: str
    predicate: str
    truth: bool
    test: bool
    fields: Mapping[str, str]


def read_labels(source: TableSource) -> list[Label]:
    """The labels in order, without repeats. Two rows that disagree are an error."""
    table = Table(source, ("instance", "predicate", "label"), ("split",))
    labels: dict[tuple[str, str], tuple[Label, int]] = {}
    spellings: dict[str, str] = {}
    for block in table.kept_blocks():
        predicates = block.names("predicate", required=True)
        for name in dict.fromkeys(predicates):
            if (usual := spellings.setdefault(predicate_key(name), name)) != name:
                raise block.error(predicates.index(name), two_spellings("predicate", name, usual))
        splits = [split.casefold() for split in block.names("split")]
        if strays := [row for row, split in enumerate(splits) if split not in TEST_SPLITS | TRAIN_SPLITS]:
            raise block.error(strays[0], f"split is {splits[strays[0]]!r}; write train or test, or leave it blank")
        rows = map(
            Label,
            block.text("instance", required=True),
            predicates,
            block.flags("label").tolist(),
            [split in TEST_SPLITS for split in splits],
            block.fields(table.extras),
        )
        for row, label in enumerate(rows):
            first, line = labels.setdefault((label.instance, label.predicate), (label, block.lines[row]))
            if (first.truth, first.test) != (label.truth, label.test):
                what = "label" if first.truth != label.truth else "split"
                raise block.error(
                    row, f"the {what} of {label.predicate}({label.instance!r}) conflicts with line {line}"
                )
    return [label for label, _ in labels.values()]


def predicate_key(name: str) -> str:
    """The same for two names that differ only in case, spacing, Unicode form or a final full stop."""
    return appearance(unicodedata.normalize("NFKC", name)).casefold().removesuffix(".")


def two_spellings(what: str, name: str, other: str) -> str:
    show = ascii if appearance(name) == appearance(other) else repr
    return f"{what} {show(name)} is also written as {show(other)}; use one spelling"
