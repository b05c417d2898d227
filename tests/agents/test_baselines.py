import numpy as np
import pytest

import askworld
from askworld.agents.baselines.cascade import Cascade
from askworld.agents.baselines.fan_out import FanOut, Waterfall
from askworld.agents.baselines.greedy import MultipleGreedy, SingleGreedy
from askworld.agents.baselines.miser import GreedyMiser
from askworld.agents.baselines.random_order import Random, RandomPlus
from tests.agents.worlds import accuracy, polls_made, run
from tests.worlds import MeanScore, noisy_world, recording_of

WORLD = noisy_world()
LABELS = WORLD.training()


def test_random_spreads_its_polls_evenly():
    shares = polls_made(run(RandomPlus().fit(LABELS, 0), WORLD, deadline=0.01, concurrency=1))
    assert list(shares.values()) == pytest.approx([0.25] * 4, abs=0.08)


def test_zero_fill_is_biased_where_mean_fill_is_not():
    rng = np.random.default_rng(0)
    truth = rng.random(800) < 0.5
    world = recording_of(truth, {name: 5 + 2 * truth + rng.normal(size=800) for name in "abcd"})
    zero, mean = (run(agent.fit(world.training(), 0), world, max_spend=1) for agent in (Random(), RandomPlus()))
    assert not zero.says_yes.any()
    assert accuracy(mean) > 0.78


def test_single_greedy_goes_by_information_whatever_the_price():
    result = run(SingleGreedy().fit(LABELS, 0), WORLD, concurrency=1)
    assert [poll.resource for poll in result.results()[0].polls][:2] == ["strong", "fair"]


def test_multiple_greedy_refits_for_a_budget_that_misses_the_best_poll():
    rng = np.random.default_rng(0)
    truth = rng.random(1200) < 0.5
    nuisance = rng.normal(size=1200)
    # Beside `dear`, the weight of `cheap` is negative, although alone it points the right way.
    scores = {"dear": 4 * truth + 3 * nuisance, "cheap": 0.8 * truth + nuisance}
    world = recording_of(truth, scores, price={"dear": 10.0})
    refitted, single = (
        accuracy(run(agent.fit(world.training(), 0), world, max_spend=1))
        for agent in (MultipleGreedy(), SingleGreedy())
    )
    assert refitted > 0.6 > single


def test_greedy_miser_buys_less_as_its_trade_off_rises():
    keen, mean = (run(GreedyMiser(trade_off, trees=40).fit(LABELS, 0), WORLD) for trade_off in (0.001, 0.15))
    assert "strong" in polls_made(keen)
    assert accuracy(keen) > 0.95
    assert "strong" not in polls_made(mean)


def test_greedy_miser_learns_an_interaction():
    rng = np.random.default_rng(0)
    first, second = rng.random((2, 800))
    world = recording_of((first > 0.3) == (second > 0.3), {"first": first, "second": second})
    assert accuracy(run(GreedyMiser().fit(world.training(), 0), world)) > 0.93


def test_fan_out_calls_everything_at_once_and_takes_what_arrives():
    world = noisy_world(seconds={"strong": 1.0}, latency={"strong": np.resize([0.01, 1.0], 1200)})
    answer = run(FanOut().fit(world.training(), 0), world, deadline=0.5).results()[1]
    assert {poll.started for poll in answer.polls} == {0}
    assert sorted(poll.status for poll in answer.polls) == ["ok", "ok", "ok", "timeout"]


def test_the_waterfall_stops_early_and_loses_little():
    result = run(Waterfall().fit(LABELS, 0), WORLD)
    assert result.spent.mean() < 10
    assert accuracy(result) > accuracy(run(FanOut().fit(LABELS, 0), WORLD)) - 0.02
    assert all(
        poll.started == pytest.approx(0.01 * n) for each in result.results() for n, poll in enumerate(each.polls)
    )


@pytest.mark.parametrize("agent", [FanOut, Waterfall, Cascade])
def test_a_borrowed_integrator_is_used_and_certifies_nothing(agent):
    borrowed = MeanScore()
    model = askworld.train(WORLD, agent(integrator=borrowed))
    assert model.policy.integrator is borrowed
    assert len(model.held_out.truth) == 0
