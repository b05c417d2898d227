import numpy as np
import pytest

from askworld.core.acting import CallablePolicy
from askworld.core.episode import ANSWER, LAUNCH
from askworld.core.errors import ModelError
from askworld.core.observation import Observer
from tests.agents.worlds import run
from tests.worlds import MeanScore, noisy_world

WORLD = noisy_world(40)


def first_legal(observation, mask):
    return LAUNCH + mask[LAUNCH:].argmax() if mask[LAUNCH:].any() else ANSWER


def serving(choose):
    return CallablePolicy(choose, Observer(WORLD.catalog), MeanScore())


def test_with_time_to_spare_it_waits_for_each_response_as_in_training():
    polls = run(serving(first_legal), WORLD).results()[0].polls
    assert [poll.started for poll in polls] == pytest.approx([0, 0.01, 0.02, 0.03])


def test_short_of_time_it_launches_together_and_waits_for_the_responses():
    def two_polls(observation, mask):
        return first_legal(observation, mask) if mask[LAUNCH:].sum() > 2 else ANSWER

    polls = run(serving(two_polls), WORLD, deadline=0.015).results()[0].polls
    assert [(poll.started, poll.status) for poll in polls] == [(0, "ok")] * 2


@pytest.mark.parametrize("action", [None, -1, 6, 2.5, "2", (np.array(2), None)])
def test_a_callable_that_returns_no_action_is_told_so(action):
    with pytest.raises(ModelError, match="one action from 0 to 5"):
        run(serving(lambda *_: action), WORLD)
