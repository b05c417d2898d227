"""Greedy Miser's integrator: a sum of regression trees of depth two for each predicate."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from askworld.core.arrays import Floats, Ints, State
from askworld.core.episode import Episode


@dataclass(frozen=True, eq=False)
class TreeIntegrator:
    """A tree has three splits: its root, then the root's two branches. It stops at a split whose poll is unheard."""

    base: Floats  # [predicates]: the share of yes
    feature: Ints  # [predicates, splits, trees]
    threshold: Floats  # [predicates, splits, trees]; no opinion is below every threshold
    change: Floats  # [predicates, splits, below or above, trees]: what passing a split adds to the belief

    def belief(self, episode: Episode) -> Floats:
        belief = self.base[episode.predicate]
        # By feature, so that a split reads one row.
        heard = np.ascontiguousarray(episode.answered.T[episode.catalog.feature_poll])
        scores = np.ascontiguousarray(episode.scores.T)
        for predicate in np.unique(episode.predicate[heard.any(axis=0)]):
            rows = np.flatnonzero(episode.predicate == predicate)
            feature = self.feature[predicate]
            above = scores[:, rows][feature] > self.threshold[predicate][..., None]
            sides = np.stack([heard[:, rows][feature] & ~above, above], axis=1)
            sides[1:] &= sides[0][:, None]
            belief[rows] += self.change[predicate].ravel() @ sides.reshape(-1, len(rows))
        return belief.clip(0.001, 0.999)

    def state(self) -> State:
        return {"kind": "trees", **vars(self)}

    @classmethod
    def load(cls, state: State) -> Self:
        return cls(**{item.name: state[item.name] for item in fields(cls)})
