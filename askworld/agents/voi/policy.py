"""The value-of-information policy: buy the polls that are worth their price, together when waiting would cost more."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from askworld.agents.voi.exchange import ExchangeRates
from askworld.agents.voi.gains import gain_inputs, log_gains
from askworld.agents.voi.launching import Forecast, plan
from askworld.core.arrays import Bools, Floats, Ints, State, logit, sigmoid, some
from askworld.core.costs import Costs, changes
from askworld.core.episode import Episode
from askworld.core.policy import Decision, Policy
from askworld.integrators.network import NetworkIntegrator


@dataclass(eq=False)
class VoiPolicy(Policy):
    integrator: NetworkIntegrator
    gains: dict[str, Floats]
    prior: Floats  # [predicates]: the share of yes in the labels
    exchange: ExchangeRates
    trained_prices: Floats

    def __post_init__(self) -> None:
        self.has_exchange_rate = bool(self.trained_prices.any())
        self._price_unit = lru_cache(8)(self._find_price_unit)

    def decide(self, episode: Episode, legal: Bools) -> Decision:
        predicate = episode.predicate
        belief, gains = self._expectations(episode)

        unit, least = self._price_unit(episode.costs)
        # Gains count in proportion to the predicate's stakes, which is the same as dividing its rate by them.
        worth = unit * self.stakes[predicate]
        rate = self.exchange.rate(episode.mean_spend / unit, episode.deadline, episode.draw)
        if least < unit:  # a rate that bought nothing must still buy nothing, or a low mean spend could not be held
            rate = np.where(rate >= self.exchange.idle_rate, rate * (unit / least), rate)
        rate = rate / worth
        saving_rate = np.maximum(rate, self.exchange.rate_to_spend(episode.money_left * (0.5 / unit)) / worth)
        return plan(episode, legal, Forecast(belief, gains[:, :-1], gains[:, -1], rate, saving_rate))

    @cached_property
    def stakes(self) -> Floats:
        """[predicates]: what a gain is worth. An error costs more F1 where "yes" is rare."""
        stakes: Floats = self.prior.min() / self.prior
        return stakes

    def _find_price_unit(self, costs: Costs) -> tuple[float, float]:
        """The rates were measured at the recorded prices, which a config may state in other units.

        Returns the median factor by which prices have changed, and the lowest.
        """
        factors = changes(costs.price, self.trained_prices)
        return float(factors[len(factors) // 2]), float(factors[0])

    def _expectations(self, episode: Episode) -> tuple[Floats, Floats]:
        """The belief, and the gains that the gain network expects."""
        predicate, answered = episode.predicate, episode.answered
        responded = episode.responded
        if not some(responded):
            return self.prior[predicate], self._opening_gains.take(predicate, axis=0)
        inputs = self.integrator.encoding(predicate, answered, episode.scores)
        odds = self.integrator.log_odds(inputs, predicate)
        belief, gains = sigmoid(odds.astype(float)), self._gains(inputs, odds, predicate)
        if some(silent := ~responded):
            belief[silent], gains[silent] = self.prior[predicate[silent]], self._opening_gains[predicate[silent]]
        return belief, gains

    def _gains(self, inputs: Floats, odds: Floats, predicate: Ints) -> Floats:
        logs = log_gains(self.gains, gain_inputs(inputs[:, self.integrator.encoding.steps :], odds), predicate)
        gains: Floats = np.exp(np.minimum(np.maximum(logs, -30, out=logs), 0, out=logs), out=logs)
        return gains

    @cached_property
    def _opening_gains(self) -> Floats:
        """Before any response, the gains depend on the predicate alone.

        They ignore the integrator, so that the fold policies, on which spends are measured, start as the served one.
        """
        inputs = np.zeros((len(self.prior), len(self.integrator.weights["input"])), dtype=np.float32)
        return self._gains(inputs, logit(self.prior).astype(np.float32), np.arange(len(self.prior)))

    def state(self) -> State:
        return {
            "integrator": self.integrator.state(),
            "gains": self.gains,
            "prior": self.prior,
            "exchange": self.exchange.state(),
        }
