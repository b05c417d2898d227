"""The paper's V*: value iteration on an abstract MDP, whose states are the polls made and a budget interval."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from askworld.agents.base import BuiltinAgent
from askworld.agents.ordered import OrderedPolicy
from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.catalog import Catalog
from askworld.core.episode import Episode
from askworld.core.errors import ModelError
from askworld.core.policy import Integrator, Policy
from askworld.core.recording import Recording
from askworld.integrators.svm_training import fit_svm

MAX_STATES = 50_000_000
NUDGE = 1e-9  # keeps 0.3 / 0.1 from rounding down into the interval below


@dataclass(eq=False)
class TablePolicy(OrderedPolicy):
    """Puts the table's best set ahead of the greedy order. Every array starts with [cost axis, predicate]."""

    tables: tuple[Ints, Floats, Floats, Floats]  # the top polls, their gains, the step δ, and V

    def __post_init__(self) -> None:
        self.top, self.gains, self.steps, self.values = self.tables

    def order(self, episode: Episode, legal: Bools, axis: Ints) -> Ints:
        top = self.top[axis, episode.predicate]
        planned = np.zeros(legal.shape, dtype=bool)
        np.put_along_axis(planned, top, self._best_set(episode, np.take_along_axis(legal, top, axis=1), axis), axis=1)
        greedy = super().order(episode, legal, axis)
        leftover = ~np.take_along_axis(planned, greedy, axis=1)
        return np.take_along_axis(greedy, np.argsort(leftover, axis=1, kind="stable"), axis=1)

    def _best_set(self, episode: Episode, open_: Bools, axis: Ints) -> Bools:
        """[queries, top]: take the poll with the highest Q = gain + V(after), until none that gains fits both caps."""
        table = axis, episode.predicate
        top, gains, step = self.top[table], self.gains[table], self.steps[table]
        cost = np.stack([episode.costs.price[top], episode.costs.seconds[top]])
        left = np.stack([episode.money_left, episode.poll_seconds_left])
        bits = 1 << np.arange(top.shape[1])
        chosen, rows = np.zeros(top.shape, dtype=bool), np.arange(len(top))
        open_ = open_ & (gains > 0)
        while True:
            open_[rows] &= (cost[:, rows] <= left[:, rows, None]).all(axis=0)
            rows = rows[open_[rows].any(axis=1)]
            if not len(rows):
                return chosen
            along, may = axis[rows], open_[rows]
            after = (left[along, rows, None] - cost[along, rows]) / step[rows, None] + NUDGE
            interval = np.clip(after, 0, self.values.shape[3] - 1).astype(np.intp)
            # A poll that has failed or is out of reach is as good as made.
            made = (~may @ bits)[:, None] | bits
            q = gains[rows] + self.values[along[:, None], episode.predicate[rows, None], made, interval]
            best = np.where(may, q, -np.inf).argmax(axis=1)
            chosen[rows, best], open_[rows, best] = True, False
            left[:, rows] -= cost[:, rows, best]


