import numpy as np
import pandas as pd
import pytest

from askworld import read_recording

ENTITY = np.arange(600) // 4


def recording(scores, truth, split="train", **fields):
    names = [f"i{number}" for number in range(len(truth))]
    about = {"instance": names, "predicate": "good"}
    responses = [pd.DataFrame(about | {"resource": f"r{n}", "score": column}) for n, column in enumerate(scores)]
    resources = [{"resource": f"r{n}", "scope": "predicate", "seconds": 1, "price": 1} for n in range(len(scores))]
    labels = pd.DataFrame(about | {"label": truth, "split": split} | fields)
    return read_recording({"labels": labels, "resources": pd.DataFrame(resources), "responses": pd.concat(responses)})


def witnesses(count, resources=3, gap=2):
    rng = np.random.default_rng(1)
    truth = rng.random(count) < 0.5
    return 1 / (1 + np.exp(-rng.normal(gap * (truth - 0.5), size=(resources, count)))), truth


@pytest.mark.parametrize(("resources", "decimals", "most"), [(1, 15, 156), (3, 15, 150), (3, 2, 210), (2, 4, 160)])
def test_equal_continuous_scores_are_one_entity(resources, decimals, most):
    scores, truth = witnesses(150, resources)
    entities = recording(scores.round(decimals)[:, ENTITY], truth[ENTITY], row=np.arange(600)).entities
    assert (ENTITY[entities] == ENTITY).all()
    assert len(set(entities)) <= most


@pytest.mark.parametrize(
    ("resources", "coarsen"),
    [
        (1, lambda scores: scores.round(2)),
        (1, lambda scores: np.tanh((scores * 60).round() / 30)),
        (3, lambda scores: scores.round(1)),
        (12, lambda scores: scores.round()),
        (3, lambda scores: scores.clip(0.1234567, 0.8765432)),
        (3, lambda scores: np.where(scores[0] < 0.1, 0.5, scores)),
        (4, lambda scores: np.where((scores[1] < 0.05) & (np.arange(4) > 0)[:, None], 0.07, scores).round(2)),
        (3, lambda scores: np.where(scores[0] < 0.3, np.nan, scores)),
    ],
)
def test_scores_that_are_equal_by_chance_merge_nothing(resources, coarsen):
    scores, truth = witnesses(2000, resources, gap=5)
    assert len(set(recording(coarsen(scores), truth).entities)) >= 1990


@pytest.mark.parametrize(
    "fields",
    [
        {"text": ENTITY, "row": np.arange(600)},
        {"text": ENTITY, "shelf": np.arange(600) % 7},
        {"first": ENTITY % 10, "last": ENTITY // 10, "row": np.arange(600)},
    ],
)
def test_equal_fields_are_one_entity_though_responses_vary(fields):
    scores, truth = witnesses(150)
    varied = scores[:, ENTITY] + np.random.default_rng(2).normal(0, 0.03, (3, 600))
    assert (recording(varied, truth[ENTITY], **fields).entities == ENTITY * 4).all()


def test_a_field_that_only_predicts_the_label_merges_nothing():
    scores, truth = witnesses(2000, gap=5)
    country = np.arange(2000) % 40 + 40 * truth
    assert len(set(recording(scores, truth, country=country, source="web").entities)) == 2000


def test_copies_share_a_fold_and_a_test_instances_are_not_trained_on():
    scores, truth = witnesses(150)
    whole = recording(scores[:, ENTITY], truth[ENTITY], ["test"] + ["train"] * 599)
    training = whole.training()
    assert training.entities is whole.entities
    assert training.labels.instance.min() == 4
    assert len(set(zip(ENTITY[4:], training.folds(5, seed=0), strict=True))) == 149
