"""The same responses and timings give the same decisions in replay and in the runtime."""

import asyncio
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import askworld
from askworld.core.episode import ANSWER, LAUNCH, WAIT
from askworld.core.query import Limits
from askworld.core.replay import replay
from askworld.runtime.lag import LagMonitor
from askworld.testing import recorded_resources
from tests.rigs import run_virtually
from tests.worlds import InOrder, MeanScore

POLLS = [("kb", "a"), ("kb", "b"), ("api", "a"), ("api", "b"), ("llm", "")]


class Erratic(askworld.Policy):
    """Takes every kind of move, masked ones too, as a hash of all that it can see."""

    integrator = MeanScore()

    def decide(self, episode, legal):
        seen = episode.status @ np.arange(1, 6) + episode.spent + episode.clock.round(4) * 1e4 + episode.draw
        luck = np.sin(np.outer(seen + np.nansum(episode.scores, axis=1), np.arange(1, 8))) * 100 % 1
        then = np.select([luck[:, 5] < 0.1, luck[:, 5] < 0.6], [ANSWER, WAIT], LAUNCH)
        # Its alarms fall between the times at which responses can land.
        until = np.where(luck[:, 6] < 0.5, episode.clock + 0.0301, np.inf)
        return askworld.Decision(self.integrator.belief(episode), luck[:, :5] < 0.4, then, luck[:, :5] < 0.7, until)

    def state(self):
        return {}


@cache
def recording():
    """Both scopes, named signals, failures, silences, and latencies that often tie."""
    rng = np.random.default_rng(0)
    labels, polls, responses = [], [], []
    for number in range(240):
        name, truth = f"i{number}", "ab"[rng.integers(2)]
        labels.append((name, "ab"[number % 2], truth == "ab"[number % 2]))
        for resource, about in POLLS:
            status = "error" if rng.random() < 0.05 else "ok"
            polls.append((name, resource, about, status, rng.choice([0.01, 0.02, 0.05, 0.16])))
            responses += [
                (name, resource, predicate, signal, (predicate == truth) - 0.5 + rng.normal())
                for predicate in about or "ab"
                for signal in (["x", "y"] if resource == "api" else [""])
                if status == "ok" and rng.random() < 0.8
            ]
    resources = [("kb", "predicate", 0.02, 1), ("api", "predicate", 0.03, 2), ("llm", "instance", 0.05, 4.5)]
    return askworld.read_recording(
        {
            "labels": pd.DataFrame(labels, columns=["instance", "predicate", "label"]),
            "polls": pd.DataFrame(polls, columns=["instance", "resource", "predicate", "status", "seconds"]),
            "responses": pd.DataFrame(responses, columns=["instance", "resource", "predicate", "signal", "score"]),
            "resources": pd.DataFrame(resources, columns=["resource", "scope", "seconds", "price"]),
        }
    )


@cache
def model(name):
    by_hand = {"in order": InOrder(), "erratic": Erratic()}
    if name in by_hand:
        return replace(model("value-iteration"), policy=by_hand[name])
    return askworld.train(recording(), name)


def decisions(answer):
    polls = [(poll.resource, poll.predicate, poll.status, round(poll.started, 5), poll.scores) for poll in answer.polls]
    return answer.responded, answer.reason, answer.spent, round(answer.seconds, 5), polls


@pytest.mark.parametrize("agent", ["in order", "erratic", "value-iteration", "voi"])
@given(
    first=st.integers(0, 230),
    limits=st.builds(
        Limits,
        deadline=st.sampled_from([0.00555, 0.02555, 0.06555, 0.12555, 0.33555, 5.0]),
        max_spend=st.sampled_from([0, 1, 3, 5.5, 9, np.inf]),
        concurrency=st.sampled_from([1, 2, np.inf]),
        mean_spend=st.sampled_from([2, 6, np.inf]),
        settle_yes=st.sampled_from([0.7, np.inf]),
        settle_no=st.sampled_from([0.2, -np.inf]),
    ),
)
def test_replay_and_the_runtime_decide_alike(agent, first, limits):
    served = model(agent)
    part = recording().aligned(served.catalog).subset(np.arange(first, first + 7))
    expected = replay(served.policy, part, limits).results()

    async def live():
        async with askworld.open(served, resources=recorded_resources(recording())) as world:
            queries = [askworld.Query(item.predicate, item.instance) for item in expected]
            return await asyncio.gather(*(world.engine.start(query, limits, world.engine.now()) for query in queries))

    # A virtual clock is never late, so it needs no margin.
    with patch.object(LagMonitor, "margin", return_value=0.0):
        found = run_virtually(live())
    assert list(map(decisions, found)) == list(map(decisions, expected))
    assert [item.belief for item in found] == pytest.approx([item.belief for item in expected], abs=1e-5)
