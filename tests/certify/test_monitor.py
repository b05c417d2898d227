"""Sources that change, and traffic that only looks as if they had."""

import random
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import askworld
from askworld.certify.expected import ExpectedResponses
from askworld.core.answer import OUTSIDE_RANGE
from askworld.testing import recorded_resources
from tests.vendors import Vendors, coverage, model, precisions, queries
from tests.worlds import noisy_world, recording_of

CHANGES = {
    "a new scale": lambda score, _: 100 * score,
    "a smaller scale": lambda score, _: score / 100,
    "a sentinel": lambda score, instance: -1 if random.Random(instance).random() < 0.5 else score,
    "a rubber stamp": lambda *_: 0.93,
    "a stamp on half": lambda score, instance: 0.93 if random.Random(instance).random() < 0.5 else score,
    "no coverage": lambda *_: None,
    "a renamed signal": lambda score, _: {"confidence": score},
    "the opposite": lambda score, _: 1 - score,
}


@pytest.mark.parametrize("change", CHANGES)
async def test_a_gross_change_is_caught_within_fifty_responses(change, caplog):
    vendors = Vendors()
    async with askworld.open(model(), resources=vendors.resources) as world:
        for name in queries(100, "before").instance:
            await world.ask("good", name)
        vendors.broken["fair"], before = CHANGES[change], vendors.calls["fair"]
        for name in queries(200).instance:
            if (answer := await world.ask("good", name)).unavailable:
                break
        assert (world.changed_resources, answer.unavailable) == (["fair"], {"fair": "changed"})
    assert vendors.calls["fair"] - before <= 50
    assert "--discard fair" in caplog.text


def test_a_brief_fault_costs_a_batch_no_answer():
    vendors, table = Vendors(), queries(3000)

    def stuck_for_a_while(score, _):
        return 0.93 if 500 < vendors.calls["dear"] < 560 else score

    vendors.broken["dear"] = stuck_for_a_while
    summary = askworld.batch(model(), table, resources=vendors.resources)
    assert summary.changed == ["dear"]
    assert not [answer for answer in summary.answers if answer.unavailable]
    assert 0.93 not in {poll.scores["good"] for answer in summary.answers for poll in answer.polls if poll.scores}


@pytest.mark.parametrize("change", ["a new scale", "a stamp on half", "the opposite"])
def test_a_batch_releases_no_verdict_that_rested_on_a_changed_resource(change):
    vendors, table = Vendors(), pd.concat([queries(700, "before"), queries(1300, "after")])
    vendors.broken["dear"] = lambda score, instance: CHANGES[change](score, instance) if "after" in instance else score
    summary = askworld.batch(model(), table, resources=vendors.resources, precision=0.95)
    used = [a.instance for a in summary.answers if any(p.resource == "dear" and p.status == "ok" for p in a.polls)]
    assert used and not [name for name in used if "after" in name]
    assert min(precisions(summary.answers[700:])) > 0.94
    assert coverage(summary.answers[700:]) > 0.35
    assert ("dear" in summary.changed, summary.spent) == (True, vendors.bill)
    assert summary.answers[-1].unavailable == {"dear": "changed"}
    assert "--discard dear" in str(summary)


def test_a_batch_stops_when_nothing_is_left_to_answer_and_keeps_nothing_doubtful(tmp_path):
    vendors, table, output = Vendors(), queries(600), tmp_path / "answers.jsonl"
    vendors.broken = dict.fromkeys(["cheap", "fair", "dear"], CHANGES["a rubber stamp"])
    with pytest.raises(askworld.AskWorldError, match="has changed since it was recorded"):
        askworld.batch(model(), table, output, resources=vendors.resources)
    vendors.broken.clear()
    assert askworld.batch(model(), table, output, resources=vendors.resources).unknown == 0
    assert 0.93 not in {poll["scores"]["good"] for polls in pd.read_json(output, lines=True).polls for poll in polls}


async def test_a_resource_is_probed_and_taken_back():
    vendors = Vendors()
    async with askworld.open(model(), resources=vendors.resources) as world:
        vendors.broken["fair"] = CHANGES["a rubber stamp"]
        answers = [answer async for answer in world.ask_many(queries(1000), at_once=10)]
        assert world.changed_resources == ["fair"]
        assert 20 < vendors.calls["fair"] < 150
        assert min(precisions(answers)) > 0.9
        vendors.broken.clear()
        answers = [answer async for answer in world.ask_many(queries(3000, "mended"))]
        assert (world.changed_resources, answers[-1].unavailable) == ([], None)


def copies():
    table = queries(300).loc[lambda each: each.index.repeat(8)].reset_index(drop=True)
    return table.assign(instance=table.instance + "#" + table.index.astype(str))


