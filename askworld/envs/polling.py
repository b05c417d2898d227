"""`askworld/Polling-v0`: answering one query, as a reinforcement-learning problem, and its Gymnasium vector."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from askworld.core.acting import CallablePolicy, Choose
from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.observation import Observations
from askworld.core.policy import Policy
from askworld.data.recording_files import RecordingSource
from askworld.envs.batch import EpisodeBatch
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
    SVM, or for a value a weighted vote, that never saw the label. No reward punishes spending: the budget is in the
    masks.

    ## Episode end
    `terminated` on answering, at the deadline, or when no poll is legal or in flight. Never `truncated`.
    The last `info` has `verdict`, `value`, `probability`, `truth`, `spent` and `seconds`.

    Args:
        recording: A folder, a dict of tables or a `Recording`.
        render_mode: "ansi" makes `render()` return the episode as text.
        split: "train" (the default) is four fifths of the training labels, "validation" the rest; or "test".
        observation: "state" (the default) or "responses".
        reward: "margin" (the default) or "log-loss".
        concurrency: Polls in flight at once: 1 by default, or None for no limit.
        deadline, max_spend: Either fixes the budget of every episode. By default each episode draws its own.
            `reset(options=...)` takes these two, `concurrency` and `query=(predicate, instance)`.

    Raises:
        QueryError: If a setting is invalid.
        DataError: If the recording cannot be read, or has no labels in the split.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012
    _batch: EpisodeBatch

    def __init__(self, recording: RecordingSource, render_mode: str | None = None, **settings: Any) -> None:
        self.task, self.render_mode = Task.of(recording, **settings), render_mode
        self.catalog = self.task.queries.catalog
        self.observation_space, self.action_space = self.task.spaces()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch = EpisodeBatch(self.task, 1, self.np_random, options)
        return self._batch.observations[0], self._info(over=False)

    def step(self, action: np.int64) -> tuple[Observations, float, bool, bool, dict[str, Any]]:
        rewards, over = self._batch.step(np.asarray(action).reshape(1))
        return self._batch.observations[0], float(rewards[0]), bool(over[0]), False, self._info(over[0])

    def action_masks(self) -> Bools:
        return np.array(self._batch.masks[0])

    def render(self) -> Any:
        return self._batch.describe(0) if self.render_mode == "ansi" else None

    def policy(self, choose: Choose) -> Policy:
        """Wrap `choose(observation, action_mask) -> action` for `askworld.open(policy=...)`, with this observation."""
        return CallablePolicy(choose, self.task.observer, self.task.fit.integrator)

    def _info(self, over: bool) -> dict[str, Any]:
        return {"action_mask": self.action_masks().astype(np.int8), **(self._batch.outcome(0) if over else {})}


class PollingVectorEnv(VectorEnv[Observations, Ints, Any]):
    """What `gymnasium.make_vec` gives: `num_envs` episodes at once, with the other arguments of `PollingEnv`.

    An episode that ends restarts in the next step. The `options` of a reset hold until the next reset.
    """

    metadata = {"render_modes": ["ansi"], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    _batch: EpisodeBatch

    def __init__(
        self, recording: RecordingSource, num_envs: int = 256, render_mode: str | None = None, **settings: Any
    ) -> None:
        self.task, self.num_envs, self.render_mode = Task.of(recording, **settings), num_envs, render_mode
        self.single_observation_space, self.single_action_space = self.task.spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch = EpisodeBatch(self.task, self.num_envs, self.np_random, options)
        self._ended = np.zeros(0, dtype=np.intp)
        return self._batch.observations, self._info()

    def step(self, actions: Ints) -> tuple[Observations, Floats, Bools, Bools, dict[str, Any]]:
        rewards, over = self._batch.step(np.asarray(actions))
        self._batch.restart(self._ended)
        rewards[self._ended], over[self._ended] = 0, False
        self._ended = np.flatnonzero(over)
        return self._batch.observations, rewards, over, np.zeros_like(over), self._info()

    def action_masks(self) -> Bools:
        return self._batch.masks.copy()

    def render(self) -> Any:
        return tuple(self._batch.describe(row) for row in range(self.num_envs)) if self.render_mode else None

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks().view(np.int8), "_action_mask": np.ones(self.num_envs, dtype=bool)}
