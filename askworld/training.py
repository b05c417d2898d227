"""Recording in, model out."""

import logging
from itertools import compress
from typing import Any

import numpy as np

from askworld.certify.expected import ExpectedResponses
from askworld.certify.held_out import HeldOutEpisodes
from askworld.core.agent import Agent, HeldOut, Trained
from askworld.core.checked_policy import CheckedPolicy
from askworld.core.errors import DataError, ModelError, listed
from askworld.core.query import Limits, checked_seed
from askworld.core.recording import Recording
from askworld.core.replay import replay
from askworld.data.recording_files import RecordingSource, read_recording
from askworld.logs.support import learnable
from askworld.model import LABELS_SAMPLED, Model, label_hashes
from askworld.registry import registry

DEFAULT_AGENT = "voi"
FEW_ANSWERED = 0.5  # of the labels that a resource can be asked about
LABELS_REHEARSED = 256

log = logging.getLogger("askworld")


def train(recording: RecordingSource, agent: str | Agent = DEFAULT_AGENT, seed: int = 0) -> Model:
    """Learn what to poll from the recording's training labels. One model serves every budget.

    Args:
        recording: A recording's folder, a dict of its tables, or what `read_recording` returned.
        agent: A registered name, or an instance with settings of your own.
        seed: The same seed gives the same model.

    Raises:
        DataError: The recording cannot be read, has too few labels of a class, has no response, or has gaps that
            follow something it does not show.
        ModelError: The agent's beliefs are not probabilities, or it knows only yes/no and a predicate takes a value.
        PluginError: There is no such agent.
    """
    checked_seed(seed)
    learner = registry().agents[agent]() if isinstance(agent, str) else agent
    data, _, logged = learnable(read_recording(recording))
    if not learner.answers_values and (names := list(compress(data.catalog.predicates, data.catalog.takes_value))):
        raise ModelError(f"agent {learner.name!r} knows only yes/no, and so cannot answer {listed(names)}")
    _check_responses(data)
    for note in filter(None, (data.drawn_note(), data.reference_note())):
        log.warning("%s", note)
    return assemble(learner.name, data, learner.train(data, seed), logged)


def from_sb3(agent: Any, env: Any = None) -> Model:
    """Convert a Stable-Baselines3 agent with an MLP policy. The model decides as it does, without torch or pickle.

    Args:
        agent: A trained PPO, MaskablePPO, A2C or DQN.
        env: The environment that it learned in, with its wrappers; by default, the agent's own.

    Raises:
        ModelError: Its network or wrappers are of a kind that cannot be converted.
    """
    from askworld.agents.sb3.conversion import convert

    name, policy, task = convert(agent, env)
    return assemble(name, task.fit.recording, Trained(policy, [HeldOut(policy, unseen) for unseen in task.unseen()]))


def assemble(agent: str, recording: Recording, trained: Trained, logged: Recording | None = None) -> Model:
    """Replay a trained policy on its held-out labels, and wrap it as a model. `logged` is `Supported.logged`."""
    some_labels = recording.subset(np.arange(0, len(recording), 1 + len(recording) // LABELS_REHEARSED))
    replay(CheckedPolicy(trained.policy, agent), some_labels, Limits())
    checked = [HeldOut(CheckedPolicy(policy, agent), unseen) for policy, unseen in trained.held_out]
    held_out, sample = HeldOutEpisodes.measure(checked), label_hashes(recording)[:LABELS_SAMPLED]
    expected = ExpectedResponses.fit(recording, trained.policy, held_out.prior(recording.catalog), logged)
    reference = listed(recording.references()) or None
    return Model(agent, recording.catalog, recording.latency, trained.policy, held_out, expected, sample, reference)


def _check_responses(recording: Recording) -> None:
    """Refuse labels that no resource said anything about, and name each resource that answered few of them."""
    answered, labels = recording.answered(), recording.labels
    if not answered.any():
        raise DataError("the recording has no response about any training label; fix the resources and record again")
    if np.asarray(np.isnan(recording.scores).all(axis=1))[labels.instance].all():
        raise DataError("no response about a training label holds an opinion; check the resources' settings")
    per_predicate = np.bincount(labels.predicate, minlength=len(recording.catalog.predicates))
    for name in (name for name in recording.resources if name not in recording.catalog.gated_resources):
        polls = recording.catalog.polls_of.get(name, np.zeros(0, dtype=np.intp))
        asked = int(per_predicate @ recording.costs.allowed[:, polls].any(axis=1)) if len(polls) else len(recording)
        if (heard := answered[:, polls].any(axis=1).sum()) < FEW_ANSWERED * asked:
            log.warning(
                "resource %r answered only %d of %d training labels; `askworld record` makes the missing polls",
                name,
                heard,
                asked,
            )
