"""Evaluating choices, open values, and a model with all three kinds."""

from functools import cache

import numpy as np
import pytest

import askworld
from askworld.agents.baselines import EVERYDAY
from tests.ballots import firms, values_world, witnessed
from tests.firms import are_right, model, queries

TEST_QUERIES = queries(3000, "l")[2400:].drop(columns="label")


@cache
def evaluation():
    return askworld.evaluate(firms(), model())


@pytest.mark.parametrize("budget", [{"mean_spend": 4}, {"max_spend": 4, "precision": 0.93}])
def test_the_figures_are_those_of_a_batch(budget):
    chosen = askworld.evaluate(firms(), model(), baselines=False, **budget).models[0].chosen
    answers = askworld.batch(model(), TEST_QUERIES, replay=firms(), **budget).answers
    for name, scores in {"": chosen, **chosen.by_predicate}.items():
        if name != "listed":
            asked = [answer for answer in answers if answer.predicate in ([name] if name else ["industry", "ceo"])]
            right = are_right(asked)
            figures = [each.value for each in (scores.accuracy, scores.value_precision, scores.value_coverage)]
            assert figures == pytest.approx([sum(right) / len(asked), np.mean(right), len(right) / len(asked)])
    listed, ceo = chosen.by_predicate["listed"], chosen.by_predicate["ceo"]
    assert (chosen.f1, chosen.recall, listed.accuracy, ceo.f1, ceo.recall) == (
        listed.f1,
        listed.recall,
        None,
        None,
        None,
    )
    assert chosen.quality.value == pytest.approx((listed.f1.value + 2 * chosen.accuracy.value) / 3)
    assert (chosen.value_coverage.value < 0.9) == ("precision" in budget)


def test_baselines_that_know_only_yes_and_no_are_left_out_with_a_note():
    assert tuple(curves.name for curves in evaluation().baselines) == EVERYDAY
    assert evaluation().notes[-1].startswith("Left out, as they know only yes/no: the baselines random, ")
    assert all(curves.by_spend[-1].accuracy.value > 0.9 for curves in evaluation().baselines)


def test_the_probabilities_are_checked_against_the_leading_value():
    (result,) = evaluation().models
    assert result.calibration_error < 0.05
    assert result.reliability[-1].share_true > 0.95
    (first, _), (last, covered) = result.precision_coverage[0], result.precision_coverage[-1]
    assert first > last
    assert (last, covered) == pytest.approx((result.chosen.value_precision.value, result.chosen.value_coverage.value))


def test_a_model_of_values_alone_is_reported_by_accuracy():
    world = witnessed({"noise": 0.0, "good": 0.9}, count=800)
    found = askworld.evaluate(world, askworld.train(world, "fan-out"), max_spend=2)
    text, (result,) = str(found), found.to_dict()["models"]
    assert "F1" not in text and f"scores accuracy {result['chosen']['accuracy']['value']:.3f}" in text
    assert (result["chosen"]["f1"], result["precision_recall"]) == (None, [])
    lost = {each["resource"]: each["quality_lost_without"]["value"] for each in result["resources"]}
    assert lost == pytest.approx({"good": 0.9, "noise": 0}, abs=0.05)


def test_a_budget_that_buys_nothing_is_scored_as_all_wrong(tmp_path):
    world = values_world(list("ab" * 100), {"only": list("ab" * 100)})
    found = askworld.evaluate(world, askworld.train(world, "fan-out"), max_spend=0.5)
    found.save(tmp_path / "report.html")
    assert (found.models[0].chosen.accuracy.value, found.models[0].chosen.value_precision) == (0, None)
