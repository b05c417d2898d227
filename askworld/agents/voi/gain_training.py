"""Training the gain network on the states that its own policy reaches.

    target(s, poll) = divergence(belief(s), belief(s′)) + clip(max over k of gain(s′, k) − 1.5 · ρ · price_k, 0, 1)

s′ is the state after the poll, and ρ the best gain per price in s. The second term looks one poll ahead, which makes a
cheap poll worth buying when it only reveals which costly one matters.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch

from askworld.agents.voi.gains import gain_inputs, log_gains, sureness, worth
from askworld.core.arrays import Bools, Floats, Ints
from askworld.integrators.network import Judgement, NetworkIntegrator
from askworld.integrators.optimising import AdamW, parameter
from askworld.integrators.training_set import MaskedQueries, TrainingSet

WIDTH = 64
ROLLOUTS = 256  # simulated queries in progress, for each fold
LEARNING_RATE, FEW_STEPS = 8e-3, 300  # with more steps, the rate falls as their root
WEIGHT_DECAY = 0.1
LOOK_AHEAD_MARGIN = 1.5
REMEMBERED_STEPS = 400


class GainTrainer:
    """Simulates labelled queries a poll at a time, each with the integrator that was not trained on it."""

    def __init__(self, data: TrainingSet, integrator: NetworkIntegrator) -> None:
        self._data, self._rng = data, data.rng
        price = data.recording.costs.price
        self._price = np.maximum(price, 1e-4 * price.max() or 1.0).astype(np.float32)
        self._working = np.ones(data.answered.shape, dtype=bool)  # in each label's latest rollout
        self._rows = data.fold_rows
        self._rollouts = [self._start(fold, ROLLOUTS) for fold in range(data.folds)]
        self._visited: deque[MaskedQueries] = deque(maxlen=REMEMBERED_STEPS)
        inputs = self._evaluate(self._rollouts[0], integrator)[1].shape[1]
        predicates, outputs, rng = len(data.prior), len(price) + 1, self._rng
        self._weights = {
            "input": parameter(rng, 0.1, inputs, WIDTH),
            "predicate": parameter(rng, 0.1, predicates, WIDTH),
            "hidden": parameter(rng, WIDTH**-0.5, WIDTH, WIDTH),
            "hidden_bias": parameter(rng, 0, WIDTH),
            "output": parameter(rng, 0, WIDTH, outputs),
            "bias": parameter(rng, 0, predicates, outputs),
        }
        # These share the tensors' memory, so they follow the training.
        self._arrays = {name: weight.detach().numpy() for name, weight in self._weights.items()}
        # A first guess, from how closely each poll follows the label.
        self._arrays["bias"][:, :-1] = np.log(data.relevance) - 2
        *layers, bias = self._weights.values()
        self._optimiser, self._bias_optimiser = AdamW(layers, WEIGHT_DECAY), AdamW([bias], 0.0)

    def train(self, integrators: Sequence[NetworkIntegrator], steps: int) -> None:
        """Fit the gains of these fold integrators."""
        informed = [
            self._data.informed(integrator, rows) for integrator, rows in zip(integrators, self._rows, strict=True)
        ]
        for step in range(steps):
            fold = step % len(integrators)
            self._rollouts[fold] = self._step(self._rollouts[fold], integrators[fold], fold, informed[fold])
            rate = LEARNING_RATE * min(1, FEW_STEPS / steps) ** 0.5 * min(1, 2.02 - 2 * step / steps)
            self._optimiser.step(rate)
            self._bias_optimiser.step(4 * rate)

    def visited(self) -> MaskedQueries:
        """The states that the policy reached lately."""
        return MaskedQueries.join(*self._visited)

    def weights(self) -> dict[str, Floats]:
        return {name: array.copy() for name, array in self._arrays.items()}

    def _step(
        self, rollouts: MaskedQueries, integrator: NetworkIntegrator, fold: int, informed: Judgement
    ) -> MaskedQueries:
        """Try two polls in each state, and all at once, as `informed` did for the fold. Move on by the first."""
        data, count = self._data, len(rollouts.rows)
        predicate, unseen = data.predicate[rollouts.rows], data.unseen(rollouts)
        before, inputs = self._evaluate(rollouts, integrator)
        predicted = log_gains(self._weights, torch.from_numpy(inputs), predicate)
        gains = _exp(predicted.detach().numpy()[:, :-1]) * unseen
        per_price = gains / self._price
        usable = unseen & self._working[rollouts.rows]
        # A tight deadline or cap sends a query straight to the strong polls, so some rollouts go there too.
        by_price = self._rng.random((count, 1)) < 0.7
        likely, other = self._pick(np.where(by_price, per_price, gains) ** 2, usable), self._pick(gains**0.5, unseen)

        after = data.reachable(MaskedQueries.join(_after_poll(rollouts, likely), _after_poll(rollouts, other)))
        judged, inputs_after = self._evaluate(after, integrator)
        each = worth(before.take(np.tile(np.arange(count), 2)), judged)
        each += self._look_ahead(after, inputs_after, np.tile(per_price.max(axis=1), 2))
        together = worth(before, informed.take(self._rows[fold].searchsorted(rollouts.rows)))
        target, weight = np.append(each, together).reshape(3, count), usable.any(axis=1) * data.weight[rollouts.rows]
        outputs = np.stack([likely, other, np.full(count, len(self._price))])
        self._find_gradients(predicted[np.arange(count), outputs], target, weight)

        rollouts = after.take(np.arange(count))
        self._visited.append(after.take(np.arange(count)))
        # The surer a rollout's belief, the likelier it ends, as a real query would.
        belief = sureness(data.recording.catalog, predicate, judged.belief[:count])
        doubt = 4 * belief * (1 - belief)
        ended = self._rng.random(count) > 0.95 * doubt**0.15
        ended |= ~(data.unseen(rollouts) & self._working[rollouts.rows]).any(axis=1)
        rollouts.rows[ended], rollouts.seen[ended] = self._start(fold, int(ended.sum()))
        return rollouts

    def _look_ahead(self, queries: MaskedQueries, inputs: Floats, best_rate: Floats) -> Floats:
        """The target's second term: what the best next poll gains beyond `best_rate` times its price."""
        data = self._data
        gains = _exp(log_gains(self._arrays, inputs, data.predicate[queries.rows]))[:, :-1]
        gains *= data.unseen(queries)
        surplus: Floats = (gains - LOOK_AHEAD_MARGIN * best_rate[:, None] * self._price).max(axis=1).clip(0, 1)
        return surplus

    def _find_gradients(self, predicted: torch.Tensor, target: Floats, weight: Floats) -> None:
        # A Tweedie loss, √gain + target / √gain: its minimum is at the mean, and small gains count as well as large.
        root = (predicted.clamp(max=5) / 2).exp() + 1e-2
        loss = (root + (torch.from_numpy(target) + 1e-2**2) / root) * torch.from_numpy(weight)
        loss.mean().backward()  # type: ignore[no-untyped-call]

    def _evaluate(self, queries: MaskedQueries, integrator: NetworkIntegrator) -> tuple[Judgement, Floats]:
        """The integrator's judgement, and the gain network's inputs."""
        judgement = integrator.judge(self._data.evidence(queries))
        return judgement, gain_inputs(judgement, integrator.encoding.steps)

    def _pick(self, weight: Floats, unseen: Bools) -> Ints:
        """One unseen poll for each row, with a chance in proportion to its weight."""
        total = ((weight + 1e-30) * unseen).cumsum(axis=1)
        draw = 1 - self._rng.random((len(total), 1), dtype=np.float32)
        return np.asarray((total >= total[:, -1:] * draw).argmax(axis=1))

    def _start(self, fold: int, count: int) -> MaskedQueries:
        """New rollouts. Some start part of the way along, as a query does after a failure or a crowded launch."""
        queries = self._data.random_masks(self._data.some_labels(count, fold))
        self._working[queries.rows] = working = self._data.working_polls(count)
        begun = self._rng.random((count, 1)) < 0.25
        seen = queries.seen & working & (begun | self._data.recording.catalog.free)
        return self._data.reachable(MaskedQueries(queries.rows, seen))


def _after_poll(queries: MaskedQueries, poll: Ints) -> MaskedQueries:
    seen = queries.seen.copy()
    seen[np.arange(len(poll)), poll] = True
    return MaskedQueries(queries.rows, seen)


def _exp(logs: Floats) -> Floats:
    return np.asarray(np.exp(logs.clip(-30, 1.5)))
