import pandas as pd
import pytest

import askworld

FACTS = [(f"City{n}", f"Land{n % 9}") for n in range(60)] + [("City0", f"Land{n}") for n in range(1, 9)]


def labels(facts, name="{}/{}"):
    rows = [{"instance": name.format(*fact), "subject": fact[0], "object": fact[1]} for fact in facts]
    return pd.DataFrame(rows).assign(predicate="lies_in", label=True, code=lambda table: table["object"].str[-1])


def record(table, folder, seen):
    async def atlas(predicate, instance, fields):
        seen[instance] = dict(fields)
        return (fields["subject"], fields["object"]) in FACTS

    resources = [askworld.Resource("atlas", atlas, seconds=0.001, price=1)]
    return askworld.record(table, folder, resources=resources, draw_negatives=True)


def test_one_relation_gets_swapped_objects_that_are_never_facts(tmp_path):
    record(labels(FACTS), tmp_path / "one", seen := {})
    recording = askworld.read_recording(tmp_path / "one")
    assert len(recording.drawn) == len(FACTS) == (~recording.labels.truth).sum()
    for name, _ in recording.drawn:
        subject, other = name.split("/")
        assert seen[name] == {"subject": subject, "object": other, "code": other[-1]}
        assert (subject, other) not in FACTS
    assert record(labels(FACTS), tmp_path / "one", seen).answered == 0
    askworld.write_recording(recording, tmp_path / "two")
    assert askworld.read_recording(tmp_path / "two").drawn == recording.drawn


def test_a_relation_that_runs_out_of_swaps_draws_no_more_next_time(tmp_path):
    table = labels([("a", "x"), ("a", "y"), ("b", "x")])
    assert [record(table, tmp_path, {}).answered for _ in range(2)] == [4, 0]


@pytest.mark.parametrize("name", ["{}/{}", "{} lies in {}"])
def test_a_fact_that_is_given_later_replaces_the_drawn_negative(tmp_path, name):
    record(labels(FACTS), tmp_path, {})
    wrong = min(askworld.read_recording(tmp_path).drawn)
    record(labels([wrong[0].split("/")], name), tmp_path, {})
    recording = askworld.read_recording(tmp_path)
    assert wrong not in recording.drawn
    assert len(recording.drawn) == (~recording.labels.truth).sum() == len(FACTS) + 1


def test_train_and_evaluate_say_what_the_figures_mean(tmp_path, caplog):
    record(labels(FACTS), tmp_path, {})
    model = askworld.train(tmp_path, "fan-out")
    assert "68 of the 68 negatives were drawn" in caplog.text
    assert "negatives were drawn" in str(askworld.evaluate(tmp_path, model, baselines=False))
