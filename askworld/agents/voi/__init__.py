"""The default agent. It buys each poll for its value of information: how far it is expected to move the belief."""

from askworld.agents.voi.exchange import ExchangeRates
from askworld.agents.voi.policy import VoiPolicy
from askworld.core.agent import Agent, Trained
from askworld.core.arrays import State
from askworld.core.catalog import Catalog
from askworld.core.costs import Costs
from askworld.core.policy import Policy
from askworld.core.recording import Recording
from askworld.integrators.network import NetworkIntegrator


class ValueOfInformation(Agent):
    """Reacts to each response, stops when more is not worth its price, and launches together when time is short.

    It has no settings: held-out labels choose them all. It is the one agent that can aim at a `mean_spend`.
    """

    name = "voi"
    answers_values = True

    def train(self, recording: Recording, seed: int) -> Trained:
        from askworld.agents.voi.training import train_voi

        return train_voi(recording, seed)

    def fit(self, recording: Recording, seed: int) -> Policy:
        return self.train(recording, seed).policy

    @classmethod
    def load(cls, state: State, catalog: Catalog) -> Policy:
        integrator = NetworkIntegrator.load(state["integrator"])
        prices = Costs.declared(catalog, catalog.resources).price
        return VoiPolicy(integrator, state["gains"], state["prior"], ExchangeRates(**state["exchange"]), prices)
