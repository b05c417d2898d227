"""The tables of a recording that say what answers its predicates take."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from askworld.core.errors import ConfigError, DataError
from askworld.core.question import OWN_FUNCTION, Question
from askworld.data.labels import check_spellings
from askworld.data.tables import Table, TableSource

PREDICATES_HEADER = ("predicate", "answer", "same")
KEYS_HEADER = ("predicate", "value", "key")  # what the user's function `same` gave, since a recording holds no code


def read_questions(
    tables: Mapping[str, TableSource], declared: Mapping[str, Question] | None = None
) -> dict[str, Question]:
    """From a recording's tables `predicates` and `keys`, if it has them. One that is `declared` replaces its own."""
    if "predicates" not in tables:
        return {}
    keys: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for block in Table(tables["keys"], KEYS_HEADER).blocks() if "keys" in tables else ():
        for name, value, key in zip(block.names("predicate"), block.text("value"), block.text("key"), strict=True):
            keys[name][value] = key
    table = Table(tables["predicates"], PREDICATES_HEADER[:2], PREDICATES_HEADER[2:])
    answers: defaultdict[str, dict[str, None]] = defaultdict(dict)
    rules: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for block in table.blocks():
        columns = block.names("predicate", required=True), block.text("answer"), block.names("same")
        check_spellings(block, columns[0], spellings)
        for row, (name, answer, rule) in enumerate(zip(*columns, strict=True)):
            answers[name][answer if answer.strip() else ""] = None
            if "" in answers[name] and len(answers[name]) > 1:
                raise block.error(row, f"{name!r} has choices, and also a blank answer, which stands for any value")
            if rule and rules.setdefault(name, rule.casefold()) != rule.casefold():
                raise block.error(row, f"same is {rule!r}, but was {rules[name]!r} on an earlier row of {name!r}")
    questions, declared = {}, declared or {}
    for name, given in answers.items():
        try:
            questions[name] = declared.get(name) or Question(
                "any" if "" in given else list(given), rules.get(name, "text"), keys[name]
            )
        except ConfigError as error:
            raise DataError(f"{table.name}: predicate {name!r}: {error}") from None
    return questions


def predicate_rows(questions: Mapping[str, Question]) -> Iterator[tuple[str, str, str]]:
    """The rows under `PREDICATES_HEADER`."""
    for name, question in questions.items():
        yield from ((name, answer, question.rule) for answer in question.choices.values() or [""])


def key_rows(questions: Mapping[str, Question], values: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str, str]]:
    """The rows under `KEYS_HEADER`, for those of the (predicate, value) pairs that need one."""
    for name, value in values:
        if name in questions and questions[name].rule == OWN_FUNCTION:
            yield name, value, questions[name].key(value)
