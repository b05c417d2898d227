"""What is known about the rows of a table, as arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.policy import MOST_CANDIDATES

REFERENCE = -1  # its column, after those of the sources
READINGS = 4  # kept of one response: values, scores or named signals
NO = -1  # the code of "no", beside YES. As an answer, NO_VALUE means that the reference has no opinion.


@dataclass(frozen=True, eq=False)
class Evidence:
    """Rows in random order. The sources are the resources other than the reference."""

    place: Ints  # in that order
    predicate: Ints
    price: Floats  # [rows, sources + 1]: what each poll is expected to cost
    heard: Bools  # the same shape. A poll that failed, or cannot be made, is heard and has no opinion.
    code: Ints  # [rows, sources, READINGS]: of a value
    number: Floats  # the same shape: a score or a confidence, or NaN
    answer: Ints  # [rows, MOST_CANDIDATES]: codes, likeliest first
    chance: Floats  # the same shape: that the reference says so
    used: Bools  # [rows, sources + 1]: the polls that those rest on

    @classmethod
    def blank(cls, predicate: Ints, price: Floats) -> Self:
        readings, answers = (len(price), price.shape[1] - 1, READINGS), (len(price), MOST_CANDIDATES)
        polls = np.zeros(price.shape, dtype=bool), np.zeros(readings, dtype=np.int64), np.full(readings, np.nan)
        return cls(
            np.arange(len(price)),
            predicate,
            price,
            *polls,
            np.zeros(answers, np.int64),
            np.zeros(answers),
            polls[0].copy(),
        )

    def __len__(self) -> int:
        return len(self.place)

    def __getitem__(self, rows: Ints | slice) -> Self:
        return type(self)(*(part[rows] for part in vars(self).values()))

    @property
    def labelled(self) -> Bools:
        """The rows that the reference has answered."""
        return self.heard[:, REFERENCE]
