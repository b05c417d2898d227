"""`match` on simulated vendors, live and replayed."""

import csv
import json
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import askworld
from askworld import Proposal, Resource
from askworld.jobs import outages
from askworld.jobs.match import job, shuffling
from tests.vendors import failing

CLASSES = ["Retail", "Software", "Energy", "Mining", "Farming", "Banking", "Media", "Travel"]
PREDICATES = {"industry": CLASSES, "ceo": "any"}
PRICES = {"small": 1, "noise": 1, "large": 20}


def trusted(predicate, instance):
    luck = random.Random(predicate + instance.partition("#")[0])
    return {"industry": luck.choice(CLASSES), "ceo": f"Zoë {luck.random():.5f}", "listed": luck.random() < 0.4}[
        predicate
    ]


def opinion(name, predicate, instance):
    """`small` is right as often as its confidence says, and writes in capitals. `noise` knows nothing."""
    if name == "large":
        return trusted(predicate, instance)
    luck = random.Random(name + predicate + instance.partition("#")[0])
    confidence = luck.betavariate(3, 0.6)
    answer = trusted(predicate, instance if name == "small" and luck.random() < confidence else f"{luck.random()}")
    return (
        0.5 + (confidence if answer else -confidence) / 2
        if predicate == "listed"
        else Proposal(answer.upper(), confidence)
    )


class Sources:
    def __init__(self, names=PRICES):
        self.calls, self.broken = Counter(), {}
        self.resources = [Resource(name, self._source(name), seconds=0.01, price=PRICES[name]) for name in names]

    def _source(self, name):
        async def poll(predicate, instance):
            self.calls[name, predicate, instance] += 1
            return self.broken.get(name, lambda said, _: said)(opinion(name, predicate, instance), instance)

        return poll

    @property
    def bill(self):
        return sum(PRICES[name] * count for (name, *_), count in self.calls.items())

    def match(self, queries, output=None, **options):
        options = {"reference": "large", "agreement": 0.9, "predicates": PREDICATES} | options
        return askworld.match(queries, output, resources=self.resources, **options)


def table(rows, predicates=("industry",)):
    return pd.DataFrame(
        {
            "instance": [f"i{n}" for n in range(rows)],
            "predicate": [predicates[n % len(predicates)] for n in range(rows)],
        }
    )


def agreement(answers, said=trusted):
    return sum(str(a.value).casefold() == str(said(a.predicate, a.instance)).casefold() for a in answers) / len(answers)


