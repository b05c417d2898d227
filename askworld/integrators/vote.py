"""The weighted vote, for choices and open values: each response weighs its log-odds of being right."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints, State, true_cells
from askworld.core.episode import Episode
from askworld.core.policy import MOST_CANDIDATES, Candidates
from askworld.core.question import MOST_CHOICES, NO_VALUE
from askworld.integrators.proposals import SCATTER

UNSEEN_SHARE = 1 / MOST_CHOICES  # of "none of these", for any one open value that was not proposed


class Proposed(NamedTuple):
    """Every value proposed about a query's own predicate. One that is none of its choices is left out."""

    query: Ints
    voter: Ints
    code: Ints
    confidence: Floats
    choice: Ints  # 0 for an open value


@dataclass(frozen=True, eq=False)
class Voters:
    """Who votes, and on what. A voter is one resource's first, or second, ... value, whatever the predicate."""

    feature: Ints  # [predicates, voters], or -1
    column: Ints  # the same, as columns of `Episode.values`
    is_first: Bools  # [voters]: whether it is its resource's surest value
    is_open: Bools  # [predicates]
    choice_predicate: Ints  # [choices]: those of all predicates, after one that stands for any open value
    choice_code: Ints

    def proposed(self, predicate: Ints, scores: Floats, values: Ints) -> Proposed:
        """`scores` and `values` are as in an `Episode`."""
        query, voter = true_cells(self.column[predicate] >= 0)
        code = values[query, self.column[predicate[query], voter]]
        query, voter, code = (part[code != NO_VALUE] for part in (query, voter, code))
        about = predicate[query]
        choice = self.choice(about, code)
        found = query, voter, code, scores[query, self.feature[about, voter]], choice
        return Proposed(*(part[self.is_open[about] | (choice > 0)] for part in found))

    def choice(self, predicate: Ints, code: Ints) -> Ints:
        """The number of each choice; 0 for anything else."""
        keys, numbers = self._sorted_choices
        found = keys.searchsorted(key := code + SCATTER * predicate).clip(max=len(keys) - 1)
        return np.asarray(numbers[found] * (keys[found] == key))

    @cached_property
    def _sorted_choices(self) -> tuple[Ints, Ints]:
        keys = self.choice_code + SCATTER * self.choice_predicate
        return np.sort(keys), keys.argsort()


class Ballots(NamedTuple):
    """[queries, places]: a place for each voter, and then for the commonest choices, which need no proposer."""

    code: Ints
    first: Ints  # the first place with the same value, where its votes are summed
    share: Floats  # of the labels, for a choice; else 0
    weight: Floats  # [queries, voters]

    def take(self, rows: Ints) -> "Ballots":
        return Ballots(*(part[rows] for part in self))  # type: ignore[arg-type]


class Tally(NamedTuple):
    """The probability of each value, at its first place in the `Ballots`."""

    code: Ints
    probability: Floats
    per_share: Floats  # [queries]: a value that nobody proposed has this times its share

    def probability_of(self, code: Ints, share: Floats) -> Floats:
        listed = (self.probability * (self.code == code[:, None])).sum(axis=1)
        return np.where(listed > 0, listed, self.per_share * share)

    def candidates(self) -> Candidates:
        best = np.argsort(-self.probability, axis=1, kind="stable")[:, :MOST_CANDIDATES]
        probability = np.take_along_axis(self.probability, best, axis=1)
        return Candidates(np.take_along_axis(self.code, best, axis=1) * (probability > 0), probability)


