"""The value-of-information policy: buy the polls that are worth their price, together when waiting would cost more."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from askworld.agents.voi.exchange import ExchangeRates
from askworld.agents.voi.gains import MOST_GAIN, gain_inputs, log_gains
from askworld.agents.voi.launching import Forecast, plan
from askworld.core.arrays import Bools, Floats, Ints, State, logit, some
from askworld.core.catalog import Catalog
from askworld.core.costs import Costs, changes
from askworld.core.episode import Episode
from askworld.core.policy import Candidates, Decision, Policy
from askworld.integrators.network import Evidence, Judgement, NetworkIntegrator

LOG_MOST_GAIN = math.log(MOST_GAIN)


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
        self._opening = lru_cache(1)(self._find_opening)

    def decide(self, episode: Episode, legal: Bools) -> Decision:
        predicate = episode.predicate
        belief, gains, candidates = self._expectations(episode)

        unit, least = self._price_unit(episode.costs)
        # Gains count in proportion to the predicate's stakes, which is the same as dividing its rate by them.
        worth = unit * self.stakes[predicate]
        wanted, markups = (episode.mean_spend / unit, episode.deadline, episode.draw), self.exchange.markups
        place = self.exchange.places(*wanted)
        if some(promised := episode.settle_yes < np.inf):  # a precision
            place = np.where(promised, self.exchange.checked_places(*wanted), place)
        rate, markup = self.exchange.rates[place], np.float32(1) if markups is None else markups.take(place, axis=0)
        if least < unit:  # a rate that bought nothing must still buy nothing, or a low mean spend could not be held
            rate = np.where(rate >= self.exchange.idle_rate, rate * (unit / least), rate)
        rate = rate / worth
        saving_rate = np.maximum(rate, self.exchange.rate_to_spend(episode.money_left * (0.5 / unit)) / worth)
        decision = plan(episode, legal, Forecast(belief, gains[:, :-1], gains[:, -1], rate, saving_rate, markup))
        return decision if candidates is None else decision._replace(candidates=candidates)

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

    def _expectations(self, episode: Episode) -> tuple[Floats, Floats, Candidates | None]:
        """The belief, the gains that the gain network expects, and the candidates."""
        predicate, responded = episode.predicate, episode.responded
        opening, opening_gains = self._opening(episode.catalog)
        if not some(responded):
            candidates = opening.candidates and opening.candidates.take(predicate)
            return opening.belief[predicate], opening_gains.take(predicate, axis=0), candidates
        judgement = self.integrator.judge(self.integrator.evidence(episode))
        belief, gains = judgement.belief, self._gains(judgement, predicate)
        if some(silent := ~responded):
            belief[silent], gains[silent] = opening.belief[predicate[silent]], opening_gains[predicate[silent]]
        return belief, gains, judgement.candidates

    def _gains(self, judgement: Judgement, predicate: Ints) -> Floats:
        logs = log_gains(self.gains, gain_inputs(judgement, self.integrator.encoding.steps), predicate)
        gains: Floats = np.exp(np.minimum(np.maximum(logs, -30, out=logs), LOG_MOST_GAIN, out=logs), out=logs)
        return gains

    def _find_opening(self, catalog: Catalog) -> tuple[Judgement, Floats]:
        """Before any response, the judgement and the gains depend on the predicate alone.

        Yes/no starts from the prior, so that the fold policies, on which spends are measured, start as the served one.
        """
        predicate, integrator = np.arange(len(self.prior)), self.integrator
        answered = np.zeros((len(predicate), len(catalog.polls)), dtype=bool)
        scores = np.full((len(predicate), len(catalog.features)), np.nan)
        values = np.zeros((len(predicate), len(catalog.value_features)), dtype=np.int64)
        judged = integrator.judge(
            Evidence.of(integrator.encoding, integrator.layout, predicate, answered, scores, values)
        )
        belief = np.where(catalog.takes_value, judged.belief, self.prior)
        judged = judged._replace(belief=belief, odds=logit(belief).astype(np.float32))
        return judged, self._gains(judged, predicate)

    def state(self) -> State:
        return {
            "integrator": self.integrator.state(),
            "gains": self.gains,
            "prior": self.prior,
            "exchange": self.exchange.state(),
        }
