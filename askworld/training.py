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

    Args:
        recording: A recording's folder, a dict of its tables, or what `read_recording` returned.
        agent: A registered name, or an instance with settings of your own.
        seed: The same seed gives the same model.

    Raises:
        DataError: The recording cannot be read, or has too few labels of a class.
        PluginError: There is no such agent.
    """
    if not 0 <= seed < 2**32:
        raise QueryError(f"seed must be from 0 to {2**32 - 1}, not {seed}")
    learner = registry().agents[agent]() if isinstance(agent, str) else agent
    data = training_labels(read_recording(recording))
    return assemble(learner.name, data, learner.train(data, seed))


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
    return assemble(name, task.svm.recording, Trained(policy, [HeldOut(policy, unseen) for unseen in task.unseen()]))


def assemble(agent: str, recording: Recording, trained: Trained) -> Model:
    """Replay a trained policy on its held-out labels, and wrap it as a model."""
    held_out, sample = HeldOutEpisodes.measure(trained.held_out), label_hashes(recording)[:LABELS_SAMPLED]
    return Model(agent, recording.catalog, recording.latency, trained.policy, held_out, sample)
