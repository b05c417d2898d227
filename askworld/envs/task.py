"""What an environment is about: its queries, its integrator, what the agent sees and how it is rewarded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

import numpy as np
from gymnasium import spaces

from askworld.core.agent import FOLDS
from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.costs import Costs
from askworld.core.episode import LAUNCH, BatchLimits, Episode
from askworld.core.errors import DataError, QueryError, unknown
from askworld.core.observation import BOUND, Observer
from askworld.core.query import DEFAULT_DEADLINE, Budget, Limits
from askworld.core.recording import Recording
from askworld.data.recording_files import RecordingSource, read_recording
from askworld.integrators.mixed_training import IntegratorFit, fit_integrator
from askworld.logs.support import learnable, supported

Split = Literal["train", "validation", "test"]
Observation = Literal["state", "responses"]
Reward = Literal["margin", "log-loss"]
OPTIONS = ("deadline", "max_spend", "concurrency", "query")  # of `reset`
SLACK = 0.12  # the most by which a drawn budget exceeds what its polls need


@dataclass(frozen=True, eq=False)
class Task:
    queries: Recording
    fit: IntegratorFit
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
        labels = learnable(whole).recording
        aside = labels.folds(FOLDS, seed=0) == 0
        parts = {"train": labels.subset(~aside), "validation": labels.subset(aside)}
        queries = parts[split] if split in parts else supported(whole).recording.aligned(labels.catalog).testing()
        if not len(queries):
            raise DataError("the recording has no labels with split=test")
        observer = Observer(labels.catalog, observation == "responses", slots)
        return cls(queries, fit_integrator(parts["train"], 0), observer, reward, caps, parts["validation"])

    def spaces(self) -> tuple[spaces.Space[Any], spaces.Discrete[np.int64]]:
        """One query's observations and actions."""
        high = np.ones(self.observer.size, dtype=np.float32)
        high[self.observer.blocks.get("scores", slice(0))] = BOUND
        return spaces.Box(-high, high), spaces.Discrete(LAUNCH + len(self.queries.catalog.polls))

    def unseen(self) -> list[Recording]:
        """The labels that can certify an agent trained on this task."""
        return [] if self.validation is None or self.validation is self.queries else [self.validation]

    def draw(self, count: int, rng: np.random.Generator, options: Mapping[str, Any] | None) -> tuple[Ints, BatchLimits]:
        """Rows of the labels, and their limits: random wherever `options`, and then the task's own, leave them open."""
        given = {**self.options, **(options or {})}
        if strays := [name for name in given if name not in OPTIONS]:
            raise QueryError(unknown("option", str(strays[0]), OPTIONS))
        pool = _labels_of(self.queries, given.pop("query", None))
        budget = Budget.of(**given)
        concurrency = budget.concurrency if "concurrency" in given else self.observer.concurrency
        labels = pool[rng.integers(len(pool), size=count)]
        if "deadline" in given or "max_spend" in given:
            return labels, Limits(budget.deadline, budget.max_spend, concurrency)
        return labels, draw_limits(self.queries.costs, self.queries.labels.predicate[labels], concurrency, rng)

    def score(self, labels: Ints, episode: Episode) -> Floats:
        """2·P(truth) − 1, or log P(truth), from an integrator that never saw the label. A reward is a change in it."""
        if self.queries is self.fit.recording:
            odds = self.fit.held_out_odds_of_truth(labels, episode.answered)
        else:
            odds = self.fit.odds_of_truth(episode, self.queries.label_codes[labels])
        return np.asarray(np.tanh(odds / 2) if self.reward == "margin" else -np.logaddexp(0, -odds))


def draw_limits(costs: Costs, predicate: Ints, concurrency: float, rng: np.random.Generator) -> BatchLimits:
    """For each query, a budget that just covers some random polls, as that is where the best choice changes."""
    allowed, count = costs.allowed[predicate], len(predicate)
    spend = _random_subset(allowed, rng) @ costs.ceiling
    seconds = _random_subset(allowed, rng) * costs.latency.T[rng.integers(costs.latency.shape[1], size=count)]
    deadline = np.maximum(seconds.sum(axis=1) / concurrency, seconds.max(axis=1))
    spend, deadline = [spend, deadline] * np.maximum(1, 1 + rng.uniform(-SLACK, SLACK, (2, count)))
    # Half of the episodes have a cap on spend, a quarter a deadline, and a quarter both.
    kind, ample = rng.random(count), max(DEFAULT_DEADLINE, 2 * costs.latency[:, -1].sum())
    deadline = np.where((kind < 0.5) | (deadline == 0), ample, deadline)
    return (deadline, np.where(kind < 0.75, spend, np.inf), *Limits(concurrency=concurrency)[2:])


def _random_subset(allowed: Bools, rng: np.random.Generator) -> Bools:
    """From one to all of each row's polls. Few come more often: those episodes are short, and choices matter most."""
    keys = rng.random(allowed.shape, dtype=np.float32) + ~allowed
    more = ((allowed.sum(axis=1) + 1) ** rng.random(len(keys)) ** 1.5).astype(np.intp) - 1
    return np.asarray(allowed & (keys <= np.take_along_axis(np.sort(keys), more[:, None], axis=1)))


def _labels_of(queries: Recording, query: tuple[str, str] | None) -> Ints:
    if query is None:
        return np.arange(len(queries))
    if isinstance(query, str) or len(query) < 2:
        raise QueryError(f"query must be (predicate, instance), not {query!r}")
    predicate, instance = queries.catalog.predicate_number(query[0]), queries.instance_number(query[1])
    found = np.flatnonzero((queries.labels.predicate == predicate) & (queries.labels.instance == instance))
    if not len(found):
        raise QueryError(f"this split has no label for {query[0]}({query[1]!r})")
    return found
