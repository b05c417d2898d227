"""The labels that a recording is to hold: its own and the new ones, with their fields."""

from collections.abc import Iterable, Mapping

from askworld.certify.bound import what_labels_certify, what_value_labels_certify
from askworld.core.errors import DataError
from askworld.core.query import NO_FIELDS
from askworld.core.question import Question
from askworld.core.recording import check_both_classes
from askworld.data.cells import Fields, column_key
from askworld.data.labels import NO_LABEL, Label, predicate_key, two_spellings


def merged(recorded: Iterable[Label], given: Iterable[Label], *, splits_given: bool) -> list[Label]:
    """Both sets, where a given label that is not blank corrects a recorded one. Fields are left to `fields_of`."""
    labels = {(label.instance, label.predicate): label for label in recorded}
    spellings = {predicate_key(name): name for name in {predicate for _, predicate in labels}}
    for label in given:
        if (usual := spellings.get(predicate_key(label.predicate), label.predicate)) != label.predicate:
            raise DataError(f"in the recording, {two_spellings('predicate', label.predicate, usual)}")
        earlier = labels.get((label.instance, label.predicate), label._replace(fields=NO_FIELDS))
        test = label.test if splits_given else earlier.test
        truth = earlier.truth if label.truth == NO_LABEL else label.truth
        labels[label.instance, label.predicate] = earlier._replace(truth=truth, test=test)
    return list(labels.values())


def check_choices(labels: Iterable[Label], questions: Mapping[str, Question]) -> None:
    """Refuse a recorded label whose choice is no longer declared."""
    for instance, predicate, truth, *_ in labels:
        question = questions.get(predicate)
        if question and question.choices and truth != NO_LABEL and question.code(str(truth)) not in question.choices:
            raise DataError(
                f"in the recording, the label of {predicate}({instance!r}) is {truth!r}, which is not one of the"
                " choices; give that instance a new label, or remove it from the recording's labels.csv"
            )


def certifiable(labels: list[Label], precision: tuple[float, float] | None, *, is_relation: bool) -> list[str]:
    """What the training labels could certify. Yes/no labels of one class are refused."""
    tested = {label.instance for label in labels if label.test}
    training = [label for label in labels if label.instance not in tested]
    truths = [label.truth for label in training if isinstance(label.truth, bool)]
    values = len(training) - len(truths)
    notes = [what_value_labels_certify(values, max(precision) if precision else None)] if values else []
    if values and not truths:
        return notes
    try:
        check_both_classes(sum(truths), len(truths))
    except DataError as error:
        could_draw = any(truths) and (is_relation or len({label.predicate for label in labels}) > 1)
        hint = " (--draw-negatives makes no from the yes)" if could_draw else ""
        raise DataError(f"{error}{hint}") from None
    return [what_labels_certify(sum(truths), len(truths) - sum(truths), precision), *notes]


def certifiable_at_best(
    labels: list[Label], questions: Mapping[str, Question], precision: tuple[float, float] | None
) -> list[str]:
    """The same for a sample, whose blank labels are still to come. Those of yes/no are taken to split evenly."""
    guessed = [
        label._replace(truth="?" if label.predicate in questions else row % 2 == 0)
        if label.truth == NO_LABEL
        else label
        for row, label in enumerate(labels)
    ]
    try:
        notes = certifiable(guessed, precision, is_relation=False)
    except DataError:  # a sample may be a small trial, and can grow
        return ["The sample alone has too few labels of some class to train on."]
    return notes if guessed == labels else [f"At best, {note}" for note in notes]


def fields_of(given: Iterable[Label], recorded: Mapping[str, Mapping[str, str]], polled: set[str]) -> dict[str, Fields]:
    """Each instance's fields. Responses are kept by instance, so one cannot have two values for a field."""
    spelling = {column_key(name): name for fields in recorded.values() for name in fields}
    found: dict[str, dict[str, str]] = {}
    for instance, _, _, _, fields in given:
        for column, value in fields.items():
            name, own = spelling.setdefault(column_key(column), column), found.setdefault(instance, {})
            if value and own.setdefault(name, value) != value:
                raise DataError(
                    f"instance {instance!r} has two values of {column!r}, {own[name]!r} and {value!r};"
                    " give each its own instance, or drop the column"
                )
            if value and instance in polled and (recorded.get(instance, {}).get(name) or value) != value:
                raise DataError(
                    f"instance {instance!r} was recorded with {column} {recorded[instance][name]!r}, not {value!r};"
                    " give it a new name, or correct the recording's instances.csv if its responses still hold"
                )
    blank = dict.fromkeys(spelling.values(), "")
    return {name: Fields({**blank, **recorded.get(name, {}), **found.get(name, {})}) for name in {**recorded, **found}}
