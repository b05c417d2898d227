"""Training the network integrator. Held-out labels choose its penalty, when it stops, and how sharp its beliefs are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from threadpoolctl import threadpool_limits
from torch.nn.functional import cross_entropy

from askworld.core.arrays import Ints, logit
from askworld.integrators.network import Evidence, NetworkIntegrator, logits
from askworld.integrators.training_set import MaskedQueries, TrainingSet

WIDTH = 48
BATCH, SMALLEST_BATCH = 256, 64
LEARNING_RATE = 5e-3
WEIGHT_DECAY = 0.1
AVERAGING = 0.01  # the served weights are a moving average, which does much of an ensemble's work
PENALTIES = (0.12, 0.8, 5)  # of a group lasso, which pulls all the weights of an input to zero together
VOTE_SPREAD = 0.7  # how far the weights of votes are expected to differ, in log-odds
AMPLE_INSTANCES = 3000  # with fewer, the penalties rise
RANDOM_SHARE = 0.4  # of a batch has random masks, once there are a policy's own to learn from
VALIDATION_QUERIES = 16_000
ROUND_STEPS = 150
PATIENCE, LEAST_IMPROVEMENT = 3, 0.0005  # stop after this many rounds that lower the log-loss by less than this
NO_FOLD = -1


@contextmanager
def single_threaded() -> Iterator[None]:
    """Matrices this small gain nothing from threads, and one thread gives the same model on any machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def parameter(rng: np.random.Generator, scale: float, *shape: int) -> torch.Tensor:
    return torch.tensor(rng.normal(0, scale, shape), dtype=torch.float32, requires_grad=True)


