import lightgbm
import numpy as np
import pandas as pd
import pytest

import askworld
from askworld.core.query import Limits
from askworld.core.replay import replay
from askworld.integrators import encoding_training
from askworld.integrators.boosting import SETTINGS, as_forest
from askworld.integrators.forests import sided
from tests.trained import f1, noisy
from tests.worlds import recording_of


@pytest.mark.parametrize("seed", range(4))
def test_the_arrays_give_what_lightgbm_does_also_for_unseen_readings(seed):
    rng = np.random.default_rng(seed)
    readings, flags = rng.normal(size=(3, 2000)).astype(np.float32), (rng.random((2, 2000)) < 0.5).astype(np.float32)
    truth = (readings[0] > 0.3) ^ (readings[1] * flags[0] > 0.5) | (rng.random(2000) < 0.05)
    readings[rng.random(readings.shape) < 0.2 + 0.3 * truth * (seed % 2)] = np.nan
    inputs = np.concatenate([readings, flags]).T
    booster = lightgbm.train(SETTINGS, lightgbm.Dataset(inputs, truth), 30)
    forest = as_forest(booster.dump_model()["tree_info"], np.arange(5), np.array([5, 6, 7, 3, 4]))
    assert forest(sided(readings, flags)) == pytest.approx(booster.predict(inputs, raw_score=True), abs=1e-4)


def test_trees_find_a_rare_rule_and_are_saved_with_the_model(tmp_path):
    rng = np.random.default_rng(0)
    scores = dict(zip("abcd", rng.lognormal(0, 1, (4, 4000)), strict=True))
    recording = recording_of((scores["a"] > 2.7) & (scores["b"] > 0.8) & (scores["b"] < 1.9), scores)
    askworld.train(recording).save(tmp_path / "model")
    policy, test = askworld.Model.load(tmp_path / "model").policy, recording.testing()
    assert list(policy.integrator.forests) == [0]
    assert f1(replay(policy, test, Limits()), test) > 0.96


def test_trees_are_left_out_where_they_add_nothing():
    assert noisy()[0].policy.integrator.forests == {}


def classes(count, names, scope, rng):
    """Each instance is of one class. `cheap` names it 70% of the time, and `dear` 97%."""
    kind, asked = rng.integers(len(names), size=count), np.resize(np.arange(len(names)), 4 * count)
    instance = np.arange(4 * count) // 4
    labels = pd.DataFrame({"instance": instance, "predicate": np.take(names, asked), "label": kind[instance] == asked})
    said = {
        name: np.take(names, np.where(rng.random(count) < right, kind, rng.integers(len(names), size=count)))
        for name, right in (("cheap", 0.7), ("dear", 0.97))
    }
    responses = [
        pd.DataFrame({"instance": range(count), "resource": name, "predicate": said[name], "score": 1}) for name in said
    ]
    return askworld.read_recording(
        {
            "labels": labels.assign(split=np.where(instance % 7 < 2, "test", "train")),
            "responses": pd.concat(responses),
            "resources": pd.DataFrame({"resource": list(said), "scope": scope, "seconds": 0.01, "price": [1, 300]}),
        }
    )


@pytest.mark.parametrize("scope", ["instance", "predicate"])
def test_with_no_budget_rare_classes_get_the_dear_poll_even_where_they_share_inputs(scope, monkeypatch):
    monkeypatch.setattr(encoding_training, "MOST_APART", 25)
    recording = classes(2000, [f"class {number}" for number in range(25)], scope, np.random.default_rng(0))
    policy, test = askworld.train(recording).policy, recording.testing()
    assert (policy.integrator.encoding.flagging is not None) == (scope == "predicate")
    assert f1(replay(policy, test, Limits()), test) > 0.88  # the cheap one alone gives 0.7
