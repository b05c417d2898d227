from dataclasses import replace

import numpy as np
import pytest

from askworld.core.catalog import Catalog
from askworld.core.question import YES
from askworld.core.recording import Labels
from askworld.jobs.evaluate.runs import Run
from askworld.jobs.evaluate.scoring import BootstrapScorer, precision_recall, reliability
from tests.worlds import noisy_world

WORLD = noisy_world(400)


def scores(instance, predicate, truth, verdicts):
    labels = Labels(np.array(instance), np.array(predicate), np.array(truth, bool), np.ones(len(truth), bool))
    catalog = Catalog(["a", "b", "c", "d"], WORLD.catalog.polls, WORLD.catalog.features, WORLD.catalog.resources)
    verdicts, amounts = np.array(list(verdicts)), np.arange(len(truth), dtype=float)
    run = Run(
        np.full(len(truth), YES),
        YES * (verdicts == "y"),
        verdicts == "n",
        amounts * 0,
        amounts,
        amounts / 10,
        np.zeros(0),
        None,
    )
    return BootstrapScorer(replace(WORLD, labels=labels, catalog=catalog)).scores(run, by_predicate=True)


def test_scores_match_a_count_by_hand():
    overall, each = scores(range(7), [0, 0, 0, 0, 0, 2, 2], [1, 1, 1, 0, 0, 1, 0], "yy?yn?n")
    assert {name: one.f1.value for name, one in each.items()} == pytest.approx({"a": 2 / 3, "c": 0})
    figures = overall.f1, overall.precision, overall.recall, overall.precision_no, overall.coverage, overall.spend
    assert [figure.value for figure in figures] == pytest.approx([1 / 3, 2 / 3, 2 / 4, 1, 5 / 7, 3])
    assert each["c"].precision is None


def test_an_interval_has_the_width_that_theory_gives_and_counts_an_instance_once():
    verdicts = ["y", "y", "y", "n"] * 100
    single = scores(range(400), [0] * 400, [1] * 400, verdicts)[0].recall
    fourfold = scores(list(range(400)) * 4, np.repeat(range(4), 400), [1] * 1600, verdicts * 4)[0].recall
    assert single.high - single.low == pytest.approx(2 * 1.96 * (0.75 * 0.25 / 400) ** 0.5, rel=0.15)
    assert fourfold == single


def test_curves_keep_equal_probabilities_together():
    truth, probability = np.array([1, 1, 0, 1, 0], bool), np.array([1.0, 0.65, 0.65, 0.25, 0.25])
    assert precision_recall(truth, probability) == [(1, 1 / 3), (2 / 3, 2 / 3), (3 / 5, 1)]
    assert [(one.probability, one.share_true, one.queries) for one in reliability(truth, probability)] == [
        (0.25, 0.5, 2),
        (0.65, 0.5, 2),
        (1, 1, 1),
    ]


def test_ten_right_out_of_ten_still_leave_doubt():
    precision = scores(range(10), [0] * 10, [1] * 10, "y" * 10)[0].precision
    assert (precision.value, round(precision.low, 2)) == (1, 0.69)
