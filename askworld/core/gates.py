"""When a poll may be made, for a model that learned from a log.

A waterfall's log shows its second vendor only where the first had nothing, and says nothing of that vendor elsewhere.
So such a poll has a gate: a small tree over earlier responses, which opens only where the log has it.
"""

from collections.abc import Mapping, Sequence
from typing import Final, Literal

import msgspec
import numpy as np

from askworld.core.arrays import Bools, Floats, Ints, some

# What a reading is, below any score, if a poll's own gate was shut, or if it had no opinion.
UNASKED: Final = -2e300
SILENT: Final = -1e300

Kind = Literal["score", "distance", "same side", "same value", "is value"]


class Reading(msgspec.Struct, frozen=True):
    """A number that a rule may test, taken from the responses to one or two `polls`."""

    kind: Kind
    polls: tuple[int, ...]
    columns: tuple[int, ...]  # of `Episode.values` for the kinds about a value, else of `Episode.scores`
    code: int = 0  # for "is value"

    def of(self, scores: Floats, values: Ints) -> Floats:
        """[queries]. A "score" is the highest of its columns."""
        if self.kind in ("same value", "is value"):
            codes = values[:, self.columns]
            other = self.code if self.kind == "is value" else codes[:, 1]
            return np.where(codes.all(axis=1), codes[:, 0] == other, SILENT)
        own = scores[:, self.columns]
        if self.kind == "score":
            return np.asarray(np.fmax.reduce(own, axis=1, initial=SILENT))
        first, second = own.T
        compared = np.abs(first - second) if self.kind == "distance" else (first > 0.5) == (second > 0.5)
        return np.where(np.isnan(first + second), SILENT, compared)


class Split(msgspec.Struct, frozen=True):
    """A node of a gate. A leaf says whether the gate is open."""

    reading: Reading
    threshold: float
    up_to: "Split | bool"
    above: "Split | bool"


class Gate(msgspec.Struct, frozen=True):
    poll: int
    tree: Split | bool


# By predicate. A gate reads only polls that have no gate, or whose gate comes earlier.
Gates = Mapping[str, Sequence[Gate]]


def polls_read(tree: Split | bool) -> set[int]:
    return set() if isinstance(tree, bool) else {*tree.reading.polls, *polls_read(tree.up_to), *polls_read(tree.above)}


def with_polls_before(gates: Sequence[Gate], polls: Bools) -> Bools:
    """[queries, polls]: these, and those that must be heard before them."""
    polls = polls.copy()
    for gate in reversed(gates):
        polls[:, sorted(polls_read(gate.tree))] |= polls[:, [gate.poll]]
    return polls


def open_polls(gates: Sequence[Gate], heard: Bools, lost: Bools, scores: Floats, values: Ints) -> Bools:
    """[queries, polls]: those that have no gate, or an open one. A response behind a closed gate is not read.

    A poll that is `lost`, as it failed or is unavailable, may have said anything. It holds up no other, so that
    a query falls through to the next resource during an outage.
    """
    is_open, shut = np.ones(heard.shape, dtype=bool), np.zeros(heard.shape, dtype=bool)

    def leaves_reached(node: Split | bool, here: Bools, reached: Bools) -> None:
        if isinstance(node, bool):
            reached[int(node)] |= here
        elif some(here):
            polls = node.reading.polls
            unasked, failed = shut[:, polls].any(axis=1), (lost[:, polls] & is_open[:, polls]).any(axis=1)
            known = here & (unasked | (heard[:, polls] & is_open[:, polls]).all(axis=1))
            above = np.where(unasked, UNASKED, node.reading.of(scores, values)) > node.threshold
            either = here & failed & ~unasked
            leaves_reached(node.up_to, known & ~above | either, reached)
            leaves_reached(node.above, known & above | either, reached)

    for gate in gates:
        reached = np.zeros((2, len(heard)), dtype=bool)
        leaves_reached(gate.tree, np.ones(len(heard), dtype=bool), reached)
        is_open[:, gate.poll], shut[:, gate.poll] = reached[1], reached[0] & ~reached[1]
    return is_open