@pytest.mark.parametrize("budget", [{}, {"max_spend": 1}, {"mean_spend": 3}, {"precision": 0.9, "concurrency": 1}])
@pytest.mark.parametrize(
    "table",
    [
        lambda: queries(1500, rate=0.02),
        lambda: queries(1500, rate=0.98, predicate="rare"),
        lambda: queries(1500).sort_values("label"),
        lambda: pd.concat([queries(3)] * 500),
        copies,
    ],
)
def test_unchanged_sources_raise_no_alarm(table, budget):
    summary = askworld.batch(model(), table(), resources=Vendors().resources, **budget)
    assert (summary.changed, summary.unknown < summary.rows) == ([], True)


async def test_a_score_out_of_range_is_no_evidence_at_once():
    vendors = Vendors()
    vendors.broken["cheap"] = lambda *_: -1
    async with askworld.open(model(), resources=vendors.resources) as world:
        answer = await world.ask("good", "t-1", max_spend=1)
    assert (answer.verdict, answer.polls[0].error, answer.polls[0].scores) == ("unknown", OUTSIDE_RANGE, {"good": -1})


def test_a_replay_notices_a_change_too():
    recording = noisy_world(2000)
    trained, later = askworld.train(recording, "fan-out"), replace(recording, scores=recording.scores.copy())
    later.scores[600:, 3] = 1.5
    table = pd.DataFrame({"instance": recording.instances, "predicate": "good"})
    summary = askworld.batch(trained, table, replay=later)
    assert summary.changed == ["strong"]
    assert {p.status for a in summary.answers[600:] for p in a.polls if p.resource == "strong"} == {"error"}
    assert summary.spent == pytest.approx(sum(answer.spent for answer in summary.answers))


@pytest.mark.parametrize("change", ["a new scale", "a sentinel", "a rubber stamp"])
def test_a_version_1_model_notices_what_its_integrator_can_show(change):
    old = replace(model(), expected=ExpectedResponses.from_version_1(model().policy.state(), model().catalog))
    vendors = Vendors()
    assert askworld.batch(old, queries(1000, rate=0.05), resources=vendors.resources).changed == []
    vendors.broken["fair"] = CHANGES[change]
    assert askworld.batch(old, queries(1000), resources=vendors.resources).changed == ["fair"]
    assert np.isfinite(old.expected.ranges.low).all()


def test_probes_of_two_resources_on_a_new_scale_are_not_paid_for_again_and_again():
    vendors = Vendors()
    vendors.broken = dict.fromkeys(["cheap", "fair"], CHANGES["a new scale"])
    summary = askworld.batch(model(), queries(300), resources=vendors.resources, total_spend=30_000)
    assert (summary.changed, summary.unknown) == (["cheap", "fair"], 0)
    assert vendors.calls["dear"] <= 2 * 300


async def test_a_probe_that_is_out_of_range_costs_no_verdict():
    vendors = Vendors()
    vendors.broken["cheap"] = CHANGES["a new scale"]
    async with askworld.open(model(), resources=vendors.resources) as world:
        answers = [await world.ask("good", name) for name in queries(200).instance][50:]
    assert any(poll.error == OUTSIDE_RANGE for answer in answers for poll in answer.polls)
    assert coverage(answers) == 1


def test_repeated_queries_do_not_vouch_for_a_resource():
    vendors, later = Vendors(), queries(150, "after")
    table = pd.concat([queries(300, "before"), later.loc[later.index.repeat(30)]])
    vendors.broken["fair"] = lambda score, instance: (
        CHANGES["a stamp on half"](score, instance) if "after" in instance else score
    )
    summary = askworld.batch(model(), table, resources=vendors.resources)
    assert summary.changed == ["fair"]
    assert not any(p.resource == "fair" and p.status == "ok" for a in summary.answers[300:] for p in a.polls)


def test_a_resource_of_one_predicate_is_checked_when_each_instance_is_asked_about_another_first(tmp_path):
    def about_both(table):
        return table.drop(columns="predicate").merge(pd.DataFrame({"predicate": ["good", "fine"]}), "cross")

    vendors = Vendors()
    _, fair, dear = vendors.resources
    resources = [replace(fair, predicates=["good"]), replace(dear, predicates=["fine"])]
    askworld.record(about_both(queries(400, "l")), tmp_path, resources=resources)
    vendors.broken["dear"] = CHANGES["a rubber stamp"]
    with askworld.open(askworld.train(tmp_path, "fan-out"), resources=resources) as world:
        list(world.ask_many(about_both(queries(100))))
        assert world.changed_resources == ["dear"]


