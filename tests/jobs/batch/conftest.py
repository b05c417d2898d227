import json

import pytest

from askworld import train, write_recording
from tests.worlds import noisy_world


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A folder with a recording of 1,200 instances, i0 to i1199, and a model of it."""
    folder = tmp_path_factory.mktemp("trained")
    write_recording(noisy_world(), folder / "recording")
    train(folder / "recording", "value-iteration").save(folder / "model.askworld")
    return folder


@pytest.fixture
def project(trained, tmp_path, monkeypatch):
    """Work in a folder with `recording`, `model.askworld` and a `queries.csv` of every instance."""
    for name in "recording", "model.askworld":
        (tmp_path / name).symlink_to(trained / name)
    (tmp_path / "queries.csv").write_text("instance,predicate\n" + "".join(f"i{n},good\n" for n in range(1200)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def answers(project):
    return lambda name="answers.jsonl": [json.loads(line) for line in (project / name).read_text("utf-8").splitlines()]
