"""A model: the polls and their costs, the policy with its integrator, and its held-out episodes, in one file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Self

import numpy as np

from askworld.certify.expected import ExpectedResponses
from askworld.certify.held_out import HeldOutEpisodes
from askworld.core.arrays import Floats
from askworld.core.catalog import Catalog
from askworld.core.costs import Costs
from askworld.core.episode import Episode
from askworld.core.errors import ModelError, PluginError
from askworld.core.policy import Policy
from askworld.core.query import Limits
from askworld.core.question import Question
from askworld.core.recording import Recording
from askworld.core.resource import Terms
from askworld.core.status import NOT_MADE, OK
from askworld.data.archive import read_archive, write_archive
from askworld.data.files import PathLike
from askworld.registry import registry

FORMAT_VERSION = 2
LABELS_SAMPLED = 1024


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` learns and `open` serves. `agent` names the plugin that can load its `policy`."""

    agent: str
    catalog: Catalog
    latency: Floats  # as recorded: [polls, LATENCY_LEVELS]
    policy: Policy
    held_out: HeldOutEpisodes
    expected: ExpectedResponses
    label_sample: Sequence[int] = ()  # some of the training labels' `label_hashes`
    reference: str | None = None  # the resource that gave its labels, so that a precision is agreement with that

    def save(self, path: PathLike) -> None:
        """Write the model to `path` atomically. Raises `ModelError` if its policy cannot be stored."""
        state = {
            "agent": self.agent,
            "catalog": self.catalog.state(),
            "latency": self.latency,
            "policy": self.policy.state(),
            "calibration": self.held_out.state(),
            "expected": self.expected.state(),
            "label_sample": list(self.label_sample),
            "reference": self.reference,
        }
        write_archive(path, "model", FORMAT_VERSION, state)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model from `path`. The file names its agent's plugin, and holds no code.

        Raises:
            ModelError: The file is missing, damaged or newer than this AskWorld, or the plugin is not installed.
        """
        state = read_archive(path, "model", FORMAT_VERSION)
        try:
            catalog = Catalog.load(state["catalog"])
            policy = registry().agents[state["agent"]].load(state["policy"], catalog)
            held_out = HeldOutEpisodes.load(state["calibration"])
            if "expected" in state:
                expected = ExpectedResponses.load(state["expected"], catalog)
            else:
                expected = ExpectedResponses.from_version_1(state["policy"], catalog)
            labels = state["label_sample"], state.get("reference")
            model = cls(state["agent"], catalog, state["latency"], policy, held_out, expected, *labels)
            model._rehearse()
        except PluginError as error:
            raise ModelError(f"{path} needs an agent's plugin: {error}") from error
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise ModelError(f"{path} is damaged ({error!r})") from error
        return model

    def costs(self, resources: Mapping[str, Terms]) -> Costs:
        """The costs to plan with under a config.

        Prices are the config's. Latencies are the recorded ones, scaled by any change in the declared seconds.
        """
        now = Costs.declared(self.catalog, resources)
        then = Costs.declared(self.catalog, self.catalog.resources).latency
        scaled = self.latency * np.divide(now.latency, then, out=np.ones_like(then), where=then > 0)
        return replace(now, latency=np.where((then > 0) | (now.latency == 0), scaled, now.latency))

    def with_questions(self, questions: Mapping[str, Question]) -> Self:
        """The same model, with questions that know more than its file could hold about which values are the same."""
        catalog = self.catalog.replaced(questions=questions)
        expected = self.expected._replace(ranges=replace(self.expected.ranges, catalog=catalog))
        return replace(self, catalog=catalog, expected=expected)

    def for_replaying(self, recording: Recording) -> Self:
        """The same model, with what the user's function `same` made of the recording's values."""
        own = self.catalog.questions
        keyed = {
            name: replace(own[name], keys={**recorded.keys, **own[name].keys})
            for name, recorded in recording.catalog.questions.items()
            if recorded.keys and name in own
        }
        return self.with_questions(own | keyed) if keyed else self

    def learned_from(self, recording: Recording) -> bool:
        """Whether it was trained on some of these labels."""
        return not set(self.label_sample).isdisjoint(label_hashes(recording))

    def _rehearse(self) -> None:
        """Decide twice, so that arrays which do not fit together fail here, and no query pays for a first call."""
        catalog, first = self.catalog, np.zeros(1, dtype=np.intp)
        everything = np.ones(len(catalog.polls), dtype=bool)
        episode = Episode.begin(catalog, self.costs(catalog.resources), first, np.zeros(1), Limits(), everything)
        for status in NOT_MADE, OK:
            episode.status[0, 0] = status
            self.policy.decide(episode, episode.legal())


def label_hashes(recording: Recording) -> list[int]:
    """A number for each labelled query, in rising order, so that the first few are a random sample."""
    pairs = zip(recording.labels.predicate.tolist(), recording.labels.instance.tolist(), strict=True)
    texts = (f"{recording.catalog.predicates[about]}\0{recording.instances[number]}" for about, number in pairs)
    return sorted(int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=7).digest()) for text in texts)


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else Model.load(model)