def read(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(outages, "PAUSES", (0, 0.01, 0.01))


@pytest.mark.parametrize("predicates", [["industry"], ["ceo"], ["listed"], ["industry", "ceo", "listed"]])
def test_every_kind_of_question_is_matched_for_far_less_and_every_call_is_shown(predicates):
    sources, queries = Sources(), table(3000, predicates)
    summary = sources.match(queries)
    assert [answer.instance for answer in summary.answers] == list(queries.instance)
    assert agreement(summary.answers) >= 0.895
    assert summary.agreement >= 0.9
    assert summary.route == ["small"]
    assert summary.spent == sources.bill == sum(answer.spent for answer in summary.answers)
    assert summary.spent < 0.45 * summary.reference_bill == 0.45 * 20 * 3000
    assert Counter((p.resource, p.predicate, a.instance) for a in summary.answers for p in a.polls) == sources.calls
    assert max(sources.calls.values()) == 1
    unchecked = [a for a in summary.answers if all(poll.resource != "large" for poll in a.polls)]
    stated = [max(a.probability, 1 - a.probability) if a.predicate == "listed" else a.probability for a in unchecked]
    assert sum(stated) / len(stated) == pytest.approx(agreement(unchecked), abs=0.06)
    assert {a.value for a in summary.answers if a.predicate == "industry"} <= set(CLASSES)


@pytest.mark.parametrize(
    ("rows", "names"), [(1, PRICES), (20, PRICES), (200, PRICES), (2000, ["noise", "large"]), (300, ["large"])]
)
@pytest.mark.parametrize("predicate", ["ceo", "listed"])
def test_a_small_table_or_a_useless_source_costs_little_more_than_the_reference(rows, names, predicate):
    summary = Sources(names).match(table(rows, [predicate]), agreement=0.95)
    assert summary.spent <= 1.06 * 20 * rows
    assert agreement(summary.answers) >= 0.94


def test_a_source_is_found_cheap_though_it_declares_the_same_ceiling_as_the_reference():
    def billed(name):
        async def poll(predicate, instance):
            return askworld.Priced(opinion(name, predicate, instance), PRICES[name])

        return Resource(name, poll, seconds=0.01, price=100)

    resources = [billed("small"), billed("large")]
    summary = askworld.match(table(1500), resources=resources, reference="large", agreement=0.9, predicates=PREDICATES)
    assert summary.route == ["small"]
    assert summary.spent < 0.6 * 20 * 1500


def test_a_value_with_no_confidence_is_as_sure_as_one_with_a_confidence_of_1():
    def bill(sure):
        sources = Sources(["small", "large"])
        sources.broken["small"] = lambda said, _: Proposal(said.value, sure) if said.confidence > 0.9 else said
        return sources.match(table(1000)).spent

    assert bill(None) == bill(1.0) < 0.6 * 20 * 1000


def test_a_table_in_many_parts_keeps_its_order_and_its_promise_when_a_source_goes_bad(monkeypatch):
    monkeypatch.setattr(shuffling, "PART_ROWS", 1000)
    sources, queries = Sources(), table(5000, ["ceo", "industry"])
    queries = queries.iloc[sorted(range(5000), key=lambda n: trusted(queries.predicate[n], queries.instance[n]))]
    sources.broken["small"] = lambda said, _: Proposal("Retail", said.confidence) if len(sources.calls) > 3500 else said
    summary = sources.match(queries)
    assert [answer.instance for answer in summary.answers] == list(queries.instance)
    assert agreement(summary.answers) >= 0.895
    assert summary.spent < 0.85 * summary.reference_bill


def test_a_source_with_its_own_names_for_the_classes_is_translated():
    sources = Sources()
    sources.broken["small"] = lambda said, _: Proposal(f"code {said.value[::-1]}", said.confidence)
    summary = sources.match(table(3000))
    assert summary.spent < 0.5 * summary.reference_bill
    assert {answer.value for answer in summary.answers} == set(CLASSES)


def test_no_opinion_is_matched_like_any_answer():
    def said(predicate, instance):
        return None if int(instance[1:]) % 3 == 0 else trusted(predicate, instance)

    sources = Sources()
    sources.broken["large"] = sources.broken["small"] = lambda own, instance: said("ceo", instance) and own
    summary = sources.match(table(3000, ["ceo"]))
    assert agreement(summary.answers, said) >= 0.895
    assert summary.unknown == pytest.approx(1000, abs=30)
    assert summary.spent < 0.4 * summary.reference_bill


def test_a_field_tells_where_a_source_is_good(tmp_path):
    (tmp_path / "askworld.toml").write_text('[resources.region]\nkind = "field"\nfield = "region"\n')
    sources, queries = Sources(), table(3000, ["ceo"]).assign(region=["north", "south"] * 1500)
    sources.resources += askworld.read_config(tmp_path / "askworld.toml")
    sources.broken["small"] = lambda _, instance: trusted("ceo", instance + "x" * (int(instance[1:]) % 2))
    summary = sources.match(queries, agreement=0.98)
    assert set(summary.route) == {"region", "small"}
    assert summary.spent < 0.65 * summary.reference_bill


def test_identical_rows_are_bought_once_and_share_the_references_answer():
    sources, queries = Sources(), pd.concat([table(800)] * 3)
    summary = sources.match(queries)
    assert max(sources.calls.values()) == 1
    asked = {instance for name, _, instance in sources.calls if name == "large"}
    assert agreement([answer for answer in summary.answers if answer.instance in asked]) == 1


def test_the_references_own_bill_counts_identical_rows_once(monkeypatch):
    monkeypatch.setattr(shuffling, "PART_ROWS", 500)
    assert Sources().match(pd.concat([table(100)] * 10)).reference_bill == 20 * 100


def test_a_model_learns_real_prices_from_rows_that_shared_a_call(tmp_path, monkeypatch):
    def train(sample, seed):
        assert not pd.read_csv(sample / "polls.csv").price.eq(0).any()
        raise askworld.DataError("checked")

    monkeypatch.setattr(job, "train", train)
    assert "checked" in Sources().match(pd.concat([table(200)] * 3), save_model=tmp_path / "model.askworld").note


def test_a_usual_value_is_still_given_after_a_part_in_which_nobody_said_it(monkeypatch):
    monkeypatch.setattr(shuffling, "PART_ROWS", 800)
    sources, queries = Sources(["small", "large"]), table(4000, ["ceo", *["listed"] * 49])
    sources.broken["large"] = lambda said, instance: said if int(instance[1:]) % 50 else "Ann"
    sources.broken["small"] = lambda said, instance: said if int(instance[1:]) % 50 else None
    answers = sources.match(queries, agreement=0.8, seed=2).answers
    assert {answer.value for answer in answers if answer.predicate == "ceo"} == {"Ann"}


def test_an_output_that_was_deleted_is_written_again_for_nothing(tmp_path):
    sources, output = Sources(), tmp_path / "answers.csv"
    first, written = sources.match(table(600), output), output.read_bytes()
    output.unlink()
    assert sources.match(table(600), output) == first
    assert output.read_bytes() == written
    assert sources.bill == first.spent


def test_a_quota_that_is_used_up_is_named_and_not_taken_for_the_cap(tmp_path):
    sources = Sources(["small"])
    sources.resources.append(Resource("large", trusted, seconds=0.01, price=20, rate_limit=16, rate_period=86_400))
    with pytest.raises(askworld.AskWorldError, match="'large' takes no more calls"):
        sources.match(table(500), tmp_path / "answers.csv")


def test_a_cap_that_is_too_low_is_told_early_and_a_higher_one_goes_on(tmp_path):
    sources, queries, output = Sources(), table(4000), tmp_path / "answers.jsonl"
    with pytest.raises(askworld.AskWorldError, match=r"stopped early: an agreement of 0\.9 will cost about"):
        sources.match(queries, output, total_spend=8000)
    assert sources.bill < 4000
    assert not output.read_bytes()
    summary = sources.match(queries, output, total_spend=40_000)
    assert summary.spent == sources.bill == Sources().match(queries).spent


def test_a_cap_is_never_passed(tmp_path):
    needed, sources = Sources().match(table(1000)).spent, Sources()
    for cap in 10, needed - 30:
        with pytest.raises(askworld.AskWorldError, match="total spend"):
            sources.match(table(1000), tmp_path / "answers.csv", total_spend=cap)
        assert sources.bill <= cap
    assert sources.match(table(1000), tmp_path / "answers.csv", total_spend=needed).spent == sources.bill == needed


def test_running_it_again_is_free_and_a_higher_agreement_pays_only_for_more(tmp_path):
    sources, output = Sources(), tmp_path / "answers.jsonl"
    first = sources.match(table(1500), output)
    written = output.read_bytes()
    assert sources.match(table(1500), output).spent == first.spent == sources.bill
    assert output.read_bytes() == written
    stricter = sources.match(table(1500), output, agreement=0.98)
    assert stricter.agreement >= 0.98
    assert max(sources.calls.values()) == 1
    assert stricter.spent == sources.bill == sum(row["spent"] for row in read(output)) > first.spent
    with pytest.raises(askworld.DataError, match="different table of queries"):
        sources.match(table(1499), output)


@pytest.mark.parametrize("name", ["small", "large"])
def test_an_outage_stops_the_match_and_loses_no_row(tmp_path, name):
    sources, output = Sources(), tmp_path / "answers.jsonl"
    sources.broken[name] = lambda said, _: failing("down")() if len(sources.calls) > 700 else said
    with pytest.raises(askworld.AskWorldError, match=f"resource '{name}' is failing \\(down\\)") as stop:
        sources.match(table(2000), output)
    assert ("--without" in str(stop.value)) == (name == "small")
    del sources.broken[name]
    summary = sources.match(table(2000), output)
    assert summary.unknown == 0
    assert summary.spent == sources.bill == sum(row["spent"] for row in read(output))
    assert summary.spent < 0.55 * summary.reference_bill


def test_a_source_that_never_works_can_be_left_out(tmp_path):
    sources, output = Sources(), tmp_path / "answers.jsonl"
    sources.broken["noise"] = failing("bad key")
    with pytest.raises(askworld.AskWorldError, match="--without noise"):
        sources.match(table(2000), output)
    assert sources.bill < 2500
    summary = sources.match(table(2000), output, without=["noise"])
    assert summary.spent == sources.bill == sum(row["spent"] for row in read(output))


@pytest.mark.parametrize("error", [askworld.RequestError, askworld.PollError])
def test_rows_that_a_resource_cannot_answer_do_not_stop_the_others(error):
    def fussy(said, instance):
        if instance.endswith("07"):
            raise error("too long")
        return said

    sources = Sources()
    sources.broken = {"small": fussy, "large": fussy}
    summary = sources.match(table(1500))
    assert all(answer.instance.endswith("07") for answer in summary.answers if answer.verdict == "unknown")
    assert summary.failed_polls["large"] >= summary.unknown == summary.left_out > 0
    assert f"That leaves out {summary.unknown} " in str(summary)
    assert agreement(summary.answers) >= 0.885


def test_a_saved_model_answers_new_queries_at_a_precision_that_is_agreement(tmp_path, caplog):
    sources = Sources()
    summary = sources.match(table(3000, ["industry", "listed"]), save_model=tmp_path / "model.askworld")
    assert summary.spent == sources.bill == sum(answer.spent for answer in summary.answers)
    new = table(4000, ["industry", "listed"])[3000:]
    later = askworld.batch(tmp_path / "model.askworld", new, resources=sources.resources, precision=0.9, mean_spend=8)
    assert "agreement with 'large'" in caplog.text
    given = [answer for answer in later.answers if answer.verdict != "unknown"]
    assert len(given) > 700
    assert agreement(given) >= 0.9
    assert later.spent < 9 * 1000


def test_a_replay_needs_no_labels_and_decides_as_a_live_match_does(tmp_path, cli):
    sources, queries = Sources(), table(1200, ["industry", "listed"])
    labels = queries.assign(label=list(map(trusted, queries.predicate, queries.instance)))
    askworld.record(labels, tmp_path / "recording", resources=sources.resources, predicates=PREDICATES)
    (tmp_path / "recording" / "labels.csv").unlink()
    queries.to_csv(tmp_path / "queries.csv", index=False)
    options = "--replay", tmp_path / "recording", "--reference", "large", "--agreement", 0.9
    run = cli("match", tmp_path / "queries.csv", "-o", tmp_path / "replayed.jsonl", *options)
    live = Sources().match(queries)
    assert [row["value"] for row in read(tmp_path / "replayed.jsonl")] == [answer.value for answer in live.answers]
    assert str(live) in run.out
    assert "'large' alone would have cost 24,000" in run.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "lage"}, "did you mean 'large'"),
        ({"agreement": 95}, "agreement must be above 0 and below 1"),
        ({"without": ["large"]}, "cannot do without its reference"),
        ({"seed": -1}, "seed must be"),
        ({"timeout": "soon"}, "is not a time"),
        ({"save_model": "nowhere/model.askworld"}, "there is no folder"),
        ({"predicates": {"Industry": CLASSES}}, "Industry"),
    ],
)
def test_a_mistake_is_named_before_anything_is_spent(tmp_path, options, message):
    sources = Sources()
    with pytest.raises(askworld.AskWorldError, match=message):
        sources.match(table(100), tmp_path / "answers.csv", **options)
    assert not sources.calls
    assert not list(tmp_path.iterdir())


