"""What the environment shows of an episode. Serving shows a policy the same, so this needs only NumPy."""

import math
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from askworld.core.arrays import Bools, Floats, State, true_cells
from askworld.core.catalog import Catalog
from askworld.core.costs import Costs
from askworld.core.episode import Episode
from askworld.core.policy import MOST_CANDIDATES, Candidates
from askworld.core.question import NO_VALUE
from askworld.core.status import FLYING, OK

Observations = NDArray[np.float32]
BOUND = 20.0  # no entry is larger than this
INTERVALS = 10
INTERVAL_STARTS = np.arange(INTERVALS, dtype=np.float32)[:, None]


class Observer:
    """An observation is these blocks, in order; `blocks` says where each is.

    - `predicate`: one-hot.
    - `polls`: 1 if in flight or answered, 0 if legal now, -1 if it failed or is out of reach.
    - `budget`: money left, time left, and the lesser, on a log scale from 0 to 1, where 1 pays for every poll.
    - `intervals`: how full each tenth of that lesser budget is, so that a choice can turn sharply with it.
    - `flying`, if `concurrency` is not 1: 1 for each poll in flight.
    - `scores`, with `responses`: asinh of each score or confidence, or 0.
    - `opinions`, with `responses`: 1 for a score, -1 for no opinion, 0 if not heard.
    - `belief`, with `responses`: the integrator's P(yes), or the leading candidate's probability, from -1 to 1.

    With `responses`, and only if some predicate takes a value, two more follow. Both are 0 for a yes/no query.

    - `agreement`: for each value that a poll can give, 1 if it is the leading candidate, -1 if another, else 0.
    - `candidates`: the probabilities of the five likeliest.
    """

    def __init__(self, catalog: Catalog, responses: bool = False, concurrency: float = 1) -> None:
        self.catalog, self.responses, self.concurrency = catalog, responses, concurrency
        polls, features = len(catalog.polls), len(catalog.features)
        sizes = {"predicate": len(catalog.predicates), "polls": polls, "budget": 3, "intervals": INTERVALS}
        if concurrency != 1:
            sizes["flying"] = polls
        if responses:
            sizes |= {"scores": features, "opinions": features, "belief": 1}
        if responses and catalog.takes_value.any():
            sizes |= {"agreement": len(catalog.value_features), "candidates": MOST_CANDIDATES}
        edges = np.cumsum([0, *sizes.values()]).tolist()
        self.blocks = {name: slice(*ends) for name, ends in zip(sizes, pairwise(edges), strict=True)}
        self.size: int = edges[-1]

        # The scale is the model's own, so that a change of price reads as a change in what is left.
        declared = Costs.declared(catalog, catalog.resources)
        self._totals = float(declared.price.sum()), float(declared.seconds.sum())
        # [predicates, value features]: those that propose an answer to it
        about = np.array([catalog.features[feature].predicate for feature in catalog.value_features], dtype=str)
        self._proposing = (np.array(catalog.predicates)[:, None] == about) & catalog.takes_value[:, None]

    def __call__(
        self, episode: Episode, legal: Bools, belief: Floats | None, candidates: Candidates | None = None
    ) -> Observations:
        """[queries, size]. The last two, from `beliefs_of`, are needed only with `responses`."""
        seen, at = np.zeros((len(episode), self.size), dtype=np.float32), self.blocks
        seen[np.arange(len(episode)), episode.predicate] = 1
        answered, flying = episode.status == OK, episode.status == FLYING
        seen[:, at["polls"]] = 2 * (answered | flying).view(np.int8) + legal.view(np.int8) - 1
        budget = self._budget(episode).astype(np.float32)
        seen[:, at["budget"]] = budget.T
        seen[:, at["intervals"]] = (INTERVALS * budget[2] - INTERVAL_STARTS).clip(0, 1).T
        if "flying" in at:
            seen[:, at["flying"]] = flying
        if self.responses and belief is not None:
            rows, features = true_cells(~np.isnan(episode.scores))
            seen[:, at["opinions"]] = -answered.view(np.int8).take(self.catalog.feature_poll, axis=1)
            seen[:, at["opinions"]][rows, features] = 1
            seen[:, at["scores"]][rows, features] = np.arcsinh(episode.scores[rows, features]).clip(-BOUND, BOUND)
            seen[:, at["belief"].start] = 2 * belief - 1
        if "agreement" in at and candidates is not None:
            proposed = self._proposing[episode.predicate] & (episode.values != NO_VALUE)
            seen[:, at["agreement"]] = np.where(episode.values == candidates.code[:, :1], 1, -1) * proposed
            seen[:, at["candidates"]] = candidates.probability * self.catalog.takes_value[episode.predicate, None]
        return seen

    def _budget(self, episode: Episode) -> Floats:
        """[3, queries]: log(1 + polls · share) / log(1 + polls), for the shares of money, time and the lesser."""
        seconds = episode.poll_seconds_left if self.concurrency == 1 else episode.time_left
        levels = np.empty((3, len(episode)))
        for row, left, total in zip(levels, (episode.money_left, seconds), self._totals, strict=False):
            row[:] = np.minimum(left / total, 1) if total else 1
        np.minimum(levels[0], levels[1], out=levels[2])
        polls = len(self.catalog.polls)
        return np.asarray(np.log1p(np.maximum(levels, 0) * polls) / math.log1p(polls))

    def state(self) -> State:
        return {"responses": self.responses, "concurrency": None if self.concurrency == np.inf else self.concurrency}

    @classmethod
    def load(cls, state: State, catalog: Catalog) -> Self:
        return cls(catalog, state["responses"], state["concurrency"] or np.inf)
