import pytest

from askworld import DataError, Proposal
from askworld.core.reference import said


@pytest.mark.parametrize(("score", "answer"), [(0.0, False), (0.5, False), (0.51, True), (1.0, True)])
def test_a_score_says_yes_above_one_half(score, answer):
    assert said({"p": score}, "p", takes_value=False) is answer


def test_the_surest_value_is_the_answer():
    assert said({"p": [Proposal("Lima", 0.6), Proposal("Cusco", 0.3)]}, "p", takes_value=True) == "Lima"


@pytest.mark.parametrize("takes_value", [False, True])
def test_a_response_about_another_predicate_is_no_opinion(takes_value):
    assert said({"q": 1.0}, "p", takes_value) is None


@pytest.mark.parametrize(
    ("score", "takes_value", "cause"),
    [
        (78.0, False, "the score 78"),
        (-1.0, False, "the score -1"),
        ({"hits": 1.0}, False, "named signals"),
        ([Proposal("gold")], False, "the value 'gold'"),
        (0.9, True, "that takes a value"),
    ],
)
def test_a_reply_that_is_no_answer_is_refused_with_its_cause(score, takes_value, cause):
    with pytest.raises(DataError, match=cause):
        said({"p": score}, "p", takes_value)
