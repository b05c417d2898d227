"""What an environment is about: its queries, its integrator, what the agent sees and how it is rewarded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

import numpy as np
from gymnasium import spaces

from askworld.core.acting import CallablePolicy, Choose
from askworld.core.agent import FOLDS
from askworld.core.arrays import Floats, Ints, logit
from askworld.core.episode import LAUNCH, Episode
from askworld.core.errors import DataError, QueryError, unknown
from askworld.core.observation import BOUND, Observer
from askworld.core.policy import Policy
from askworld.core.query import Budget
from askworld.core.recording import Recording, training_labels
from askworld.data.recording_files import RecordingSource, read_recording
from askworld.integrators.svm_training import SvmFit, fit_svm

Split = Literal["train", "validation", "test"]
Observation = Literal["state", "responses"]
Reward = Literal["margin", "log-loss"]


@dataclass(frozen=True, eq=False)
class Task:
    queries: Recording
    svm: SvmFit
    observer: Observer
    reward: Reward = "margin"
    options: Mapping[str, Any] = field(default_factory=dict)  # what `reset` falls back on
    validation: Recording | None = None  # training labels that neither the integrator nor the train split sees

    @classmethod
    def of(
        cls,
        recording: RecordingSource,
        split: Split = "train",
        observation: Observation = "state",
        reward: Reward = "margin",
        concurrency: int | None = 1,
        deadline: float | str | None = None,
        max_spend: float | None = None,
    ) -> Self:
        """The task that an environment's arguments describe."""
        choices = {"split": (split, Split), "observation": (observation, Observation), "reward": (reward, Reward)}
        for what, (name, known) in choices.items():
            if name not in get_args(known):
                raise QueryError(unknown(what, str(name), get_args(known)))
        caps = {name: cap for name, cap in {"deadline": deadline, "max_spend": max_spend}.items() if cap is not None}
        slots = Budget.of(concurrency=concurrency, **caps).concurrency  # type: ignore[arg-type]

        whole = read_recording(recording)
        labels = training_labels(whole)
        aside = labels.folds(FOLDS, seed=0) == 0
        parts = {"train": labels.subset(~aside), "validation": labels.subset(aside)}
        queries = parts[split] if split in parts else whole.aligned(labels.catalog).testing()
        if not len(queries):
            raise DataError("the recording has no labels with split=test")
        observer = Observer(labels.catalog, observation == "responses", slots)
        return cls(queries, fit_svm(parts["train"], seed=0), observer, reward, caps, parts["validation"])

    def spaces(self) -> tuple[spaces.Space[Any], spaces.Discrete[np.int64]]:
        """One query's observations and actions."""
        high = np.ones(self.observer.size, dtype=np.float32)
        high[self.observer.blocks.get("scores", slice(0))] = BOUND
        return spaces.Box(-high, high), spaces.Discrete(LAUNCH + len(self.queries.catalog.polls))

    def unseen(self) -> list[Recording]:
        """The labels that can certify an agent trained on this task."""
        return [] if self.validation is None or self.validation is self.queries else [self.validation]

    def policy(self, choose: Choose) -> Policy:
        """`choose(observation, action_mask) -> action` as a policy that sees what this task shows."""
        return CallablePolicy(choose, self.observer, self.svm.integrator)

    def score(self, labels: Ints, episode: Episode) -> Floats:
        """How well the responses so far point to the truth, to a machine that never saw it. Rewards are its changes."""
        if self.queries is self.svm.recording:
            odds = self.svm.held_out_log_odds(labels, episode.answered)
        else:
            odds = logit(self.svm.integrator.belief(episode))
        odds = np.where(self.queries.labels.truth[labels], odds, -odds)
        return np.asarray(np.tanh(odds / 2) if self.reward == "margin" else -np.logaddexp(0, -odds))
