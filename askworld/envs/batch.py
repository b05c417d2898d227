"""A batch of episodes stepped by actions. The environment and both of its vector forms wrap this."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.episode import LAUNCH, WAIT, Episode
from askworld.core.observation import Observations
from askworld.core.policy import Decision, carry_out
from askworld.core.replay import Playback
from askworld.core.status import ERROR, FLYING, OK
from askworld.envs.task import Task

SPARE_EPISODES = 512


class EpisodeBatch:
    """`observations` and `masks` are replaced by every step, so they can be handed out without copying."""

    def __init__(
        self, task: Task, count: int, rng: np.random.Generator, options: Mapping[str, Any] | None = None
    ) -> None:
        self.task, self._rng, self._options = task, rng, options
        self.labels, limits = task.draw(count, rng, options)
        queries = task.queries.labels.take(self.labels)
        draws = task.queries.label_draws[self.labels]
        self.playback = Playback.begin(task.queries, queries.instance, queries.predicate, draws, limits)
        self.episode = self.playback.episode
        self._no_belief = np.full(count, 0.5)  # nothing settles early here, so the rules never need it
        self._spares: EpisodeBatch | None = None
        self._used = 0
        self._observe()

    @property
    def legal(self) -> Bools:
        return self.masks[:, LAUNCH:]

    def step(self, actions: Ints) -> tuple[Floats, Bools]:
        """Take one action in each episode. Return the rewards, and which episodes are over."""
        episode, before = self.episode, self._score
        taken = carry_out(episode, Decision.of_actions(actions, self._no_belief, self.legal.shape[1]), self.legal)
        self.playback.advance(taken)
        self._observe()
        exhausted = ~self.masks[:, WAIT:].any(axis=1) | (episode.clock >= episode.deadline)
        return self._score - before, taken.done | exhausted

    def restart(self, rows: Ints) -> None:
        """Begin new episodes in these rows. Many are drawn ahead, since drawing a few costs nearly as much."""
        if not len(rows):
            return
        if self._spares is None or self._used + len(rows) > len(self._spares.labels):
            self._spares = EpisodeBatch(self.task, max(SPARE_EPISODES, len(self.labels)), self._rng, self._options)
            self._used = 0
        spares, fresh = self._spares, slice(self._used, self._used + len(rows))
        self._used = fresh.stop
        for part in "labels", "playback", "masks", "observations", "_score":
            getattr(self, part)[rows] = getattr(spares, part)[fresh]

    def describe(self, row: int) -> str:
        """One episode as text: the query, a line for each poll in order of launch, the belief and the budget used."""
        episode, queries = self.episode[row : row + 1], self.task.queries
        catalog, started = queries.catalog, episode.started[0]
        made = np.flatnonzero(np.isin(episode.status[0], (FLYING, OK, ERROR)))
        width = max((len(str(catalog.polls[poll])) for poll in made), default=0)
        lines = [f"{catalog.predicates[episode.predicate[0]]}({queries.instances[self.playback.instance[row]]!r})"]
        lines += [
            f"  {started[poll]:7.3f} s  {catalog.polls[poll]!s:{width}}  {_response(episode, poll)}"
            for poll in made[np.argsort(started[made], kind="stable")]
        ]
        lines.append(
            f"P(yes) {self.task.svm.integrator.belief(episode)[0]:.3f}"
            f"  spent {episode.spent[0]:g} of {episode.max_spend[0]:g}"
            f"  time {episode.clock[0]:g} of {episode.deadline[0]:g} s"
        )
        return "\n".join(lines) + "\n"

    def _observe(self) -> None:
        task, episode = self.task, self.episode
        belief = task.svm.integrator.belief(episode) if task.observer.responses else None
        self.masks: Bools = episode.action_masks()
        self.observations: Observations = task.observer(episode, self.legal, belief)
        self._score: Floats = task.score(self.labels, episode)


def _response(episode: Episode, poll: int) -> str:
    if episode.status[0, poll] != OK:
        return "in flight" if episode.status[0, poll] == FLYING else "failed"
    scores = episode.scores[0, episode.catalog.feature_poll == poll]
    return " ".join(f"{score:.3g}" for score in scores[~np.isnan(scores)]) or "no opinion"
