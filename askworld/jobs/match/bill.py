"""What the reference alone would have cost."""

import numpy as np

from askworld.core.arrays import Floats, Ints
from askworld.jobs.match.part import PolledPart, Poller
from askworld.matching.evidence import REFERENCE


class ReferenceBill:
    """Rows that would share a call count once, at the price stated times what the calls made really charged."""

    def __init__(self, poller: Poller) -> None:
        self._poller, self._paid = poller, 0.0
        self._keys: Ints = np.zeros(0, dtype=np.int64)  # sorted: of every call so far
        self._made: Ints = self._keys  # the same, of those that were answered
        self._stated = self._stated_for_made = 0.0

    def add(self, part: PolledPart) -> None:
        name, stated = part.resources[REFERENCE], part.stated[:, REFERENCE]
        keys = np.array([self._poller.call_key(name, row) for row in part.rows], dtype=np.int64)
        responses = [row.response(name) for row in part.rows]
        made = np.array([each is not None for each in responses])
        self._paid += sum(each.price for each in responses if each is not None)
        self._keys, more = _joined(self._keys, keys, stated)
        self._made, more_made = _joined(self._made, keys[made], stated[made])
        self._stated, self._stated_for_made = self._stated + more, self._stated_for_made + more_made

    @property
    def total(self) -> float:
        return self._stated * (self._paid / self._stated_for_made if self._stated_for_made else 1.0)


def _joined(known: Ints, keys: Ints, prices: Floats) -> tuple[Ints, float]:
    """All the distinct keys, and the price of the new ones."""
    distinct, first = np.unique(np.append(known, keys), return_index=True)
    return distinct, float(prices[first[first >= len(known)] - len(known)].sum())
