"""The gain network: how far each poll is expected to move the belief. It needs no labels.

With p and r the probabilities of the two likeliest answers, φ = (p + r) / 2 + √(((p − r) / 2)² + smoothing²) is a
smoothed chance of being right. A move of the belief is worth what it adds to φ beyond the tangent, which averages 0:

    worth = (φ(after) − φ(before) − ∇φ(before) · (after − before)) / (φ(1, 0) − φ(½, ½))

A poll's gain is the mean of this over its responses. Moves that change the answer count most. The smoothing gives
some worth to those that only bring a change within reach.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from askworld.core.arrays import Floats, Ints, relu
from askworld.core.catalog import Catalog
from askworld.core.question import NO_VALUE, YES
from askworld.integrators.network import Judgement

SMOOTHING = 0.2
VALUE_SMOOTHING = 0.1
MOST_GAIN = 3.0  # from no candidate to a sure one
FULL_RISE = (0.25 + SMOOTHING**2) ** 0.5 - SMOOTHING  # φ(1, 0) − φ(½, ½)


def worth(before: Judgement, after: Judgement) -> Floats:
    """The worth of each query's move: 1 for that from a toss-up to certainty, and never negative."""
    old = np.column_stack([before.belief, 1 - before.belief])  # "yes" and "no"
    new = moved = np.column_stack([after.belief, 1 - after.belief])
    smoothing: Floats | float = SMOOTHING
    if before.candidates is not None and after.candidates is not None:
        (code, was), (later_code, now) = before.candidates, after.candidates
        takes_value = code[:, :1] != YES
        same = (code[:, :2, None] == later_code[:, None]) & (code[:, :2, None] != NO_VALUE)
        old, new = np.where(takes_value, was[:, :2], old), np.where(takes_value, now[:, :2], new)
        moved = np.where(takes_value, (same * now[:, None]).sum(axis=2), moved)
        smoothing = np.where(takes_value[:, 0], VALUE_SMOOTHING, SMOOTHING)
    lead, change = (old[:, 0] - old[:, 1]) / 2, (moved - old).T
    height = np.hypot(lead, smoothing)
    tangent = (change[0] + change[1]) / 2 + lead / height * (change[0] - change[1]) / 2
    rise = (new - old).mean(axis=1) + np.hypot((new[:, 0] - new[:, 1]) / 2, smoothing) - height - tangent
    return np.asarray(np.maximum(rise, 0) / FULL_RISE)


def sureness(catalog: Catalog, predicate: Ints, belief: Floats) -> Floats:
    """The probability of the likeliest answer, where a toss-up is as unsure as a query gets."""
    return np.maximum(belief, np.where(catalog.takes_value[predicate], 0.5, 1 - belief))


def expected_loss(belief: Floats) -> Floats:
    """What learning the truth would gain: (φ(1) − φ(p)) / (φ(1) − φ(½))."""
    loss: Floats = 1 - (np.hypot(belief - 0.5, SMOOTHING) - SMOOTHING) / FULL_RISE
    return loss


def gain_inputs(judgement: Judgement, steps: int) -> Floats:
    """The integrator's coarse inputs, which follow its first `steps`, with the belief that it drew from them."""
    odds = judgement.odds[None]
    parts = [judgement.inputs.T[steps:], np.tanh(odds), np.minimum(np.abs(odds), 12) * 0.5]
    if judgement.candidates is not None:
        probability = judgement.candidates.probability.T
        parts += [4 * probability[:3] - 1, 4 - 4 * probability.sum(axis=0, keepdims=True)]
    return np.concatenate(parts, dtype=np.float32).T


def log_gains(weights: Mapping[str, Any], inputs: Any, predicate: Any) -> Any:
    """The network, on NumPy arrays or torch tensors. It gives each poll's gain, then that of all polls together."""
    hidden = relu(inputs @ weights["input"] + weights["predicate"][predicate])
    hidden = hidden + relu(hidden @ weights["hidden"] + weights["hidden_bias"])
    return hidden @ weights["output"] + weights["bias"][predicate]
