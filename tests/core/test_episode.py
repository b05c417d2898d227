import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askworld.core.episode import ANSWER, LAUNCH, WAIT
from askworld.core.policy import Decision, Policy, carry_out
from askworld.core.query import Limits
from askworld.core.replay import Playback, replay
from tests.worlds import InOrder, MeanScore, recording_of

NAMES = "abcde"


def world(price, seconds, latency=None, count=8):
    rng = np.random.default_rng(0)
    scores = {name: rng.normal(size=count) for name in NAMES[: len(price)]}
    costs = {"price": dict(zip(NAMES, price, strict=False)), "seconds": dict(zip(NAMES, seconds, strict=False))}
    return recording_of(np.arange(count) % 2 == 0, scores, latency=latency, test_share=0, **costs)


def begin(recording, **limits):
    first = np.zeros(1, dtype=int)
    return Playback.begin(recording, first, first, np.zeros(1), Limits(**limits))


def act(playback, action):
    episode = playback.episode
    decision = Decision.of_actions(np.array([action]), np.full(1, 0.5), len(episode.catalog.polls))
    taken = carry_out(episode, decision, episode.legal())
    playback.advance(taken)
    return taken


class Reckless(Policy):
    """Launches any polls at all, legal or not."""

    integrator = MeanScore()

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def decide(self, episode, legal):
        then = self.rng.choice([ANSWER, WAIT, LAUNCH], len(episode), p=[0.05, 0.5, 0.45])
        gather = self.rng.random(len(episode)) < 0.5
        until = episode.clock + self.rng.normal(size=len(episode))
        return Decision(self.integrator.belief(episode), self.rng.random(legal.shape) < 0.6, then, None, until, gather)

    def state(self):
        return {}


@given(
    price=st.lists(st.sampled_from([0, 0.1, 0.3, 1, 2.5]), min_size=5, max_size=5),
    max_spend=st.floats(0, 5),
    deadline=st.floats(0.01, 3),
    concurrency=st.integers(1, 5),
    seed=st.integers(0, 999),
)
def test_no_sequence_of_actions_breaks_a_cap(price, max_spend, deadline, concurrency, seed):
    rng = np.random.default_rng(seed)
    recording = world(price, [0.3] * 5, {name: rng.exponential(0.3, 30) for name in NAMES}, count=30)
    for answer in replay(Reckless(seed), recording, Limits(deadline, max_spend, concurrency)).results():
        assert sum(poll.price for poll in answer.polls) == pytest.approx(answer.spent)
        assert answer.spent <= max_spend + 1e-9
        assert answer.seconds <= deadline + 1e-9
        assert len({poll.resource for poll in answer.polls}) == len(answer.polls)
        for poll in answer.polls:
            assert poll.started + poll.seconds <= deadline + 1e-8
            assert poll.status == "ok" or not poll.scores
            beside = [o for o in answer.polls if o.started <= poll.started + 1e-8 < o.started + o.seconds]
            assert len(beside) <= concurrency


def test_a_poll_is_masked_if_launched_too_dear_too_slow_or_without_a_slot():
    recording = world(price=[1, 9, 1, 1], seconds=[0.1, 0.1, 5, 0.1])
    playback = begin(recording, deadline=1, max_spend=5, concurrency=2)
    assert playback.episode.action_masks().tolist() == [[True, False, True, False, False, True]]
    act(playback, LAUNCH)
    assert playback.episode.action_masks().tolist() == [[True, True, False, False, False, True]]
    playback.episode.concurrency[:] = 1
    assert not playback.episode.legal().any()


def test_prices_that_add_up_to_the_cap_fit_despite_rounding():
    answer, *_ = replay(InOrder(), world([0.1] * 4, [0.1] * 4), Limits(0.3, 0.3, 1)).results()
    assert ([poll.status for poll in answer.polls], answer.spent, answer.seconds) == (["ok"] * 3, 0.3, 0.3)


def test_a_masked_action_waits_if_a_poll_is_in_flight_and_else_answers():
    playback = begin(world(price=[1, 9, 1], seconds=[0.1] * 3), max_spend=5)
    act(playback, LAUNCH)
    taken = act(playback, LAUNCH + 1)
    assert (taken.done[0], playback.episode.clock[0], playback.episode.spent[0]) == (False, 0.1, 1)
    assert act(playback, LAUNCH + 1).done[0]


def test_time_advances_by_itself_when_nothing_else_can_be_launched():
    playback = begin(world(price=[1, 1], seconds=[0.2, 0.1]), concurrency=1)
    act(playback, LAUNCH)
    assert (playback.episode.clock[0], playback.episode.answered[0].tolist()) == (0.2, [True, False])


def test_a_late_response_is_charged_and_not_used():
    recording = world([1, 2], [0.1, 0.1], {"b": [0.9] + [0.1] * 29}, count=30)
    answer, *_ = replay(InOrder(), recording, Limits(0.5)).results()
    assert [(poll.status, poll.seconds) for poll in answer.polls] == [("ok", 0.1), ("timeout", 0.5)]
    assert (answer.spent, answer.reason) == (3, "deadline")
    assert answer.belief == pytest.approx(1 / (1 + np.exp(-recording.scores[0, 0])), abs=1e-6)


@pytest.mark.parametrize(
    ("limits", "reason", "responded"),
    [
        (Limits(), "settled", True),
        (Limits(max_spend=1), "budget", True),
        (Limits(deadline=0.15), "deadline", True),
        (Limits(max_spend=0), "budget", False),
        (Limits(deadline=0.01), "deadline", False),
        (Limits(concurrency=1, settle_yes=0), "settled", True),
    ],
)
def test_the_reason_says_what_ended_the_query(limits, reason, responded):
    answer, *_ = replay(InOrder(), world([1, 2], [0.1, 0.2]), limits).results()
    assert (answer.reason, answer.responded) == (reason, responded)


def test_no_opinion_is_a_response_and_a_failure_is_not():
    recording = recording_of([True, False], {"a": [np.nan, np.nan], "b": [1, 1]}, price={"b": 9}, test_share=0)
    recording.outcome[1, 0] = 2
    quiet, failed = replay(InOrder(), recording, Limits(max_spend=1)).results()
    assert (quiet.responded, quiet.polls[0].status, quiet.polls[0].scores) == (True, "ok", {})
    assert (failed.responded, failed.polls[0].status, failed.reason) == (False, "error", "no response")
