"""The answers that a predicate takes, and when two values are the same."""

import random
import unicodedata
from decimal import Decimal

import pytest

from askworld import ConfigError, Question
from askworld.core.question import YES


@pytest.mark.parametrize(
    ("answers", "problem"),
    [
        (["a"], "2 to 1,000 choices, not 1;"),
        (list(map(str, range(1001))), "not 1,001"),
        ("a, b", "a list of choices"),
        ([1, 2], "must be text"),
        (["a", " "], "not blank"),
        (["a", "b" * 10_001], "10,001 characters"),
        (["Café", "b", "CAFÉ "], "'Café' and 'CAFÉ ' are the same"),
    ],
)
def test_unusable_choices_are_refused(answers, problem):
    with pytest.raises(ConfigError, match=problem):
        Question(answers)


@pytest.mark.parametrize("seed", range(5))
def test_text_ignores_case_surrounding_space_and_unicode_form_and_nothing_else(seed):
    rng, text, exact = random.Random(seed), Question(), Question(same="exact")
    for _ in range(200):
        value = "".join(rng.choices("aeéßñσςЖ7한 ,", k=rng.randint(1, 8)))
        cased = "".join(rng.choice([each, each.upper()]) for each in value)
        other = rng.choice(["", " ", "\t"]) + unicodedata.normalize(rng.choice(["NFC", "NFD"]), cased) + "\n"
        assert text.code(value) == text.code(other) > YES
        assert text.code(value) != text.code(value + rng.choice("a.\u0301"))
        assert exact.code(value) != exact.code(other)


@pytest.mark.parametrize("seed", range(5))
def test_a_number_is_the_same_however_it_is_written(seed):
    rng, question = random.Random(seed), Question(same="number")
    for _ in range(200):
        number = Decimal(rng.randint(-(10**20), 10**20)).scaleb(-rng.randint(1, 20))
        spellings = f"{number:f}", f"{number:,f}00", f" {number:+E}"
        assert len(set(map(question.code, spellings))) == 1
        assert question.code(f"{number:f}") != question.code(f"{number:f}1")
    assert question.code("1,5") not in (question.code("15"), question.code("1.5"))


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        (frozenset([0, 8]), frozenset([8, 0]), frozenset([0])),  # 0 and 8 collide, so `str` shows the order given
        (("a", {0, 8}), ("a", {8, 0}), ({0, 8}, "a")),
        (Decimal("1.50"), 1.5, Decimal("1.5" + "0" * 40 + "1")),
        (0, -0.0, 1),
    ],
)
def test_equal_keys_of_a_function_are_the_same(one, same, other):
    question = Question(same={"one": one, "same": same, "other": other}.get)
    assert question.code("one") == question.code("same") != question.code("other")


def test_a_function_that_raises_is_named_with_the_value():
    with pytest.raises(ConfigError, match="`same` raised ValueError for 'many'"):
        Question(["1", "many"], int)


def test_the_state_keeps_the_keys_of_the_choices_in_place_of_the_function():
    question = Question(["Dr A", "B"], lambda name: name.removeprefix("Dr "))
    loaded = Question.load(question.state())
    assert loaded.choices == question.choices
    with pytest.raises(ConfigError, match="'A' was never given to the function"):
        loaded.code("A")
