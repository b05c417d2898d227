"""`ppo` and `dqn`. Stable-Baselines3 trains them, and NumPy serves them."""

from typing import TYPE_CHECKING, ClassVar

from askworld.agents.reinforcement import ReinforcementAgent
from askworld.agents.sb3.mlp import MlpPolicy

if TYPE_CHECKING:
    from askworld.envs.task import Task


class Sb3Agent(ReinforcementAgent):
    algorithm: ClassVar[str]  # a key of `learning.ALGORITHMS`
    policy_class = MlpPolicy
    responses = answers_values = True

    def learn(self, task: "Task", steps: int, envs: int, seed: int) -> MlpPolicy:
        from askworld.agents.sb3.learning import learn

        return learn(self.algorithm, task, steps, envs, seed)


class Ppo(Sb3Agent):
    """sb3-contrib's MaskablePPO, which sees the responses.

    Args:
        steps: Steps of the environment to train for, at least 1. By default they grow with the predicates and polls.
    """

    name = algorithm = "ppo"
    base_steps, most_steps = 45_000, 2_500_000


class Dqn(Sb3Agent):
    """SB3's DQN, with the masks in its targets and its exploration. It takes `steps`, as `Ppo` does."""

    name = algorithm = "dqn"
    base_steps, most_steps = 40_000, 1_000_000
