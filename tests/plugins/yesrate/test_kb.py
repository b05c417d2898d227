import csv
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from askworld import ConfigError, DataError, QueryError, Request, Resource, YesRateKB
from askworld.data.tables import Table
from askworld.plugins.yesrate import loading
from askworld.plugins.yesrate.source import YesRate
from tests.plugins.yesrate.crowds import beliefs, counts


def exported(kb, path, **options):
    kb.export(path, **options)
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize("precision", [0.85, 0.95])
def test_each_class_keeps_the_promise_without_falling_silent(kb, crowd, tmp_path, precision):
    rows = exported(kb, tmp_path / "calls.csv", precision=precision)
    assert len(rows) == crowd.gold.size
    for verdict, truth in ("yes", True), ("no", False):
        right = [
            crowd.gold[int(r["entity"][1:]), int(r["attribute"][1:])] == truth for r in rows if r["verdict"] == verdict
        ]
        assert np.mean(right) >= precision
        assert sum(right) > 0.3 * (crowd.gold == truth).sum()


@pytest.mark.parametrize("options", [{}, {"delta": 0.1}, {"prior": True}, {"rule": "empirical"}])
def test_lookup_query_and_export_agree(kb, tmp_path, monkeypatch, options):
    monkeypatch.setattr(loading, "BLOCK_PAIRS", 500)
    kb.add(counts(("newcomer", "a5", 20, 0), ("e3", "new attribute", 0, 20)))
    rows = {(row["entity"], row["attribute"]): row for row in exported(kb, tmp_path / "calls.csv", **options)}
    assert len(rows) == 701 * 13
    for attribute in "a5", "new attribute":
        calls = kb.query(attribute, verdict="all", **options)
        assert [call.confidence for call in calls] == sorted((call.confidence for call in calls), reverse=True)
        assert kb.query(attribute, **options) == [call for call in calls if call.verdict == "yes"]
        for call in calls[::7]:
            row = rows[call.entity, attribute]
            assert kb.lookup(call.entity, attribute, **options) == pytest.approx(call)
            assert (row["verdict"], float(row["yes_rate"])) == (call.verdict, pytest.approx(call.yes_rate, abs=1e-4))


def test_a_pair_newer_than_the_fit_is_settled_by_its_own_votes(kb):
    kb.vote("newcomer", "a0", True)
    assert "no prior" in kb.lookup("newcomer", "a0").reason
    kb.add(counts(("newcomer", "a0", 9, 0)))
    assert kb.lookup("newcomer", "a0").verdict == "yes"


def test_unknown_names(kb):
    assert kb.lookup("nobody", "a0").verdict == "unknown"
    for ask in lambda: kb.lookup("e0", "a00"), lambda: kb.query("a00"), lambda: kb.next(attribute="a00"):
        with pytest.raises(QueryError, match="did you mean 'a0'"):
            ask()


def test_exported_names_stay_text_and_read_back(kb, tmp_path):
    names = ["=1+1", 'say "hi", twice', "two\r\nlines", "007"]
    kb.add(counts(*((name, "@risk", 1, 0) for name in names)))
    assert exported(kb, tmp_path / "calls.csv")[-13 * 3 - 1]["entity"] == "'=1+1"
    kb.export(tmp_path / "calls.csv.gz")
    *_, block = Table(tmp_path / "calls.csv.gz", ["entity", "attribute"]).blocks()
    assert list(block.text("entity")[-52::13]) == names
    assert block.text("attribute")[-1] == "@risk"


def test_export_never_overwrites_the_knowledge_base(kb, kb_path):
    with pytest.raises(DataError, match="cannot write"):
        kb.export(kb_path)


def test_next_finds_the_pairs_that_one_vote_settles(kb):
    questions = kb.next(30)
    assert [q.chance for q in questions] == sorted((q.chance for q in questions), reverse=True)
    best = questions[0]
    assert best.chance == pytest.approx(max(best.yes_rate, 1 - best.yes_rate))
    for question in questions:
        assert kb.lookup(question.entity, question.attribute).verdict == "unknown"
        kb.vote(question.entity, question.attribute, question.yes_rate > 0.5)
        assert kb.lookup(question.entity, question.attribute).verdict != "unknown"


