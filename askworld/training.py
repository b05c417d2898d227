"""Recording in, model out."""

from typing import Any

from askworld.certify.held_out import HeldOutEpisodes
from askworld.core.agent import Agent, HeldOut, Trained
from askworld.core.errors import QueryError
from askworld.core.recording import Recording, training_labels
from askworld.data.recording_files import RecordingSource, read_recording
from askworld.model import LABELS_SAMPLED, Model, label_hashes
from askworld.registry import registry

DEFAULT_AGENT = "voi"


def train(recording: RecordingSource, agent: str | Agent = DEFAULT_AGENT, seed: int = 0) -> Model:
    """Learn what to poll from the recording's training labels. One model serves every budget.

    `agent` is a registered name, or an instance with settings of your own.
    """
    if not 0 <= seed < 2**32:
        raise QueryError(f"seed must be from 0 to {2**32 - 1}, not {seed}")
    learner = registry().agents[agent]() if isinstance(agent, str) else agent
    data = training_labels(read_recording(recording))
    return assemble(learner.name, data, learner.train(data, seed))


def from_sb3(agent: Any, env: Any = None) -> Model:
    """Convert a Stable-Baselines3 agent with an MLP policy. The model decides as it does, without torch or pickle.

    `env` is the environment that it learned in, with its wrappers; by default, the agent's own.
    """
    from askworld.agents.sb3.conversion import convert

    name, policy, task = convert(agent, env)
    return assemble(name, task.svm.recording, Trained(policy, [HeldOut(policy, unseen) for unseen in task.unseen()]))


def assemble(agent: str, recording: Recording, trained: Trained) -> Model:
    """Calibrate a trained policy on its held-out labels, and wrap it as a model."""
    calibration, sample = HeldOutEpisodes.measure(trained.held_out), label_hashes(recording)[:LABELS_SAMPLED]
    return Model(agent, recording.catalog, recording.latency, trained.policy, calibration, sample)
