"""Letting the rows that have a poll stand in for those like them that lack it.

This weighs each row by the inverse of its chance of having the poll. A stand-in is a real row, repeated, so folds,
certificates and intervals still count its instance once.
"""

from collections.abc import Sequence

import numpy as np

from askworld.core.arrays import Bools, Ints

NOBODY = -1


def stand_ins(lacking: Bools, having: Bools, stratum: Ints, traits: Sequence[Ints]) -> Ints:
    """[rows]: for each that is `lacking`, one of its stratum that is `having`, or NOBODY. Other rows get themselves.

    The stand-in shares as many of the first `traits` as any does. Those that are equally alike take turns.
    """
    found = np.where(lacking, NOBODY, np.arange(len(lacking)))
    keys = [stratum]
    for trait in traits:
        keys.append(np.unique(keys[-1] * (trait.max() + 1) + trait, return_inverse=True)[1])
    donors = np.random.default_rng(0).permutation(np.flatnonzero(having))
    for key in reversed(keys):
        donors = donors[np.argsort(key[donors], kind="stable")]
        waiting = np.flatnonzero(found == NOBODY)
        waiting = waiting[np.argsort(key[waiting], kind="stable")]
        first, end = (key[donors].searchsorted(key[waiting], side=side) for side in ("left", "right"))
        turn, served = np.arange(len(waiting)) - key[waiting].searchsorted(key[waiting]), end > first
        found[waiting[served]] = donors[first[served] + turn[served] % (end - first)[served]]
    return found
