"""Names for the arrays that the rest of the code passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]

# What a learned thing saves: JSON values, arrays, and dicts or lists of them.
State = dict[str, Any]


def some(flags: Bools | Ints) -> bool:
    """`flags.any()`, in a quarter of the time on the small arrays of a single query."""
    return bool(np.count_nonzero(flags))


def sigmoid(logit: Floats | float) -> Floats:
    # tanh cannot overflow, unlike exp.
    probability: Floats = 0.5 + 0.5 * np.tanh(0.5 * logit)
    return probability


def logit(probability: Floats | float) -> Floats:
    inside = np.clip(probability, 1e-7, 1 - 1e-7)
    odds: Floats = np.log(inside / (1 - inside))
    return odds


def row_dots(values: Floats, weights: Floats | Bools) -> Floats:
    """The dot product of each pair of rows. Casting first lets BLAS do it."""
    dots: Floats = np.vecdot(values, weights.astype(values.dtype, copy=False))
    return dots


def true_cells(flags: Bools) -> tuple[Ints, Ints]:
    """`np.nonzero`, which is several times faster on a flat array."""
    rows, columns = np.divmod(np.flatnonzero(flags), flags.shape[1])
    return rows, columns


def highest(merit: Floats, most: int) -> Ints:
    """[rows, at most `most`]: the columns with the highest merit, best first. It is float32, and not negative."""
    # Positive float32s sort as their bits do. With the column's number in the lowest ones, a sort stands in for an
    # argsort, which takes five times as long.
    low_bits = (1 << merit.shape[1].bit_length()) - 1
    keys = merit.view(np.int32) & ~low_bits | np.arange(merit.shape[1], dtype=np.int32)
    keys.sort(axis=1)
    return np.asarray(keys[:, : -most - 1 : -1] & low_bits, dtype=np.intp)


def relu(values: Any) -> Any:
    """max(values, 0), for a NumPy array or a torch tensor. `clip` would serve both, but is slow on either."""
    return np.maximum(values, 0) if isinstance(values, np.ndarray) else values.relu()
