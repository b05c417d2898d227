"""Work on arrays with a row for every vote, in little memory."""

from collections.abc import Iterator

import numpy as np

from .beliefs import Values


def pieces(length: int, size: int = 500_000) -> Iterator[slice]:
    """Slices that cover an array of this length."""
    return (slice(start, start + size) for start in range(0, length, size))


def repeats(values: Values) -> tuple[Values, Values]:
    """The places of the values that occurred earlier in the array, and how many times each did."""
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    again = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
    return order[again], again - np.searchsorted(ordered, ordered[again])


def count_repeats(values: Values) -> int:
    """How many of the values occurred earlier in the array."""
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))