@dataclass(frozen=True)
class ValueIteration(BuiltinAgent):
    """Picks a fixed set of polls for each predicate and budget. It never looks at a response.

    Args:
        top: The number of polls in each predicate's table. Leftover budget goes to the others, greedily.
        intervals: How many intervals the budget is cut into. A budget above them all counts as the highest.
        price_step: The paper's δ, the width of an interval of spend. By default the intervals just cover the top polls.
        seconds_step: The same for time.

    Raises:
        ModelError: If a setting is out of range or, in training, if the tables would pass 50 million states.
    """

    name = "value-iteration"
    cross_fit = True
    policy_class = TablePolicy

    top: int = 8
    intervals: int = 64
    price_step: float | None = None
    seconds_step: float | None = None

    def __post_init__(self) -> None:
        steps = [step for step in (self.price_step, self.seconds_step) if step is not None]
        if self.top < 1 or self.intervals < 2 or not all(0 < step < np.inf for step in steps):
            raise ModelError("value-iteration needs top of at least 1, at least 2 intervals, and steps above 0")

    def states(self, catalog: Catalog) -> int:
        """The size of the tables in all: there is one for each predicate and each of the two cost axes."""
        return (2 * len(catalog.predicates) * self.intervals) << min(self.top, len(catalog.polls))

    def fit(self, recording: Recording, seed: int) -> Policy:
        if (states := self.states(recording.catalog)) > MAX_STATES:
            count = f"{states:,}" if states < 10**18 else f"{Decimal(states):.1e}"
            raise ModelError(
                f"value-iteration would need {count} states, and the limit is {MAX_STATES:,};"
                " lower `top` or `intervals`, or use pql"
            )
        svm = fit_svm(recording, seed)
        gains = np.where(recording.costs.allowed, svm.margin_gains(), -1.0)
        costs = np.stack([recording.costs.price, recording.costs.seconds])
        return self.plan(svm.integrator, gains, costs)

    def plan(self, integrator: Integrator, gains: Floats, costs: Floats) -> TablePolicy:
        """Solve the MDP for each poll's reward, [predicates, polls], and its cost on both axes, [2, polls]."""
        worth = gains / np.maximum(costs, 1e-12)[:, None]
        greedy = np.argsort(-worth, axis=2, kind="stable")
        # Ranking by gain alone would fill the table with dear polls, and by gain per cost with weak ones.
        top = np.argsort(-gains / np.sqrt(np.maximum(costs, 1e-12))[:, None], axis=2, kind="stable")[..., : self.top]
        top_gains = np.take_along_axis(gains[None], top, axis=2)
        steps = np.empty(top.shape[:2])
        values = np.empty((*steps.shape, 1 << top.shape[2], self.intervals), dtype=np.float32)
        for axis, predicate in np.ndindex(steps.shape):
            cost = costs[axis, top[axis, predicate]]
            step = steps[axis, predicate] = (self.price_step, self.seconds_step)[axis] or self._covering_step(cost)
            values[axis, predicate] = solve(top_gains[axis, predicate], cost / step, self.intervals)
        return TablePolicy(integrator, greedy, (top, top_gains, steps, values))

    def _covering_step(self, cost: Floats) -> float:
        """About the finest δ whose intervals cover these polls. If it can, it divides the cheapest."""
        if not cost.any():
            return 1.0
        finest, cheapest = cost.sum() / (self.intervals - 1), cost[cost > 0].min()
        return float(cheapest / (cheapest // finest) if cheapest >= finest else finest)


def solve(gains: Floats, costs: Floats, intervals: int) -> Floats:
    """V[set of polls made, as bits; budget interval], for `costs` in units of δ.

    V(S, b) = max over polls j not in S of E[gain_j + V(S ∪ {j}, b − cost_j)], or 0 if none fits.
    A fractional cost is rounded up with its fraction as the chance, and a poll that then overruns b earns nothing.
    A poll is made only once, so one sweep from the fullest sets to the empty one converges.
    """
    sets = np.arange(1 << len(gains))
    size = np.bitwise_count(sets)
    values = np.zeros((len(sets), intervals), dtype=np.float32)
    whole = np.minimum(costs + NUDGE, intervals).astype(np.intp)
    chance = np.clip(costs - whole, 0, 1).tolist()  # of dropping one interval further
    for made in reversed(range(len(gains))):
        layer = sets[size == made]
        for poll in np.flatnonzero((gains > 0) & (whole < intervals)).tolist():
            before = layer[layer & (1 << poll) == 0]
            after = values[before | (1 << poll), : intervals - whole[poll]] + float(gains[poll])
            q = (1 - chance[poll]) * after
            q[:, 1:] += chance[poll] * after[:, :-1]
            values[before, whole[poll] :] = np.maximum(values[before, whole[poll] :], q)
    return values
