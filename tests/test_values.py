"""Choices and open values, from recording to answer."""

import csv
import json
import random
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import askworld
from askworld.core.answer import OUTSIDE_RANGE
from askworld.core.recording import training_labels
from tests.firms import INDUSTRIES, PREDICATES, Firms, are_right, model, queries, recording, said, truth

VALUES = ("industry", "ceo")


def answers_to(table, firms=None, **budget):
    return askworld.batch(model(), table, resources=(firms or Firms()).resources, **budget).answers


@pytest.mark.parametrize("predicate", ["industry", "ceo", "listed"])
def test_one_model_beats_its_dearest_source_for_less_on_every_kind(predicate):
    answers = answers_to(queries(1000, predicates=[predicate]), mean_spend=8)
    assert sum(are_right(answers)) > 935
    assert np.mean([answer.spent for answer in answers]) < 8.8


@pytest.mark.parametrize("predicate", VALUES)
def test_probabilities_are_those_of_being_right(predicate):
    answers = answers_to(queries(2000, predicates=[predicate]), max_spend=4)
    right, stated = np.array(are_right(answers)), np.array([a.probability for a in answers if a.value is not None])
    for part in stated < 0.75, stated >= 0.75:
        assert right[part].mean() == pytest.approx(stated[part].mean(), abs=0.06)


@pytest.mark.parametrize("predicate", VALUES)
def test_a_precision_holds_by_giving_no_doubtful_value(predicate):
    answers = answers_to(queries(2000, predicates=[predicate]), max_spend=4, precision=0.93)
    assert np.mean(are_right(answers)) > 0.915  # less sampling error; with no precision it is under 0.85
    assert 0.3 < len(are_right(answers)) / 2000 < 0.9
    withheld = [answer for answer in answers if answer.value is None]
    assert {answer.verdict for answer in withheld} == {"unknown"} and all(answer.candidates for answer in withheld)


def test_a_precision_holds_when_the_traffic_is_of_the_class_that_sources_mistake(tmp_path):
    def guess(skill):
        def source(predicate, firm):
            luck, answer = random.Random(f"{skill}{firm}"), truth(predicate, firm)
            if answer == "Mining" and random.Random(firm).random() < 0.25:
                return "Energy"
            return answer if luck.random() < skill else luck.choice(INDUSTRIES)

        return source

    resources = [askworld.Resource(str(skill), guess(skill), seconds=0.001, price=1) for skill in (0.9, 0.95)]
    askworld.record(queries(1500, "l", ["industry"]), tmp_path, resources=resources, predicates=PREDICATES)
    trained, table = askworld.train(tmp_path), queries(3000, predicates=["industry"])
    for traffic, coverage in (table[:800], 0.8), (table[table.label == "Mining"], 0.5):
        right = are_right(askworld.batch(trained, traffic, resources=resources, precision=0.88).answers)
        assert np.mean(right) > 0.88 and len(right) > coverage * len(traffic)


def test_any_of_a_thousand_choices_can_be_the_answer_even_one_that_no_label_has(tmp_path):
    choices = [f"class {number}" for number in range(1000)]

    def source(skill):
        def poll(predicate, number):
            luck = random.Random(f"{skill}{number}")
            return choices[int(number)] if luck.random() < skill else luck.choice([*choices, "other"])

        return askworld.Resource(str(skill), poll, seconds=0.001, price=1)

    resources, table = [source(0.7), source(0.8), source(0.9)], pd.DataFrame({"label": choices, "predicate": "class"})
    table["instance"] = table.index.astype(str)
    askworld.record(table[:200], tmp_path, resources=resources, predicates={"class": choices})
    answers = askworld.batch(askworld.train(tmp_path), table[700:], resources=resources).answers
    assert np.mean([answer.value for answer in answers] == table.label[700:]) > 0.94


def test_a_precision_that_cannot_be_certified_spends_nothing():
    with pytest.raises(askworld.QueryError, match=r"0\.9999 for values"):
        answers_to(queries(10, predicates=["ceo"]), firms := Firms(), precision=0.9999)
    assert not firms.calls


def test_when_all_sources_differ_none_of_them_is_likely():
    firms = Firms()
    firms.broken = {name: lambda *_, name=name: askworld.Proposal(name, 0.3) for name in ("fair", "dear")}
    with askworld.open(model(), resources=firms.resources) as world:
        answer = world.ask("ceo", "x", precision=0.9)
    assert answer.value is None and sum(probability for _, probability in answer.candidates) < 0.95


