import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askworld.certify.audit import Audit


def missed(audit, wrong, rng):
    """Check the answers of one part, and count the wrong ones that stand."""
    checked = np.zeros(len(wrong), dtype=bool)

    def are_wrong(rows):
        assert not checked[rows].any()
        checked[rows] = True
        return wrong[rows]

    audit.check(rng.random(len(wrong)), are_wrong)
    return np.count_nonzero(wrong & ~checked), checked


@pytest.mark.parametrize("parts", [1, 4])
@pytest.mark.parametrize("errors", ["all", "first", "last", "scattered"])
def test_the_promise_holds_wherever_the_errors_are_and_is_not_timid(errors, parts):
    rng, place = np.random.default_rng(0), np.linspace(0, 1, 2000 // parts)
    wrong = {"all": place >= 0, "first": place < 0.3, "last": place > 0.7, "scattered": rng.random(len(place)) < 0.3}
    audit = Audit(2000, 0.95, parts)
    totals = [sum(missed(audit, wrong[errors], rng)[0] for _ in range(parts)) for _ in range(1500)]
    assert 0.04 < np.mean(np.array(totals) > 100) < 0.08


def test_answers_that_are_all_right_cost_few_checks_and_show_more_than_was_asked():
    audit = Audit(20_000, 0.9)
    _, checked = missed(audit, np.zeros(20_000, dtype=bool), np.random.default_rng(0))
    assert checked.mean() < 0.03
    assert 0.99 < audit.agreement < 1


@given(st.integers(1, 3000), st.floats(0.5, 0.9999), st.floats(0, 1), st.integers(0, 99))
def test_checking_many_at_once_is_checking_one_by_one(rows, agreement, share, seed):
    audit, wrong = Audit(rows, agreement), np.random.default_rng(seed + 100).random(rows) < share
    _, checked = missed(audit, wrong, np.random.default_rng(seed))
    rates, found = [*audit.rates.repeat(audit.findings), 1], 0
    for draw, is_wrong, was_checked in zip(np.random.default_rng(seed).random(rows), wrong, checked, strict=True):
        assert was_checked == (draw < rates[min(found, len(rates) - 1)])
        found += is_wrong and was_checked
    assert audit.agreement >= agreement - 1e-9
