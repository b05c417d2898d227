"""The agents other than the default, on choices and open values."""

import numpy as np
import pytest
from sb3_contrib import MaskablePPO

import askworld
from askworld.agents.baselines import EVERYDAY, PAPER
from askworld.agents.baselines.fan_out import FanOut, Waterfall
from askworld.agents.sb3 import Dqn, Ppo
from askworld.core.query import Limits
from askworld.core.replay import replay
from askworld.envs.sb3 import PollingVecEnv
from askworld.registry import registry
from tests.agents.worlds import polls_made, run
from tests.ballots import are_right, firms, values_world, witnessed
from tests.firms import Firms, queries
from tests.firms import are_right as answers_are_right


@pytest.mark.parametrize("agent", [*EVERYDAY, Ppo(4000), Dqn(4000)], ids=lambda agent: getattr(agent, "name", agent))
def test_a_saved_model_answers_every_kind_live_and_holds_a_precision(agent, tmp_path):
    askworld.train(firms(), agent).save(tmp_path / "model")
    answers = askworld.batch(tmp_path / "model", queries(600), resources=Firms().resources, precision=0.9).answers
    assert {answer.verdict for answer in answers} >= {"yes", "no", "answered"}
    assert np.mean(right := answers_are_right(answers)) > 0.9 and len(right) > 450


@pytest.mark.parametrize("name", [*PAPER, "value-iteration", "pql-rich"])
def test_the_papers_agents_refuse_by_name(name):
    with pytest.raises(askworld.ModelError, match=f"'{name}' knows only yes/no"):
        askworld.train(firms(), name)


def test_the_waterfall_stops_once_two_sources_agree():
    world = witnessed(dict.fromkeys("abcde", 0.8))
    stopping, everything = (run(agent.fit(world.training(), 0), world) for agent in (Waterfall(), FanOut()))
    assert stopping.spent.mean() < 2.8
    assert are_right(stopping).mean() > are_right(everything).mean() - 0.01


def test_under_a_cap_fan_out_takes_the_best_source_for_the_price():
    world = witnessed({"poor": 0.3, "good": 0.9, "dear": 0.95}, price={"dear": 10})
    assert polls_made(run(FanOut().fit(world.training(), 0), world, max_spend=1)) == {"good": 1}


@pytest.mark.parametrize("agent", [Ppo(20_000), Dqn(20_000)], ids=lambda agent: agent.name)
def test_a_learner_finds_the_source_that_knows(agent):
    world = witnessed({"poor": 0.3, "good": 0.9, "fair": 0.5})
    assert polls_made(run(agent.fit(world.training(), 0), world, max_spend=1)) == {"good": 1}


def test_an_sb3_agent_is_converted():
    envs = PollingVecEnv(firms(), 16, observation="responses")
    agent = MaskablePPO("MlpPolicy", envs, n_steps=8, batch_size=64, seed=0)
    agent.policy.action_net.bias.data[0] = -10  # so that it polls, untrained
    answers = askworld.batch(askworld.from_sb3(agent), queries(300, "l"), replay=firms()).answers
    assert sum(answers_are_right(answers)) > 270


@pytest.mark.parametrize("name", [*EVERYDAY, "ppo"])
@pytest.mark.parametrize("choices", [(), ("a", "b")])
@pytest.mark.parametrize("said", [None, "a"])
def test_a_few_labels_and_useless_free_polls_still_train(name, choices, said):
    world = values_world(
        list("abbabbab"), {"silent": [None] * 8, "same": [said] * 8}, choices=choices, price={"silent": 0, "same": 0}
    )
    policy = registry().agents[name](**({"steps": 200} if name == "ppo" else {})).train(world.training(), 0).policy
    belief = replay(policy, world, Limits()).belief
    assert ((belief >= 0) & (belief < 0.9)).all()
