"""What the rows so far say about each route, and which is the cheapest."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import numpy as np

from askworld.certify.audit import Audit
from askworld.core.arrays import Bools, Floats, Ints, logit
from askworld.matching.evidence import REFERENCE, Evidence
from askworld.matching.route import GRID, MOST_DOUBT, ONLY_REFERENCE, Outlook, Route, shares, transitions
from askworld.matching.scorer import Scorer
from askworld.matching.vocabulary import Vocabulary

LONGEST_ROUTE, PARTNERS = 6, 2
FEWEST_ROWS = 16  # on which a route's sources were all heard
MOST_FITTED, MOST_SAMPLED = 6000, 3000
LEAST_SAVING, LEAST_FREE_SAVING = 0.004, 0.0005  # for a source to be added
JITTER, GOLDEN = 0.3, 0.6180339887

Sources = tuple[int, ...]


class Planner:
    """Fits a scorer for each set of sources as it is needed.

    Attributes:
        prices: Of each source, in units of the reference's.
    """

    def __init__(self, evidence: Evidence, takes_value: Bools, audit: Audit) -> None:
        self._evidence, self._audit, self._vocabulary = evidence, audit, Vocabulary(evidence, takes_value)
        self.reference_price = max(float(evidence.price[:, REFERENCE].mean()), 1e-100)
        self.prices = evidence.price[:, :REFERENCE].mean(axis=0) / self.reference_price
        self.scorer, self.route, self._doubts = cache(self._fit), cache(self._route), cache(self._sample_doubts)

    def doubts(self, evidence: Evidence, chance: Floats) -> Floats:
        """As log-odds, for answers with this `chance`. Where the reference costs twice as much, a doubt counts half."""
        doubt = (1 - chance) * self.reference_price / np.maximum(evidence.price[:, REFERENCE], 1e-100)
        # Sources without confidences give many equal doubts, and the jitter lets a threshold part them.
        odds = logit(np.minimum(doubt, 0.99)) + JITTER * (evidence.place * GOLDEN % 1 - 0.5)
        return np.where(1 - chance > MOST_DOUBT, np.maximum(odds, logit(MOST_DOUBT) + JITTER), odds)

    def outlook(self, sources: Sources) -> Outlook:
        """A route that too few rows have taken is expected to save nothing."""
        if not sources or len(self._informative(frozenset(sources))) < FEWEST_ROWS:
            return ONLY_REFERENCE
        return self.route(sources).outlook(self._audit.errors_per_row)

    def cheapest(self, start: Sources) -> Sources:
        """The route that no small change improves, searching from `start`."""
        least = np.where(self.prices > LEAST_FREE_SAVING, LEAST_SAVING, LEAST_FREE_SAVING)

        def cost(sources: Sources) -> float:
            return self.outlook(sources).spend + float(least[list(sources)].sum())

        while (best := min([start, (), *self._near(start)], key=cost)) != start:
            start = best
        return best

    def routes_with(self, source: int, sources: Sources) -> list[Sources]:
        """The ways to bring a source into a route: alone, first or last.

        One that gives no confidence may be of use only beside another, so it is also paired with the cheapest.
        """
        tried = self._evidence.heard[:, :REFERENCE].sum(axis=0) >= FEWEST_ROWS
        cheapest = [each for each in np.argsort(self.prices, kind="stable").tolist() if tried[each] and each != source]
        pairs = [(other, source) for other in cheapest[:PARTNERS] if len(sources) < 2]
        routes = [(source,), (source, *sources), (*sources, source), *pairs]
        return [each for each in routes if len(each) <= LONGEST_ROUTE]

    def _near(self, sources: Sources) -> Iterator[Sources]:
        for source in range(len(self.prices)):
            if source not in sources:
                yield from self.routes_with(source, sources)
        for at in range(len(sources)):
            yield sources[:at] + sources[at + 1 :]
            yield sources[:at] + sources[at : at + 2][::-1] + sources[at + 2 :]

    def _informative(self, sources: frozenset[int]) -> Ints:
        """The rows on which these sources were heard, and whose answer rests on more than them.

        A row that went on to other sources teaches by the belief that it ended with. Without such rows, a scorer would
        see only those that stayed doubtful.
        """
        evidence, columns = self._evidence, list(sources)
        knows_more = evidence.labelled | np.delete(evidence.used, columns, axis=1).any(axis=1)
        return np.flatnonzero(evidence.heard[:, columns].all(axis=1) & knows_more)

    def _fit(self, sources: frozenset[int]) -> Scorer:
        rows = self._informative(sources)
        return Scorer.fit(self._vocabulary, sources, self._evidence[rows[:: 1 + len(rows) // MOST_FITTED]])

    def _sample_doubts(self, sources: frozenset[int]) -> Floats:
        """[rows]: NaN but for the first on which these sources were heard."""
        rows = np.flatnonzero(self._evidence.heard[:, list(sources)].all(axis=1))[:MOST_SAMPLED]
        doubts, sample = np.full(len(self._evidence), np.nan), self._evidence[rows]
        doubts[rows] = self.doubts(sample, self.scorer(sources)(sample).probability[:, 0])
        return doubts

    def _route(self, sources: Sources) -> Route:
        doubts = [self._doubts(frozenset(sources[: step + 1])) for step in range(len(sources))]
        pairs = ((before, after, ~np.isnan(before + after)) for before, after in pairwise(doubts))
        moves = [
            transitions(before[both], after[both]) if both.any() else np.eye(len(GRID)) for before, after, both in pairs
        ]
        return Route(self.prices[list(sources)], shares(doubts[0][~np.isnan(doubts[0])]), moves, self._audit.usual_rate)