@dataclass(frozen=True, eq=False)
class VoteIntegrator:
    """A softmax joins the values proposed, and all others together:

        logit of a value  = Σ over its backers of (weight + agreement) / (1 + crowding · (opinions heard − 1))
        logit of the rest = agreement + doubt · log(different values proposed)

    So a lone response is right with the probability that its weight says. The rest is "none of these" for an open
    question, and goes to the other choices by how common they are. It reads no scores, and no other question's values.
    """

    voters: Voters
    knots: Floats  # [voters, ramps + 1]: quantiles of the confidence
    per_ramp: Floats  # [voters, ramps]: the three parts of a weight
    per_predicate: Floats  # [voters, predicates]
    per_choice: Floats  # [voters, choices]
    share: Floats  # [choices]: of their predicate's labels
    agreement: Floats  # [predicates]: the log of how many wrong values a source seems to pick from
    crowding: Floats  # [predicates]: from 0 if sources err independently, to 1 if they are copies
    doubt: Floats  # [predicates]: how disagreement bears on all being wrong

    def belief(self, episode: Episode) -> Floats:
        return self.candidates(episode).probability[:, 0]

    def candidates(self, episode: Episode) -> Candidates:
        return self.tally(
            episode.predicate, self.ballots(episode.predicate, episode.scores, episode.values)
        ).candidates()

    def ballots(self, predicate: Ints, scores: Floats, values: Ints) -> Ballots:
        query, voter, said, confidence, choice = self.voters.proposed(predicate, scores, values)
        weight = np.zeros((len(predicate), len(self.knots)))
        weight[query, voter] = (ramps(self.knots[voter], confidence) * self.per_ramp[voter]).sum(axis=1)
        weight[query, voter] += self.per_predicate[voter, predicate[query]] + self.per_choice[voter, choice]

        choices = np.hstack([np.zeros(weight.shape, dtype=np.intp), self._commonest[predicate]])
        choices[query, voter] = choice
        code = self.voters.choice_code[choices]
        code[query, voter] = said
        rows, places = true_cells(code != NO_VALUE)
        _, earliest, value = np.unique(code[rows, places] + SCATTER * rows, return_index=True, return_inverse=True)
        first = np.tile(np.arange(code.shape[1]), (len(code), 1))
        first[rows, places] = places[earliest[value]]
        return Ballots(code, first, self.share[choices], weight)

    def tally(self, predicate: Ints, ballots: Ballots, heard: Bools | bool = True) -> Tally:
        """`heard`, [queries, voters], can set some of the ballots aside."""
        (count, places), voters = ballots.code.shape, len(self.knots)
        query, voter = true_cells((ballots.code[:, :voters] != NO_VALUE) & heard)
        agreement, opinions = self.agreement[predicate], np.bincount(query, self.voters.is_first[voter], count)
        dilution = 1 + self.crowding[predicate] * (opinions - 1).clip(0)
        cell = query * places + ballots.first[query, voter]
        logits = np.bincount(cell, (ballots.weight[query, voter] + agreement[query]) / dilution[query], count * places)
        mass, backed = np.zeros((count, places)), np.zeros((count, places), dtype=bool)
        backed.put(cell, True)
        rest = agreement + self.doubt[predicate] * np.log(backed.sum(axis=1).clip(1))
        mass.put(cell, np.exp((logits[cell] - rest[query]).clip(-50, 500)))

        taken = ballots.share * backed
        per_share = 1 / (1 - taken.max(axis=1))
        total = mass.sum(axis=1) + per_share * (1 - taken.sum(axis=1)).clip(0)
        mass += per_share[:, None] * (ballots.share - taken) * (ballots.first == np.arange(places))
        return Tally(ballots.code, mass / total[:, None], per_share / total)

    def share_of(self, predicate: Ints, code: Ints) -> Floats:
        """What `Tally.probability_of` needs to know of these values."""
        return np.where(self.voters.is_open[predicate], UNSEEN_SHARE, self.share[self.voters.choice(predicate, code)])

    @cached_property
    def _commonest(self) -> Ints:
        """[predicates, MOST_CANDIDATES]: choices by number, padded with 0."""
        commonest = np.zeros((len(self.agreement), MOST_CANDIDATES), dtype=np.intp)
        order = np.argsort(-self.share, kind="stable")[:-1]
        for predicate, row in enumerate(commonest):
            own = order[self.voters.choice_predicate[order] == predicate][:MOST_CANDIDATES]
            row[: len(own)] = own
        return commonest

    def state(self) -> State:
        return {"kind": "vote", **_arrays(self), "voters": _arrays(self.voters)}

    @classmethod
    def load(cls, state: State) -> Self:
        return cls(Voters(**state["voters"]), *(state[item.name] for item in fields(cls)[1:]))


def ramps(knots: Floats, confidence: Floats) -> Floats:
    """[responses, ramps]: how far each confidence has climbed between each two knots. Any scale reads alike."""
    low, width = knots[..., :-1], np.diff(knots)
    return np.asarray((confidence[:, None] - low).clip(0, width) / np.where(width > 0, width, 1))


def _arrays(part: Voters | VoteIntegrator) -> State:
    return {item.name: getattr(part, item.name) for item in fields(part)}
