"""Held-out episodes over a grid of budgets: the evidence that a precision is certified on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from askworld.core.agent import HeldOut
from askworld.core.arrays import Bools, Floats, Ints, State, logit
from askworld.core.costs import Costs
from askworld.core.query import Limits
from askworld.core.replay import Replay, replay
from askworld.progress import progress

MAX_EPISODES = 12_000
TICKS = 256  # log-odds are stored in whole 1/256ths, rounded towards zero
# A budget's place on the grid is read one axis at a time. `serial` is a deadline with one poll in flight.
AXES = ("max_spend", "mean_spend", "deadline", "serial")
RUNGS = ((1, 1.5), (1, 1.5), (1, 1.5), (1,))  # of each axis, within a doubling
OCTAVES, FINE_OCTAVES = 9, 5


class BeliefPaths(NamedTuple):
    """How the belief of each episode went under one budget: every new high or low, and the last value."""

    length: Ints  # [episodes]; zero if no response arrived
    ticks: Ints  # all episodes end to end

    @classmethod
    def of(cls, result: Replay) -> "BeliefPaths":
        episode, belief = result.beliefs
        ticks = (logit(belief) * TICKS).astype(np.intp)
        # Lifting each episode clear of the last lets one running maximum serve them all.
        lift = episode * (1 << 14)
        keep = np.diff(episode, append=-1) != 0
        for signed in lift + ticks, lift - ticks:
            keep |= np.diff(np.maximum.accumulate(signed), prepend=-(1 << 14)) > 0
        length = np.bincount(episode[keep], minlength=len(result.belief))
        return cls(length.astype(np.int16), ticks[keep].astype(np.int16))

    def stopped(self, settle_yes: float, settle_no: float) -> Floats:
        """The log-odds at which each episode ends if it stops on reaching either level; NaN with no response."""
        odds, ends = self.ticks / TICKS, self.length.cumsum(dtype=np.intp)
        responded = self.length > 0
        stop = (odds >= settle_yes) | (odds <= settle_no)
        stop[ends[responded] - 1] = True
        stops = np.flatnonzero(stop)
        final = np.full(len(ends), np.nan)
        final[responded] = odds[stops[stops.searchsorted((ends - self.length)[responded])]]
        return final


@dataclass(frozen=True, eq=False)
class HeldOutEpisodes:
    """The labels of the held-out episodes, and their paths at each point of the grid. It holds no instance's name."""

    truth: Bools
    predicate: Ints
    instance: Ints  # only to tell which episodes share one
    levels: dict[str, list[float]]  # by axis, rising
    paths: dict[
        str, BeliefPaths
    ]  # by point: "free" for no limit, else such as "max_spend 3" for an axis's fourth level

    @classmethod
    def measure(cls, held_out: Sequence[HeldOut]) -> Self:
        """Replay the held-out labels at every point. With none, nothing can be certified."""
        if not held_out:
            nothing = np.zeros(0, dtype=np.int32)
            return cls(nothing > 0, nothing, nothing, {}, {"free": BeliefPaths(nothing, nothing)})
        rng, share = np.random.default_rng(0), MAX_EPISODES // len(held_out)
        parts = [HeldOut(policy, data.subset(rng.permutation(len(data))[:share])) for policy, data in held_out]

        def run(limits: Limits) -> list[Replay]:
            return [replay(policy, data, limits) for policy, data in parts]

        free = run(Limits(deadline=1e9))
        levels = _levels(free, parts[0].recording.costs, parts[0].policy.has_exchange_rate)
        points = {f"{axis} {step}": _limits(axis, at) for axis in levels for step, at in enumerate(levels[axis])}
        paths = {point: _joined(run(points[point])) for point in progress(points, "calibrating", unit="budget")}
        _, predicate, truth, _ = map(np.concatenate, zip(*(data.labels for _, data in parts), strict=True))
        instance = np.concatenate([data.label_entities for _, data in parts])
        return cls(
            truth, predicate.astype(np.int32), instance.astype(np.int32), levels, paths | {"free": _joined(free)}
        )

    def prior(self, predicates: int) -> Floats:
        """Each predicate's share of yes, with one imaginary label of each class."""
        counts = np.bincount(self.predicate, minlength=predicates)
        return (np.bincount(self.predicate, self.truth, predicates) + 1) / (counts + 2)

    def points_around(self, limits: Limits) -> set[str]:
        """The grid points on either side of each limit that binds. A certificate has to hold at all of them."""
        deadline, concurrency = limits.deadline, limits.concurrency
        # A mean spend is met only roughly, so one that is near a level counts as that level.
        mean_spend = limits.mean_spend
        near = (level for level in self.levels.get("mean_spend", ()) if math.isclose(level, mean_spend, rel_tol=0.1))
        values = limits.max_spend, next(near, mean_spend), deadline, deadline * concurrency
        points: set[str] = set()
        for axis, value in zip(AXES, values, strict=True):
            levels = self.levels.get(axis)
            if levels and value < 2 * levels[-1]:
                below = max(0, int(np.searchsorted(levels, value, side="right")) - 1)
                points.add(f"{axis} {below}")
                if value > levels[below]:
                    points.add(f"{axis} {below + 1}" if below + 1 < len(levels) else "free")
        return points or {"free"}

    def state(self) -> State:
        paths = {point: path._asdict() for point, path in self.paths.items()}
        return vars(self) | {"paths": paths}

    @classmethod
    def load(cls, state: State) -> Self:
        paths = {point: BeliefPaths(**path) for point, path in state["paths"].items()}
        return cls(state["truth"], state["predicate"], state["instance"], state["levels"], paths)


def _levels(free: list[Replay], costs: Costs, has_exchange_rate: bool) -> dict[str, list[float]]:
    """Levels such as 8, 12 and 16 on each axis, from where one poll fits up to where a limit stops binding."""
    spent, seconds = (np.concatenate([getattr(part, name) for part in free]) for name in ("spent", "seconds"))
    serial = np.concatenate(
        [np.bincount(part.launches.query, costs.seconds[part.launches.poll], len(part.spent)) for part in free]
    )
    cheapest, quickest = costs.price.min(), costs.seconds.min()
    spans = (
        (cheapest, np.quantile(spent, 0.95) + (costs.ceiling - costs.price).sum()),
        (cheapest / 2, spent.mean() if has_exchange_rate else 0),
        (quickest, np.quantile(seconds, 0.95)),
        (quickest, np.quantile(serial, 0.95)),
    )
    levels = {}
    for axis, rungs, (low, high) in zip(AXES, RUNGS, spans, strict=True):
        if high > 0:
            powers = 2.0 ** (math.floor(math.log2(high)) + np.arange(1 - OCTAVES, 1))
            ladder = np.append(powers[:-FINE_OCTAVES], np.outer(powers[-FINE_OCTAVES:], rungs))
            levels[axis] = ladder[(ladder >= min(low, powers[-1])) & (ladder <= high)].tolist()
    return levels


def _limits(axis: str, level: float) -> Limits:
    if axis == "serial":
        return Limits(deadline=level, concurrency=1)
    return Limits(**{"deadline": 1e9, axis: level})


def _joined(results: list[Replay]) -> BeliefPaths:
    return BeliefPaths(*map(np.concatenate, zip(*map(BeliefPaths.of, results), strict=True)))