def test_a_reference_whose_scores_are_no_answers_is_refused_at_once():
    sources = Sources()
    sources.broken["large"] = lambda said, _: 80.0 * said
    with pytest.raises(askworld.DataError, match="the reference 'large' gave the score 80"):
        sources.match(table(5000, ["listed"]))
    assert sources.bill < 400


SOURCES = """
import os, pathlib, signal
from tests.jobs.match.test_match import opinion

def source(name):
    async def poll(predicate, instance):
        with open("calls", "a") as calls:
            print(name, instance, file=calls)
        if pathlib.Path("kill").exists() and os.path.getsize("calls") > int(pathlib.Path("kill").read_text()):
            os.kill(os.getpid(), signal.SIGKILL)
        return opinion(name, predicate, instance)
    return poll

small, large = source("small"), source("large")
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("matched_sources.py").write_text(SOURCES)
    resource = '[resources.{0}]\nkind = "function"\ntarget = "matched_sources:{0}"\nseconds = 0.01\nprice = {1}\n'
    declared = f"[predicates.industry]\nanswers = {json.dumps(CLASSES)}\n"
    Path("askworld.toml").write_text(declared + resource.format("small", 1) + resource.format("large", 20))
    table(1500).assign(note="=1+1").to_csv("queries.csv", index=False)
    return "match", "queries.csv", "-o", "answers.csv", "--reference", "large"


def test_after_kills_the_same_command_ends_with_the_same_answers_and_pays_once(project, cli):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    for size in 3000, 20_000:
        Path("kill").write_text(str(size))
        assert (
            subprocess.run([sys.executable, "-m", "askworld", *project], env=environment, check=False).returncode == -9
        )
    Path("kill").unlink()
    assert "Earlier runs spent" in cli(*project).out
    calls = Counter(Path("calls").read_text().splitlines())
    assert calls.total() - len(calls) <= 2 * 2 * 16  # those in flight at each kill
    cli(*project[:3], "whole.csv", *project[4:])
    resumed, whole = (pd.read_csv(name).drop(columns="seconds") for name in ("answers.csv", "whole.csv"))
    assert resumed.equals(whole)


def test_a_dry_run_shows_the_prices_and_leaves_nothing(project, cli):
    run = cli(*project, "--dry-run")
    assert "large (reference)" in run.out
    assert "30,000" in run.out
    assert not [*Path().glob("answers*"), *Path().glob("calls")]


def test_bad_rows_keep_their_places_and_other_columns_pass_through(project, cli):
    Path("queries.csv").write_text("instance,predicate,note\ni1,industry,a\n,industry,b\ni3,industry,c\n")
    run = cli(*project)
    assert "1 of the rows could not be asked" in run.err
    with Path("answers.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["value"], row["input_note"]) for row in csv.DictReader(file)]
    assert rows == [(trusted("industry", "i1"), "a"), ("", "b"), (trusted("industry", "i3"), "c")]


class Prompted(askworld.Source):
    def __init__(self, suffix):
        self.suffix = suffix

    async def poll(self, request):
        return trusted("ceo", request.instance) + self.suffix

    def scoring_settings(self):
        return self.suffix


def test_what_an_edited_reference_said_before_is_not_used(tmp_path):
    for suffix in "", " Jr":
        sources, shown = Sources(["small"]), []
        sources.resources.append(Resource("large", Prompted(suffix), seconds=0.01, price=20))
        summary = sources.match(table(300, ["ceo"]), tmp_path / "a.jsonl", confirm=lambda p, s=shown: not s.append(p))
    assert "large have changed" in str(shown[0])
    assert all(row["value"].endswith(" Jr") for row in read(tmp_path / "a.jsonl"))
    assert summary.spent == sum(row["spent"] for row in read(tmp_path / "a.jsonl"))
