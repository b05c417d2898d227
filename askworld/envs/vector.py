"""The environment as a native Gymnasium vector: `gymnasium.make_vec("askworld/Polling-v0", num_envs=...)`."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.observation import Observations
from askworld.data.recording_files import RecordingSource
from askworld.envs.batch import Batch
from askworld.envs.render import describe
from askworld.envs.task import Task


class PollingVectorEnv(VectorEnv[Observations, Ints, Any]):
    """An episode that ends restarts in the next step. The `options` of a reset hold until the next reset."""

    metadata = {"render_modes": ["ansi"], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    _batch: Batch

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
        self._batch = Batch(self.task, self.num_envs, self.np_random, options)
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
        return tuple(describe(self._batch, row) for row in range(self.num_envs)) if self.render_mode else None

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks().view(np.int8), "_action_mask": np.ones(self.num_envs, dtype=bool)}
