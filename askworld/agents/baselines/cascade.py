"""A tuned cascade: up to three polls in turn, with a threshold after each, searched anew for every budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from askworld.agents.base import DataclassPolicy
from askworld.agents.baselines.cascade_search import best_cascades, exchange_rates, shortlists
from askworld.agents.baselines.everyday import EverydayAgent
from askworld.agents.ordered import END
from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.costs import Costs
from askworld.core.episode import ANSWER, ROUNDING, WAIT, Episode
from askworld.core.metrics import likeliest, mean_quality
from askworld.core.policy import Decision, Integrator, Policy, beliefs_of
from askworld.core.recording import Recording
from askworld.core.status import NOT_MADE, UNAVAILABLE
from askworld.integrators.mixed_training import fit_integrator


@dataclass(eq=False)
class CascadePolicy(DataclassPolicy):
    """A query follows the cascade with the most worth − rate · spend, of those that fit its cap on spend."""

    has_exchange_rate = True

    integrator: Integrator
    polls: Ints  # [predicates, cascades, steps], padded with END. The last cascade has no poll.
    thresholds: Floats  # the same shape: it stops after a step if it is this sure
    reach: Floats  # the same shape: the share of training labels that got to each step
    worth: Floats  # [predicates, cascades]: what it adds to the overall quality, for each query of the predicate
    share: Floats  # [predicates]: of the training labels

    def __post_init__(self) -> None:
        self._priced = lru_cache(8)(self._price)

    def decide(self, episode: Episode, legal: Bools) -> Decision:
        queries, chosen = np.arange(len(episode)), (episode.predicate, self._choose(episode))
        polls, (belief, candidates) = self.polls[chosen], beliefs_of(self.integrator, episode)
        status = np.where(polls == END, UNAVAILABLE, episode.status[queries[:, None], polls])
        last = ((status != NOT_MADE) & (status != UNAVAILABLE)).cumsum(axis=1).argmax(axis=1)
        sureness = likeliest(episode.catalog, episode.predicate, belief)[1]
        sure = episode.responded & (episode.flying == 0) & (sureness >= self.thresholds[chosen][queries, last])

        # A poll that the budget rules out is passed over.
        pending = (status == NOT_MADE) & ~sure[:, None]
        may = pending & legal[queries[:, None], polls] & (episode.flying == 0)[:, None]
        launch, wanted = np.zeros((2, *legal.shape), dtype=bool)
        for marks, steps in (launch, may & (may.cumsum(axis=1) == 1)), (wanted, pending):
            marks[np.nonzero(steps)[0], polls[steps]] = True
        return Decision(belief, launch, np.where(sure, ANSWER, WAIT), wanted, candidates=candidates)

    def _choose(self, episode: Episode) -> Ints:
        """Each query's cascade. Between two rates its draw picks one, which makes any mean spend reachable."""
        merit, mean_spends, ceiling = self._priced(episode.costs)
        place = np.interp(episode.mean_spend, mean_spends, np.arange(len(merit))) + episode.draw
        fits = ceiling[episode.predicate] <= episode.max_spend[:, None] * ROUNDING
        return np.asarray(np.where(fits, merit[place.astype(np.intp), episode.predicate], -np.inf).argmax(axis=1))

    def _price(self, costs: Costs) -> tuple[Floats, Floats, Floats]:
        """At these prices: the cascades' merits at each rate, the mean spend at each, and the cascades' ceilings."""
        spend = (self.reach * costs.price[self.polls]).sum(axis=2)
        merit = self.worth - exchange_rates(costs.price)[:, None, None] * spend
        mean_spends = spend[np.arange(len(spend)), merit.argmax(axis=2)] @ self.share
        return merit, mean_spends, (costs.ceiling[self.polls] * (self.polls != END)).sum(axis=2)


@dataclass(frozen=True)
class Cascade(EverydayAgent):
    """For each predicate, tries every order of up to three of eight polls, with every threshold after each step.

    It keeps the best on the training labels for each `mean_spend` and `max_spend`. It polls one at a time.

    Args:
        integrator: As for `FanOut`.
        polls: For each predicate, the polls to search, by number. By default, eight that add most to the SVM or vote.
    """

    name = "cascade"
    policy_class = CascadePolicy

    polls: Sequence[Sequence[int]] | None = None

    def fit(self, recording: Recording, seed: int) -> Policy:
        fit, catalog, predicate = fit_integrator(recording, seed), recording.catalog, recording.labels.predicate
        integrator = self.integrator or fit.integrator
        found = [
            best_cascades(integrator, recording.subset(predicate == number), polls)
            for number, polls in enumerate(self.polls or shortlists(fit))
        ]
        most = max(len(each.quality) for each in found)
        polls, thresholds, reach, quality = (
            np.stack([part[np.arange(most).clip(max=len(part) - 1)] for part in parts])
            for parts in zip(*found, strict=True)
        )
        labels = np.bincount(predicate, minlength=len(found)).clip(1).astype(float)
        share, weight = labels / labels.sum(), mean_quality(catalog.takes_value, labels, np.eye(len(found)))
        return CascadePolicy(integrator, polls, thresholds, reach, quality * (weight / share)[:, None], share)