class NetworkTrainer:
    """Trains networks side by side, as stacked matrices: for each penalty, one without each fold and one with all.

    The first call of `train` chooses the penalty, and drops the networks of the others.
    """

    def __init__(self, data: TrainingSet) -> None:
        self._data = data
        scarcity = max(1.0, AMPLE_INSTANCES / len(np.unique(data.recording.label_entities))) ** 0.5
        held_out = np.tile([*range(data.folds), NO_FOLD], len(PENALTIES))  # the fold that each network never sees
        penalties = scarcity * np.repeat(PENALTIES, data.folds + 1)
        rng, count, predicates = data.rng, len(held_out), len(data.prior)
        typical = data.random_masks(rng.integers(len(data.truth), size=BATCH))
        inputs, polls = data.evidence(typical).inputs.shape[1], typical.seen.shape[1]
        self._usually_seen = torch.from_numpy(typical.seen.mean(axis=0, dtype=np.float32))[None]
        vote_kinds = _vote_kinds(data, inputs)
        self._pooling = _pooling(data.resource, vote_kinds)
        # The network is a correction to a weighted vote, which has a gentle penalty of its own.
        self._votes = torch.zeros(inputs, 1 + WIDTH)
        self._votes[:, 0] = torch.from_numpy((vote_kinds == 0) | (vote_kinds == 1))
        cuts = data.usable_cuts[held_out]
        self._usable = torch.ones(count, inputs, 1)
        self._usable[:, : cuts.shape[1], 0] = torch.from_numpy(cuts)
        self._weights = {
            "crowding": parameter(rng, 0, count, polls, 1),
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
        self._optimiser = self._new_optimiser()
        self._learns_from = torch.tensor(data.fold != held_out[:, None]).float()
        self._shrinkage = LEARNING_RATE * torch.tensor(penalties, dtype=torch.float32)[:, None, None]
        self._batch = int(np.clip(len(data.truth) // 4, SMALLEST_BATCH, BATCH))
        self._steps = 0

    def train(self, rounds: int, visited: MaskedQueries | None = None) -> list[NetworkIntegrator]:
        """Train on, and return the networks of the best round: one for each fold, then the one to serve."""
        data, per_penalty = self._data, self._data.folds + 1
        validation = self._draw(min(VALIDATION_QUERIES, 8 * len(data.truth)), visited)
        parts = [validation.take(np.flatnonzero(data.fold[validation.rows] == fold)) for fold in range(data.folds)]
        evidence, codes = list(map(data.evidence, parts)), data.recording.label_codes
        right = np.concatenate([each.places(codes[part.rows]) for each, part in zip(evidence, parts, strict=True)])
        history = []
        for _ in range(rounds):
            for _ in range(ROUND_STEPS):
                self._step(self._draw(self._batch, visited))
            networks = self._networks()
            groups = [slice(first, first + per_penalty) for first in range(0, len(networks), per_penalty)]
            scored = [(*_held_out_loss(networks[group][:-1], evidence, right), group) for group in groups]
            loss, sharpness, group = min(scored, key=itemgetter(0))
            history.append((loss, sharpness, networks[group]))
            losses = [loss for loss, *_ in history]
            if len(losses) > PATIENCE and min(losses) > min(losses[:-PATIENCE]) - LEAST_IMPROVEMENT:
                break
        if len(groups) > 1:
            self._keep(group)
        _, sharpness, best = min(history, key=itemgetter(0))
        return [_sharpened(network, sharpness) for network in best]

    def _keep(self, networks: slice) -> None:
        self._weights = {name: each[networks].detach().clone().requires_grad_() for name, each in self._weights.items()}
        self._average = {name: each[networks] for name, each in self._average.items()}
        self._usable, self._learns_from, self._shrinkage = (
            each[networks] for each in (self._usable, self._learns_from, self._shrinkage)
        )
        self._optimiser = self._new_optimiser()

    def _new_optimiser(self) -> torch.optim.AdamW:
        crowding, vote, *others = self._weights.values()
        groups: list[dict[str, Any]] = [
            {"params": others},
            {"params": [crowding, vote], "lr": 6 * LEARNING_RATE, "weight_decay": 0.01},
        ]
        return torch.optim.AdamW(groups, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)

    def _draw(self, count: int, visited: MaskedQueries | None) -> MaskedQueries:
        """Queries under random masks, mixed with any states that a policy `visited`."""
        data = self._data
        random = count if visited is None else int(count * RANDOM_SHARE)
        queries = data.random_masks(data.rng.integers(len(data.truth), size=random))
        if visited is None:
            return queries
        return MaskedQueries.join(queries, visited.take(data.rng.integers(len(visited.rows), size=count - random)))

    def _step(self, queries: MaskedQueries) -> None:
        data = self._data
        evidence = data.evidence(queries)
        joined = logits(self._current(), evidence, torch.from_numpy)
        right = torch.from_numpy(evidence.places(data.recording.label_codes[queries.rows])).expand(joined.shape[:2])
        losses = cross_entropy(joined.transpose(1, 2), right, reduction="none")
        ridge = self._weights["vote"].square().sum() / (2 * VOTE_SPREAD**2 * len(data.truth) * len(losses))
        self._optimiser.zero_grad()
        ((losses * self._learns_from[:, queries.rows]).mean() + ridge).backward()  # type: ignore[no-untyped-call]
        self._optimiser.step()
        self._steps += 1
        self._shrink_and_average()

    def _networks(self) -> list[NetworkIntegrator]:
        stacks, data = self._average.items(), self._data
        return [
            NetworkIntegrator(
                data.encoding, {name: stack[number].numpy().copy() for name, stack in stacks}, data.layout
            )
            for number in range(len(self._usable))
        ]

    def _current(self) -> dict[str, torch.Tensor]:
        # The dilution is scaled to average 1. Otherwise a network could escape its penalty by changing it.
        weights = dict(self._weights)
        crowding = weights["crowding"].exp() / self._usually_seen.sum()
        usual = 1 + self._usually_seen @ crowding
        first = weights["input"] * self._usable + self._pooling @ weights.pop("pooled")
        first = first + self._votes * (1 + weights.pop("vote"))
        return weights | {"input": first, "crowding": crowding / usual, "room": 1 / usual}

    @torch.no_grad()
    def _shrink_and_average(self) -> None:
        for first in (self._weights[name] for name in ("input", "choice") if name in self._weights):
            size = first.norm(dim=2, keepdim=True).clamp(min=1e-9)
            first *= (1 - self._shrinkage / size - self._shrinkage / 2).clamp(min=0)
        for name, weight in self._current().items():
            self._average[name].lerp_(weight, max(AVERAGING, 5 / (self._steps + 4)))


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


def _held_out_loss(
    networks: Sequence[NetworkIntegrator], folds: Sequence[Evidence], right: Ints
) -> tuple[float, float]:
    """Each network's log-loss on its own fold, at the best factor on the logits, and that factor."""
    joined = np.concatenate([logits(network.weights, fold) for network, fold in zip(networks, folds, strict=True)])
    margins = (joined - joined[np.arange(len(right)), right, None]).T.copy()
    margins = margins[margins.max(axis=1) > -1e3]  # places that no query can take only cost time

    def loss(factor: float) -> float:
        return float(np.log(np.exp(np.minimum(np.float32(factor) * margins, 60)).sum(axis=0)).mean(dtype=float))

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
