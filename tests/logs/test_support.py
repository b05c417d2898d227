import random

import numpy as np
import pandas as pd
import pytest

import askworld
from askworld.core.errors import DataError
from askworld.logs.support import supported
from tests import call_logs as logs
from tests.call_logs import KINDS, changing, escalation, everyone, log, mixed, waterfall

SWAPPED = escalation(0, ("fair", "cheap", "dear"))
RULES = {
    "waterfall": waterfall,
    "escalation": escalation(0.85),
    "disagreement": logs.on_disagreement,
    "with a few stray calls": mixed(waterfall, everyone, 0.005),
}


def of(tables):
    return supported(askworld.read_recording(tables))


def calls_allowed(catalog, predicates):
    """On new firms: each one, and the vendors that the gates let a query reach."""
    fresh = askworld.read_recording(log(everyone, 600, predicates, "new")).aligned(catalog)
    for row, about, polls in zip(*fresh.labels[:2], fresh.answered(), strict=True):
        names = {catalog.polls[poll].resource for poll in np.flatnonzero(polls)}
        yield catalog.predicates[about], fresh.instances[row], names


def share_following(rule, recording, predicates=("active",)):
    allowed = calls_allowed(recording.catalog, predicates)
    return np.mean([names == set(rule(predicate, firm, 1)) for predicate, firm, names in allowed])


@pytest.mark.parametrize("polls", [True, False])
@pytest.mark.parametrize("name", RULES)
def test_the_gates_follow_the_logs_rule_for_every_kind_of_predicate(name, polls):
    recording, notes, _ = of(log(RULES[name], 2400, KINDS, polls=polls))
    assert len(recording) == 2400
    assert share_following(RULES[name], recording, KINDS) > 0.98
    assert "dear only where" in notes[-1] and "--top-up" in notes[-1]


@pytest.mark.parametrize("predicate", KINDS)
@pytest.mark.parametrize("count", [80, 150])
def test_with_few_labels_no_poll_is_let_through_that_the_rule_would_not_make(count, predicate):
    catalog = of(log(waterfall, count, (predicate,))).recording.catalog
    assert all(names <= {*waterfall(about, firm, 1)} for about, firm, names in calls_allowed(catalog, (predicate,)))


def test_each_predicate_may_have_its_own_order():
    def rule(predicate, firm, when):
        return (waterfall if predicate == "active" else SWAPPED)(predicate, firm, when)

    both = ("active", "owner")
    assert share_following(rule, of(log(rule, 1200, both)).recording, both) > 0.98


@pytest.mark.parametrize("polls", [True, False])
@pytest.mark.parametrize("before", [("fair", "dear"), ("cheap", "dear"), ("cheap", "fair")])
def test_a_vendor_that_was_added_late_takes_its_place(before, polls):
    recording, *_ = of(log(changing(escalation(0, before), waterfall), polls=polls))
    assert share_following(waterfall, recording) > 0.98
    assert recording.answered().mean(axis=0) == pytest.approx([1, 0.36, 0.17], abs=0.04)


@pytest.mark.parametrize(("first", "then"), [(escalation(0.75), escalation(0.9)), (waterfall, SWAPPED)])
def test_a_rule_that_changed_half_way(first, then):
    assert share_following(then, of(log(changing(first, then))).recording) > 0.98


def test_two_orders_that_are_interleaved_are_refused():
    with pytest.raises(DataError, match=r"not always asked in the same order.*--top-up"):
        of(log(mixed(waterfall, SWAPPED, 0.5)))


@pytest.mark.parametrize("predicate", KINDS)
@pytest.mark.parametrize("rule", [waterfall, escalation(0.85)])
def test_with_a_top_up_the_labels_look_like_a_full_recording(rule, predicate):
    full = askworld.read_recording(log(everyone, 3000, (predicate,)))
    recording, notes, _ = of(log(mixed(rule, everyone, 0.1), 3000, (predicate,)))
    assert not recording.catalog.gates and recording.answered().all() and "stand in" in notes[0]
    for sample, tolerance in (recording, 0.04), (recording.without_repeats(), 0.08):
        silence = [np.isnan(each.scores[each.labels.instance]).mean(axis=0) for each in (sample, full)]
        assert silence[0] == pytest.approx(silence[1], abs=tolerance)


