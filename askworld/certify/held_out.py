"""Held-out episodes over a grid of budgets: the evidence that a precision is certified on."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from askworld.core.agent import HeldOut
from askworld.core.arrays import Bools, Floats, Ints, State, logit
from askworld.core.catalog import Catalog
from askworld.core.costs import Costs
from askworld.core.query import Limits
from askworld.core.question import NO_VALUE
from askworld.core.recording import yes_shares
from askworld.core.replay import Replay, affordable, replay
from askworld.core.side_by_side import side_by_side
from askworld.progress import progress

MAX_EPISODES = 12_000
TICKS = 256  # log-odds are stored in whole 1/256ths, rounded towards zero
# A budget's place on the grid is read one axis at a time. `serial` is a deadline with one poll in flight.
AXES = ("max_spend", "mean_spend", "deadline", "serial")
OCTAVES = 9
# Which of an axis's doublings, counted from the top, have a level halfway.
# Near the top a cap changes little, and is slow to replay.
HALVED = ((2, 3, 4), (0, 1, 2, 3, 4, 5), (2, 3, 4), ())
MOST_QUERIES = 0.85  # a limit that this share of queries stay within is an axis's top


class BeliefPaths(NamedTuple):
    """How the belief of each episode went under one budget: every new high or low, and the last value."""

    length: Ints  # [episodes]; zero if no response arrived
    ticks: Ints  # all episodes end to end
    right: Bools  # whether what each belief was in is so: "yes", or the candidate that led
    spent: Floats | None = None  # by each belief. Version 1 did not keep it.

    @classmethod
    def of(cls, result: Replay) -> "BeliefPaths":
        episode, belief = result.beliefs
        ticks = (logit(belief) * TICKS).astype(np.intp)
        # Lifting each episode clear of the last lets one running maximum serve them all.
        lift = episode * (1 << 14)
        keep = np.diff(episode, append=-1) != 0
        for signed in lift + ticks, lift - ticks:
            keep |= np.diff(np.maximum.accumulate(signed), prepend=-(1 << 14)) > 0
        right = (result.leaders == result.recording.label_codes[episode]) & (result.leaders != NO_VALUE)
        length = np.bincount(episode[keep], minlength=len(result.belief))
        spent = result.spent_by[keep].astype(np.float32)
        return cls(length.astype(np.int16), ticks[keep].astype(np.int16), right[keep], spent)

    def stopped(self, settle_yes: float, settle_no: float) -> "Ends":
        """Where each episode ends, if it stops at either of these log-odds."""
        odds, ends = self.ticks / TICKS, self.length.cumsum(dtype=np.intp)
        responded = self.length > 0
        stop = (odds >= settle_yes) | (odds <= settle_no)
        stop[ends[responded] - 1] = True
        stops = np.flatnonzero(stop)
        final, right = np.full(len(ends), np.nan), np.zeros(len(ends), dtype=bool)
        last = stops[stops.searchsorted((ends - self.length)[responded])]
        final[responded], right[responded] = odds[last], self.right[last]
        return Ends(final, right, math.nan if self.spent is None else self.spent[last].sum(dtype=float) / len(ends))


class Ends(NamedTuple):
    odds: Floats  # [episodes]: NaN with no response
    right: Bools
    mean_spend: float


@dataclass(frozen=True, eq=False)
class HeldOutEpisodes:
    """The labels of the held-out episodes, and their paths at each point of the grid. It holds no instance's name."""

    truth: Bools
    predicate: Ints
    instance: Ints  # only to tell which episodes share one
    levels: dict[str, list[float]]  # by axis, rising
    paths: dict[str, BeliefPaths]  # by point: "free" for no limit, or such as "max_spend 3" for an axis's fourth level
    shares: dict[str, dict[str, float]] = field(default_factory=dict)  # by predicate, of each choice among the labels

    @classmethod
    def measure(cls, held_out: Sequence[HeldOut]) -> Self:
        """Replay the held-out labels at every point. With none, nothing can be certified."""
        if not held_out:
            nothing = np.zeros(0, dtype=np.int32)
            return cls(nothing > 0, nothing, nothing, {}, {"free": BeliefPaths(nothing, nothing, nothing > 0)})
        rng, polls = np.random.default_rng(0), len(held_out[0].recording.catalog.polls)
        share = affordable(MAX_EPISODES, polls) // len(held_out)
        parts = [HeldOut(policy, data.subset(rng.permutation(len(data))[:share])) for policy, data in held_out]

        def run(limits: Limits) -> list[Replay]:
            return [replay(policy, data, limits) for policy, data in parts]

        free = run(Limits(deadline=1e9))
        levels = _levels(free, parts[0].recording.costs, parts[0].policy.has_exchange_rate)
        points = {f"{axis} {step}": _limits(axis, at) for axis in levels for step, at in enumerate(levels[axis])}
        measured = side_by_side(lambda limits: _joined(run(limits)), points.values())
        paths = dict(zip(points, progress(measured, "calibrating", total=len(points), unit="budget"), strict=True))
        predicate, truth = map(np.concatenate, zip(*(data.labels[1:3] for _, data in parts), strict=True))
        instance = np.concatenate([data.label_entities for _, data in parts])
        return cls(
            truth,
            predicate.astype(np.int32),
            instance.astype(np.int32),
            levels,
            paths | {"free": _joined(free)},
            _shares(held_out),
        )

    def prior(self, catalog: Catalog) -> Floats:
        """Each predicate's share of yes."""
        return yes_shares(catalog, self.predicate, self.truth)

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
        # Version 1 knew only yes/no, where what a belief is in never changes.
        paths = {
            point: BeliefPaths(**{"right": state["truth"].repeat(path["length"]), **path})
            for point, path in state["paths"].items()
        }
        return cls(
            state["truth"], state["predicate"], state["instance"], state["levels"], paths, state.get("shares", {})
        )


