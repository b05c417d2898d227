"""Turning partial evidence into a network's inputs."""

from dataclasses import dataclass

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Encoding:
    """The inputs are ramps, clip((reading − start) · slope, low, high), and then a flag for each poll that answered.

    A reading is a score or, so that predicates share what they learn, a resource's score for the query's own
    predicate or its highest for any other. Each has a ramp for its presence, one over its whole range, one for
    each step between its quantiles, and a steep one wherever the label turns sharply. An unseen reading gives zeros.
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
    steps: int  # the steps and steep ramps come first; the inputs after them are a coarse summary

    def __call__(self, predicate: Ints, answered: Bools, scores: Floats, *flags: Bools) -> Floats:
        """[rows, width] in float32. `scores` is NaN where a poll has not answered. Any `flags` follow the ramps."""
        readings = readings_of(self.peers, self.own_member, predicate, standardised(scores, self.offset, self.spread))
        ramps = readings.take(self.reading, axis=1)
        seen = ramps == ramps  # not NaN
        ramps -= self.start
        ramps *= self.slope
        np.fmax(ramps, self.low, out=ramps)
        np.minimum(ramps, self.high, out=ramps)
        ramps *= seen
        own = self.own_poll.take(predicate, axis=0)
        own_answered = answered[np.arange(len(own))[:, None], own] & (own >= 0)
        return np.concatenate([ramps, *flags, own_answered, answered], axis=1, dtype=np.float32)


def standardised(scores: Floats, offset: Floats, spread: Floats) -> Floats:
    """The scores in float32, with a last column of NaN for padding to point at."""
    result = np.empty((len(scores), len(offset) + 1), dtype=np.float32)
    result[:, -1] = np.nan
    centred = scores - offset
    centred /= spread
    np.minimum(np.maximum(centred, -1e12, out=centred), 1e12, out=result[:, :-1])
    return result


def readings_of(peers: Ints, own_member: Ints, predicate: Ints, scores: Floats) -> Floats:
    """The standardised scores, then each group's own score, then each group's highest other score."""
    if not len(peers):
        return scores
    grouped = scores.take(peers, axis=1)
    own_place = np.arange(len(scores))[:, None], np.arange(len(peers)), own_member.take(predicate, axis=0)
    own = grouped[own_place]
    grouped[own_place] = np.nan
    return np.concatenate([scores, own, np.fmax.reduce(grouped, axis=2)], axis=1)
