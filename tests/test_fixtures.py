"""Files that a release stored, which every later one must open whole. The data is simulated. Never rewrite them."""

import json
from pathlib import Path

import pytest

import askworld

V1 = Path(__file__).parent / "fixtures" / "v1"
ANSWERS = json.loads((V1 / "answers.json").read_text("utf-8"))


def test_the_recording_opens_whole():
    recording = askworld.read_recording(V1 / "recording")
    assert (len(recording), len(recording.testing())) == (240, 20)
    assert list(map(str, recording.catalog.polls)) == ["atlas(city)", "atlas(river)", "judge"]
    assert {feature.signal for feature in recording.catalog.features} == {"", "near", "far"}
    assert recording.costs.price.tolist() == [1, 2, 5]
    assert recording.resources["judge"].fingerprint == "sha256:0123456789abcdef"
    assert recording.fields["place 0"] == {"note": "=São Paulo"}
    assert sorted(set(recording.outcome.ravel().tolist())) == [0, 1, 2, 3]


def test_a_recording_of_version_2_knows_its_drawn_negatives():
    recording = askworld.read_recording(V1.with_name("v2") / "recording")
    assert recording.drawn == {("Lima/Norway", "capital_of"), ("Oslo/Peru", "capital_of")}
    assert recording.fields["Oslo/Peru"] == {"subject": "Oslo", "object": "Peru"}


@pytest.mark.parametrize("agent", ANSWERS)
def test_each_agents_model_answers_as_it_did(agent):
    for run in ANSWERS[agent]:
        summary = askworld.batch(V1 / f"{agent}.askworld", V1 / "queries.csv", replay=V1 / "recording", **run["budget"])
        assert [answer.verdict for answer in summary.answers] == run["verdicts"]
        assert [answer.probability for answer in summary.answers] == pytest.approx(run["probabilities"], abs=1e-3)
