"""The chance that the reference gives each candidate, from what some sources said. It is a conditional logit:

P(candidate) = e^(x · w) / (1 + Σ e^(x · w) over the row's candidates),    where the 1 is for any other answer
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.policy import MOST_CANDIDATES, Candidates
from askworld.matching.evidence import Evidence
from askworld.matching.features import design
from askworld.matching.vocabulary import Vocabulary

FOLDS = 4
SOLVER = {"maxiter": 80, "ftol": 2e-5}


@dataclass(frozen=True, eq=False)
class Scorer:
    vocabulary: Vocabulary
    sources: frozenset[int]
    weights: Floats

    @classmethod
    def fit(cls, vocabulary: Vocabulary, sources: frozenset[int], evidence: Evidence) -> Self:
        """Fit the rows' `answer` and `chance`. Held-out rows scale the weights, or luck would pass for knowledge."""
        code, real, whole = design(vocabulary, sources, evidence)
        used, row = np.unique(whole.indices), np.nonzero(real)[0]
        matrix, transposed = whole[:, used], whole[:, used].T.tocsr()
        target = ((code[real, None] == evidence.answer[row]) * evidence.chance[row]).sum(axis=1)

        def loss(logits: Floats, counted: Bools) -> tuple[float, Floats]:
            total = _log_total(logits, row, len(evidence))
            slope = (np.exp(logits - total[row]) - target) * counted[row]
            return float(total @ counted - (logits * target) @ counted[row]), slope

        def penalised(weights: Floats, counted: Bools) -> tuple[float, Floats]:
            value, slope = loss(matrix @ weights, counted)
            return value + float(weights @ weights) / 2, transposed @ slope + weights

        def solve(start: Floats, counted: Bools) -> Floats:
            return np.asarray(minimize(penalised, start, (counted,), "L-BFGS-B", jac=True, options=SOLVER).x)

        every, fold = np.ones(len(evidence), dtype=bool), evidence.place % FOLDS
        fitted = solve(np.zeros(len(used)), every)
        held_out = np.choose(fold[row], [matrix @ solve(fitted, fold != each) for each in range(FOLDS)])
        scale = minimize_scalar(lambda by: loss(by * held_out, every)[0] + 2 * (by - 1) ** 2, bounds=(0.2, 1.5)).x
        weights = np.zeros(whole.shape[1])
        weights[used] = scale * fitted
        return cls(vocabulary, sources, weights)

    def __call__(self, evidence: Evidence) -> Candidates:
        code, real, matrix = design(self.vocabulary, self.sources, evidence)
        logits, row = matrix @ self.weights, np.nonzero(real)[0]
        chance = np.zeros((len(real), real.shape[1] + MOST_CANDIDATES))
        chance[np.nonzero(real)] = np.exp(logits - _log_total(logits, row, len(evidence))[row])
        code = np.pad(code, ((0, 0), (0, MOST_CANDIDATES)))
        best = np.argsort(-chance, axis=1, kind="stable")[:, :MOST_CANDIDATES]
        return Candidates(np.take_along_axis(code, best, axis=1), np.take_along_axis(chance, best, axis=1))


def _log_total(logits: Floats, row: Ints, rows: int) -> Floats:
    top = max(0.0, logits.max(initial=0) - 500)  # so that nothing overflows
    return np.asarray(top + np.log(np.exp(-top) + np.bincount(row, np.exp(logits - top), rows)))
