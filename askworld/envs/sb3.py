"""The environment as a native Stable-Baselines3 `VecEnv`."""

from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from askworld.core.arrays import Bools, Ints
from askworld.core.errors import QueryError
from askworld.core.observation import Observations
from askworld.data.recording_files import RecordingSource
from askworld.envs.batch import EpisodeBatch
from askworld.envs.task import Task


class PollingVecEnv(VecEnv):
    """Many episodes of `askworld/Polling-v0`, stepped as one set of arrays, for Stable-Baselines3.

    An episode that ends restarts in the same step. The `set_options` before a reset hold until the next one.

    Args:
        recording: A folder, a dict of tables or a `Recording`.
        num_envs: The number of episodes side by side.
        **settings: Those of `askworld.envs.polling.PollingEnv`, which also raises the same errors.
    """

    def __init__(self, recording: RecordingSource | Task, num_envs: int = 64, **settings: Any) -> None:
        self.task = recording if isinstance(recording, Task) else Task.of(recording, **settings)
        self.render_mode = None
        self._rng = np.random.default_rng()
        self._batch = EpisodeBatch(self.task, num_envs, self._rng)
        super().__init__(num_envs, *self.task.spaces())

    def reset(self) -> Observations:
        if self._seeds[0] is not None:
            self._rng = np.random.default_rng(self._seeds[0])
        if any(options != self._options[0] for options in self._options):
            raise QueryError("the episodes of a PollingVecEnv share their options; give `set_options` one dict")
        self._batch = EpisodeBatch(self.task, self.num_envs, self._rng, self._options[0])
        self._reset_seeds()
        self._reset_options()
        return self._batch.observations

    def step_async(self, actions: Ints) -> None:
        self._actions = np.asarray(actions)

    def step_wait(self) -> VecEnvStepReturn:
        rewards, over = self._batch.step(self._actions)
        ended = np.flatnonzero(over)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for row, last in zip(ended.tolist(), self._batch.observations[ended], strict=True):
            infos[row] = {"terminal_observation": last, "TimeLimit.truncated": False}
        self._batch.restart(ended)
        return self._batch.observations, rewards.astype(np.float32), over, infos

    def action_masks(self) -> Bools:
        return self._batch.masks.copy()

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        results = getattr(self, method_name)(*args, **kwargs)
        return list(results) if indices is None else [results[row] for row in self._get_indices(indices)]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self, attr_name, value)

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        """There is nothing to release."""