def test_a_choice_is_spelt_as_declared_and_an_open_value_as_a_source_wrote_it():
    for answer in answers_to(queries(40, predicates=VALUES), max_spend=1):
        written = said("cheap", answer.predicate, answer.instance)
        assert answer.value == (written.title() if answer.predicate == "industry" else written)
        assert (answer.verdict, answer.candidates[0]) == ("answered", (answer.value, answer.probability))


def test_a_replay_answers_as_live_sources_do():
    table = queries(300, "l")
    live, replayed = answers_to(table, concurrency=1), askworld.batch(model(), table, replay=recording(), concurrency=1)
    assert np.mean([one.value == other.value for one, other in zip(live, replayed.answers, strict=True)]) > 0.98
    for answer in replayed.answers[::3]:
        for poll in answer.polls:
            opinion = said(poll.resource, "industry", answer.instance)
            expected = askworld.Proposal(opinion) if isinstance(opinion, str) else opinion
            assert poll.scores == ({"industry": [expected]} if expected else {})


def test_a_saved_model_answers_alike_and_holds_no_open_value(tmp_path):
    model().save(tmp_path / "model")
    table = queries(90, "l")
    before, after = (askworld.batch(each, table, replay=recording()).answers for each in (model(), tmp_path / "model"))
    assert before == after
    with zipfile.ZipFile(tmp_path / "model") as archive:
        stored = b"".join(map(archive.read, archive.namelist()))
    code = model().catalog.code("ceo", truth("ceo", "l1"))
    assert not any(part in stored for part in (b"Zo\\u", b"Someone", b"%d" % code, code.to_bytes(8, "little")))


def test_a_written_recording_reads_back(tmp_path):
    askworld.write_recording(first := askworld.read_recording(recording()), tmp_path)
    second, rows = askworld.read_recording(tmp_path), first.labels.instance
    assert first.catalog.features == second.catalog.features and first.catalog.questions == second.catalog.questions
    assert (first.label_codes == second.label_codes).all()
    assert (first.value_codes(rows) == second.value_codes(second.labels.instance)).all()


def test_proposed_text_stays_text_in_every_output(tmp_path):
    firms, text = Firms(), '=HYPERLINK("x"),\n\x1b[2J\u2028'
    firms.broken["cheap"] = lambda *_: text
    for name in "answers.csv", "answers.jsonl":
        askworld.batch(model(), queries(1, predicates=["ceo"]), tmp_path / name, resources=firms.resources, max_spend=1)
    with (tmp_path / "answers.csv").open(newline="", encoding="utf-8-sig") as stream:
        (row,) = csv.DictReader(stream)
    assert (row["value"], json.loads(row["candidates"])[0][0]) == (f"'{text}", text)
    (line,) = (tmp_path / "answers.jsonl").read_text().splitlines()
    assert json.loads(line)["value"] == text


def test_a_value_that_is_no_choice_is_no_evidence():
    firms = Firms()
    firms.broken["cheap"] = lambda *_: "quota reached"
    (answer,) = answers_to(queries(1), firms)
    assert [poll.error for poll in answer.polls if poll.resource == "cheap"] == [OUTSIDE_RANGE]
    assert answer.value in INDUSTRIES


def shuffled(opinion, predicate, firm):
    other = truth(predicate, firm + "other")
    return opinion and (other if isinstance(opinion, str) else askworld.Proposal(other, opinion.confidence))


@pytest.mark.parametrize("predicate", VALUES)
@pytest.mark.parametrize(
    ("vendor", "change"),
    [
        ("cheap", shuffled),
        ("fair", shuffled),
        ("cheap", lambda *_: "Retail"),
        ("fair", lambda *_: None),
        ("fair", lambda opinion, *_: opinion and askworld.Proposal(opinion.value, 100 * opinion.confidence)),
    ],
)
def test_a_changed_source_of_values_is_set_aside_and_the_precision_holds(predicate, vendor, change):
    firms, table = Firms(), pd.concat([queries(300, "before", [predicate]), queries(900, "after", [predicate])])
    firms.broken[vendor] = lambda opinion, *query: change(opinion, *query) if "after" in query[1] else opinion
    summary = askworld.batch(model(), table, resources=firms.resources, precision=0.95)
    assert summary.answers[-1].unavailable == {vendor: "changed"}
    assert np.mean(right := are_right(summary.answers[300:])) > 0.93 and len(right) > 450  # 0.95, less sampling error


def test_a_stuck_open_value_is_noticed_with_no_other_source_to_deny_it():
    firms = Firms()
    firms.broken["cheap"] = lambda *_: "Service unavailable"
    with askworld.open(model(), resources=firms.resources) as world:
        for firm in range(48):
            world.ask("ceo", str(firm), max_spend=1)
        assert world.changed_resources == ["cheap"]