def test_next_spreads_over_attributes_whatever_the_blocks(kb, monkeypatch):
    questions = kb.next(24)
    assert Counter(question.attribute for question in questions) == dict.fromkeys(kb.attributes, 2)
    assert [question for question in questions if question.attribute == "a3"] == kb.next(2, attribute="a3")
    monkeypatch.setattr(loading, "BLOCK_PAIRS", 500)
    assert kb.next(24) == questions


def test_an_empty_query_has_a_reason(kb):
    kb.add(counts(("e1", "thin", 2, 0), ("e1", "denied", 0, 20), ("e1", "unasked", 0, 0)))
    assert kb.why_empty("a0") == ""
    assert "1 with votes); the nearest is 'e1', at 0.800: too few votes" in kb.why_empty("thin")
    assert "(699 unknown, 1 no; 1 with votes); none leans to 'yes'" in kb.why_empty("denied")
    assert "has no votes" in kb.why_empty("unasked", verdict="no")
    assert "cannot back a precision of 0.9999" in kb.why_empty("a0", precision=0.9999)
    assert "every entity has a call" in kb.why_empty("a0", verdict="unknown", rule="high-recall", min_rate=0.5)


def test_many_later_votes_raise_the_bar_for_new_calls_and_keep_the_old(kb, crowd):
    before, (question,) = kb.query("a0"), kb.next(1)
    kb.add(counts(*((f"new {number}", "a1", 1, 0) for number in range(5_000))))
    assert kb.last_fit.changes == 5_000
    assert kb.query("a0") == before
    assert "until the next fit" in kb.lookup(question.entity, question.attribute).reason


def test_evaluation_scores_calibration_and_relatedness(kb, fitted, crowd):
    evaluation = kb.evaluate(fitted / "gold.csv")
    empirical = 3 * crowd.yes >= 2 * (crowd.yes + crowd.no).clip(1)
    score = evaluation.scores["empirical"]["yes"]
    assert (score.calls, score.precision) == (empirical.sum(), pytest.approx(crowd.gold[empirical].mean()))
    assert score.precision_interval[0] < score.precision < score.precision_interval[1]
    for curve in evaluation.reliability:
        assert np.average(np.abs(np.subtract(curve.predicted, curve.observed)), weights=curve.pairs) < 0.05
    majority = np.sign(crowd.yes - crowd.no)
    first, second = (int(name[1:]) for name in evaluation.attributes[:2])
    assert evaluation.relatedness[0][1] == pytest.approx(majority[:, first] @ majority[:, second] / 710, abs=1e-6)
    assert evaluation.relatedness[0][0] == 0


def test_gold_that_refutes_a_class_can_stop_its_calls(kb, fitted, crowd):
    gold = pd.read_csv(fitted / "gold.csv")
    gold.loc[::5, "label"] = 0
    promised = kb.evaluate(gold).promised
    assert promised["yes"].status.startswith("refuted")
    assert promised["no"].status.startswith("certified")
    before = beliefs(kb, crowd.gold.shape).mu
    kb.fit(gold=gold)
    assert list(kb.refusals()) == ["yes"]
    assert np.allclose(beliefs(kb, crowd.gold.shape).mu, before, atol=0.01)


def test_gold_about_other_things_is_refused(kb):
    with pytest.raises(DataError, match="no gold label"):
        kb.evaluate(pd.DataFrame({"entity": ["x"], "attribute": ["a0"], "label": [1]}))


async def test_as_a_resource_it_scores_with_the_live_posterior(kb, fitted):
    source = YesRate.from_config({"path": "votes.kb"}, fitted)
    await source.start(Resource("votes", source, seconds=0.001, price=1, predicates=["a0", "a1"]))
    before = await source.poll(Request("a0", "e50"))
    kb.vote("e50", "a0", True)
    assert before < await source.poll(Request("a0", "e50")) == kb.belief("e50", "a0").yes_rate
    assert await source.poll(Request("a0", "nobody")) is None
    assert await source.poll(Request(None, "e50")) == {name: kb.belief("e50", name).yes_rate for name in ("a0", "a1")}
    await source.stop()


async def test_a_resource_needs_a_fitted_file(tmp_path):
    YesRateKB(tmp_path / "new.kb", create=True).close()
    for name, message in ("new.kb", "no priors yet"), ("missing.kb", "no knowledge base"):
        source = YesRate(tmp_path / name)
        with pytest.raises(ConfigError, match=message):
            await source.start(Resource("votes", source, seconds=0.001, price=1))
