"""Integrators, policies, and the one step that every driver takes with them."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol, Self

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints, State, some
from askworld.core.episode import ANSWER, LAUNCH, WAIT, Episode

MOST_CANDIDATES = 5


class Candidates(NamedTuple):
    """The likeliest answers of each query, as [queries, MOST_CANDIDATES]. What is left over is "none of these".

    A yes/no query has the one candidate YES. Unused places hold NO_VALUE, with probability 0.
    """

    code: Ints
    probability: Floats

    def take(self, rows: Ints | Bools) -> "Candidates":
        return Candidates(self.code[rows], self.probability[rows])


class Integrator(Protocol):
    """Maps the responses so far to the belief: P(yes), or the probability of the leading candidate.

    One that knows choices and open values also has `candidates(episode)`, which gives `Candidates` or None.
    """

    def belief(self, episode: Episode) -> Floats: ...

    def state(self) -> State:
        """What `askworld.integrators.load_integrator` needs to rebuild it."""


def beliefs_of(integrator: Integrator, episode: Episode) -> tuple[Floats, Candidates | None]:
    """The `belief` and the `candidates` of a `Decision`."""
    if not some(episode.catalog.takes_value) or (candidates := integrator.candidates(episode)) is None:  # type: ignore[attr-defined]
        return integrator.belief(episode), None
    return candidates.probability[:, 0], candidates


class Decision(NamedTuple):
    """A policy's move for each query of a batch.

    Attributes:
        belief: P(yes), or the probability of the leading candidate, given the responses so far.
        launch: [queries, polls]: the polls to launch together.
        then: ANSWER, WAIT for a response, or LAUNCH to be asked again at once.
        wanted: [queries, polls]: those that are worth their price, legal or not; None means all.
        until: A later time on the query's clock, at which to stop waiting and be asked again.
        gather: Wait for all the polls in flight, not only the next.
        candidates: Needed only if a predicate is a choice or an open value.
    """

    belief: Floats
    launch: Bools
    then: Ints
    wanted: Bools | None = None
    until: Floats | None = None
    gather: Bools | None = None
    candidates: Candidates | None = None

    @classmethod
    def of_actions(cls, actions: Ints, belief: Floats, polls: int) -> Self:
        """The decision that takes one of the environment's actions in each query."""
        return cls(belief, actions[:, None] == np.arange(LAUNCH, LAUNCH + polls), np.minimum(actions, LAUNCH))


class Policy(ABC):
    """Picks the next move of each query in a batch. It runs in NumPy, and keeps no state: threads may share it."""

    # Whether it reads `Episode.mean_spend`. If not, a mean spend is treated as a cap.
    has_exchange_rate: bool = False

    integrator: Integrator

    @abstractmethod
    def decide(self, episode: Episode, legal: Bools) -> Decision:
        """The next move of each query in `episode`. `legal`, [queries, polls], is what its budget allows now."""

    @abstractmethod
    def state(self) -> State:
        """What the agent's `load` needs to rebuild it."""


class Step(NamedTuple):
    """What a decision came to under the rules. A query that is neither done nor waiting is to be stepped again."""

    belief: Floats
    launched: Bools  # [queries, polls]
    waiting: Bools
    done: Bools
    settled: Bools  # the belief is past a settling level
    wanted: Bools | None
    until: Floats  # a waiting query is stepped again at its next response, or at this time on its clock
    gather: Bools  # or rather at its last response
    candidates: Candidates | None

    def reasons(self, episode: Episode) -> Ints:
        """For the queries that are done, in order: `Episode.reasons`."""
        if self.done.all():
            return episode.reasons(self.wanted, self.settled)
        wanted = None if self.wanted is None else self.wanted[self.done]
        return episode[self.done].reasons(wanted, self.settled[self.done])


def step(episode: Episode, policy: Policy) -> Step:
    """Ask the policy, and carry out its decision."""
    legal = episode.legal()
    return carry_out(episode, policy.decide(episode, legal), legal)


def carry_out(episode: Episode, decision: Decision, legal: Bools) -> Step:
    """Apply a decision. A masked action means wait if a poll is in flight, else answer now."""
    settled = (decision.belief >= episode.settle_yes) | (decision.belief <= episode.settle_no)
    if some(settled):
        settled &= episode.responded
    answering = settled | (decision.then == ANSWER) | (episode.clock >= episode.deadline)
    launched = episode.launch(decision.launch & ~answering[:, None], legal)

    done = answering | (episode.flying == 0)
    again = decision.then > WAIT
    if some(again):
        # When waiting is the only way to go on, time advances by itself.
        again &= launched.any(axis=1) & episode.legal().any(axis=1)
    until = episode.deadline
    if decision.until is not None:
        until = np.where(decision.until > episode.clock, np.minimum(decision.until, until), until)
    waiting = ~(done | again)
    gather = waiting & (False if decision.gather is None else decision.gather)
    return Step(decision.belief, launched, waiting, done, settled, decision.wanted, until, gather, decision.candidates)
