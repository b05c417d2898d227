"""`askworld/Polling-v0`: answering one query, as a reinforcement-learning problem."""

from typing import Any

import gymnasium
import numpy as np

from askworld.core.acting import Choose
from askworld.core.answer import likelier_side
from askworld.core.arrays import Bools
from askworld.core.observation import Observations
from askworld.core.policy import Policy
from askworld.data.recording_files import RecordingSource
from askworld.envs.batch import Batch
from askworld.envs.render import describe
from askworld.envs.task import Task


class PollingEnv(gymnasium.Env[Observations, np.int64]):
    """Choose which polls to make about a labelled query, within its budget. Responses come from a recording.

    ## Actions
    0 answers now, 1 waits for the next response, and `2 + j` launches `catalog.polls[j]`. `action_masks()` and
    `info["action_mask"]` say which are legal. A masked action costs nothing: it waits if a poll is in flight, and
    otherwise answers.

    ## Observations
    The predicate, the polls made and the budget left; with `observation="responses"`, also what was heard.
    `askworld.core.observation.Observer` lists the blocks.

    ## Rewards
    The change in the margin P(truth) − P(not truth), or with `reward="log-loss"` in log P(truth). P comes from an
    SVM that never saw the label. No reward punishes spending: the budget is in the masks.

    ## Episode end
    `terminated` on answering, at the deadline, or when no poll is legal or in flight. Never `truncated`.
    The last `info` has `verdict`, `probability`, `truth`, `spent` and `seconds`.

    ## Arguments
    Those of `Task.of`. `reset(options=...)` takes `deadline`, `max_spend`, `concurrency` and `query`.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012
    _batch: Batch

    def __init__(self, recording: RecordingSource, render_mode: str | None = None, **settings: Any) -> None:
        self.task, self.render_mode = Task.of(recording, **settings), render_mode
        self.catalog = self.task.queries.catalog
        self.observation_space, self.action_space = self.task.spaces()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch = Batch(self.task, 1, self.np_random, options)
        return self._batch.observations[0], self._info(over=False)

    def step(self, action: np.int64) -> tuple[Observations, float, bool, bool, dict[str, Any]]:
        rewards, over = self._batch.step(np.asarray(action).reshape(1))
        return self._batch.observations[0], float(rewards[0]), bool(over[0]), False, self._info(over[0])

    def action_masks(self) -> Bools:
        return np.array(self._batch.masks[0])

    def render(self) -> Any:
        return describe(self._batch, 0) if self.render_mode == "ansi" else None

    def policy(self, choose: Choose) -> Policy:
        """`choose(observation, action_mask) -> action`, for `askworld.open(policy=...)`. It sees what it saw here."""
        return self.task.policy(choose)

    def _info(self, over: bool) -> dict[str, Any]:
        info: dict[str, Any] = {"action_mask": self.action_masks().astype(np.int8)}
        if over:
            episode = self._batch.episode
            belief = float(self.task.svm.integrator.belief(episode)[0])
            info["verdict"], info["probability"] = likelier_side(belief, bool(episode.responded[0])), belief
            info["truth"] = bool(self.task.queries.labels.truth[self._batch.labels[0]])
            info["spent"], info["seconds"] = float(episode.spent[0]), float(episode.clock[0])
        return info
