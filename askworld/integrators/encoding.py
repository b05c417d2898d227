"""Turning partial evidence into a network's inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints

FURTHEST = 1e12  # a standardised score


@dataclass(frozen=True, eq=False)
class Encoding:
    """The inputs are ramps, clip((reading − start) · slope, low, high), and then flags for the polls that answered.

    A reading is a score or, so that predicates share what they learn, a resource's score for the query's own
    predicate or its highest for any other. Each has a ramp for its presence, one over its whole range, and one for
    each step between its quantiles. An unseen reading gives zeros.

    The work is done with a column for each query, which makes the lookups and the maximum several times faster.
    """

    peers: Ints  # [groups, members]: the features that give one resource's signal, padded with -1
    own_member: Ints  # [predicates, groups]: where among them the predicate's own feature is
    own_poll: Ints  # [predicates, resources]: the resource's poll about the predicate, or -1
    reading: Ints  # [ramps]
    offset: Floats  # [features]: taken off in float64, so that large scores keep their detail in float32
    spread: Floats  # [features]; like the offset, the same throughout a group
    start: Floats  # [ramps]
    slope: Floats
    low: Floats
    high: Floats
    steps: int  # the steps come first; the inputs after them are a coarse summary
    flagging: Floats | None = None  # [polls, flags], where the many polls of a resource share a flag

    def readings(self, predicate: Ints, scores: Floats) -> Floats:
        """[readings, queries] in float32. `scores`, [queries, features], is NaN where a poll has not answered."""
        return readings_of(self.peers, self.own_member, predicate, standardised(scores, self.offset, self.spread))

    def inputs(self, predicate: Ints, answered: Bools, readings: Floats, *categories: Bools) -> Floats:
        """[queries, width] in float32. Any `categories` follow the ramps."""
        start, slope, low, high = self._ramp_columns
        ramps = readings.take(self.reading, axis=0)
        seen = ramps == ramps  # not NaN
        ramps -= start
        ramps *= slope
        np.fmax(ramps, low, out=ramps)
        np.minimum(ramps, high, out=ramps)
        ramps *= seen
        own = self.own_poll.take(predicate, axis=0)
        own_answered = answered[np.arange(len(own))[:, None], own] & (own >= 0)
        flags = answered if self.flagging is None else answered.astype(np.float32) @ self.flagging
        return np.concatenate([ramps, *(each.T for each in categories), own_answered.T, flags.T], dtype=np.float32).T

    @cached_property
    def _ramp_columns(self) -> list[Floats]:
        return [each[:, None] for each in (self.start, self.slope, self.low, self.high)]


def standardised(scores: Floats, offset: Floats, spread: Floats) -> Floats:
    """[features + 1, queries] in float32. The last row is NaN, for padding to point at."""
    result = np.empty((len(offset) + 1, len(scores)), dtype=np.float32)
    result[-1] = np.nan
    centred = scores - offset
    centred /= spread
    result[:-1] = np.minimum(np.maximum(centred, -FURTHEST, out=centred), FURTHEST, out=centred).T
    return result


def readings_of(peers: Ints, own_member: Ints, predicate: Ints, scores: Floats) -> Floats:
    """The standardised scores, then each group's own score, then each group's highest other score."""
    if not len(peers):
        return scores
    grouped = scores.take(peers, axis=0)
    own_place = np.arange(len(peers))[:, None], own_member.take(predicate, axis=0).T, np.arange(len(predicate))
    own = grouped[own_place]
    grouped[own_place] = np.nan
    return np.concatenate([scores, own, np.fmax.reduce(grouped, axis=1)])
