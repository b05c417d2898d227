"""Describing each candidate answer of a row by what some sources said, for a linear scorer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.question import NO_VALUE, YES
from askworld.matching.evidence import NO, Evidence
from askworld.matching.vocabulary import COMMON, Reading, Vocabulary

RAMPS = 6
# Every weight has the same penalty, so the scale of a term is the effect that it is expected to have, in log-odds.
SHARED, CONFIDENCE, BIAS, DETAIL, FINE_DETAIL = 2.0, 1.5, 1.0, 0.7, 0.4


class Design(NamedTuple):
    """The candidates of some rows. `matrix` has a line for each, in the order of `np.nonzero(real)`."""

    code: Ints  # [rows, places]
    real: Bools
    matrix: sparse.csr_array


class Terms:
    """Builds a sparse matrix from groups of columns. A line has one entry in each group."""

    def __init__(self, lines: int) -> None:
        self._lines, self._width = lines, 0
        self._columns: list[Ints] = []
        self._amounts: list[Floats] = []

    def add(self, amount: Floats | float, column: Ints | int = 0, width: int = 1) -> None:
        self._columns.append(np.broadcast_to(self._width + column, self._lines))
        self._amounts.append(np.broadcast_to(amount, self._lines))
        self._width += width

    def matrix(self) -> sparse.csr_array:
        starts = len(self._columns) * np.arange(self._lines + 1)
        entries = np.column_stack(self._amounts).ravel(), np.column_stack(self._columns).ravel(), starts
        matrix = sparse.csr_array(entries, shape=(self._lines, self._width))
        matrix.eliminate_zeros()
        return matrix


def design(vocabulary: Vocabulary, sources: frozenset[int], evidence: Evidence) -> Design:
    """Terms that all sources share make a plain vote, so that a few labels suffice. The rest correct it."""
    readings = [each for each in vocabulary.readings if each.source in sources]
    code, real = _candidates(vocabulary, readings, evidence)
    row, place = np.nonzero(real)
    predicate, candidate = evidence.predicate[row], code[row, place]
    known, classes = vocabulary.answers.number(predicate, candidate), vocabulary.answers.size
    takes_value, predicates = vocabulary.takes_value[predicate], len(vocabulary.takes_value)
    direction = (candidate == YES) * 0.5 - (candidate == NO) * 0.5

    terms, (votes, opinions, sureness) = Terms(len(row)), np.zeros((3, len(row)))
    for reading in readings:
        cells = slice(None), reading.source, reading.slot
        said, number = evidence.code[cells], evidence.number[cells]
        spoke = (said[row] != NO_VALUE) & reading.proposes[predicate]
        backs, present = spoke & (said[row] == candidate), spoke | ~np.isnan(number[row])
        votes, opinions = votes + backs, opinions + spoke
        # The candidate is not or is the source's value; or it is "no", "yes" or no opinion, of which a score speaks.
        side = np.where(takes_value, backs, 2 + place)
        terms.add(DETAIL * present, side, 5)
        terms.add(FINE_DETAIL * present, 2 * predicate + side % 2, 2 * predicates)
        terms.add(DETAIL * (backs & (known > 0)), known, classes)
        value = reading.values.number(evidence.predicate, said)[row]
        terms.add(DETAIL * (~backs & (value > 0)), value * real.shape[1] + place, reading.values.size * real.shape[1])
        terms.add(SHARED * (~backs & (reading.meaning[value] == candidate) & (candidate != NO_VALUE)))
        if len(reading.quantiles):
            rank = reading.rank(number)[row]
            sureness += rank * (backs / 2 + direction)
            terms.add(CONFIDENCE * rank, side, 5)
            terms.add(DETAIL * rank * (known > 0), 2 * known + backs, 2 * classes)
            for step in range(RAMPS):
                terms.add(FINE_DETAIL * present * (((rank + 1) * RAMPS / 2 - step).clip(0, 1) - 0.5), side, 5)
            # A score from 0 to 1 that is past a half says "yes" itself.
            if reading.quantiles[0] >= 0 and reading.quantiles[-1] <= 1:
                terms.add(SHARED * direction * np.sign(np.nan_to_num(number[row] - 0.5)))

    for shared in (
        takes_value,
        np.abs(direction),
        votes,
        opinions - votes,
        votes > 0,
        votes / opinions.clip(1),
        sureness,
    ):
        terms.add(SHARED * shared)
    terms.add(DETAIL * takes_value, votes.clip(0, 4).astype(np.intp), 5)
    terms.add(BIAS, known, classes)
    terms.add(BIAS, predicate, predicates)
    return Design(code, real, terms.matrix())


def _candidates(vocabulary: Vocabulary, readings: Sequence[Reading], evidence: Evidence) -> tuple[Ints, Bools]:
    """The common answers, the values proposed, and what those usually stand for. Each is `real` at its first place."""
    predicate, proposed, meant = evidence.predicate, [], []
    for reading in readings:
        said = evidence.code[:, reading.source, reading.slot]
        proposed.append(said * reading.proposes[predicate])
        meant.append(reading.meaning[reading.values.number(predicate, said)])
    code = np.column_stack([vocabulary.common[predicate], *proposed, *meant])
    real = np.column_stack([vocabulary.is_common[predicate], code[:, COMMON:] != NO_VALUE])
    for place in range(COMMON, code.shape[1]):
        real[:, place] &= ~((code[:, :place] == code[:, place, None]) & real[:, :place]).any(axis=1)
    return code, real
