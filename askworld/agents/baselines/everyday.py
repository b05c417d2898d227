"""What the baselines that people run today have in common."""

from dataclasses import dataclass

from askworld.agents.base import BuiltinAgent
from askworld.core.agent import Trained
from askworld.core.policy import Integrator
from askworld.core.recording import Recording


@dataclass(frozen=True)
class EverydayAgent(BuiltinAgent):
    """It answers predicates of every kind, with an integrator of its own or one that it borrows."""

    cross_fit = answers_values = True

    integrator: Integrator | None = None

    def train(self, recording: Recording, seed: int) -> Trained:
        # A borrowed integrator may have seen any label, so none is left to certify a precision on.
        return Trained(self.fit(recording, seed), []) if self.integrator else super().train(recording, seed)
