"""The gain network: how far each poll is expected to move the belief. It needs no labels.

With φ(p) = √((p − ½)² + SMOOTHING²), a smoothed |p − ½|, a move of the belief from p to q is worth

    divergence(p, q) = (φ(q) − φ(p) − φ′(p)·(q − p)) / (φ(1) − φ(½))

A poll's gain is the mean of this over its responses. Moves that change the verdict count most. The smoothing gives
some worth to those that only bring a change within reach.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from askworld.core.arrays import Floats

SMOOTHING = 0.2
FULL_RISE = (0.25 + SMOOTHING**2) ** 0.5 - SMOOTHING  # φ(1) − φ(½)


def divergence(before: Floats, after: Floats) -> Floats:
    """The worth of one move of the belief: 1 for the move from 0.5 to certainty, and never negative."""
    start, end = before - 0.5, after - 0.5
    height = np.hypot(start, SMOOTHING)
    rise = np.hypot(end, SMOOTHING) - height - start * (end - start) / height
    worth: Floats = np.maximum(rise, 0) / FULL_RISE
    return worth


def expected_loss(belief: Floats) -> Floats:
    """What learning the truth would gain: (φ(1) − φ(p)) / (φ(1) − φ(½))."""
    loss: Floats = 1 - (np.hypot(belief - 0.5, SMOOTHING) - SMOOTHING) / FULL_RISE
    return loss


def gain_inputs(summary: Floats, odds: Floats) -> Floats:
    """The integrator's coarse inputs, with the belief that it drew from them."""
    odds = odds[:, None]
    return np.concatenate([summary, np.tanh(odds), np.minimum(np.abs(odds), 12) * 0.5], axis=1)


def log_gains(weights: Mapping[str, Any], inputs: Any, predicate: Any) -> Any:
    """The network, on NumPy arrays or torch tensors. It gives each poll's gain, then that of all polls together."""
    hidden = (inputs @ weights["input"] + weights["predicate"][predicate]).clip(0)
    hidden = hidden + (hidden @ weights["hidden"] + weights["hidden_bias"]).clip(0)
    return hidden @ weights["output"] + weights["bias"][predicate]
