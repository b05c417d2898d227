import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import askworld
from askworld.agents.baselines import BASELINES
from askworld.core.metrics import macro_f1
from askworld.jobs.evaluate import held_out
from tests.worlds import noisy_world


@pytest.fixture(scope="module")
def recording():
    return noisy_world(1600)


@pytest.fixture(scope="module")
def model(recording):
    return askworld.train(recording, "value-iteration")


@pytest.fixture(scope="module")
def evaluation(recording, model):
    return askworld.evaluate(recording, model)


def batch_scores(model, recording, budget):
    test = recording.testing().labels
    queries = pd.DataFrame({"instance": [recording.instances[number] for number in test.instance], "predicate": "good"})
    summary = askworld.batch(model, queries, replay=recording, **budget)
    yes = np.array([answer.verdict == "yes" for answer in summary.answers])
    return macro_f1(test.predicate, test.truth, yes), summary.spent / len(yes), 1 - summary.unknown / len(yes)


def test_every_point_is_what_batch_gives_with_its_budget(recording, model, evaluation):
    (result,) = evaluation.models
    (precise,) = askworld.evaluate(recording, model, baselines=False, precision=0.9, max_spend=3).models
    assert precise.chosen.budget == {"max_spend": 3, "precision": 0.9}
    assert [point.budget.get("max_spend") for point in result.by_spend] == [1, 1.5, 2, 3, 5, 7, 10, None]
    for point in *result.by_spend, *result.by_deadline, precise.chosen:
        scores = point.f1.value, point.spend.value, point.coverage.value
        assert scores == pytest.approx(batch_scores(model, recording, point.budget))


def test_the_chosen_budget_is_the_cheapest_that_is_about_as_good_as_the_best(evaluation):
    (result,) = evaluation.models
    mark = max(point.f1.value for point in result.by_spend) - 0.01
    assert result.chosen.f1.value >= mark
    assert all(point.f1.value < mark for point in result.by_spend if point.spend.value < result.chosen.spend.value)


def test_a_resource_is_worth_what_is_lost_without_it(recording, model):
    (result,) = askworld.evaluate(recording, model, baselines=False, max_spend=12).models
    worth = {one.resource: one for one in result.resources}
    assert worth["strong"].f1_lost_without.low > 0.03
    assert worth["noise"].f1_lost_without.low <= 0 <= worth["noise"].f1_lost_without.high
    assert sum(one.spend for one in result.resources) == pytest.approx(result.chosen.spend.value)
    assert sum(one.share_of_polls for one in result.resources) == pytest.approx(1)


def test_the_baselines_stand_beside_the_model(evaluation):
    baselines = {curves.name: curves for curves in evaluation.baselines}
    assert tuple(baselines) == BASELINES
    assert baselines["fan-out"].by_spend[-1].spend.value == 12
    assert baselines["waterfall"].by_deadline[0].f1.value < baselines["fan-out"].by_deadline[0].f1.value
    assert (evaluation.queries, evaluation.notes) == (400, [])


@pytest.mark.parametrize("test_share", [0, 0.5])
def test_labels_that_a_model_learned_from_are_never_shown_as_held_out(model, test_share):
    evaluation = askworld.evaluate(noisy_world(1600, test_share=test_share), {"mine": model}, baselines=False)
    assert evaluation.models[0].name == "mine (retrained)"
    assert "mine learned from the held-out labels" in evaluation.notes[-1]
    assert ("No label has split=test" in evaluation.notes[0]) == (test_share == 0)


def test_new_labels_need_no_retraining_and_no_training_split(model):
    fresh = noisy_world(300, seed=1, test_share=1)
    evaluation = askworld.evaluate(replace(fresh, instances=[f"new {name}" for name in fresh.instances]), model, model)
    assert [result.name for result in evaluation.models] == ["value-iteration", "value-iteration 2"]
    assert (evaluation.queries, evaluation.baselines) == (300, [])
    assert evaluation.notes[0].startswith("No baselines: there are no labels to train on")


def test_a_large_test_split_is_sampled_and_says_so(recording, model, monkeypatch):
    monkeypatch.setattr(held_out, "MAX_LABELS", 100)
    evaluation = askworld.evaluate(recording, model, baselines=False)
    assert 70 < evaluation.queries < 130
    assert evaluation.notes == ["Scored on a random sample of the 400 test labels."]


def test_the_command_prints_tables_or_json(cli, recording, model, evaluation, tmp_path):
    askworld.write_recording(recording, tmp_path / "recording")
    model.save(path := tmp_path / "value-iteration.askworld")
    command = "evaluate", tmp_path / "recording", path, "--no-baselines"
    assert json.loads(cli(*command, "--json").out)["models"] == evaluation.to_dict()["models"]
    assert f"scores F1 {evaluation.models[0].chosen.f1.value:.3f}" in cli(*command).out
    assert "also an input" in cli(*command, "-o", path).err
    assert "no model file" in cli(*command, "absent.askworld").err
