"""Training the network integrator. Held-out labels choose its penalty, when it stops, and how sharp its beliefs are."""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch.nn.functional import cross_entropy

from askworld.core.arrays import Ints, logit
from askworld.integrators.network import NetworkIntegrator, log_odds, logits
from askworld.integrators.optimising import AdamW, parameter
from askworld.integrators.training_set import MaskedQueries, TrainingSet

WIDTH = 48
BATCH, SMALLEST_BATCH = 256, 64
LEARNING_RATE = 5e-3
WEIGHT_DECAY = 0.1
AVERAGING = 1.5  # a round: the served weights are a moving average, which does much of an ensemble's work
# A group lasso pulls all the weights of an input to zero together. It starts at FIRST_PENALTY · √(inputs / instances).
FIRST_PENALTY, PENALTY_STEP = 4, 3
VOTE_SPREAD = 0.7  # how far the weights of votes are expected to differ, in log-odds
VALIDATION_QUERIES = 16_000
ROUND_STEPS, SHORTEST_ROUND = 150, 50
FIRST_ROUNDS, MOST_ROUNDS = 2, 16
PATIENCE, LEAST_IMPROVEMENT = 3, 0.002  # stop after this many rounds that lower the log-loss by less than this share
NO_FOLD = -1


class NetworkTrainer:
    """Trains networks side by side, as stacked matrices: one without each fold, and one with all."""

    def __init__(self, data: TrainingSet) -> None:
        self._data = data
        held_out = np.array([*range(data.folds), NO_FOLD])  # the fold that each network never sees
        rng, count, predicates = data.rng, len(held_out), len(data.prior)
        typical = data.random_masks(rng.integers(len(data.truth), size=BATCH))
        inputs, flagging = data.evidence(typical).inputs.shape[1], data.encoding.flagging
        self._penalty = FIRST_PENALTY * (inputs / len(np.unique(data.recording.label_entities))) ** 0.5
        flags = typical.seen if flagging is None else typical.seen @ flagging
        self._usually_seen = torch.from_numpy(flags.mean(axis=0, dtype=np.float32))[None]
        vote_kinds = _vote_kinds(data, inputs)
        self._pooling = _pooling(
            data.resource if flagging is None else data.resource[flagging.argmax(axis=0)], vote_kinds
        )
        # The network is a correction to a weighted vote, which has a gentle penalty of its own.
        self._votes = torch.zeros(inputs, 1 + WIDTH)
        self._votes[:, 0] = torch.from_numpy((vote_kinds == 0) | (vote_kinds == 1))
        self._weights = {
            "crowding": parameter(rng, 0, count, flags.shape[1], 1),
            "vote": parameter(rng, 0, count, inputs, 1),
            "pooled": parameter(rng, 0, count, self._pooling.shape[1], 1 + WIDTH),
            "input": parameter(rng, 0.5 / inputs**0.5, count, inputs, 1 + WIDTH),
            "predicate": parameter(rng, 0.1, count, predicates, WIDTH),
            "hidden": parameter(rng, WIDTH**-0.5, count, WIDTH, WIDTH),
            "hidden_bias": parameter(rng, 0, count, 1, WIDTH),
            "output": parameter(rng, 0.1, count, 1, WIDTH),
            "predicate_output": parameter(rng, 0, count, predicates, WIDTH),
            "prior": torch.tensor(np.tile(logit(data.prior), (count, 1)), dtype=torch.float32, requires_grad=True),
        }
        if data.layout is not None and (places := data.layout.blank_code.shape[1]) > data.layout.first_choice:
            self._weights["choice"] = parameter(rng, 0, count, inputs, places)
            self._weights["choice_bias"] = parameter(rng, 0, count, 1, places)
        self._average = {name: weight.detach().clone() for name, weight in self._current().items()}
        crowding, vote, *others = self._weights.values()
        self._optimiser, self._quick_optimiser = AdamW(others, WEIGHT_DECAY), AdamW([crowding, vote], 0.01)
        self._learns_from = torch.from_numpy((data.fold != held_out[:, None]) * data.weight)
        self._batch = int(np.clip(len(data.truth) // 4, SMALLEST_BATCH, BATCH))
        self._steps, self._round_steps = 0, int(np.clip(len(data.truth) // 6, SHORTEST_ROUND, ROUND_STEPS))

    def warm_up(self) -> list[NetworkIntegrator]:
        """Train a little under random masks. Returns a network for each fold, then the one to serve."""
        for _ in range(FIRST_ROUNDS * self._round_steps):
            self._step(self._data.draw(self._batch))
        return self._networks()

    def train(self, visited: MaskedQueries) -> list[NetworkIntegrator]:
        """Train on, and return the networks of the best round.

        A round that does not lower the held-out loss raises the penalty. PATIENCE of those in a row end the training.
        """
        validation, history, idle = Validation(self._data, visited), list[tuple[float, float, Any]](), 0
        while len(history) < MOST_ROUNDS and idle < PATIENCE:
            for _ in range(self._round_steps):
                self._step(self._data.draw(self._batch, visited))
            networks, best = self._networks(), min((loss for loss, *_ in history), default=np.inf)
            history.append((*validation.loss(networks[:-1]), networks))
            idle = 0 if history[-1][0] < best * (1 - LEAST_IMPROVEMENT) else idle + 1
            self._penalty *= PENALTY_STEP if history[-1][0] > best else 1
        _, sharpness, networks = min(history, key=itemgetter(0))
        return [_sharpened(network, sharpness) for network in networks]

    def _step(self, queries: MaskedQueries) -> None:
        data = self._data
        evidence = data.evidence(queries)
        weights = self._current()
        odds = log_odds(weights, torch.from_numpy(evidence.inputs), evidence.predicate)
        joined = logits(weights, evidence, odds, torch.from_numpy)
        right = torch.from_numpy(evidence.places(data.recording.label_codes[queries.rows])).expand(joined.shape[:2])
        losses = cross_entropy(joined.transpose(1, 2), right, reduction="none")
        ridge = self._weights["vote"].square().sum() / (2 * VOTE_SPREAD**2 * len(data.truth) * len(losses))
        ((losses * self._learns_from[:, queries.rows]).mean() + ridge).backward()  # type: ignore[no-untyped-call]
        self._optimiser.step(LEARNING_RATE)
        self._quick_optimiser.step(6 * LEARNING_RATE)
        self._steps += 1
        self._shrink_and_average(weights)

    def _networks(self) -> list[NetworkIntegrator]:
        stacks, data = self._average.items(), self._data
        return [
            NetworkIntegrator(
                data.encoding, {name: stack[number].numpy().copy() for name, stack in stacks}, data.layout
            )
            for number in range(len(self._learns_from))
        ]

    def _current(self) -> dict[str, torch.Tensor]:
        # The dilution is scaled to average 1. Otherwise a network could escape its penalty by changing it.
        weights = dict(self._weights)
        crowding = weights["crowding"].exp() / self._usually_seen.sum()
        usual = 1 + self._usually_seen @ crowding
        first = weights["input"] + self._pooling @ weights.pop("pooled")
        first = first + self._votes * (1 + weights.pop("vote"))
        return weights | {"input": first, "crowding": crowding / usual, "room": 1 / usual}

    @torch.no_grad()
    def _shrink_and_average(self, current: dict[str, torch.Tensor]) -> None:
        for first in (self._weights[name] for name in ("input", "choice") if name in self._weights):
            size = first.norm(dim=2, keepdim=True).clamp(min=1e-9)
            first *= (1 - LEARNING_RATE * self._penalty * (1 / size + 0.5)).clamp(min=0)
        for name, weight in current.items():
            self._average[name].lerp_(weight, max(AVERAGING / self._round_steps, 5 / (self._steps + 4)))


def _vote_kinds(data: TrainingSet, inputs: int) -> Ints:
    """[inputs]: 0 for a response's vote for a value and 1 for its confidence, 2 and 3 if it is against; else -1."""
    kinds, encoding = np.full(inputs, -1), data.encoding
    if data.layout is not None and (slots := data.layout.slot_feature.shape[1]):
        side = (encoding.reading[encoding.steps :] - len(data.layout.plain)) // slots
        kind = 2 * side + (encoding.slope[encoding.steps :] > 0)
        kinds[encoding.steps : len(encoding.reading)] = np.where((side == 0) | (side == 1), kind, -1)
    return kinds


def _pooling(resource: Ints, vote_kinds: Ints) -> torch.Tensor:
    """[inputs, groups]: weights that no penalty pulls to zero, each shared by votes of a kind or a resource's polls."""
    group = vote_kinds.copy()
    group[-len(resource) :] = 4 + resource
    member = group[:, None] == np.unique(group[group >= 0])
    return torch.from_numpy(member * (member.sum(axis=0) > 1) / np.sqrt(member.sum(axis=0))).float()


class Validation:
    """Masked queries, each for the network that never saw its label."""

    def __init__(self, data: TrainingSet, visited: MaskedQueries) -> None:
        queries = data.draw(min(VALIDATION_QUERIES, 8 * len(data.truth)), visited)
        parts = [queries.take(np.flatnonzero(data.fold[queries.rows] == fold)) for fold in range(data.folds)]
        self._evidence, codes = list(map(data.evidence, parts)), data.recording.label_codes
        places = (each.places(codes[part.rows]) for each, part in zip(self._evidence, parts, strict=True))
        self._right = np.concatenate(list(places))
        weight = data.weight[np.concatenate([part.rows for part in parts])]
        self._share = weight / weight.sum(dtype=float)

    def loss(self, networks: Sequence[NetworkIntegrator]) -> tuple[float, float]:
        """Each network's log-loss on its own fold, at the best factor on the logits, and that factor."""
        pairs = zip(networks, self._evidence, strict=True)
        joined = np.concatenate([logits(network.weights, fold, network.odds(fold)) for network, fold in pairs])
        margins = (joined - joined[np.arange(len(joined)), self._right, None]).T.copy()
        margins = margins[margins.max(axis=1) > -1e3]  # places that no query can take only cost time

        def loss(factor: float) -> float:
            return float(np.log(np.exp(np.minimum(np.float32(factor) * margins, 60)).sum(axis=0)) @ self._share)

        best = minimize_scalar(loss, bounds=(0.3, 2), options={"xatol": 0.005})
        return float(best.fun), float(best.x)


def _sharpened(integrator: NetworkIntegrator, factor: float) -> NetworkIntegrator:
    """The integrator with its log-odds multiplied by `factor`."""
    weights = {name: weight.copy() for name, weight in integrator.weights.items()}
    for part in weights["input"][:, 0], weights["prior"], weights["output"], weights["predicate_output"]:
        part *= factor
    for name in weights.keys() & {"choice", "choice_bias"}:
        weights[name] *= factor
    return replace(integrator, weights=weights)