@pytest.mark.parametrize(("first", "blamed"), [(0, ["dear"]), (1, ["dear", "fair"])])
def test_signals_that_turn_round_together_do_not_put_the_blame_on_others(first, blamed, tmp_path):
    def with_two_signals(resource):
        async def poll(predicate, instance):
            scores = {signal: await one(predicate, instance + signal) for signal in "xy"}
            return {signal: 1 - score for signal, score in scores.items()} if resource.name in turned else scores

        one = Vendors()._source(resource.name)
        return askworld.Resource(resource.name, poll, seconds=0.005, price=resource.price, cross_predicate=False)

    turned, resources = [], [with_two_signals(resource) for resource in Vendors().resources[first:]]
    askworld.record(queries(700, "l"), tmp_path, resources=resources)
    with askworld.open(askworld.train(tmp_path), resources=resources) as world:
        turned.append("dear")
        answers = list(world.ask_many(queries(1500), precision=0.9, mean_spend=1000))[750:]
        assert sorted(world.changed_resources) == blamed
    assert sum(answer.verdict == ("no" if answer.instance[0] == "t" else "yes") for answer in answers) < 40


def flag_beside(gaps, truth, stuck_from=None):
    """A recording of a 0/1 source that is nearly always right, and of weak ones."""
    rng = np.random.default_rng(len(truth))
    scores = {"flag": 1.0 * (truth == (rng.random(len(truth)) < 0.97))}
    scores["flag"][stuck_from or len(truth) :] = 1
    weak = {f"weak{number}": gap * truth + rng.normal(size=len(truth)) for number, gap in enumerate(gaps)}
    return recording_of(truth, scores | weak)


def replayed_with_flag(gaps, truth, stuck_from=None):
    trained = askworld.train(flag_beside(gaps, np.arange(3000) % 2 == 0), "fan-out")
    later = flag_beside(gaps, truth, stuck_from)
    table = pd.DataFrame({"instance": later.instances, "predicate": "good"})
    return askworld.batch(trained, table, replay=later, precision=0.9)


@pytest.mark.parametrize("gaps", [(0.8, 0.8, 0.8), (1.0, 1.2)])
def test_a_flag_that_sticks_is_not_excused_by_a_base_rate_that_weak_sources_deny(gaps):
    truth = np.random.default_rng(0).random(2500) < 0.5
    summary = replayed_with_flag(gaps, truth, stuck_from=500)
    called = truth[[answer.verdict == "yes" for answer in summary.answers]]
    assert "flag" in summary.changed
    assert len(called) > 200 and called.mean() > 0.88


async def test_a_stuck_flag_is_not_taken_back_when_its_only_witness_was_set_aside_with_it():
    trained = askworld.train(flag_beside([1.0], np.arange(3000) % 2 == 0), "fan-out")
    later = flag_beside([1.0], np.random.default_rng(0).random(2500) < 0.5, stuck_from=1)
    async with askworld.open(trained, resources=recorded_resources(later, delays=False)) as world:
        answers = [await world.ask("good", name) for name in later.instances]
    assert all((answer.unavailable or {}).get("flag") == "changed" for answer in answers[500:])


@pytest.mark.parametrize("run", [25, 60, 200, 1000])
def test_a_flag_that_follows_a_moving_base_rate_raises_no_alarm(run):
    rate = np.where(np.arange(4000) // run % 2, 0.98, 0.02)
    assert replayed_with_flag((1.0, 1.2, 2.0), np.random.default_rng(0).random(4000) < rate).changed == []


async def test_a_mended_resource_stays_out_while_rows_are_asked_again():
    """Or one that fits only now and then could keep a batch asking for ever."""
    vendors = Vendors()
    async with askworld.open(model(), resources=vendors.resources) as world:
        for tag, broken, meanwhile, changed in [
            ("broken", {"fair": CHANGES["a rubber stamp"]}, nullcontext, ["fair"]),
            ("asked again", {}, world.steering.monitor.taking_none_back, ["fair"]),
            ("later", {}, nullcontext, []),
        ]:
            vendors.broken = broken
            with meanwhile():
                for name in queries(800, tag).instance:
                    await world.ask("good", name)
            assert world.changed_resources == changed


def test_a_source_that_thrifty_queries_rest_on_alone_is_still_seen_to_turn_round():
    vendors = Vendors()
    vendors.broken["fair"] = lambda score, _: 1 - score
    summary = askworld.batch(model(), queries(2000), resources=vendors.resources, precision=0.85)
    assert min(precisions(summary.answers)) > 0.82  # 0.85, less the sampling error of these queries
    assert summary.answers[-1].unavailable == {"fair": "changed"}
