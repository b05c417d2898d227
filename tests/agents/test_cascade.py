from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from askworld.agents.baselines.cascade import Cascade
from askworld.core.metrics import quality
from askworld.core.query import Limits
from askworld.core.replay import replay
from tests.agents.worlds import accuracy, polls_made, run
from tests.ballots import are_right, witnessed
from tests.worlds import noisy_world


@cache
def knowing():
    """`cheap` knows seven queries in ten, and says which. `dear` knows all, and nine others nothing."""
    sure = (np.random.default_rng(1).random(2400) < 0.7) * 1.0
    skills = {f"noise {number}": 0.2 for number in range(9)} | {"cheap": sure, "dear": 1}
    world = witnessed(skills, confidence={"cheap": 0.1 + 0.8 * sure}, price={"dear": 20})
    return Cascade().fit(world.training(), 0), world


def test_it_pays_for_the_dear_source_only_where_the_cheap_one_is_unsure():
    result = run(*knowing())
    assert are_right(result).all()
    assert polls_made(result)["cheap"] == 1
    assert result.spent.mean() < 1 + 0.33 * 20


@pytest.mark.parametrize("mean_spend", [0.5, 2, 5])
def test_it_aims_at_a_mean_spend(mean_spend):
    assert run(*knowing(), mean_spend=mean_spend).spent.mean() == pytest.approx(mean_spend, rel=0.15)


def test_under_a_cap_it_takes_the_best_cascade_that_fits():
    result = run(*knowing(), max_spend=20)
    assert (polls_made(result), are_right(result).all()) == ({"dear": 1}, True)


def test_it_follows_prices_that_have_changed():
    policy, world = knowing()
    dearer = {
        name: replace(terms, cost=terms.cost._replace(price=100 * terms.cost.price))
        for name, terms in world.resources.items()
    }
    result = run(policy, replace(world, resources=dearer), mean_spend=300)
    assert result.spent.mean() == pytest.approx(300, rel=0.15)


def test_a_poll_that_is_down_is_passed_over():
    policy, world = knowing()
    result = replay(
        policy, world.testing(), Limits(), np.array([poll.resource != "cheap" for poll in world.catalog.polls])
    )
    assert are_right(result).mean() > 0.99


def test_for_yes_and_no_it_beats_the_strongest_source_for_less_one_poll_at_a_time():
    world = noisy_world(4000)
    result = run(Cascade().fit(world.training(), 0), world, mean_spend=6)
    assert accuracy(result) > 0.97 and result.spent.mean() < 6.5
    assert {tuple(poll.started for poll in each.polls) for each in result.results()} <= {
        (0,),
        (0, 0.01),
        (0, 0.01, 0.02),
    }


def test_the_search_scores_a_cascade_as_a_replay_does():
    train = noisy_world().training()
    policy = Cascade().fit(train, 0)
    for number in range(policy.polls.shape[1] - 1):
        one = replace(
            policy,
            **{name: getattr(policy, name)[:, [number, -1]] for name in ("polls", "thresholds", "reach", "worth")},
        )
        result = replay(one, train, Limits())
        assert quality(train.catalog, result.predicate, train.label_codes, result.says_yes * 1) == pytest.approx(
            one.worth[0, 0]
        )
        assert result.spent.mean() == pytest.approx(one.reach[0, 0] @ train.costs.price[one.polls[0, 0]])
