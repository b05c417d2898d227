"""Predicates that are answered with a value: a choice, or any text. All others are yes/no."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import MAX_PREC, Context, Decimal
from functools import cached_property
from hashlib import blake2b
from typing import Final, Literal, Self

import msgspec

from askworld.core.arrays import State
from askworld.core.errors import ConfigError, unknown

MOST_CHOICES = 1000
MOST_PROPOSALS = 5  # of one response about one predicate; the surest are kept
LONGEST_VALUE = 10_000  # characters

# Arrays hold a value as its code: a hash that is equal for values that are the same. These two are no value's.
NO_VALUE: Final = 0
YES: Final = 1

NUMBER = re.compile(r"[-+]?(?=\.?\d)([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?(e[-+]?\d{1,4})?")
RULES = ("text", "exact", "number")
OWN_FUNCTION: Final = "function"  # what a file says in place of the user's function, since it holds no code


class Proposal(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A value that a source proposes.

    Attributes:
        value: The text.
        confidence: How sure the source is, on a scale of its own, which training learns to read.
    """

    value: str
    confidence: float | None = None


@dataclass(frozen=True)
class Question:
    """The answers that a predicate takes, and when two of them are the same.

    Args:
        answers: From 2 to 1,000 choices, or "any" if sources propose the value.
        same: "text" ignores case, surrounding space and Unicode form; "exact" ignores nothing; "number" also takes
            1,000 and 1e3 for the same. Or a function from a value to a key: text, a number, or a tuple or set
            of those. Any other key is compared by its `str`.
        keys: What such a function gave for some values, as a recording or a model keeps it.

    Raises:
        ConfigError: The choices are too few or too many, are not text, or two are the same.
    """

    answers: Sequence[str] | Literal["any"] = "any"
    same: str | Callable[[str], object] = "text"
    keys: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not (callable(self.same) or self.same in RULES or self.same == OWN_FUNCTION):
            raise ConfigError(f"same: {unknown('rule', str(self.same), RULES)}")
        if isinstance(self.answers, str) and self.answers == "any":
            return
        if isinstance(self.answers, str) or not isinstance(self.answers, Sequence):
            raise ConfigError(f'answers must be a list of choices or "any", not {self.answers!r:.80}')
        if not 2 <= len(self.answers) <= MOST_CHOICES:
            raise ConfigError(f'there must be 2 to {MOST_CHOICES:,} choices, not {len(self.answers):,}; or use "any"')
        if strays := [each for each in self.answers if not (isinstance(each, str) and each.strip())]:
            raise ConfigError(f"a choice must be text that is not blank, not {strays[0]!r}")
        check_length(max(self.answers, key=len))
        object.__setattr__(self, "answers", tuple(self.answers))
        if len(self.choices) < len(self.answers):
            kept = list(self.choices.values())
            twin = next(each for each in self.answers if each not in kept or self.answers.count(each) > 1)
            raise ConfigError(f"the choices {twin!r} and {self.choices[self.code(twin)]!r} are the same")

    @cached_property
    def choices(self) -> dict[int, str]:
        """The choices by code, in the order declared. An open question has none."""
        return {} if self.answers == "any" else {self._hash(each): each for each in self.answers}

    @property
    def rule(self) -> str:
        """`same`, as a file holds it."""
        return OWN_FUNCTION if callable(self.same) else self.same

    def key(self, value: str) -> str:
        """Text that is equal for values that are the same. Raises `ConfigError` if the user's function gives none."""
        if callable(self.same):
            try:
                return _key_text(self.same(value))
            except Exception as error:
                raise ConfigError(f"the function `same` raised {type(error).__name__} for {value!r:.80}") from error
        if self.same == "exact":
            return value
        if self.same == OWN_FUNCTION:
            if value not in self.keys:
                raise ConfigError(f"{value!r} was never given to the function `same`; run `askworld record` again")
            return self.keys[value]
        text = unicodedata.normalize("NFC", unicodedata.normalize("NFD", value).casefold()).strip()
        if self.same == "number" and NUMBER.fullmatch(text):
            return "{}/{}".format(*map(hex, Decimal(text.replace(",", "")).as_integer_ratio()))
        return text

    def code(self, value: str) -> int:
        """The number that stands for the value, and for any that is the same, in arrays."""
        return self._choice_codes.get(value) or self._hash(value)

    @cached_property
    def _choice_codes(self) -> dict[str, int]:
        return {text: code for code, text in self.choices.items()}

    def _hash(self, value: str) -> int:
        return 2 + int.from_bytes(blake2b(self.key(value).encode(errors="replace"), digest_size=7).digest())

    def asks_as(self, other: "Question") -> bool:
        """Whether both take the same answers, in any order."""
        return (self.rule, self.choices.keys()) == (other.rule, other.choices.keys())

    def state(self) -> State:
        """What a model keeps: no function, and no open value."""
        keys = {each: self.key(each) for each in self.choices.values()} if self.rule == OWN_FUNCTION else {}
        return {"answers": self.answers, "same": self.rule, "keys": keys}

    @classmethod
    def load(cls, state: State) -> Self:
        """Rebuild it from its `state`."""
        return cls(**state)


def _key_text(key: object) -> str:
    """The same for equal keys, in any process. `str` is not: it orders a set by chance, and tells 1 from 1.0."""
    if isinstance(key, int | float | Decimal):
        return str(Decimal(key).normalize(Context(prec=MAX_PREC)) or 0)
    if isinstance(key, set | frozenset):
        return str(sorted(map(_key_text, key)))
    return str(list(map(_key_text, key)) if isinstance(key, tuple | list) else key)


def check_length(value: str) -> None:
    """Refuse a value that no recording could hold."""
    if len(value) > LONGEST_VALUE:
        raise ConfigError(f"a value has {len(value):,} characters; the limit is {LONGEST_VALUE:,}")


# How the values of any other predicate compare. They are categories, whose meaning training learns.
CATEGORIES: Final = Question()

Predicates = Mapping[str, Question | Sequence[str] | Literal["any"]]


def with_functions(stored: Mapping[str, Question], declared: Mapping[str, Question]) -> dict[str, Question]:
    """The questions to poll with: those `declared` now, and any others that a model or a recording has `stored`."""
    for name, question in stored.items():
        if question.same == OWN_FUNCTION and not (name in declared and callable(declared[name].same)):
            raise ConfigError(f"predicate {name!r} compares values by a function of your own; declare it as `same`")
    return {**stored, **declared}


def as_questions(predicates: Predicates) -> dict[str, Question]:
    """The questions that the argument `predicates` declares."""
    if not isinstance(predicates, Mapping):
        raise ConfigError(f'predicates must be a dict such as {{"ceo": "any"}}, not a {type(predicates).__name__}')
    questions = {}
    for name, answers in predicates.items():
        try:
            if not (isinstance(name, str) and name and name == name.strip()):
                raise ConfigError("a name must be text, and cannot be empty, or start or end with a space")
            questions[name] = answers if isinstance(answers, Question) else Question(answers)
        except ConfigError as error:
            raise ConfigError(f"predicate {name!r}: {error}") from None
    return questions
