import io
import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import askworld
from askworld.core.query import Limits
from askworld.core.replay import replay
from askworld.data import archive
from tests.trained import noisy
from tests.worlds import noisy_world, recording_of


@pytest.fixture
def saved(tmp_path):
    noisy()[0].save(tmp_path / "model.askworld")
    return tmp_path / "model.askworld"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as old:
        members = {each: old.read(each) for each in old.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for each, content in members.items():
            new.writestr(each, content)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_a_loaded_model_answers_as_the_trained_one(saved):
    model, recording = noisy()
    limits = Limits(0.5, mean_spend=4)
    loaded = askworld.Model.load(saved)
    assert (
        replay(loaded.policy, recording.aligned(loaded.catalog), limits).results()
        == replay(model.policy, recording, limits).results()
    )


def test_loading_imports_no_training_library(saved):
    heavy = "{'torch', 'sklearn', 'scipy', 'gymnasium', 'pandas'}"
    code = f"import askworld, sys; askworld.Model.load(sys.argv[1]); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, saved], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("manifest.json", lambda text: json.dumps(json.loads(text) | {"version": 99}), "format version 99"),
        ("manifest.json", lambda text: text.replace(b'"voi"', b'"os:system"'), "unknown agent 'os:system'"),
        ("manifest.json", lambda text: text.replace(b'"gains"', b'"grains"'), "damaged"),
        ("manifest.json", lambda text: b"[" * 100_000, "damaged"),
        ("arrays/0.npy", lambda _: npy(np.array([print], dtype=object)), "damaged"),
        ("arrays/0.npy", lambda _: npy(np.zeros(3)).replace(b"(3,), }          ", b"(30000000000,), }"), "claims more"),
        ("arrays/9.npy", lambda _: npy(np.zeros((2, 2))), "damaged"),
    ],
)
def test_a_doctored_model_is_refused_with_its_cause(saved, member, change, message):
    rewrite(saved, member, change)
    with pytest.raises(askworld.ModelError, match=message):
        askworld.Model.load(saved)


@pytest.mark.parametrize("share", [0, 0.3, 0.999])
def test_a_truncated_model_is_refused(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(askworld.ModelError, match="truncated"):
        askworld.Model.load(saved)


def test_a_model_that_inflates_hugely_is_refused(saved, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 4 << 20)
    rewrite(saved, "arrays/0.npy", lambda _: bytes(5 << 20))
    with pytest.raises(askworld.ModelError, match="inflates"):
        askworld.Model.load(saved)


def test_the_configs_costs_rule_and_latencies_scale_with_its_seconds():
    model, recording = noisy()
    costs = model.costs(
        recording.resources | {"fair": replace(recording.resources["fair"], cost=askworld.Cost(0.6, 5))}
    )
    assert costs.price.tolist() == [1, 1, 5, 8]
    assert costs.latency == pytest.approx(model.latency * [[1], [1], [3], [1]])


def test_train_refuses_one_class_in_a_line_and_keeps_the_old_model(cli, saved, tmp_path):
    askworld.write_recording(recording_of([True] * 9, {"a": np.ones(9)}), tmp_path / "recording")
    before = saved.read_bytes()
    status, _, err = cli("train", tmp_path / "recording", "-o", saved)
    assert (status, err) == (1, "error: every training label is yes; both yes and no are needed\n")
    assert saved.read_bytes() == before


def test_train_never_writes_over_its_own_recording(cli, tmp_path):
    askworld.write_recording(noisy_world(40), tmp_path)
    before = (tmp_path / "labels.csv").read_bytes()
    assert cli("train", tmp_path, "-o", tmp_path / "labels.csv").status == 1
    assert (tmp_path / "labels.csv").read_bytes() == before


def test_every_export_resolves():
    assert {"train", "open", "record", "batch", "evaluate", "Resource", "YesRateKB"} <= set(askworld.__all__)
    assert [name for name in askworld.__all__ if not callable(getattr(askworld, name))] == []
