"""Reading a table of labels."""

import unicodedata
from collections.abc import Container, Mapping
from typing import Final, NamedTuple

from askworld.core.errors import ConfigError, unknown
from askworld.core.question import Question, check_length
from askworld.data.cells import RowBlock, appearance, yes_or_no
from askworld.data.tables import Table, TableSource

LABEL_COLUMNS = ("label", "split")  # no resource may see these
NO_LABEL: Final = ""  # the `truth` of a row whose label is blank
TEST_SPLITS = {"test", "testing"}
TRAIN_SPLITS = {"", "train", "training", "dev", "val", "valid", "validation"}


class Label(NamedTuple):
    instance: str
    predicate: str
    truth: bool | str  # text for a choice or an open value
    test: bool
    fields: Mapping[str, str]


def read_labels(
    source: TableSource,
    questions: Mapping[str, Question] | None = None,
    *,
    blanks: bool = False,
    only: Container[str] | None = None,
) -> list[Label]:
    """The labels in order, without repeats. Two rows that disagree are an error.

    Args:
        source: The table.
        questions: The predicates that are not yes/no.
        blanks: Accept rows with no label, and a table with no such column.
        only: Keep just these instances, of a table of any length.
    """
    table = Table(source, ("instance", "predicate") if blanks else ("instance", "predicate", "label"), LABEL_COLUMNS)
    labels: dict[tuple[str, str], tuple[Label, int]] = {}
    questions = questions or {}
    spellings = {predicate_key(name): name for name in questions}
    for block in table.kept_blocks() if only is None else table.blocks():
        if only is not None and not any(name in only for name in block.text("instance")):
            continue
        predicates = block.names("predicate", required=True)
        check_spellings(block, predicates, spellings)
        splits = [split.casefold() for split in block.names("split")]
        if strays := [row for row, split in enumerate(splits) if split not in TEST_SPLITS | TRAIN_SPLITS]:
            raise block.error(strays[0], f"split is {splits[strays[0]]!r}; write train or test, or leave it blank")
        rows = map(
            Label,
            block.text("instance", required=True),
            predicates,
            _truths(block, predicates, questions, blanks),
            [split in TEST_SPLITS for split in splits],
            block.fields(table.extras),
        )
        for row, label in enumerate(rows):
            if only is not None and label.instance not in only:
                continue
            first, line = labels.setdefault((label.instance, label.predicate), (label, block.lines[row]))
            if first.truth == NO_LABEL:
                labels[label.instance, label.predicate] = label, block.lines[row]
            agree = NO_LABEL in (first.truth, label.truth) or first is label
            agree = agree or is_same(first.truth, label.truth, questions.get(label.predicate))
            if not agree or first.test != label.test:
                what = "split" if agree else "label"
                raise block.error(
                    row, f"the {what} of {label.predicate}({label.instance!r}) conflicts with line {line}"
                )
    return [label for label, _ in labels.values()]


def label_cell(truth: bool | str) -> int | str:
    """A label as a table holds it."""
    return truth if isinstance(truth, str) else int(truth)


def is_same(one: bool | str, other: bool | str, question: Question | None) -> bool:
    """Whether two labels of a predicate agree."""
    return one == other or (question is not None and question.key(str(one)) == question.key(str(other)))


def _truths(
    block: RowBlock, predicates: list[str], questions: Mapping[str, Question], blanks: bool
) -> list[bool | str]:
    """A choice as it was declared, an open value as it was written, and yes/no as a bool."""
    truths: list[bool | str] = []
    for row, (predicate, cell) in enumerate(zip(predicates, block.text("label", required=not blanks), strict=True)):
        if not cell.strip():
            truths.append(NO_LABEL)
            continue
        if (question := questions.get(predicate)) is None:
            if (flag := yes_or_no(cell)) is None:
                hint = f"write yes or no, true or false, 1 or 0, or declare the answers that {predicate!r} takes"
                raise block.error(row, f"label is {cell.strip()!r}; {hint}")
            truths.append(flag)
            continue
        try:
            check_length(cell)
            code = question.code(cell)
        except ConfigError as error:
            raise block.error(row, str(error)) from None
        if question.choices and code not in question.choices:
            raise block.error(row, f"for {predicate}, {unknown('choice', cell, question.answers)}")
        truths.append(question.choices.get(code, cell))
    return truths


def check_spellings(block: RowBlock, predicates: list[str], spellings: dict[str, str]) -> None:
    """Refuse a second spelling of a predicate. `spellings`, by `predicate_key`, gains the new names."""
    for name in dict.fromkeys(predicates):
        if (usual := spellings.setdefault(predicate_key(name), name)) != name:
            raise block.error(predicates.index(name), two_spellings("predicate", name, usual))


def predicate_key(name: str) -> str:
    """The same for two names that differ only in case, spacing, Unicode form or a final full stop."""
    return appearance(unicodedata.normalize("NFKC", name)).casefold().removesuffix(".")


def two_spellings(what: str, name: str, other: str) -> str:
    show = ascii if appearance(name) == appearance(other) else repr
    return f"{what} {show(name)} is also written as {show(other)}; use one spelling"
