"""A batch of episodes stepped by actions. The environment and both of its vector forms wrap this."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from askworld.core.answer import likelier_side
from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.episode import LAUNCH, WAIT
from askworld.core.observation import Observations
from askworld.core.policy import Decision, beliefs_of, carry_out
from askworld.core.question import NO_VALUE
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

    def outcome(self, row: int) -> dict[str, Any]:
        """What one episode would answer now, beside the truth and what it has used."""
        episode, queries, label = self.episode[row : row + 1], self.task.queries, self.labels[row]
        belief, candidates = beliefs_of(self.task.fit.integrator, episode)
        probability, responded = float(belief[0]), bool(episode.responded[0])
        value: bool | str | None
        truth: bool | str
        if candidates is not None and queries.catalog.takes_value[episode.predicate[0]]:
            assert queries.values is not None and queries.labels.text is not None
            value = self._text(row, candidates.code[0, 0]) if responded else None
            truth = (
                self._choices(row).get(queries.label_codes[label]) or queries.values.texts[queries.labels.text[label]]
            )
            verdict = "unknown" if value is None else "answered"
        else:
            verdict, truth = likelier_side(probability, responded), bool(queries.labels.truth[label])
            value = verdict == "yes" if responded else None
        used = {"spent": float(episode.spent[0]), "seconds": float(episode.clock[0])}
        return {"verdict": verdict, "value": value, "probability": probability, "truth": truth, **used}

    def describe(self, row: int) -> str:
        """One episode as text: the query, a line for each poll in order of launch, the belief and the budget used."""
        episode, queries, outcome = self.episode[row : row + 1], self.task.queries, self.outcome(row)
        catalog, started, predicate = queries.catalog, episode.started[0], episode.predicate[0]
        made = np.flatnonzero(np.isin(episode.status[0], (FLYING, OK, ERROR)))
        width = max((len(str(catalog.polls[poll])) for poll in made), default=0)
        lines = [f"{catalog.predicates[predicate]}({queries.instances[self.playback.instance[row]]!r})"]
        lines += [
            f"  {started[poll]:7.3f} s  {catalog.polls[poll]!s:{width}}  {self._response(row, poll)}"
            for poll in made[np.argsort(started[made], kind="stable")]
        ]
        believed = f"P({outcome['value']!r})" if catalog.takes_value[predicate] else "P(yes)"
        lines.append(
            ("no value yet" if believed == "P(None)" else f"{believed} {outcome['probability']:.3f}")
            + f"  spent {episode.spent[0]:g} of {episode.max_spend[0]:g}"
            + f"  time {episode.clock[0]:g} of {episode.deadline[0]:g} s"
        )
        return "\n".join(lines) + "\n"

    def _observe(self) -> None:
        task, episode = self.task, self.episode
        beliefs = beliefs_of(task.fit.integrator, episode) if task.observer.responses else (None, None)
        self.masks: Bools = episode.action_masks()
        self.observations: Observations = task.observer(episode, self.legal, *beliefs)
        self._score: Floats = task.score(self.labels, episode)

    def _response(self, row: int, poll: int) -> str:
        episode, catalog = self.episode, self.episode.catalog
        if episode.status[row, poll] != OK:
            return "in flight" if episode.status[row, poll] == FLYING else "failed"
        parts = []
        for feature in np.flatnonzero((catalog.feature_poll == poll) & ~np.isnan(episode.scores[row])).tolist():
            score, column = episode.scores[row, feature], catalog.value_columns.get(feature)
            if column is not None:
                parts.append(repr(self._written(row, column)))
            if column is None or score != 1:
                parts.append(f"{score:.3g}")
        return " ".join(parts) or "no opinion"

    def _text(self, row: int, code: int) -> str | None:
        """A candidate, as it was declared or as a source wrote it."""
        if code == NO_VALUE:
            return None
        said = (self.episode.values[row] == code) * self.episode.catalog.spelling_trust
        return self._choices(row).get(code) or self._written(row, int(said.argmax()))

    def _choices(self, row: int) -> dict[int, str]:
        catalog = self.episode.catalog
        return catalog.questions[catalog.predicates[self.episode.predicate[row]]].choices

    def _written(self, row: int, column: int) -> str:
        values = self.task.queries.values
        assert values is not None
        return values.texts[values.proposed.item(self.playback.instance[row], column)]
