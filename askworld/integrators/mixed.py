"""One integrator for the yes/no predicates, and the weighted vote for the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askworld.core.arrays import Floats, State, some
from askworld.core.episode import Episode
from askworld.core.policy import Candidates, Integrator
from askworld.core.question import YES
from askworld.integrators.svm import SvmIntegrator
from askworld.integrators.vote import VoteIntegrator


@dataclass(frozen=True, eq=False)
class MixedIntegrator:
    """For a recording with predicates of both sorts."""

    svm: SvmIntegrator
    vote: VoteIntegrator

    def belief(self, episode: Episode) -> Floats:
        return self.candidates(episode).probability[:, 0]

    def candidates(self, episode: Episode) -> Candidates:
        candidates = self.vote.candidates(episode)  # it has none for yes/no
        if some(yes_no := ~episode.catalog.takes_value[episode.predicate]):
            rows = np.flatnonzero(yes_no)
            candidates.code[rows, 0], candidates.probability[rows, 0] = YES, self.svm.belief(episode[rows])
        return candidates

    def state(self) -> State:
        return {"kind": "mixed", "svm": self.svm.state(), "vote": self.vote.state()}

    @classmethod
    def load(cls, state: State) -> Self:
        return cls(SvmIntegrator.load(state["svm"]), VoteIntegrator.load(state["vote"]))


def combined(svm: SvmIntegrator | None, vote: VoteIntegrator | None) -> Integrator:
    """Both together, or the only one."""
    integrator = MixedIntegrator(svm, vote) if svm and vote else svm or vote
    assert integrator is not None
    return integrator
