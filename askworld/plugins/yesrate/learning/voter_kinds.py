"""How likely each voter's votes are from an honest voter, and from each kind of spammer.

For every vote, z is the log-odds that the rest of the crowd would say yes. A voter says yes with the chance

    honest      sigmoid(slope · z + bias), in one of a few styles, from strict to lenient and from keen to noisy
    contrary    sigmoid(-z)
    the others  a constant: about 0 (always no), about 1 (always yes), or anything between (random)

An honest voter may also *dissent* on any attribute, and there oppose the crowd or ignore it, as long as they follow it
on some other. That is what keeps a minority on a subjective attribute from looking like spam.
"""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaln, expit

from ..beliefs import Values

# Each honest style's slope and bias, and how common it is taken to be. A noisy voter has little bias: with a large one,
# where "yes" is rare, the style would be that of a coin.
_KEEN = {(1, -1.5): 1, (1, -1): 3, (1, -0.5): 8, (1, 0): 72, (1, 0.5): 8, (1, 1): 3, (1, 1.5): 1}
_NOISY = {(0.5, -0.5): 0.2, (0.5, 0): 3.6, (0.5, 0.5): 0.2}
STYLES, STYLE_SHARES = np.array([*_KEEN, *_NOISY]), np.array([*_KEEN.values(), *_NOISY.values()]) / 100
# The chance that an honest voter dissents on any one attribute.
DISSENT = 0.03
CONSTANTS = np.array([0.003, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.997])
KINDS = (*["honest"] * len(STYLES), "contrary", "always no", *["random"] * (len(CONSTANTS) - 2), "always yes")
# z is rounded to these values, so that a vote's likelihood is a look-up. No vote is ever taken to be certain.
Z_STEP, Z_LIMIT = 0.125, 5
_Z = np.arange(-Z_LIMIT, Z_LIMIT + Z_STEP, Z_STEP)
_CHUNK = 100_000


class VoterLikelihoods:
    """Holds votes that are sorted by voter and then by attribute. Every voter has at least one."""

    def __init__(self, voter: Values, attribute: Values, said_yes: Values) -> None:
        self._said_yes = said_yes
        # A *cell* is one voter's votes on one attribute.
        new_voter = np.diff(voter, prepend=-1) != 0
        begins = new_voter | (np.diff(attribute, prepend=-1) != 0)
        self._first_votes = np.append(np.flatnonzero(begins), len(voter))
        self._first_cells = np.append(np.flatnonzero(new_voter[begins]), len(self._first_votes) - 1)
        self._several_attributes = attribute.min() < attribute.max()
        chances = expit(np.column_stack([STYLES[:, 0] * _Z[:, None] + STYLES[:, 1], -_Z]))
        # A row for each z and vote, and a column for each style, for opposing, and to count no and yes.
        self._table = np.block(
            [
                [np.log(chance), np.tile(counted, (len(_Z), 1))]
                for chance, counted in ((1 - chances, (1, 0)), (chances, (0, 1)))
            ]
        )

    def __call__(self, z: Values) -> Values:
        """The log-likelihood of each voter's votes under each of `KINDS`."""
        code = np.rint((z.clip(-Z_LIMIT, Z_LIMIT) + Z_LIMIT) / Z_STEP).astype(np.int16)
        code[self._said_yes] += len(_Z)
        starts = self._first_votes[self._first_cells]
        cuts = np.unique([*np.searchsorted(starts, np.arange(0, len(z), _CHUNK)), len(starts) - 1])
        return np.concatenate([self._of_voters(code, first, end) for first, end in pairwise(cuts)])

    def _of_voters(self, code: Values, first: int, end: int) -> Values:
        cells = self._first_cells[first : end + 1]
        votes = self._first_votes[cells[0] : cells[-1] + 1]
        codes = code[votes[0] : votes[-1]]
        by_cell = csr_array((np.ones(len(codes)), codes, votes - votes[0]), (len(votes) - 1, len(self._table)))
        sums = by_cell @ self._table
        following, (opposing, no, yes) = sums[:, :-3], sums[:, -3:].T

        def by_voter(values: Values) -> Values:
            return np.add.reduceat(values, cells[:-1] - cells[0])

        # Ignoring the crowd is saying yes at one's own rate, any being as likely: B(yes + 1, no + 1).
        dissenting = np.log(DISSENT / 2) + np.logaddexp(opposing, betaln(yes + 1, no + 1))[:, None]
        # P(honest) = Π (following + dissenting) - Π dissenting, over the attributes, and scaled to sum to 1.
        lead = by_voter(np.logaddexp(0, np.log1p(-DISSENT) + following - dissenting)).clip(min=1e-300)
        honest = by_voter(dissenting) + lead + np.log(-np.expm1(-lead))
        honest -= np.log1p(-(DISSENT ** np.diff(cells)))[:, None]
        contrary = by_voter(opposing)
        if self._several_attributes:
            # To oppose the crowd on one attribute, and never be asked about the others, may be a matter of taste.
            alone = np.diff(cells) == 1
            honest[alone] = np.logaddexp(honest, np.log(DISSENT) + contrary[:, None])[alone]
            contrary[alone] = -np.inf
        constant = np.outer(by_voter(yes), np.log(CONSTANTS)) + np.outer(by_voter(no), np.log1p(-CONSTANTS))
        return np.column_stack([honest, contrary, constant]).astype(np.float32)
