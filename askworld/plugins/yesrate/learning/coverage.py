"""Which pairs are like the ones that voters were asked about.

If only animals are asked "breathes?", held-out votes say nothing of how well a network answers
that for a hammer. Such a pair's attribute is almost never voted on together with
the attributes that its entity has votes for.
"""

import numpy as np
from scipy.sparse import csr_array

from ..beliefs import Values

MIN_LIFT = 0.3
# Without this many shared entities expected, a lack of them proves nothing.
SMOOTHING = 10.0


class VoteCoverage:
    def __init__(self, voted: csr_array) -> None:
        self._together = (voted.T @ voted).toarray()
        counts = self._together.diagonal().copy()
        self._has_votes = counts > 0
        self._by_chance = np.outer(counts, counts)
        np.fill_diagonal(self._together, 0)
        np.fill_diagonal(self._by_chance, 0)
        self._by_chance *= self._together.sum() / max(1, self._by_chance.sum())

    def covers(self, voted: Values) -> Values:
        """For each pair of some entities, whether it or pairs like it have votes."""
        weights = voted.astype(np.float32)
        lift = (weights @ self._together + SMOOTHING) / (weights @ self._by_chance + SMOOTHING)
        return voted | ((lift >= MIN_LIFT) & self._has_votes)
