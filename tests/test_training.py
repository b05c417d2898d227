from dataclasses import replace

import numpy as np
import pytest

import askworld
from askworld.core.agent import Agent
from askworld.core.errors import DataError, ModelError
from askworld.core.status import ERROR
from tests.worlds import InOrder, noisy_world


def test_a_recording_with_nothing_to_learn_from_is_refused():
    recording = noisy_world(60)
    silent = replace(recording, scores=recording.scores * np.nan)
    with pytest.raises(DataError, match="holds an opinion"):
        askworld.train(silent)
    with pytest.raises(DataError, match="has no response"):
        askworld.train(replace(silent, outcome=np.full_like(silent.outcome, ERROR)))


def test_a_resource_that_answered_few_labels_is_named(caplog):
    recording = noisy_world(80)
    recording.outcome[6:, 1], recording.scores[6:, 1] = ERROR, np.nan
    askworld.train(recording, "fan-out")
    assert [message.split(";")[0] for message in caplog.messages] == [
        "resource 'weak' answered only 6 of 60 training labels"
    ]


@pytest.mark.parametrize("spoil", [lambda p: p * np.nan, lambda p: p * 2, np.negative, lambda p: p[:, None], list])
def test_an_agent_whose_beliefs_are_not_probabilities_is_refused(spoil):
    class Spoilt(InOrder):
        def decide(self, episode, legal):
            decision = super().decide(episode, legal)
            return decision._replace(belief=spoil(decision.belief))

    class Spoiler(Agent):
        name, load = "spoiler", None

        def fit(self, recording, seed):
            return Spoilt()

    with pytest.raises(ModelError, match="agent 'spoiler' are not probabilities"):
        askworld.train(noisy_world(60), Spoiler())
