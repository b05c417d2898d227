"""The gain network: how far each poll is expected to move the belief. It needs no labels.

With φ(p) = √((p − ½)² + SMOOTHING²), a smoothed |p − ½|, a move of the belief from p to q is worth

    divergence(p, q) = (φ(q) − φ(p) − φ′(p)·(q − p)) / (φ(1) − φ(½))

A poll's gain is the mean of this over its responses. Moves that change the verdict count most. The smoothing gives
some worth to those that only bring a change within reach. With more candidates than yes and no, each one's move
counts for half, just as those of yes and of no would.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from askworld.core.arrays import Floats, Ints
from askworld.core.catalog import Catalog
from askworld.core.question import NO_VALUE, YES
from askworld.integrators.network import Judgement

SMOOTHING = 0.2
FULL_RISE = (0.25 + SMOOTHING**2) ** 0.5 - SMOOTHING  # φ(1) − φ(½)


def divergence(before: Floats, after: Floats) -> Floats:
    """The worth of one move of the belief: 1 for the move from 0.5 to certainty, and never negative."""
    start, end = before - 0.5, after - 0.5
    height = np.hypot(start, SMOOTHING)
    rise = np.hypot(end, SMOOTHING) - height - start * (end - start) / height
    worth: Floats = np.maximum(rise, 0) / FULL_RISE
    return worth


def worth(before: Judgement, after: Judgement, query: Ints) -> Floats:
    """The worth of the move to each of the judgements `after`, from that of its `query` before."""
    if before.candidates is None or after.candidates is None:
        return divergence(before.belief[query], after.belief)
    (old, was), (new, now) = before.candidates.take(query), after.candidates
    same = (new[:, :, None] == old[:, None]) & (new != NO_VALUE)[:, :, None]
    moves = divergence((same * was[:, None]).sum(axis=2), now) + divergence(was, 0 * was) * ~same.any(axis=1)
    return np.asarray(moves.sum(axis=1) * np.where(old[:, 0] == YES, 1, 0.5))


def sureness(catalog: Catalog, predicate: Ints, belief: Floats) -> Floats:
    """The probability of the likeliest answer, where a toss-up is as unsure as a query gets."""
    return np.maximum(belief, np.where(catalog.takes_value[predicate], 0.5, 1 - belief))


def expected_loss(belief: Floats) -> Floats:
    """What learning the truth would gain: (φ(1) − φ(p)) / (φ(1) − φ(½))."""
    loss: Floats = 1 - (np.hypot(belief - 0.5, SMOOTHING) - SMOOTHING) / FULL_RISE
    return loss


def gain_inputs(judgement: Judgement, steps: int) -> Floats:
    """The integrator's coarse inputs, which follow its first `steps`, with the belief that it drew from them."""
    odds = judgement.odds[:, None]
    parts = [judgement.inputs[:, steps:], np.tanh(odds), np.minimum(np.abs(odds), 12) * 0.5]
    if judgement.candidates is not None:
        probability = judgement.candidates.probability
        parts += [4 * probability[:, :3] - 1, 4 - 4 * probability.sum(axis=1, keepdims=True)]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def log_gains(weights: Mapping[str, Any], inputs: Any, predicate: Any) -> Any:
    """The network, on NumPy arrays or torch tensors. It gives each poll's gain, then that of all polls together."""
    hidden = (inputs @ weights["input"] + weights["predicate"][predicate]).clip(0)
    hidden = hidden + (hidden @ weights["hidden"] + weights["hidden_bias"]).clip(0)
    return hidden @ weights["output"] + weights["bias"][predicate]
