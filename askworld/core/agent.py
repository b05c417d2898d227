"""An agent learns a policy from a recording."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from askworld.core.arrays import State
from askworld.core.catalog import Catalog
from askworld.core.policy import Policy
from askworld.core.recording import Recording

FOLDS = 5


class HeldOut(NamedTuple):
    """A policy, with labels that it never saw."""

    policy: Policy
    recording: Recording


class Trained(NamedTuple):
    """The policy to serve, and the held-out runs that its precision is certified on."""

    policy: Policy
    held_out: Sequence[HeldOut]


class Agent(ABC):
    """Write `fit` and `load`. An agent's settings are the arguments of its constructor, and all have defaults."""

    # The name that its plugin registers it under, and that its models carry.
    name: ClassVar[str]
    # True fits once more for each fold, so that every label serves both the policy and the certificate.
    # False fits once, and holds one fold out.
    cross_fit: ClassVar[bool] = False
    # Whether its decisions have `candidates`. If not, it is never given a choice or an open value.
    answers_values: ClassVar[bool] = False

    @abstractmethod
    def fit(self, recording: Recording, seed: int) -> Policy:
        """Return a policy learned from every label of `recording`. The same `seed` gives the same policy."""

    @classmethod
    @abstractmethod
    def load(cls, state: State, catalog: Catalog) -> Policy:
        """Turn what `Policy.state` gave back into a policy, without heavy imports."""

    def train(self, recording: Recording, seed: int) -> Trained:
        """Fit the policy to serve, and policies that are blind to one fold each, to certify precisions on."""
        fold = recording.folds(FOLDS, seed)
        held_out = [
            HeldOut(self.fit(recording.subset(fold != number), seed), recording.subset(fold == number))
            for number in range(FOLDS if self.cross_fit else 1)
        ]
        return Trained(self.fit(recording, seed) if self.cross_fit else held_out[0].policy, held_out)