def test_no_label_stands_in_for_one_of_the_other_split():
    tables = log(mixed(waterfall, everyone, 0.15))
    tables["labels"]["split"] = ["train", "train", "train", "test"] * 500
    assert len(of(tables).recording.testing()) == 500


@pytest.mark.parametrize("polls", [True, False])
@pytest.mark.parametrize("predicate", KINDS)
def test_gaps_that_follow_the_label_are_refused(predicate, polls):
    with pytest.raises(DataError, match=r"'dear' was asked goes with the label.*--top-up 300"):
        of(log(logs.on_label, 1500, (predicate,), polls=polls))


def test_a_vendor_that_was_asked_only_about_one_class_is_refused_even_in_a_sorted_log():
    tables = log(lambda *query: ["cheap", "dear"] if logs.truth(*query[:2]) else ["cheap"], 600)
    tables["labels"] = tables["labels"].sort_values("label")
    with pytest.raises(DataError, match="goes with the label"):
        of(tables)


def test_a_waterfall_that_logged_only_its_hits_is_refused():
    with pytest.raises(DataError, match="must also list the calls that had no opinion"):
        of(log(lambda *query: waterfall(*query)[-1:], predicates=("owner",)))


def test_of_a_vendor_that_took_anothers_place_only_the_later_is_used():
    recording, notes, _ = of(log(changing(lambda *_: ["cheap", "dear"], lambda *_: ["fair", "dear"])))
    assert share_following(lambda *_: ["fair", "dear"], recording) == 1 and "its last 1,000 labels" in notes[0]


def test_labels_of_one_class_that_were_never_polled_are_left_out():
    recording, notes, _ = of(log(lambda *query: [] if query[2] > 0.5 and logs.truth(*query[:2]) else list(logs.PRICES)))
    assert recording.answered().all() and "have no poll" in notes[0]


def test_without_polls_an_order_that_is_in_doubt_is_refused():
    tables = log(SWAPPED, polls=False)
    tables["resources"] = tables["resources"].iloc[[1, 0, 2]]
    with pytest.raises(DataError, match=r"which was asked first; add a polls\.csv"):
        of(tables)


@pytest.mark.parametrize("seed", range(12))
def test_harmless_gaps_change_nothing(seed):
    luck = random.Random(seed)
    lost, added, stopped = luck.choice([0, 0.05, 0.4]), luck.random(), sorted(luck.uniform(0.3, 1.2) for _ in range(3))

    def rule(predicate, firm, when):
        turn = random.Random(f"turn {firm}").random()
        reached = [name for name, end in zip(logs.PRICES, stopped, strict=True) if turn < end and luck.random() > lost]
        unserved = {"fair"} if predicate == "owner" else set()
        return [name for name in reached if name not in unserved and (name != "dear" or when > added / 2)]

    tables = log(rule, luck.choice([90, 600, 2400]), luck.sample(KINDS, luck.randint(1, 3)), f"{seed} ")
    tables["polls"]["status"] = luck.choices(["ok", "error", "timeout"], [8, 1, 1], k=len(tables["polls"]))
    recording = askworld.read_recording(tables)
    assert supported(recording) == (recording, [], recording)


@pytest.mark.parametrize("knows", ["what is true", "what cheap knows", "what cheap is sure of"])
def test_without_polls_a_sources_own_silence_stays_evidence(knows):
    tables = log(everyone, 3000, polls=False)
    responses = tables["responses"]
    cheap = responses.instance.map(responses[responses.resource == "cheap"].set_index("instance").score)
    true = pd.Series([logs.truth("active", firm) for firm in responses.instance], responses.index)
    known = {"what is true": true, "what cheap knows": cheap.notna(), "what cheap is sure of": true & (cheap > 0.7)}
    tables["responses"] = responses[(responses.resource != "dear") | known[knows]]
    recording = askworld.read_recording(tables)
    assert supported(recording) == (recording, [], recording)
