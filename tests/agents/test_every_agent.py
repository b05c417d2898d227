"""What holds for every agent here, on awkward recordings."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest

import askworld
from askworld.agents.baselines import BASELINES
from askworld.core.agent import Trained
from askworld.core.query import Limits
from askworld.core.replay import replay
from askworld.registry import registry
from askworld.training import assemble
from tests.agents.worlds import accuracy, messy_world, run
from tests.worlds import recording_of

LEARNERS = ("pql", "pql-rich", "ppo", "dqn")
AGENTS = ("value-iteration", *BASELINES, *LEARNERS)
BUDGETS = [{}, {"max_spend": 2}, {"deadline": 0.04}, {"deadline": 0.1, "concurrency": 1, "max_spend": 5}]


def agent(name):
    return registry().agents[name](**({"steps": 600} if name in LEARNERS else {}))


@cache
def model(name):
    labels = messy_world().training()
    return assemble(name, labels, Trained(agent(name).fit(labels, 0), []))


@pytest.mark.parametrize("name", AGENTS)
def test_a_saved_model_decides_alike(name, tmp_path):
    model(name).save(tmp_path / "model")
    loaded = askworld.Model.load(tmp_path / "model")
    for budget in BUDGETS:
        before, after = (run(each.policy, messy_world(), **budget).results() for each in (model(name), loaded))
        assert before == after
        assert all(0 <= answer.belief <= 1 for answer in after)


@pytest.mark.parametrize("name", ["value-iteration", *BASELINES, "pql"])
def test_it_is_accurate_with_an_ample_budget(name):
    assert accuracy(run(model(name).policy, messy_world())) > 0.75


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize("score", [np.nan, 1.0])
def test_five_labels_and_useless_free_polls_still_train(name, score):
    scores = {"silent": np.full(5, np.nan), "constant": np.full(5, score)}
    free = dict.fromkeys(scores, 0.0)
    world = recording_of(np.arange(5) < 1, scores, price=free, seconds=free, test_share=0)
    policy = agent(name).train(world, 0).policy
    assert np.isfinite(replay(policy, world, Limits()).belief).all()


def test_serving_imports_no_training_library(tmp_path):
    for name in AGENTS:
        model(name).save(tmp_path / name)
    script = (
        "import sys, pathlib, askworld\n"
        "models = [askworld.Model.load(path) for path in pathlib.Path().iterdir()]\n"
        "print(len(models), sys.modules.keys() & {'torch', 'sklearn', 'gymnasium', 'stable_baselines3', 'scipy'})"
    )
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert printed.stdout == f"{len(AGENTS)} set()\n", printed.stderr