@pytest.mark.parametrize("budget", [{}, {"max_spend": 4}, {"mean_spend": 3}, {"precision": 0.9, "concurrency": 1}])
def test_unchanged_sources_of_values_raise_no_alarm_even_in_a_sorted_table(budget):
    table = queries(3000).sort_values(["predicate", "label"], key=lambda column: column.astype(str))
    assert askworld.batch(model(), table, resources=Firms().resources, **budget).changed == []


def test_an_agent_that_knows_only_yes_and_no_refuses_by_name():
    with pytest.raises(askworld.ModelError, match="'pql' knows only yes/no, and so cannot answer ceo, industry"):
        askworld.train(recording(), "pql")


def test_other_choices_than_the_models_are_refused():
    with pytest.raises(askworld.ConfigError, match="'industry' took other answers"):
        askworld.open(model(), resources=Firms().resources, predicates={"industry": [*INDUSTRIES, "Media"]})


def test_labels_of_only_one_choice_are_refused(tmp_path):
    labels = queries(60, predicates=["industry"]).query("label == 'Retail'")
    askworld.record(labels, tmp_path, resources=Firms().resources, predicates=PREDICATES)
    with pytest.raises(askworld.DataError, match="every training label of 'industry' is 'Retail'"):
        askworld.train(tmp_path)


def test_a_label_outside_the_choices_names_its_line(tmp_path):
    (tmp_path / "labels.csv").write_text("instance,predicate,label\na,industry, retail\nb,industry,Sofware\n")
    with pytest.raises(askworld.DataError, match=r"line 3: .*'Sofware'; did you mean 'Software'"):
        askworld.record(tmp_path / "labels.csv", tmp_path / "out", resources=Firms().resources, predicates=PREDICATES)
    assert not (tmp_path / "out").exists()


def test_a_recording_without_values_replays_them_as_unknown(tmp_path):
    askworld.record(queries(20, predicates=["listed"]), tmp_path, resources=Firms().resources)
    answers = askworld.batch(model(), queries(3), replay=tmp_path).answers
    assert [answer.value is None for answer in answers] == [True, True, False]


def test_values_that_the_recording_does_not_declare_are_not_replayed():
    tables = {name: recording() / f"{name}.csv" for name in ("resources", "responses")}
    undeclared = askworld.read_recording(tables | {"labels": queries(9, "l", ["listed"])})
    with pytest.raises(askworld.DataError, match=r"'ceo' takes a value in the model, but .*predicates\.csv"):
        undeclared.aligned(model().catalog)


@pytest.mark.parametrize(
    ("said", "warning"),
    [
        (lambda *_: None, "no resource proposed a value for 'ceo'"),
        (lambda _, predicate, firm: f"Dr {truth(predicate, firm)}", "no value proposed for 'ceo' is the same as"),
        (lambda opinion, *_: opinion, "of 'industry' have no training label, so they may never be answered: Media"),
    ],
)
def test_training_warns_of_values_that_it_cannot_learn(tmp_path, caplog, said, warning):
    firms = Firms()
    firms.broken["cheap"] = said
    predicates = PREDICATES | {"industry": [*INDUSTRIES, "Media"]}
    askworld.record(queries(90), tmp_path, resources=firms.resources[:1], predicates=predicates)
    training_labels(askworld.read_recording(tmp_path))
    assert warning in caplog.text


def test_sound_labels_bring_no_warning(caplog):
    training_labels(askworld.read_recording(recording()))
    assert not caplog.text


def test_the_users_own_function_says_what_is_the_same(tmp_path):
    def formal(predicate, firm):
        return f"Dr {truth('ceo', firm)}" if random.Random(firm).random() < 0.8 else "Dr Nobody"

    predicates = {"ceo": askworld.Question("any", lambda name: name.casefold().removeprefix("dr "))}
    resources = [Firms().resources[0], replace(Firms().resources[0], name="formal", source=formal)]
    askworld.record(queries(200, predicates=["ceo"]), tmp_path, resources=resources, predicates=predicates)
    askworld.train(tmp_path).save(tmp_path / "model")
    with pytest.raises(askworld.ConfigError, match="declare it as `same`"):
        askworld.open(tmp_path / "model", resources=resources)
    table = queries(100, "new", ["ceo"])
    answers = askworld.batch(tmp_path / "model", table, resources=resources, predicates=predicates).answers
    assert np.mean([answer.probability > 0.9 and answer.instance in answer.value.lower() for answer in answers]) > 0.4
