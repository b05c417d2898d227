"""The signs that no rule over the responses accounts for a log's gaps."""

import numpy as np
from scipy.stats import ks_2samp

from askworld.core.arrays import Bools, Ints
from askworld.core.errors import DataError
from askworld.logs.calls import Calls
from askworld.logs.dependence import SIGNIFICANT, follows_label
from askworld.logs.stand_ins import NOBODY

NEARLY_ALL = 0.95


class UnexplainedGaps(DataError):
    """The gaps follow something that the log does not show."""


def check_label(calls: Calls, among: Bools, place: int, heard: list[int]) -> None:
    """`among` rows that look alike, whether the resource at `place` was asked must be down to chance."""
    if follows_label(calls, among, calls.made[:, place], heard):
        raise UnexplainedGaps(
            f"whether {calls.resources[place]!r} was asked goes with the label, and no earlier response explains that"
        )


def check_asked_together(calls: Calls, places: list[int]) -> None:
    """Random gaps overlap. Those of a waterfall that logged only its hits do not."""
    made = calls.made[calls.tested & ~calls.topped_up][:, places].astype(float)
    expected = np.outer(made.sum(axis=0), made.sum(axis=0)) / max(len(made), 1)
    for pair in np.argwhere((expected > 2 * SIGNIFICANT) & (made.T @ made < (1 - NEARLY_ALL) * expected)):
        first, second = (calls.resources[places[each]] for each in pair)
        raise UnexplainedGaps(
            f"{first!r} and {second!r} were hardly ever asked about the same query, and no response explains that"
            " (polls.csv must also list the calls that had no opinion)"
        )


def check_later_responses(calls: Calls, place: int, later: list[int], lacking: Bools, final: Ints) -> None:
    """Rows that lack a poll must look like their stand-ins. They do not if two resources changed places."""
    rows = np.flatnonzero(lacking & calls.tested & (final != NOBODY))
    for other in later if len(rows) else ():
        if calls.made[rows, other].mean() >= NEARLY_ALL:
            repeats = np.bincount(final[rows])
            # The effective size of a two-sample test, where each stand-in counts once however often it is repeated.
            size = 1 / (1 / len(rows) + (repeats @ repeats) / len(rows) ** 2)
            distance = ks_2samp(calls.readings[rows, other], calls.readings[final[rows], other], method="asymp")
            if 2 * size * distance.statistic**2 > SIGNIFICANT:
                names = calls.resources[place], calls.resources[other]
                raise UnexplainedGaps("{!r} and {!r} were not always asked in the same order".format(*names))