def _shares(held_out: Sequence[HeldOut]) -> dict[str, dict[str, float]]:
    """With half an imaginary label of each choice."""
    catalog, shares = held_out[0].recording.catalog, {}
    labels = (zip(data.labels.predicate.tolist(), data.label_codes.tolist(), strict=True) for _, data in held_out)
    counts = Counter(chain.from_iterable(labels))
    for number, name in enumerate(catalog.predicates):
        if name in catalog.questions and (choices := catalog.questions[name].choices):
            own = np.array([counts[number, code] + 0.5 for code in choices])
            shares[name] = dict(zip(choices.values(), (own / own.sum()).tolist(), strict=True))
    return shares


def _levels(free: list[Replay], costs: Costs, has_exchange_rate: bool) -> dict[str, list[float]]:
    """Levels such as 8, 12 and 16 on each axis, from where one poll fits up to where a limit stops binding."""
    spent, seconds = (np.concatenate([getattr(part, name) for part in free]) for name in ("spent", "seconds"))
    serial = np.concatenate(
        [np.bincount(part.launches.query, costs.seconds[part.launches.poll], len(part.spent)) for part in free]
    )
    cheapest, quickest = costs.price.min(), costs.seconds.min()
    spans = (
        (cheapest, np.quantile(spent, MOST_QUERIES) + (costs.ceiling - costs.price).sum()),
        (cheapest / 2, spent.mean() if has_exchange_rate else 0),
        (quickest, np.quantile(seconds, MOST_QUERIES)),
        (quickest, np.quantile(serial, MOST_QUERIES)),
    )
    levels = {}
    for axis, halved, (low, high) in zip(AXES, HALVED, spans, strict=True):
        if high > 0:
            powers = 2.0 ** (math.floor(math.log2(high)) - np.arange(OCTAVES))
            ladder = np.sort(np.append(powers, 1.5 * powers[list(halved)]))
            levels[axis] = ladder[(ladder >= min(low, powers[0])) & (ladder <= high)].tolist()
    return levels


def _limits(axis: str, level: float) -> Limits:
    if axis == "serial":
        return Limits(deadline=level, concurrency=1)
    return Limits(**{"deadline": 1e9, axis: level})


def _joined(results: list[Replay]) -> BeliefPaths:
    return BeliefPaths(*map(np.concatenate, zip(*map(BeliefPaths.of, results), strict=True)))
