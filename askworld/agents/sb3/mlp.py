"""An SB3 policy's network, as arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from askworld.agents.base import DataclassPolicy
from askworld.core.acting import ActingPolicy
from askworld.core.arrays import Bools, Floats, Ints, sigmoid
from askworld.core.observation import Observations

# By the name of torch's module, at its default settings.
ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "LeakyReLU": lambda x: np.maximum(x, 0.01 * x),
    "ELU": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "Sigmoid": sigmoid,
    "SiLU": lambda x: x * sigmoid(x),
}


class Layer(NamedTuple):
    weight: Floats  # [inputs, outputs]
    bias: Floats
    activation: str = "Identity"


class Normaliser(NamedTuple):
    """What a `VecNormalize` does to observations."""

    mean: Floats
    spread: Floats
    clip: float


@dataclass(eq=False)
class MlpPolicy(ActingPolicy, DataclassPolicy):
    """Takes the action with the highest output: of the legal ones if `masked`, else of all."""

    layers: Sequence[Layer]
    masked: bool
    normaliser: Normaliser | None = None

    def __post_init__(self) -> None:
        # A model file gives named tuples back as plain lists.
        self.layers = [Layer(*layer) for layer in self.layers]
        self.normaliser = self.normaliser and Normaliser(*self.normaliser)

    def normalised(self, observations: Observations) -> Observations:
        if self.normaliser is None:
            return observations
        mean, spread, clip = self.normaliser
        return ((observations - mean) / spread).clip(-clip, clip).astype(np.float32)

    def act(self, observations: Observations, masks: Bools) -> Ints:
        values: Floats = self.normalised(observations)
        for weight, bias, activation in self.layers:
            values = ACTIVATIONS[activation](values @ weight + bias)
        return np.asarray((np.where(masks, values, -np.inf) if self.masked else values).argmax(axis=1))
